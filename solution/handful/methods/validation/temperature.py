"""Temperature scaling (Guo et al. 2017): the multiplier that calibrates logits."""

import math
from collections.abc import Sequence

import numpy as np

from handful.core.arrays import Floats, Integers, one_hot


def smoothed(truth: Integers, ways: int, smoothing: float) -> Floats:
    """Targets that keep the best scale finite when no answer is wrong."""
    return (1 - smoothing) * one_hot(truth, ways) + smoothing / ways


def best_scales(
    logits: Sequence[Floats], targets: Sequence[Floats], scales: Floats, spread: float = math.inf
) -> Floats:
    """[E]: for each task, the one of the ascending `scales` with the least cross-entropy.

    Each array is [E, images, N]. `spread` is that of a normal prior on the scale's logarithm.
    """
    wanted = sum((x * own).sum(axis=(1, 2)) for x, own in zip(logits, targets, strict=True))
    # Classes first: NumPy is slow to reduce a short last axis.
    columns = [np.ascontiguousarray(np.moveaxis(x, 2, 0), float) for x in logits]
    gaps = [x - x.max(axis=0) for x in columns]
    low, high = np.zeros(len(logits[0]), int), np.full(len(logits[0]), len(scales) - 1)
    while (is_open := low < high).any():  # The loss has one minimum, so its slope says where.
        middle = np.minimum((low + high) // 2, len(scales) - 2)
        between = np.sqrt(scales[middle] * scales[middle + 1])
        slope = np.log(between) / between / spread**2 - wanted
        for scores, gap in zip(columns, gaps, strict=True):
            weights = np.exp(between[:, None] * gap)
            slope += ((weights * scores).sum(axis=0) / weights.sum(axis=0)).sum(axis=1)
        low = np.where(is_open & (slope < 0), middle + 1, low)
        high = np.where(is_open & ~(slope < 0), middle, high)
    return np.asarray(scales[low])
