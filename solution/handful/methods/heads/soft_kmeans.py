"""Prototypes refined with softly assigned queries (Ren et al. 2018).

In `joint` mode the class proportions are estimated along the way. In `balanced` mode the
assignment is by optimal transport, as in PT-MAP (Hu et al. 2021).
"""

from functools import partial

import numpy as np
from pydantic import Field

from handful.core.arrays import Floats, softmax
from handful.core.choices import Mode
from .base import TINY, FittedHead, Head, QuerySets, SupportSets, centred, unit_length, whole_gram
from .ridge import Ridge
from .transport import balance

_FIRST_SHARPNESS = 10.0


class SoftKMeans(Head):
    """Alternates between assigning the queries to prototypes and moving the prototypes."""

    kind = "soft_kmeans"
    modes = ("joint", "balanced")
    rounds: int = Field(default=10, ge=1)
    sharpness: float = Field(default=20.0, gt=0)
    support_weight: float = Field(default=3.0, gt=0)
    prior_count: float = Field(default=5.0, gt=0)
    centre: bool = False
    transport: bool = True

    def fit(self, support: SupportSets, mode: Mode) -> FittedHead:
        return partial(self._refine, support, mode == "balanced" and self.transport)

    def _refine(self, support: SupportSets, balanced: bool, queries: QuerySets) -> Floats:
        size, gram = support.size, whole_gram(support, queries)
        assign = balance if balanced else softmax
        assigned = assign(_FIRST_SHARPNESS * Ridge().fit(support)(queries))
        gram = unit_length(centred(gram) if self.centre else gram)
        # Features that all point one way differ by little, so cosines are judged by their spread.
        spread = np.maximum(1 - gram[:, :size, :size].mean(axis=(1, 2), keepdims=True), TINY)
        for _ in range(self.rounds):
            members = np.concatenate([self.support_weight * support.labels, assigned], axis=1)
            to_sums = gram @ members
            sum_squares = (members * to_sums).sum(axis=1, keepdims=True)
            # Each query meets prototypes made without it, or it would only confirm itself.
            squares = sum_squares - 2 * assigned * to_sums[:, size:] + assigned**2
            cosines = (to_sums[:, size:] - assigned) / np.sqrt(np.maximum(squares, TINY))
            logits = self.sharpness * cosines / spread
            if not balanced:
                logits += np.log(assigned.sum(axis=1, keepdims=True) + self.prior_count)
            assigned = assign(logits)
        return np.asarray(np.log(assigned + TINY))
