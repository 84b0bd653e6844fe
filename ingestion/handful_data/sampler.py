"""Samples seeded few-shot tasks: first as indices, then with their pixels."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .errors import InputError, UnreadableImageError
from .images.reading import Resize, decoding_threads, resize_smooth
from .splits import ClassSet
from .terminal import printable_logger

Indices = NDArray[np.int64]

_CACHE_BYTES = 1 << 30
_PHOTO_SIDE = 400  # From here on, decoding is worth threads.

log = printable_logger(__name__)


@dataclass(frozen=True)
class TaskShape:
    """The ways, shots and queries of tasks. Ranges are inclusive, and capped by the data."""

    ways: tuple[int, int]
    shots: tuple[int, int]
    queries: int
    elastic: bool = False
    """Whether the ranges' lower ends also give way to small data."""

    @classmethod
    def fixed(cls, ways: int, shots: int, queries: int) -> "TaskShape":
        return cls((ways, ways), (shots, shots), queries)

    @property
    def images_a_class(self) -> int:
        """The fewest images that a usable class has."""
        return (1 if self.elastic else self.shots[0]) + self.queries

    @property
    def fewest_classes(self) -> int:
        return 2 if self.elastic else self.ways[0]


@dataclass(frozen=True)
class TaskIndices:
    """A task as indices: label `i` is class `classes[i]`, and a row is an image of its class."""

    classes: Indices
    support_labels: Indices
    support_rows: Indices
    query_labels: Indices
    query_rows: Indices


def draw_task(
    random: np.random.RandomState, class_sizes: Sequence[int], shape: TaskShape
) -> TaskIndices:
    """One task with both sets shuffled, in the draw order of the 2022 competition."""
    ways = _between(random, shape.ways, len(class_sizes))
    shots = _between(random, shape.shots, min(class_sizes) - shape.queries)
    classes = random.permutation(len(class_sizes))[:ways]
    rows = np.stack(
        [random.choice(class_sizes[c], shots + shape.queries, replace=False) for c in classes],
        axis=1,
    )
    support = random.permutation(ways * shots)
    query = random.permutation(ways * shape.queries)
    support_rows, query_rows = rows[:shots].ravel()[support], rows[shots:].ravel()[query]
    return TaskIndices(classes, support % ways, support_rows, query % ways, query_rows)


def _between(random: np.random.RandomState, bounds: tuple[int, int], available: int) -> int:
    low, high = (min(bound, available) for bound in bounds)
    return int(random.randint(low, high + 1))  # A range of one value draws nothing.


@dataclass(frozen=True)
class Task:
    """A few-shot task with its images, [n, side, side, 3] in 0..255. Both sets are shuffled."""

    dataset: str
    class_ids: Indices
    """For each label, the class's number among all that the sampler serves."""
    original_labels: Indices
    """For each label, the class's number within its own dataset."""
    support_images: NDArray[Any]
    support_labels: Indices
    query_images: NDArray[Any]
    query_labels: Indices
    files: Sequence[str] = ()
    """The name of each support image, then of each query."""

    @property
    def ways(self) -> int:
        return len(self.class_ids)

    @property
    def shots(self) -> int:
        return len(self.support_labels) // self.ways


