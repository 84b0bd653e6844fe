"""A replay buffer of training images, so that a batch can mix more classes than an episode."""

from collections import OrderedDict

import numpy as np

from handful.core.arrays import Integers, Pixels, Tensors
from handful.core.episodes import Episode, image_key

_SLAB_BYTES = 33 << 20  # Too large for malloc to take from its heap.


class ImageBank:
    """The distinct images of the latest episodes, by class, up to `limit` bytes."""

    def __init__(self, random: np.random.Generator, limit: int) -> None:
        self._random, self._limit = random, limit
        self._images: OrderedDict[tuple[int, bytes], Pixels] = OrderedDict()
        self._by_class: dict[int, list[bytes]] = {}
        self._taken: set[tuple[int, bytes]] = set()
        self._taken_of: dict[int, int] = {}
        self._slab = np.empty(0, np.uint8)
        self.nbytes = 0

    def add(self, episode: Episode) -> None:
        for image, class_id in zip(episode.images, episode.image_classes.tolist(), strict=True):
            key = image_key(image)
            if (class_id, key) not in self._images:
                self._images[class_id, key] = self._copy(image)
                self._by_class.setdefault(class_id, []).append(key)
                self.nbytes += image.nbytes
        while self.nbytes > self._limit and len(self._images) > 1:
            (class_id, key), image = self._images.popitem(last=False)
            self.nbytes -= image.nbytes
            self._taken.discard((class_id, key))
            self._by_class[class_id].remove(key)
            if not self._by_class[class_id]:
                del self._by_class[class_id]

    def sample(self, size: int, images_a_class: int = 1) -> tuple[Pixels, Integers]:
        """About `size` images in runs of one class. Classes repeat only when too few are held."""
        runs = max(2, size // images_a_class)
        classes = np.resize(self._random.permutation(list(self._by_class)), runs).tolist()
        chosen = []
        for class_id in classes:
            keys = self._by_class[class_id]
            rows = np.resize(self._random.permutation(len(keys)), images_a_class)
            chosen += [(class_id, keys[row]) for row in rows]
        return self._gather(chosen)

    def take_new(self, size: int, images_a_class: int) -> tuple[Pixels, Integers] | None:
        """Up to `size` images never taken before, from the classes that have given fewest."""
        chosen: list[tuple[int, bytes]] = []
        for class_id in sorted(self._by_class, key=lambda c: self._taken_of.get(c, 0)):
            held = ((class_id, key) for key in self._by_class[class_id])
            new = [entry for entry in held if entry not in self._taken]
            new = new[: min(images_a_class, size - len(chosen))]
            self._taken_of[class_id] = self._taken_of.get(class_id, 0) + len(new)
            chosen += new
            if len(chosen) == size:
                break
        self._taken.update(chosen)
        return self._gather(chosen) if chosen else None

    def taken(self) -> Tensors:
        """Which images `take_new` has returned, as arrays for `mark_taken`."""
        entries = sorted(self._taken)
        keys = np.frombuffer(b"".join(key for _, key in entries), np.uint8)
        return {"taken_classes": np.array([c for c, _ in entries], np.int64), "taken_keys": keys}

    def mark_taken(self, taken: Tensors) -> None:
        classes = taken["taken_classes"].tolist()
        keys = np.split(taken["taken_keys"], len(classes)) if classes else []
        for class_id, key in zip(classes, keys, strict=True):
            self._taken.add((class_id, key.tobytes()))
            self._taken_of[class_id] = self._taken_of.get(class_id, 0) + 1

    def _copy(self, image: Pixels) -> Pixels:
        """Copy into a slab: a view would pin its episode, and small copies fragment the heap."""
        if len(self._slab) < image.size:
            self._slab = np.empty(max(image.size, _SLAB_BYTES), np.uint8)
        copy, self._slab = self._slab[: image.size].reshape(image.shape), self._slab[image.size :]
        copy[...] = image
        return copy

    def _gather(self, chosen: list[tuple[int, bytes]]) -> tuple[Pixels, Integers]:
        images = np.stack([self._images[entry] for entry in chosen])
        return images, np.array([class_id for class_id, _ in chosen])
