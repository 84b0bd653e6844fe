"""Divides a support set into folds, for cross-validation."""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from handful.core.arrays import Floats, Integers, gram_of, one_hot
from handful.methods.heads.base import split_gram
from handful.methods.heads.ridge import Ridge
from .scores import Score

TUNING_FOLDS = 6
_MOST_SCORED = 400
_REQUIRED_SHOTS = 10
NEVER = -1
"""The fold of an image that is never held out, because its class would vanish with it."""


@dataclass(frozen=True)
class FoldedTask:
    """The examples that `tune` trains and validates on. Their images come before the pile's.

    Classes take turns in their order, so that any first part of them is a balanced support set.
    """

    names: list[str]
    classes: list[Any]
    labels: Integers
    """Each example's place in `classes`."""
    groups: list[str | None]
    folds: Integers
    required: int
    """Every learner should embed this many images, and embeds more as time allows."""
    given: tuple[int, int]
    """How many examples and unlabelled images there were to choose from."""
    digests: Sequence[str] = ()
    """Of the sources of all the images, if they are known."""

    @classmethod
    def dealt(
        cls, names: list[str], classes: list[Any], labels: Integers, related: Integers
    ) -> Self:
        """With no pile. Examples that have the same number in `related` share a fold."""
        folds = deal_folds(labels, related, np.arange(len(labels)) * 1.0, TUNING_FOLDS)
        required = int(np.minimum(np.bincount(labels), _REQUIRED_SHOTS).sum())
        return cls(names, classes, labels, [None] * len(names), folds, required, (len(names), 0))

    def describe(self) -> str:
        if not (count := len(set(self.folds.tolist()) - {NEVER})):
            return "No example could be held out, so the learners are mixed by default."
        return f"Scores are on held-out examples, in {count} folds."


def taking_turns(labels: Integers) -> Integers:
    """The order that has each class's first image, then each one's second, and so on."""
    counters = [itertools.count() for _ in range(labels.max() + 1)]
    return np.argsort([next(counters[label]) for label in labels], kind="stable")


def deal_folds(labels: Integers, groups: Integers, keys: Floats, count: int) -> Integers:
    """Each image's fold. A group stays together, and each class is spread as evenly as it can be.

    Groups are dealt in the order of their images' `keys`, so that the given order cannot matter.
    """
    sizes, folds = np.bincount(labels), np.full(len(labels), NEVER)
    held = np.zeros((count, len(sizes)), int)
    members: dict[int, list[int]] = {}
    for place in np.lexsort((keys, labels)).tolist():
        members.setdefault(int(groups[place]), []).append(place)
    for places in sorted(members.values(), key=len, reverse=True):
        own = np.bincount(labels[places], minlength=len(sizes))
        emptied = ((held + own == sizes) & (own > 0)).any(axis=1)
        fold = np.lexsort((held.sum(axis=1), held @ own, emptied))[0]
        if not emptied[fold]:
            folds[places] = fold
            held[fold] += own
    return folds


def splits(labels: Integers, folds: Integers) -> Iterator[tuple[int, Integers, Integers]]:
    """Each fold with the places that it keeps and holds out. It keeps an image of every class."""
    for fold in np.unique(folds[folds != NEVER]).tolist():
        held = (folds == fold) & np.isin(labels, labels[folds != fold])
        if held.any():
            yield fold, np.flatnonzero(~held), np.flatnonzero(held)


def score_folds(features: Floats, task: FoldedTask, folds: Collection[int] | None) -> Score:
    """Ridge regression's accuracy and squared error on those `folds` of the first examples.

    None stands for all folds. Both are NaN if no example can be held out.
    """
    count = min(len(features), len(task.labels), max(_MOST_SCORED, 2 * len(task.classes)))
    gram, labels = gram_of(features[:count]), task.labels[:count]
    targets, right, errors = one_hot(labels, len(task.classes)), list[bool](), list[float]()
    for fold, kept, held in splits(labels, task.folds[:count]):
        if folds is None or fold in folds:
            order = np.concatenate([kept, held])
            support, queries = split_gram(gram[None, order][:, :, order], targets[None, kept])
            logits = Ridge().fit(support)(queries)[0]
            right += list(logits.argmax(axis=1) == labels[held])
            errors += list(np.square(logits + 1 / support.ways - targets[held]).sum(axis=1))
    accuracy, loss = (float(np.mean(x)) if x else math.nan for x in (right, errors))
    return Score(accuracy, loss, 1.0)
