"""Linear discriminant analysis, with the support set's covariance shrunk towards a sphere."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from .base import InductiveHead, LinearMap, SupportSets
from .prototypes import Prototypes


class ShrinkageLda(InductiveHead):
    """Prototypes in the whitened space, which is the plain one when there is one shot."""

    kind = "lda"
    shrinkage: float = Field(default=0.3, gt=0)

    def solve(self, support: SupportSets) -> LinearMap:
        identity = np.eye(support.size)
        residuals = identity - support.class_means @ support.labels.mT
        to_residuals = support.gram @ residuals
        scatter = residuals @ to_residuals + self.shrinkage * identity
        # Woodbury's identity inverts the covariance through an S by S matrix.
        whiten = identity - residuals @ np.linalg.solve(scatter, to_residuals.mT)
        nearest = Prototypes().fit(replace(support, gram=support.gram @ whiten))
        return LinearMap(whiten @ nearest.weights, nearest.bias)
