"""Says how strange an image is beside a *normal* class, such as good parts or empty frames."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from handful.core.arrays import Floats, Integers, gram_of, one_hot
from handful.methods.heads.base import centred, mean_square_length
from handful.methods.patches.background import Scale
from handful.methods.validation.intervals import wilson
from .estimate import FEW_EXAMPLES, Estimate, with_unrecognised

STEEPNESS = 2.0
"""Of the chance that an image is not normal, for a standard deviation of novelty."""
DOUBLING = 4.0
"""The standard deviations of the score in which the novelty that users see doubles."""
TAIL = 0.5  # Standard deviations beyond all examples in which familiarity falls by a factor of e.
_PENALTY, _INTERCEPT = 0.3, 1e3
_LEAST_TRUST, _HALF_TRUST = 0.25, 30  # Of what the faults show, and the faults that add half.


def examples_needed(share: float) -> int:
    """For a new image to pass the most extreme of them no more often than that."""
    return math.ceil(1 / share - 1e-9) - 1


class Kinds(NamedTuple):
    """Tests whether an image's rare patches resemble a class's.

    A classifier would give any strange image to some fault, however unlike.
    """

    means: Floats
    """[dimensions, classes], of the first columns of the features."""
    least: Floats
    """The product with a mean that is halfway from normal images' to its own class's."""
    held_out: np.ndarray
    """[examples, classes]: what each resembles, were it no example."""

    @classmethod
    def fit(cls, rare: Floats, columns: Integers, normal: int) -> "Kinds":
        members = one_hot(columns, int(columns.max()) + 1)
        sizes, selves = members.sum(axis=0), members * np.square(rare).sum(axis=1, keepdims=True)
        sums = rare.T @ members
        products = (rare @ sums - selves) / np.maximum(sizes - members, 1)
        usual = products[columns == normal].mean(axis=0)
        # A lone example has nothing to be compared with, so others are taken to be half as like it.
        own = np.where(sizes > 1, (products * members).sum(0) / sizes, (usual + selves.sum(0)) / 2)
        return cls(sums / sizes, least := (usual + own) / 2, products > least)

    def resembled(self, features: Floats) -> np.ndarray:
        return np.asarray(features[:, : len(self.means)] @ self.means > self.least)


@dataclass(frozen=True, eq=False)
class Novelty:
    """A linear score of a close look's features, and its values for held-out examples.

    It is the rarity of an image's rarest patches. Any examples of other classes add how much it
    is like them, by ridge regression. That never takes over, so other faults still show.
    """

    normal: int
    """The class's column."""
    weights: Floats
    bias: float
    held_out: Floats
    """Each example's score, from a fit without its group."""
    columns: Integers
    """Each example's class."""
    kinds: Kinds

    @classmethod
    def fit(
        cls, features: Floats, columns: Integers, normal: int, groups: Integers, rare: int
    ) -> "Novelty":
        """The `features` of the examples must come from a background without their `groups`.

        Their first `rare` columns describe their rare patches.
        """
        is_normal, rarity = columns == normal, features[:, -1].astype(float)
        own = Scale.of(rarity[is_normal])
        weights = np.append(np.zeros(features.shape[1] - 1), 1 / own.spread)
        bias, scores = -own.mean / own.spread, own(rarity)
        if faults := int((~is_normal).sum()):
            direction, offset, likeness = _ridge(features[:, :-1], ~is_normal, groups)
            own = Scale.of(likeness[is_normal])
            trust = _LEAST_TRUST + (1 - _LEAST_TRUST) * faults / (faults + _HALF_TRUST)
            weights[:-1] = trust * direction / own.spread
            bias, scores = bias + trust * own(np.array(offset)), scores + trust * own(likeness)
        own = Scale.of(scores[is_normal])
        kinds = Kinds.fit(features[:, :rare], columns, normal)
        return cls(normal, weights / own.spread, float(own(bias)), own(scores), columns, kinds)

    def scores(self, features: Floats) -> Floats:
        """In standard deviations of the normal images, from their mean."""
        return np.asarray(features @ self.weights + self.bias)

    def ranks(self, column: int) -> Floats:
        """A class's held-out scores, ascending and distinct."""
        own = np.sort(self.held_out[self.columns == column])
        return np.asarray(own + 1e-5 * np.arange(len(own)))

    def threshold(self, false_alarms: float) -> float:
        """The score that so large a share of normal images passes."""
        return float(np.quantile(self.ranks(self.normal), 1 - false_alarms, method="weibull"))

    def answer(self, scores: Floats, known: Floats, false_alarms: float) -> tuple[Floats, Floats]:
        """The probabilities and the familiarity, given a classifier's among the `known` classes.

        Those are zero for the classes that an image does not resemble. What a row lacks to 1 is
        the chance of something that no example shows.
        """
        alarm = (1 + np.tanh(STEEPNESS / 2 * (scores - self.threshold(false_alarms)))) / 2
        probabilities = alarm[:, None] * known
        probabilities[:, self.normal] = 1 - alarm
        own = self.ranks(self.normal)
        familiarity = np.interp(scores, own, np.arange(len(own), 0, -1) / (len(own) + 1))
        familiarity *= np.exp(np.minimum(own[-1] - scores, 0) / TAIL)
        likeliest, unnamed = probabilities.argmax(axis=1), 1 - probabilities.sum(axis=1)
        is_named = (likeliest != self.normal) & (probabilities.max(axis=1) > unnamed)
        # An image that is stranger than a fault's own examples is no less a fault for that.
        familiarity[is_named] = 1 - familiarity[is_named]
        return probabilities, familiarity


def shown(scores: Floats) -> Floats:
    """As users see them: positive, and 1 for a typical normal image."""
    return np.asarray(2 ** np.minimum(scores / DOUBLING, 100))


def caught(
    classes: Sequence[Any], normal: int, truth: Integers, answers: Integers, unknown: str
) -> Estimate:
    """From held-out `answers`, which are -1 for `unknown`. Any alarm is right for a fault."""
    is_right = (answers == normal) == (truth == normal)
    recall = {classes[own]: float(is_right[truth == own].mean()) for own in np.unique(truth)}
    names = [*classes, unknown]
    confusions = Counter((names[a], names[b]) for a, b in zip(truth, answers, strict=True))
    warning = (
        f"Only {classes[normal]} has examples, so they cannot say how many other images pass as "
        "that. An audit can."
    )
    accuracy, warnings = float(is_right.mean()), [warning] * (len(classes) == 1)
    found = Estimate(accuracy, wilson(accuracy, len(truth)), recall, dict(confusions), [], warnings)
    few = np.flatnonzero(np.bincount(truth) < FEW_EXAMPLES).tolist()
    rare = [classes[c] for c in few if c != normal]
    missed = [pair for pair in confusions if pair[1] == classes[normal]]
    return with_unrecognised(found, rare, [], missed)


def _ridge(features: Floats, targets: np.ndarray, groups: Integers) -> tuple[Floats, float, Floats]:
    """The weights and the bias, and each example's value in a fit without its group."""
    centre, gram = features.mean(axis=0), centred(gram_of(features)[None])
    variance = mean_square_length(gram).item()
    inverse = np.linalg.inv(gram[0] / variance + _INTERCEPT + _PENALTY * np.eye(len(features)))
    duals, held_out = inverse @ targets, targets.astype(float)
    for group in np.unique(groups):
        rows = np.flatnonzero(groups == group)
        held_out[rows] -= np.linalg.solve(inverse[np.ix_(rows, rows)], duals[rows])
    weights = duals @ (features - centre) / variance
    return weights, _INTERCEPT * duals.sum() - centre @ weights, held_out
