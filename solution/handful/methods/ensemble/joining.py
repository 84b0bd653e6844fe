"""Concatenates the features of several learners, weighing each by how well it fits the task."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from handful.core.arrays import Floats, diagonals
from handful.methods.heads.base import TINY, QuerySets, SupportSets, centred, mean_square_length

EVIDENCE_POWER = 3.0
_REGULARIZATION = 0.3
_INTERCEPT = 10.0
_HALF_TRUST = 20  # The support size at which its evidence counts for half.


def task_factors(members: Sequence[SupportSets], evidence_power: float = EVIDENCE_POWER) -> Floats:
    """[members, E] multipliers of the fitted weights, from each task's own support set.

    They even out the members' variances, and favour those with a low leave-one-out error.
    """
    variances = np.stack([mean_square_length(centred(own.gram))[:, 0, 0] for own in members])
    # A class's only image can never be got right, so it is no evidence.
    counted = members[0].shots[:, :, 0] > 1
    errors = np.stack([(_leave_one_out_errors(own) * counted).sum(1) for own in members]) + TINY
    power = evidence_power * counted.sum(axis=1) / (counted.sum(axis=1) + _HALF_TRUST)
    return np.asarray((errors.min(axis=0) / errors) ** power / variances)


def join_support(parts: Iterable[SupportSets], shares: Floats) -> SupportSets:
    """The support sets on concatenated features. `shares` is [parts, E]."""
    gram: Any = 0  # Parts come one at a time, since all together may not fit in memory.
    for part, share in zip(parts, shares[:, :, None, None], strict=True):
        gram += share * part.gram
    return SupportSets(gram, part.labels)


def join_queries(parts: Iterable[QuerySets], shares: Floats) -> QuerySets:
    to_support: Any = 0
    gram: Any = 0
    for part, share in zip(parts, shares[:, :, None, None], strict=True):
        to_support, gram = to_support + share * part.to_support, gram + share * part.gram
    return QuerySets(to_support, gram)


def _leave_one_out_errors(support: SupportSets) -> Floats:
    """[E, S] squared errors of ridge regression on the other images."""
    gram = support.standardised()[0].gram + _INTERCEPT
    inverse = np.linalg.inv(gram + _REGULARIZATION * np.eye(support.size))
    return np.asarray(np.square(inverse @ support.labels / diagonals(inverse)).sum(axis=2))
