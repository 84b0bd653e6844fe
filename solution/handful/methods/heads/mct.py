"""Meta-confidence transduction (Kye et al. 2020) with no learnt scale, as MetaDelta uses it."""

from functools import partial

import numpy as np
from pydantic import Field

from handful.core.arrays import Floats, softmax
from handful.core.choices import Mode
from .base import FittedHead, Head, QuerySets, SupportSets, cosines_to, unit_length, whole_gram


class MetaConfidence(Head):
    """Adds each query to every prototype, weighed by the confidence in that class, and repeats."""

    kind = "mct"
    modes = ("joint", "balanced")
    rounds: int = Field(default=11, ge=1)
    sharpness: float = Field(default=1.0, gt=0)
    """Multiplies the squared distances between unit vectors."""

    def fit(self, support: SupportSets, mode: Mode) -> FittedHead:
        return partial(self._refine, support)

    def _refine(self, support: SupportSets, queries: QuerySets) -> Floats:
        gram = unit_length(whole_gram(support, queries))
        confidence: Floats = np.zeros((*queries.gram.shape[:2], support.ways))
        for _ in range(self.rounds):
            prototypes = np.concatenate([support.labels, confidence], axis=1)
            logits = 2 * self.sharpness * cosines_to(gram, prototypes)[:, support.size :]
            confidence = softmax(logits)
        return logits
