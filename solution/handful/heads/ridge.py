"""Ridge regression from the support set to its labels, in dual form (Bertinetto et al. 2019)."""

import numpy as np
from pydantic import Field

from .base import InductiveHead, LinearMap, SupportSets


class Ridge(InductiveHead):
    """Least squares on one-hot labels. Every class weighs the same, whatever its size."""

    kind = "ridge"
    regularization: float = Field(default=0.1, gt=0)

    def solve(self, support: SupportSets) -> LinearMap:
        relative_shots = support.shots * support.ways / support.size
        penalty = self.regularization * relative_shots * np.eye(support.size)
        weights = np.linalg.solve(support.gram + penalty, support.labels - 1 / support.ways)
        return LinearMap(weights, np.zeros_like(weights[:, :1]))
