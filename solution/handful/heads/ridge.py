"""Ridge regression from the support set to its labels, in dual form (Bertinetto et al. 2019)."""

import numpy as np
from pydantic import Field

from ..core.arrays import Floats, diagonals
from .base import InductiveHead, LinearMap, SupportSets

_INTERCEPT = 10.0


class Ridge(InductiveHead):
    """Least squares on one-hot labels. Every class weighs the same, whatever its size.

    A class with more examples still scores higher on new images, since they cover more of it. So
    `size_bias` times the logarithm of its size is taken off (Menon et al. 2021).
    """

    kind = "ridge"
    regularization: float = Field(default=0.1, gt=0)
    size_bias: float = Field(default=0.12, ge=0)

    def solve(self, support: SupportSets) -> LinearMap:
        weights = np.linalg.solve(self._penalised(support), support.labels - 1 / support.ways)
        return LinearMap(weights, self._bias(support))

    def left_out(self, support: SupportSets) -> Floats:
        """[E, S, N]: each support image's logits from a fit to all the others."""
        # Without an intercept, centring would let the others give an image's label away.
        inverse = np.linalg.inv(self._penalised(support.standardised()[0]) + _INTERCEPT)
        targets = support.labels - 1 / support.ways
        return np.asarray(targets - inverse @ targets / diagonals(inverse) + self._bias(support))

    def _penalised(self, support: SupportSets) -> Floats:
        relative_shots = support.shots * support.ways / support.size
        return support.gram + self.regularization * relative_shots * np.eye(support.size)

    def _bias(self, support: SupportSets) -> Floats:
        return -self.size_bias * relative_log_sizes(support.sizes)


def relative_log_sizes(sizes: Floats) -> Floats:
    """The logarithms of class sizes [..., N], less their mean: all zero if the classes are even."""
    return np.asarray(np.log(sizes) - np.log(sizes).mean(axis=-1, keepdims=True))
