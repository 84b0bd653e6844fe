"""Finds the answers that can be accepted unseen."""

import math
from collections.abc import Iterator

import numpy as np

from handful.core.arrays import Floats
from .audit import Audit

# Without an audit. All four were chosen together, on development draws.
_CAUTION = 0.7  # Of the errors allowed, the share planned for.
_LEAST_ACCEPTED = 0.45  # In a pile with fewer sure answers, even those are often wrong.
_SECOND_OPINION = 0.45  # How much the doubt of a classifier that no pile has taught counts.
_POWER, _SOFTENING = 1.15, 0.8  # The second fades with the root of the examples tested.
_CLOSE_POWER = 0.8  # A close look that overlooks a small thing is sure that there is none.
_SURENESS = 0.95  # With which an audit must show that the precision is reached.
_FACTORS = 1 + np.arange(1, 101) / 10  # By which an audit might grow.


def unchecked_chances(answers: Floats, alone: Floats, tested: int, is_close: bool) -> Floats:
    """Each answer's chance of being right, if only so many `tested` examples have calibrated it.

    A pile can lead the classifier astray, so the probabilities from the examples `alone` cap it.
    """
    power = min(1.1, _POWER - _SOFTENING / math.sqrt(tested))
    tempered = answers ** (power * _CLOSE_POWER if is_close else power)
    agreement = alone[np.arange(len(alone)), answers.argmax(axis=1)]
    own = tempered.max(axis=1) / tempered.sum(axis=1)
    return np.asarray(np.minimum(own, 1 - _SECOND_OPINION * (1 - agreement)))


def accepted_at(precision: float, chances: Floats) -> np.ndarray:
    """The most answers of which `precision` should be right, given each one's chance of being so.

    An answer that is likelier wrong than right is never among them, however sure the rest are.
    """
    order = np.argsort(-chances, kind="stable")
    errors = np.cumsum(1 - chances[order]) / np.arange(1, len(order) + 1)
    accepted = np.zeros(len(order), bool)
    accepted[order] = (errors <= _CAUTION * (1 - precision)) & (chances[order] >= 0.5)
    return accepted & bool(accepted.sum() >= _LEAST_ACCEPTED * len(chances))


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


def least_suspicious(held_out: Floats, may_miss: float) -> float:
    """The probability of a class that all but `may_miss` of its images reach.

    It is the conformal quantile of its `held_out` examples' probabilities, or 0 if too few.
    """
    missed = math.floor(may_miss * (len(held_out) + 1) + 1e-9)
    return float(np.sort(held_out)[missed - 1]) if missed else 0.0
