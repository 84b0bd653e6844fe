"""Estimates each class's share of a pile, corrected for the mistakes to be expected.

Counting labels favours rare classes, which collect the mistakes made on common ones.
"""

from dataclasses import dataclass

import numpy as np

from handful.core.arrays import Floats, Integers, one_hot
from handful.methods.validation.intervals import Z
from .audit import Audit, effective_size

_ROUNDS = 100
# Soft answers leak into every class. This power leaves the leak that the errors really have.
_SHARPNESS = 1.5
_UNSEEN_MISTAKES = 2  # Added to an audit's own, for the kinds that it happened not to meet.
_SHRINKAGE = 1.5  # An audit's correction counts only beyond this many times its own noise.


@dataclass(frozen=True)
class Count:
    """How much of a pile is of one class.

    Attributes:
        share: From 0 to 1.
        interval: After an audit, the share's 95% interval. It is about this pile, not about a
            population. Without one it is all that is certain: from the labelled images alone, up to
            those and every image that has no label.
        images: The share as a number of images.
    """

    share: float
    interval: tuple[float, float]
    images: float


def count_classes(probabilities: Floats, labelled: Integers, audit: Audit | None) -> list[Count]:
    """A `Count` for each class.

    Args:
        probabilities: [images, classes], for the pile's images that have no label.
        labelled: [classes]: how many more of its images are known to be of each class.
    """
    unseen, total = len(probabilities), max(1, len(probabilities) + int(labelled.sum()))
    sizes = _likeliest_sizes(probabilities)
    guessed = _posteriors(probabilities, sizes)
    shares = guessed.sum(axis=0) / max(1, unseen)
    low, high = np.zeros_like(shares), np.ones_like(shares)
    if audit and unseen:  # The audit measures what those guesses get wrong (Särndal et al. 1992).
        weights, count = audit.weights / audit.weights.sum(), effective_size(audit.weights)
        errors = one_hot(audit.truth, len(shares)) - _posteriors(audit.answers.probabilities, sizes)
        bias = weights @ errors
        noise = np.square(weights) @ np.square(errors - bias)
        arm = Z * np.sqrt((noise + _UNSEEN_MISTAKES / count**2) * (1 + count / unseen))
        low, high = shares + bias - arm, shares + bias + arm
        trust = max(0.0, 1 - _SHRINKAGE * noise.sum() / max(np.square(bias).sum(), 1e-12))
        shares = _normalised(np.maximum(shares + trust * bias, 0))
        low, high = np.clip(low, 0, shares), np.clip(high, shares, 1)
    rows = (unseen * np.stack([shares, low, high], axis=1) + labelled[:, None]).tolist()
    return [Count(own / total, (least / total, most / total), own) for own, least, most in rows]


def _likeliest_sizes(probabilities: Floats) -> Floats:
    """The class sizes that make the pile likeliest (Saerens et al. 2002)."""
    sizes = np.ones(probabilities.shape[1])
    for _ in range(_ROUNDS):
        sizes = _posteriors(probabilities, sizes).sum(axis=0) + 1
    return sizes


def _posteriors(probabilities: Floats, sizes: Floats) -> Floats:
    return _normalised(probabilities**_SHARPNESS * sizes)


def _normalised(rows: Floats) -> Floats:
    return np.asarray(rows / rows.sum(axis=-1, keepdims=True))
