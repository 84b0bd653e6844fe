"""Episodes from datasets on disk, for `fit` and `evaluate`."""

import itertools
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from handful_ingestion.datasets import Dataset
from handful_ingestion.errors import UnreadableImageError
from handful_ingestion.images import resize_smooth
from handful_ingestion.sampling import TaskShape
from handful_ingestion.splits import ClassSet, split_classes
from handful_ingestion.tasks import TaskSampler

from ..episodes import Episode, Source, Stream
from ..errors import HandfulError

_SIDES = 16, 224
_WAYS = 5
_TRAIN_WAYS = 16
_TRAIN_IMAGES_A_CLASS = 6
_VALID_IMAGES_A_CLASS = 20
_MOST_VALID_SHOTS = 4


@dataclass(frozen=True)
class BaseClasses:
    source: Source
    splits: Sequence[Mapping[str, Sequence[str]]]
    """Each dataset's."""


def image_side(sets: Sequence[ClassSet]) -> int:
    """The size that keeps the images' detail, up to what encoders use."""
    sides = [_SIDES[0]]
    for classes in sets:
        for name in classes.names[:10]:
            with suppress(UnreadableImageError):  # It is reported if a task draws it.
                sides.append(max(classes.dataset.image(classes.dataset.classes[name][0]).size))
    return min(max(sides), _SIDES[1])


def base_classes(datasets: Sequence[Dataset], seed: int) -> BaseClasses:
    splits = [split_classes(dataset, seed, _WAYS, images_a_class=2) for dataset in datasets]
    train, valid = (
        [ClassSet(d, classes[split]) for d, classes in zip(datasets, splits, strict=True)]
        for split in ("train", "valid")
    )
    if sum(bool(classes.names) for classes in train) > 1:
        # Only a domain that training never saw says how learners will fare on the next one.
        # The smallest is the least loss to training.
        place = min((n for n, c in enumerate(train) if c.names), key=lambda n: len(train[n].names))
        held_out = train.pop(place)
        valid = [ClassSet(held_out.dataset, [*valid[place].names, *held_out.names])]
        print(
            f"Validating on {held_out.dataset.name}, which training will not see.", file=sys.stderr
        )
    elif not any(classes.names for classes in valid):
        train, valid = _set_aside(max(train, key=lambda classes: len(classes.names)), seed)
    side = image_side([*train, *valid])

    ways, images = _fitting_shape("train", train, _TRAIN_WAYS, _TRAIN_IMAGES_A_CLASS)
    train_shape = TaskShape.fixed(ways, 1, images - 1)
    ways, images = _fitting_shape("valid", valid, _WAYS, _VALID_IMAGES_A_CLASS)
    shots = min(_MOST_VALID_SHOTS, images // 2)
    valid_shape = TaskShape((ways, ways), (1, shots), images - shots)
    source = Source(
        _stream(TaskSampler("train", train, train_shape, side, resize_smooth), (seed, 0)),
        _stream(TaskSampler("valid", valid, valid_shape, side, resize_smooth), (seed, 1)),
    )
    return BaseClasses(source, splits)


def _set_aside(classes: ClassSet, seed: int) -> tuple[list[ClassSet], list[ClassSet]]:
    """Train and valid classes, for a dataset that declares only train classes."""
    names = np.random.default_rng(seed).permutation(classes.names).tolist()
    count = max(2, len(names) // 4)
    return [ClassSet(classes.dataset, names[count:])], [ClassSet(classes.dataset, names[:count])]


def _fitting_shape(split: str, sets: Sequence[ClassSet], ways: int, images: int) -> tuple[int, int]:
    """The ways and images a class, reduced until most classes of every dataset can serve."""
    for classes in (classes for classes in sets if classes.names):
        sizes = np.array([len(classes.dataset.classes[name]) for name in classes.names])
        sizes = sizes[sizes >= 2]
        if len(sizes) < 2:
            raise HandfulError(
                f"{classes.dataset.files.path} needs two {split} classes with two images each."
            )
        images = min(images, int(np.quantile(sizes, 0.25, method="lower")))
        ways = min(ways, int((sizes >= images).sum()))
    return ways, images


def _stream(sampler: TaskSampler, seed: tuple[int, ...]) -> Stream:
    openings = itertools.count()

    def episodes() -> Iterator[Episode]:
        for task in sampler.stream((*seed, next(openings))):
            yield Episode(
                task.support_images,
                task.support_labels,
                task.query_images,
                task.query_labels,
                task.class_ids,
                task.dataset,
            )

    return episodes
