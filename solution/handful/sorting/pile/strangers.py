"""Finds how much of a pile is of no class, from its images' familiarity.

As a normal score, familiarity is standard among the classes' own images, and lower among others.
So a pile is a mixture of the two, whose shares are fitted to it.
"""

import numpy as np

from handful.core.arrays import Floats
from handful.sorting.predictor.answers import MIN_FAMILIARITY

_SHIFT = 2.3  # Of the score of images of no class, on development draws.
_ROUNDS, _START = 30, 0.1
_FEWEST_IMAGES = 5
_MOST_UNFAMILIAR, _MOST_STRANGERS = 0.5, 0.3


def belonging(familiarity: Floats, pile: Floats) -> Floats:
    """The chance that images of this familiarity are of some class, in a `pile` of those."""
    share = strangers_in(pile)
    return (1 - share) / (share * _odds(familiarity) + 1 - share)


def strangers_in(pile: Floats) -> float:
    """The likeliest share of the images that are of no class."""
    share, odds = _START, _odds(pile)
    for _ in range(_ROUNDS):
        share = float(np.sum(share * odds / (share * odds + 1 - share)) / (len(pile) + 1))
    return share


def is_unlike_examples(pile: Floats) -> bool:
    return bool(
        (pile < MIN_FAMILIARITY).sum() > max(_FEWEST_IMAGES - 1, _MOST_UNFAMILIAR * len(pile))
    )


def warnings_about(pile: Floats) -> list[str]:
    if is_unlike_examples(pile):
        return [
            f"This pile is unlike the examples: {(pile < MIN_FAMILIARITY).sum():,} of "
            f"{len(pile):,} images resemble no class. It may hold a new class, or have been taken "
            "or cropped in another way. Its answers cannot be trusted until some of its own "
            "images are labelled."
        ]
    share = strangers_in(pile)
    partly = (
        f"Part of this pile is unlike the examples: perhaps {share:.0%} is of a new class, or of "
        "none. Estimates from the examples leave that part out."
    )
    return [partly] * (share > _MOST_STRANGERS and share * len(pile) >= _FEWEST_IMAGES)


def _odds(familiarity: Floats) -> Floats:
    """How much likelier it is for an image of no class."""
    from scipy.special import ndtri  # Slow to import.

    scores = ndtri(np.clip(np.nan_to_num(familiarity, nan=0.5), 1e-6, 1 - 1e-6))
    return np.asarray(np.exp(-_SHIFT * scores - _SHIFT**2 / 2))
