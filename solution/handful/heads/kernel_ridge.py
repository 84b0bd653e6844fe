"""Ridge regression over support and queries together, for tasks with equal class counts.

Each query is predicted with its own soft label left out, the labels are rebalanced, and so on.
"""

import numpy as np
from pydantic import Field

from ..core.arrays import Floats
from ..core.choices import Mode
from .base import TINY, Head, Tasks
from .ridge import Ridge
from .transport import balance


class KernelRidge(Head):
    kind = "kernel_ridge"
    modes = ("balanced",)
    regularization: float = Field(default=0.4, gt=0)
    sharpness: float = Field(default=10.0, gt=0)
    rounds: int = Field(default=10, ge=1)

    def logits(self, tasks: Tasks, mode: Mode) -> Floats:
        size, tasks = tasks.support_size, tasks.centred_on_all().unit_length()
        assigned = balance(self.sharpness * Ridge(regularization=1.0).logits(tasks, mode))
        inverse = np.linalg.inv(tasks.gram + self.regularization * np.eye(tasks.gram.shape[1]))
        leverage = np.einsum("eii->ei", inverse)[:, size:, None]
        for _ in range(self.rounds):
            targets = np.concatenate([tasks.labels, assigned], axis=1) - 1 / tasks.ways
            left_out = targets[:, size:] - inverse[:, size:] @ targets / leverage
            assigned = balance(self.sharpness * left_out)
        return np.asarray(np.log(assigned + TINY))
