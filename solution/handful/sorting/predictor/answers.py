"""What is asked about images, and what a predictor says of them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from handful.core.arrays import Floats, Integers

MIN_FAMILIARITY = 0.1
_DOUBT = 0.5


@dataclass(frozen=True)
class Prediction:
    """The answer for one image.

    Attributes:
        image: Its path, or else its place among the images given.
        label: The likeliest class, or the `unknown` label if one was given and no class fits. An
            example keeps its own.
        confidence: The likeliest class's probability, or 1 for an example.
        familiarity: About what share of the classes' own images would look less like them.
        probabilities: One for each class, in the order of `Predictor.classes_`.
        top: The likeliest classes, as (class, probability) pairs.
        nearest: The names of the most similar examples.
        is_example: Whether this very image is in the support set.
        error: Why the image is unreadable, if it is. The label is then None, and numbers are NaN.
        novelty: If the predictor has a `normal` class, how strange the image is beside that: 1
            for a typical one, and higher for stranger. Otherwise NaN. What `probabilities` then
            lack to 1 is the chance of something that no example shows.
        by_student: Whether a cascade's student gave the answer, and not the predictor itself.
    """

    image: str
    label: Any
    confidence: float
    familiarity: float
    probabilities: Floats = field(repr=False)
    top: tuple[tuple[Any, float], ...] = ()
    nearest: tuple[str, ...] = ()
    is_example: bool = False
    error: str | None = None
    novelty: float = math.nan
    by_student: bool = False


class Question(NamedTuple):
    """What is asked about each image, as `Predictor.explain` takes it."""

    top: int = 0
    nearest: int = 0
    unknown: Any = None
    min_familiarity: float | None = None
    """None for the predictor's own."""


class Answers(NamedTuple):
    """What the classifier says of some images, a row each."""

    probabilities: Floats
    familiarity: Floats
    """NaN where it cannot be told."""

    @classmethod
    def joined(cls, parts: Iterable["Answers"], ways: int) -> "Answers":
        none = cls(np.zeros((0, ways)), np.zeros(0))
        return cls(*map(np.concatenate, zip(none, *parts, strict=True)))

    def at(self, rows: np.ndarray) -> "Answers":
        return Answers(self.probabilities[rows], self.familiarity[rows])

    @property
    def classes(self) -> Integers:
        return np.asarray(self.probabilities.argmax(axis=1))

    @property
    def confidence(self) -> Floats:
        return np.asarray(self.probabilities.max(axis=1))

    @property
    def doubt(self) -> Floats:
        """From 0 to 1, where the two likeliest classes are tied."""
        rows = np.column_stack([self.probabilities, 1 - self.probabilities.sum(axis=1)])
        second, first = np.partition(rows, -2, axis=1)[:, -2:].T
        return np.asarray(1 - first + second)

    @property
    def is_doubtful(self) -> np.ndarray:
        return self.doubt > _DOUBT

    @property
    def is_unfamiliar(self) -> np.ndarray:
        return self.familiarity < MIN_FAMILIARITY
