"""Linear discriminant analysis, with the support set's covariance shrunk towards a sphere."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from ..core.arrays import Floats
from ..core.choices import Mode
from .base import Head, Tasks
from .prototypes import Prototypes


class ShrinkageLda(Head):
    """Prototypes in the whitened space, which is the plain one when there is one shot."""

    kind = "lda"
    shrinkage: float = Field(default=0.3, gt=0)

    def logits(self, tasks: Tasks, mode: Mode) -> Floats:
        size, gram = tasks.support_size, tasks.centred_on_support().gram
        residuals = np.eye(size) - tasks.class_means @ tasks.labels.mT
        to_residuals = gram[:, :, :size] @ residuals
        scatter = residuals @ to_residuals[:, :size] + self.shrinkage * np.eye(size)
        # Woodbury's identity inverts the covariance through an S by S matrix.
        whitened = gram - to_residuals @ np.linalg.solve(scatter, to_residuals.mT)
        return Prototypes().logits(replace(tasks, gram=whitened), mode)
