"""Finds the answers that can be accepted unseen."""

import math
from collections.abc import Iterator

import numpy as np

from handful.core.arrays import Floats
from .audit import Audit

_CAUTION = 0.5  # Of the errors allowed, the share planned for: a few examples calibrate roughly.
_LEAST_ACCEPTED = 0.1  # Where so few answers are sure, even those are often wrong.
_SURENESS = 0.95  # With which an audit must show that the precision is reached.
_SURPLUS = 2  # Unfamiliar images are suspect where they are this many times as common as expected.
_FACTORS = 1 + np.arange(1, 101) / 10  # By which an audit might grow.


def belonging(familiarity: Floats, pile: Floats) -> Floats:
    """The chance that images of this familiarity are of some class, in a `pile` of those.

    Among the classes' own images familiarity is uniform, so a surplus of low values is of no class.
    """
    found = np.maximum(np.sort(pile).searchsorted(familiarity, "right"), 1)
    return np.minimum(_SURPLUS * (familiarity * len(pile) + 1) / found, 1)


def accepted_at(precision: float, chances: Floats) -> np.ndarray:
    """The most answers of which `precision` should be right, given each one's chance of being so.

    An answer that is likelier wrong than right is never among them, however sure the rest are.
    """
    order = np.argsort(-chances, kind="stable")
    errors = np.cumsum(1 - chances[order]) / np.arange(1, len(order) + 1)
    accepted = np.zeros(len(order), bool)
    accepted[order] = (errors <= _CAUTION * (1 - precision)) & (chances[order] >= 0.5)
    return accepted & bool(accepted.sum() >= _LEAST_ACCEPTED * np.count_nonzero(chances))


def least_chance(precision: float, chances: Floats, audit: Audit, growth: float = 1) -> float:
    """The lowest of the audited answers' `chances` down to which they show that `precision` holds.

    It is infinite if there is none. `growth` supposes so many times the checks, with like results.
    """
    from scipy.special import betaincinv  # Slow to import.

    order = np.argsort(-chances, kind="stable")
    weights, chances = audit.weights[order], chances[order]
    counts = growth * np.cumsum(weights) ** 2 / np.cumsum(weights**2)
    wrong = counts * np.cumsum(weights * ~audit.is_right[order]) / np.cumsum(weights)
    # Clopper and Pearson's upper bound on the share of errors.
    worst = betaincinv(wrong + 1, np.maximum(counts - wrong, 1e-9), _SURENESS)
    return float(chances[(worst <= 1 - precision) & (chances >= 0.5)].min(initial=math.inf))


def with_more_checks(
    precision: float, chances: Floats, audit: Audit
) -> Iterator[tuple[int, float]]:
    """Rising numbers of further checks, each with the `least_chance` that it might reach."""
    for growth in _FACTORS:
        yield (
            math.ceil((growth - 1) * len(chances)),
            least_chance(precision, chances, audit, growth),
        )


def examples_needed(may_miss: float) -> int:
    return math.ceil(1 / may_miss - 1e-9) - 1


def least_suspicious(held_out: Floats, may_miss: float) -> float:
    """The probability of a class that all but `may_miss` of its images reach.

    It is the conformal quantile of its `held_out` examples' probabilities, or 0 if too few.
    """
    missed = math.floor(may_miss * (len(held_out) + 1) + 1e-9)
    return float(np.sort(held_out)[missed - 1]) if missed else 0.0
