"""Optimal transport of queries to classes of equal size (Cuturi 2013)."""

import numpy as np

from handful.core.arrays import Floats, log_softmax

_ITERATIONS = 10


def balance(logits: Floats) -> Floats:
    """Probabilities [E, Q, N] whose columns all have about the same sum."""
    probabilities = np.exp(log_softmax(logits))
    for _ in range(_ITERATIONS):
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        probabilities /= probabilities.sum(axis=2, keepdims=True)
    return probabilities
