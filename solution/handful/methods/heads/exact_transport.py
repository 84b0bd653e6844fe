"""Prototypes moved by exact optimal transport, as MetaDelta++ decodes (Chen et al. 2021)."""

import math
from functools import partial

import numpy as np
from pydantic import Field

from handful.core.arrays import Floats, one_hot
from handful.core.choices import Mode
from .base import FittedHead, Head, QuerySets, SupportSets, cosines_to, unit_length, whole_gram


class ExactTransport(Head):
    """Gives every class as many queries, moves its prototype towards them, and repeats.

    The support and the queries are each centred on their own mean.
    """

    kind = "exact_transport"
    modes = ("balanced",)
    rounds: int = Field(default=20, ge=1)
    rate: float = Field(default=0.2, gt=0, le=1)

    def fit(self, support: SupportSets, mode: Mode) -> FittedHead:
        return partial(self._refine, support)

    def _refine(self, support: SupportSets, queries: QuerySets) -> Floats:
        size, gram = support.size, whole_gram(support, queries)
        for part in (slice(size), slice(size, None)):
            gram[:, part] -= gram[:, part].mean(axis=1, keepdims=True)
            gram[:, :, part] -= gram[:, :, part].mean(axis=2, keepdims=True)
        gram = unit_length(gram)
        prototypes = np.pad(support.class_means, [(0, 0), (0, gram.shape[1] - size), (0, 0)])
        for _ in range(self.rounds):
            assigned = _assign(cosines_to(gram, prototypes)[:, size:])
            members = np.concatenate([support.labels, assigned], axis=1)
            prototypes += self.rate * (members / members.sum(axis=1, keepdims=True) - prototypes)
        cosines = cosines_to(gram, prototypes)[:, size:]
        # The assignment is the answer, and the cosines only grade it.
        return np.asarray(_assign(cosines) + cosines / 2)


def _assign(cosines: Floats) -> Floats:
    """One-hot [E, Q, N], with equal classes. With equal masses, transport is an assignment."""
    from scipy.optimize import linear_sum_assignment

    _, count, ways = cosines.shape
    seats = math.ceil(count / ways)
    taken = [linear_sum_assignment(own.repeat(seats, axis=1), maximize=True)[1] for own in cosines]
    return one_hot(np.stack(taken) // seats, ways)