class TaskSampler:
    """A sampler of tasks from one split of some datasets. A task never mixes datasets."""

    def __init__(
        self, split: str, sets: Sequence[ClassSet], shape: TaskShape, side: int, resize: Resize
    ) -> None:
        self._split, self._shape, self._side, self._resize = split, shape, side, resize
        self._sets = [classes for classes in sets if classes.names]
        if not self._sets:
            paths = ", ".join(str(classes.dataset.files.path) for classes in sets)
            raise InputError(f"There are no {split} classes in {paths}.")
        self._files = [
            [list(classes.dataset.classes[name]) for name in classes.names]
            for classes in self._sets
        ]
        self._photos = False
        # One way of resizing gives bytes, and the other floats.
        image_bytes = resize(Image.new("RGB", (side + 1, side + 1)), side).nbytes
        self._pixels = lru_cache(_CACHE_BYTES // image_bytes)(self._read)
        for source in range(len(self._sets)):
            self._usable(source)

    def warn_of_small_classes(self) -> None:
        needed = self._shape.images_a_class
        small = [
            name
            for classes, files in zip(self._sets, self._files, strict=True)
            for name, images in zip(classes.names, files, strict=True)
            if len(images) < needed
        ]
        if small:
            log.warning("Classes with under %d images are left out: %s", needed, ", ".join(small))

    def stream(self, seed: int | Sequence[int]) -> Iterator[Task]:
        """Endless tasks, each from a dataset chosen at random."""
        random = np.random.RandomState(seed)
        while True:
            yield self._task(random, random.randint(len(self._sets)))

    def take(self, count: int, seed: int) -> Iterator[Task]:
        """`count` tasks, shared evenly, one dataset after another."""
        random = np.random.RandomState(seed)
        for place in range(count):
            yield self._task(random, place * len(self._sets) // count)

    def epoch(self, seed: Sequence[int]) -> Iterator[tuple[NDArray[Any], int]]:
        """Every readable image once, shuffled, with its class's number."""
        classes = [(source, files) for source, held in enumerate(self._files) for files in held]
        examples = [(c, name) for c, (_, files) in enumerate(classes) for name in files]
        for place in np.random.RandomState(seed).permutation(len(examples)):
            class_id, name = examples[place]
            source, files = classes[class_id]
            image = self._image(source, files, name)
            if image is not None:
                yield image, class_id

    def _usable(self, source: int) -> list[int]:
        needed, ways = self._shape.images_a_class, self._shape.fewest_classes
        sizes = [len(files) for files in self._files[source]]
        usable = [place for place, size in enumerate(sizes) if size >= needed]
        if len(usable) < ways:
            raise InputError(
                f"{self._sets[source].dataset.files.path} has {len(sizes)} {self._split} classes, "
                f"{len(usable)} of them with at least {needed} readable images. "
                f"{ways}-way tasks need {ways} such classes."
            )
        return usable

    def _task(self, random: np.random.RandomState, source: int) -> Task:
        files = self._files[source]
        while True:
            usable = self._usable(source)
            draw = draw_task(random, [len(files[place]) for place in usable], self._shape)
            classes = np.array(usable)[draw.classes]
            places = classes[np.concatenate([draw.support_labels, draw.query_labels])].tolist()
            rows = np.concatenate([draw.support_rows, draw.query_rows]).tolist()
            owners = [files[place] for place in places]
            names = [owner[row] for owner, row in zip(owners, rows, strict=True)]
            if (images := self._images(source, owners, names)) is not None:
                ids = classes + sum(map(len, self._files[:source]))
                support, queries = np.split(images, [len(draw.support_labels)])
                sets = support, draw.support_labels, queries, draw.query_labels
                return Task(self._sets[source].dataset.name, ids, classes, *sets, names)

    def _images(
        self, source: int, owners: list[list[str]], names: list[str]
    ) -> NDArray[Any] | None:
        read = partial(self._image, source)
        if self._photos:
            with ThreadPoolExecutor(decoding_threads()) as pool:
                images = list(pool.map(read, owners, names))
        else:
            images = list(map(read, owners, names))
        readable = [image for image in images if image is not None]
        return np.stack(readable) if len(readable) == len(images) else None

    def _image(self, source: int, class_files: list[str], name: str) -> NDArray[Any] | None:
        """None if the image turns out to be unreadable; it is then dropped for good."""
        try:
            return self._pixels(source, name)
        except UnreadableImageError as error:
            log.warning("%s. It is left out.", error)
            with suppress(ValueError):  # Another iterator may have met it first.
                class_files.remove(name)
            return None

    def _read(self, source: int, file_name: str) -> NDArray[Any]:
        # The 2020 resize does not antialias, so it must start from every pixel.
        least = self._side if self._resize is resize_smooth else None
        image = self._sets[source].dataset.image(file_name, least)
        self._photos |= max(image.size) >= _PHOTO_SIDE
        return self._resize(image, self._side)
