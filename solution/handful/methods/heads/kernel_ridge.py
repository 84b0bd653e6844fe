"""Ridge regression over support and queries together, for tasks with equal class counts."""

from functools import partial

import numpy as np
from pydantic import Field

from handful.core.arrays import Floats, diagonals
from handful.core.choices import Mode
from . import base
from .base import FittedHead, Head, QuerySets, SupportSets
from .ridge import Ridge
from .transport import balance

_USUAL_WAYS = 5


class KernelRidge(Head):
    """Predicts each query with its own soft label left out, rebalances the labels, and repeats."""

    kind = "kernel_ridge"
    modes = ("balanced",)
    regularization: float = Field(default=0.4, gt=0)
    sharpness: float = Field(default=10.0, gt=0)
    growth: float = Field(default=0.3, ge=0)
    """Sharpness grows by this power of the ways. Otherwise many ways' soft labels fade away."""
    rounds: int = Field(default=10, ge=1)
    locality: float = Field(default=0.0, ge=0)
    """Above 0, the kernel is Gaussian, so that an image's nearest neighbours count for more."""

    def fit(self, support: SupportSets, mode: Mode) -> FittedHead:
        return partial(self._refine, support)

    def _refine(self, support: SupportSets, queries: QuerySets) -> Floats:
        size, gram = support.size, base.whole_gram(support, queries)
        if self.locality:
            gram = np.exp(self.locality * base.unit_length(gram))
        gram = base.unit_length(base.centred(gram))
        support, queries = base.split_gram(gram, support.labels)
        sharpness = self.sharpness * max(1.0, support.ways / _USUAL_WAYS) ** self.growth
        assigned = balance(sharpness * Ridge(regularization=1.0).fit(support)(queries))
        inverse = np.linalg.inv(gram + self.regularization * np.eye(gram.shape[1]))
        leverage = diagonals(inverse)[:, size:]
        for _ in range(self.rounds):
            targets = np.concatenate([support.labels, assigned], axis=1) - 1 / support.ways
            left_out = targets[:, size:] - inverse[:, size:] @ targets / leverage
            assigned = balance(sharpness * left_out)
        return np.asarray(np.log(assigned + base.TINY))
