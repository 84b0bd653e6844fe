"""Divides a dataset's classes into train, valid and test."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .datasets import Dataset
from .errors import InputError
from .terminal import printable_logger

_HELD_OUT_SHARE = 0.2

log = printable_logger(__name__)


@dataclass(frozen=True)
class ClassSet:
    """A subset of one dataset's classes, such as its test split."""

    dataset: Dataset
    names: Sequence[str]


def split_classes(
    dataset: Dataset, seed: int, ways: int, images_a_class: int
) -> Mapping[str, Sequence[str]]:
    """The dataset's own splits, or else 60/20/20 by the seed with at least `ways` in each.

    Classes too small for a task go to train, so that valid and test can always be sampled.
    """
    if dataset.declared_splits is not None:
        return dataset.declared_splits
    # Sorted, so that the order of a table's rows does not change the split.
    names = sorted(dataset.classes)
    usable = [name for name in names if len(dataset.classes[name]) >= images_a_class]
    if len(usable) < 3 * ways:
        raise InputError(
            f"{dataset.files.path} has {len(names)} classes, {len(usable)} of them with at least "
            f"{images_a_class} images. {ways}-way tasks need {3 * ways} such classes: "
            f"{ways} each for train, valid and test."
        )
    held_out = max(ways, round(len(usable) * _HELD_OUT_SHARE))
    order = [usable[place] for place in np.random.default_rng(seed).permutation(len(usable))]
    test, valid = order[:held_out], order[held_out : 2 * held_out]
    train = set(names).difference(test, valid)
    return {"train": sorted(train), "valid": sorted(valid), "test": sorted(test)}


def unseen_classes(dataset: Dataset, trained_on: Sequence[Mapping[str, Any]]) -> ClassSet:
    """The classes to test on: the declared ones, or else all that training did not see."""
    if dataset.declared_splits is not None:
        return ClassSet(dataset, dataset.declared_splits["test"])
    names = set(dataset.classes)
    for record in trained_on:
        seen = {*record["splits"]["train"], *record["splits"]["valid"]}
        # Known by its classes, since a dataset may have been renamed, zipped or edited.
        if seen & names and (record["name"] == dataset.name or len(seen & names) > len(seen) / 2):
            log.warning("Leaving out %d classes that the model was trained on.", len(seen & names))
            names -= seen
    return ClassSet(dataset, sorted(names))
