"""Joins the features of several learners, weighing each by how well it fits this task."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.arrays import Floats
from ..heads.base import TINY, Tasks

_REGULARIZATION = 0.3
_INTERCEPT = 10.0
EVIDENCE_POWER = 3.0
_HALF_TRUST = 20  # The support size at which its evidence counts for half.


def task_factors(members: Sequence[Tasks], evidence_power: float = EVIDENCE_POWER) -> Floats:
    """[members, E] multipliers of the fitted weights, from each task's own support set.

    They even out the members' spreads, and favour those with a low leave-one-out error.
    """
    size = members[0].support_size
    supports = [replace(tasks, gram=tasks.gram[:, :size, :size]) for tasks in members]
    spreads = np.stack([s.centred_on_all().squared_lengths.mean(axis=1) for s in supports])
    errors = np.stack([_leave_one_out_error(support) for support in supports]) + TINY
    # A class's only image can never be got right, so it is no evidence.
    witnesses = _has_classmate(members[0]).sum(axis=1)
    power = evidence_power * witnesses / (witnesses + _HALF_TRUST)
    return np.asarray((errors.min(axis=0) / errors) ** power / np.maximum(spreads, TINY))


def join(members: Sequence[Tasks], weights: Floats) -> Tasks:
    """The tasks on concatenated features. `weights` is [members, E]."""
    shares = weights / weights.sum(axis=0)
    gram = np.zeros_like(members[0].gram)
    for tasks, share in zip(members, shares, strict=True):
        gram += share[:, None, None] * tasks.gram
    return Tasks(gram, members[0].labels)


def _has_classmate(tasks: Tasks) -> Floats:
    return np.asarray((tasks.labels @ tasks.labels.sum(axis=1)[:, :, None])[:, :, 0] > 1, float)


def _leave_one_out_error(support: Tasks) -> Floats:
    gram = support.centred_on_support().gram + _INTERCEPT
    inverse = np.linalg.inv(gram + _REGULARIZATION * np.eye(support.support_size))
    residuals = inverse @ support.labels / np.einsum("eii->ei", inverse)[:, :, None]
    return np.asarray((np.square(residuals).sum(axis=2) * _has_classmate(support)).sum(axis=1))
