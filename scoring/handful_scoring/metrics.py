"""The metrics of one task, and their mean and confidence interval over tasks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from handful_data.files import natural_order


@dataclass(frozen=True)
class TaskResult:
    """One task's true and predicted query labels, with the metrics that follow from them."""

    dataset: str
    ways: int
    shots: int
    labels: NDArray[np.int64]
    predicted: NDArray[np.int64]

    @property
    def accuracy(self) -> float:
        return float(np.mean(self.predicted == self.labels))

    @property
    def macro_recall(self) -> float:
        return self._macro(self._counts[0])

    @property
    def macro_precision(self) -> float:
        return self._macro(self._counts[1])

    @property
    def macro_f1_score(self) -> float:
        return self._macro(self._counts[:2].mean(axis=0))

    @property
    def normalized_accuracy(self) -> float:
        """Macro recall, rescaled so that chance is 0 and no error is 1."""
        return (self.macro_recall - 1 / self.ways) / (1 - 1 / self.ways)

    @cached_property
    def _counts(self) -> NDArray[np.int64]:
        """[3, ways]: each class's count of true, predicted and correctly predicted queries."""
        right = self.labels[self.labels == self.predicted]
        classes = np.arange(self.ways)[:, None]
        return np.stack([(x == classes).sum(axis=1) for x in (self.labels, self.predicted, right)])

    def _macro(self, totals: NDArray[Any]) -> float:
        """The mean of right / total over classes that have queries; 0 where total is 0."""
        shares = self._counts[2] / np.maximum(totals, 0.5)
        return float(shares[self._counts[0] > 0].mean())


@dataclass(frozen=True)
class Estimate:
    """A mean over `count` tasks, with its confidence interval."""

    mean: float
    ci95: float
    """Half the width of Student's 95% interval; 0 for one task, which has no spread."""
    count: int


def estimate(values: Sequence[float]) -> Estimate:
    count = len(values)
    half = stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / np.sqrt(count) if count > 1 else 0
    return Estimate(float(np.mean(values)), float(half), count)


def mean_of(tasks: Sequence[TaskResult], metric: str) -> float:
    return float(np.mean([getattr(task, metric) for task in tasks]))


def grouped(tasks: Sequence[TaskResult], attribute: str) -> dict[str, list[TaskResult]]:
    """Group tasks by `dataset`, `ways` or `shots`, in natural order."""
    groups: dict[str, list[TaskResult]] = {}
    for task in tasks:
        groups.setdefault(str(getattr(task, attribute)), []).append(task)
    return {key: groups[key] for key in sorted(groups, key=natural_order)}
