"""Ridge regression from the support set to its labels, in dual form (Bertinetto et al. 2019)."""

import numpy as np
from pydantic import Field

from handful.core.arrays import Floats
from .base import InductiveHead, LinearMap, SupportSets
from .prototypes import Prototypes


class Ridge(InductiveHead):
    """Least squares on one-hot labels. Every class weighs the same, whatever its size.

    A class with more examples still scores higher on new images, since they cover more of it. So
    `size_bias` times the logarithm of its size is taken off (Menon et al. 2021). With one or two
    examples a class, least squares fits their noise, which a share of `prototypes` steadies.
    """

    kind = "ridge"
    regularization: float = Field(default=0.1, gt=0)
    size_bias: float = Field(default=0.12, ge=0)
    prototypes: float = Field(default=0.0, ge=0)

    def solve(self, support: SupportSets) -> LinearMap:
        relative_shots = support.shots * support.ways / support.size
        penalised = support.gram + self.regularization * relative_shots * np.eye(support.size)
        weights = np.linalg.solve(penalised, support.labels - 1 / support.ways)
        bias = -self.size_bias * relative_log_sizes(support.sizes)
        if not self.prototypes:
            return LinearMap(weights, bias)
        means, share = Prototypes().solve(support), self.prototypes
        return LinearMap(weights + share * means.weights, bias + share * means.bias)


def relative_log_sizes(sizes: Floats) -> Floats:
    """The logarithms of class sizes [..., N], less their mean: all zero if the classes are even."""
    return np.asarray(np.log(sizes) - np.log(sizes).mean(axis=-1, keepdims=True))
