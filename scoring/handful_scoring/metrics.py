"""Scores of one task, and their mean over tasks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit


@dataclass(frozen=True)
class TaskResult:
    dataset: str
    ways: int
    shots: int
    labels: NDArray[np.int64]
    predicted: NDArray[np.int64]

    @property
    def accuracy(self) -> float:
        return float(np.mean(self.predicted == self.labels))

    @property
    def normalized_accuracy(self) -> float:
        """Macro recall, rescaled so that chance is 0 and no error is 1."""
        recalls = [np.mean(self.predicted[self.labels == c] == c) for c in np.unique(self.labels)]
        chance = 1 / self.ways
        return float((np.mean(recalls) - chance) / (1 - chance))


@dataclass(frozen=True)
class Estimate:
    mean: float
    ci95: float
    """Half the width of Student's 95% interval; 0 for one task, which has no spread."""
    count: int


def estimate(values: Sequence[float]) -> Estimate:
    count = len(values)
    half = stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / np.sqrt(count) if count > 1 else 0
    return Estimate(float(np.mean(values)), float(half), count)
