"""Estimates each class's share of a pile, corrected for the mistakes to be expected.

Counting labels favours rare classes, which collect the mistakes made on common ones.
"""

from dataclasses import dataclass

import numpy as np

from handful.core.arrays import Floats, Integers
from handful.methods.validation.intervals import Z

_ROUNDS = 100
# Soft answers leak into every class. Squaring them leaves the leak that the errors really have.
_SHARPNESS = 2


@dataclass(frozen=True)
class Count:
    """How much of a pile is of one class.

    Attributes:
        share: From 0 to 1.
        interval: The share's 95% interval. It is about this pile, not about a population.
        images: The share as a number of images.
    """

    share: float
    interval: tuple[float, float]
    images: float


def count_classes(alone: Floats, together: Floats, labelled: Integers) -> list[Count]:
    """A `Count` for each class.

    Args:
        alone: [images, classes] calibrated probabilities, with each image judged alone.
        together: The same images' probabilities, judged together.
        labelled: [classes]: how many more images of the pile are known to be of each class.
    """
    total = max(1, len(alone) + int(labelled.sum()))
    # The two ways err differently, and their mean is better than either.
    guessed = (_under_own_prior(_sharpened(alone)) + _sharpened(together)) / 2
    images = guessed.sum(axis=0)
    # Examples that mislead do so on many images at once, so that error grows with the pile.
    chances = _normalised(alone * (images + 1))
    lost, gained = (guessed * (1 - chances)).sum(axis=0), ((1 - guessed) * chances).sum(axis=0)
    low = np.maximum(images - lost - Z * np.sqrt(lost), 0)
    high = np.minimum(images + gained + Z * np.sqrt(gained), len(alone))
    rows = (np.stack([images, low, high], axis=1) + labelled[:, None]).tolist()
    return [Count(own / total, (least / total, most / total), own) for own, least, most in rows]


def _sharpened(probabilities: Floats) -> Floats:
    return _normalised(probabilities**_SHARPNESS)


def _under_own_prior(probabilities: Floats) -> Floats:
    """The posteriors under the class prior that makes the pile likeliest (Saerens et al. 2002)."""
    posteriors = probabilities
    for _ in range(_ROUNDS):
        posteriors = _normalised(probabilities * posteriors.sum(axis=0))
    return posteriors


def _normalised(rows: Floats) -> Floats:
    return np.asarray(rows / rows.sum(axis=1, keepdims=True))
