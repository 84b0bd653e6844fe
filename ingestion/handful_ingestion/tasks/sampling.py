"""Draws few-shot tasks as indices, with no I/O."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class TaskShape:
    """Ways and shots are inclusive ranges, whose upper ends shrink to fit the data."""

    ways: tuple[int, int]
    shots: tuple[int, int]
    queries: int
    elastic: bool = False
    """Whether the lower ends shrink too."""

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
class Draw:
    """Label `i` stands for class `classes[i]`; a row is an image's place within its class."""

    classes: Indices
    support_labels: Indices
    support_rows: Indices
    query_labels: Indices
    query_rows: Indices


def draw_task(random: np.random.RandomState, class_sizes: Sequence[int], shape: TaskShape) -> Draw:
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
    return Draw(
        classes,
        support % ways,
        rows[:shots].ravel()[support],
        query % ways,
        rows[shots:].ravel()[query],
    )


def _between(random: np.random.RandomState, bounds: tuple[int, int], available: int) -> int:
    low, high = (min(bound, available) for bound in bounds)
    return int(random.randint(low, high + 1))  # A range of one value draws nothing.
