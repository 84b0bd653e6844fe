"""Finds the answers that can be accepted unseen."""

import numpy as np
from numpy.typing import NDArray

from handful.core.arrays import Floats

# Probabilities are calibrated on a few examples, and choosing the highest favours their errors.
_CAUTION = 0.9


def chances(probabilities: Floats, given: NDArray[np.intp]) -> Floats:
    """Each image's chance of being of its `given` class, from calibrated [images, classes]."""
    softened = probabilities**_CAUTION
    return np.asarray(softened[np.arange(len(given)), given] / softened.sum(axis=1))


def accepted_at(precision: float, chances: Floats) -> NDArray[np.bool_]:
    """The most answers of which `precision` are expected to be right.

    An answer that is likelier wrong than right is never among them, however sure the rest are.
    """
    order = np.argsort(-chances, kind="stable")
    expected = np.cumsum(chances[order]) / np.arange(1, len(order) + 1)
    accepted = np.zeros(len(order), bool)
    accepted[order] = (expected >= precision) & (chances[order] >= 0.5)
    return accepted
