"""Collects distinct validation images from a stream, and draws the episodes from them."""

import numpy as np

from handful.core.arrays import Pixels
from handful.core.episodes import Episode, image_key
from handful.core.errors import HandfulError
from .episodes import Shape, ValidationEpisodes, draw_episodes
from .neighbours import class_likeness

_FEWEST_A_CLASS = 10
_MOST_BYTES = 256 << 20
_CLASSES_A_DATASET = 10  # More datasets would leave each too few classes for an episode.
_FEWEST_WAYS = 5  # A stream of held-out classes has fewer than the tasks that it stands for.
# In images read, since a host's batch may be a hundredth the size of its episode.
_IDLE_IMAGES = 1500
_MOST_IMAGES_READ = 30_000


class ValidationImages:
    """About `size` images, shared evenly among as many classes as they can serve."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._images: dict[tuple[str, int], dict[bytes, Pixels]] = {}
        self._shapes: list[Shape] = []
        self._read = self._idle = 0

    @property
    def started(self) -> bool:
        return bool(self._shapes)

    @property
    def usable(self) -> bool:
        datasets = [dataset for (dataset, _), held in self._images.items() if len(held) >= 2]
        return len(datasets) > len(set(datasets))

    @property
    def complete(self) -> bool:
        full = len(self._images) >= self._most_classes and all(
            len(held) == self._images_a_class for held in self._images.values()
        )
        return full or self._idle >= _IDLE_IMAGES or self._read >= _MOST_IMAGES_READ

    def add(self, episode: Episode) -> None:
        images = episode.images
        shots = max(1, len(episode.support_labels) // len(episode.class_ids))
        ways = max(_FEWEST_WAYS, len(episode.class_ids))
        self._shapes.append(Shape(episode.dataset, ways, shots))
        self._read += len(images)
        self._idle += len(images)
        self._size = min(self._size, _MOST_BYTES // images[0].nbytes)
        most_classes = self._most_classes
        datasets = {dataset for dataset, _ in self._images}
        if len(datasets | {episode.dataset}) > max(1, most_classes // _CLASSES_A_DATASET):
            return
        for image, class_id in zip(images, episode.image_classes.tolist(), strict=True):
            owner = episode.dataset, class_id
            if owner in self._images or len(self._images) < most_classes:
                held = self._images.setdefault(owner, {})
                if len(held) < self._images_a_class and (key := image_key(image)) not in held:
                    held[key] = image.copy()
                    self._idle = 0
        for held in self._images.values():  # New classes leave less room for the earlier ones.
            while len(held) > self._images_a_class:
                held.popitem()

    @property
    def _most_classes(self) -> int:
        return max(_FEWEST_WAYS, self._size // _FEWEST_A_CLASS)

    @property
    def _images_a_class(self) -> int:
        return max(2, self._size // len(self._images))

    def fix(self, episodes: int, seed: int) -> tuple[ValidationEpisodes, Pixels]:
        """The validation episodes, and the images that they index."""
        # Episodes are as small as their smallest class, so one with few images is left out.
        fewest = max(2, np.median([len(held) for held in self._images.values()]) / 2)
        usable = [(owner, held) for owner, held in self._images.items() if len(held) >= fewest]
        datasets: dict[str, list[int]] = {}
        for number, ((dataset, _), _) in enumerate(usable):
            datasets.setdefault(dataset, []).append(number)
        datasets = {name: ids for name, ids in datasets.items() if len(ids) >= 2}
        shapes = [shape for shape in self._shapes if shape.dataset in datasets]
        if not shapes:
            raise HandfulError("Validation needs two classes with two different images each.")
        images = np.stack([image for _, held in usable for image in held.values()])
        classes = np.repeat(np.arange(len(usable)), [len(held) for _, held in usable])
        # Shuffled, so that a learner cannot tell an image's class from its place.
        order = np.random.default_rng(seed).permutation(len(images))
        classes, images = classes[order], images[order]
        likeness = class_likeness(images, classes)
        return draw_episodes(classes, likeness, datasets, shapes, episodes, seed), images
