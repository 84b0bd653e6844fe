"""Ridge regression from the support set to its labels, in dual form (Bertinetto et al. 2019)."""

import numpy as np
from pydantic import Field

from ..core.arrays import Floats
from ..core.choices import Mode
from .base import Head, Tasks


class Ridge(Head):
    kind = "ridge"
    regularization: float = Field(default=0.1, gt=0)

    def logits(self, tasks: Tasks, mode: Mode) -> Floats:
        size, gram = tasks.support_size, tasks.centred_on_support().gram
        # Every class weighs the same, however many examples it has.
        shots = tasks.labels @ tasks.labels.sum(axis=1)[:, :, None]
        penalty = self.regularization * shots * tasks.ways / size * np.eye(size)
        duals = np.linalg.solve(gram[:, :size, :size] + penalty, tasks.labels - 1 / tasks.ways)
        logits: Floats = gram[:, size:, :size] @ duals
        return logits
