"""How far to trust an answer, and whether an image belongs to any of the classes.

Validation episodes say what to expect for a number of shots. The support set, cross-validated,
then corrects that for its own domain, the more so the larger it is.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..core.arrays import Floats, Integers, log_softmax, one_hot, softmax
from ..ensemble.combiner import Combiner, Expectation
from ..heads.readout import Readout
from .classifier import Features, Solution, solve

_SHOTS = 1, 2, 4, 8
_EPISODES, _WAYS = 30, 5
_MOST_FOLDS, _ENOUGH_HELD_OUT = 10, 300
_PRIOR_SPREAD = 0.3  # Of the logarithm of the sharpness, from one domain to another.
_PRIOR_IMAGES = 8
_SMOOTHING = 0.002  # Keeps the sharpness finite when no answer is wrong.
_FACTORS = np.geomspace(1 / 8, 8, 121)


@dataclass(frozen=True)
class Judge:
    solution: Solution
    expected: Expectation

    def probabilities(self, features: Features) -> Floats:
        return softmax(self.expected.sharpness * self.solution.logits(features))

    def familiarity(self, features: Features) -> Floats:
        """About what share of the classes' own images would fit them less well."""
        fits = (self.solution.best_fit(features) - self.expected.fit) / self.expected.fit_spread
        return np.array([math.erfc(-fit / math.sqrt(2)) / 2 for fit in fits])


def make_judge(
    combiner: Combiner, readouts: Mapping[str, Readout], support: Features, labels: Integers
) -> Judge:
    ways = int(labels.max()) + 1

    def unadjusted(kept: Integers) -> Judge:
        part = _rows(support, combiner, kept)
        solution = solve(combiner, readouts, part, one_hot(labels[kept], ways))
        return Judge(solution, _expect(combiner, labels[kept]))

    whole = unadjusted(np.arange(len(labels)))
    logits, truth, surprises = [], [], []
    for kept, held in _folds(labels, support[combiner.members[0]]):
        judge, features = unadjusted(kept), _rows(support, combiner, held)
        logits.append(judge.expected.sharpness * judge.solution.logits(features))
        surprises.append(judge.solution.best_fit(features) - judge.expected.fit)
        truth.append(labels[held])
    if not logits:
        return whole
    losses = _losses(np.concatenate(logits), np.concatenate(truth))
    factor = _FACTORS[(losses + (np.log(_FACTORS) / _PRIOR_SPREAD) ** 2 / 2).argmin()]
    prior, errors = whole.expected, np.concatenate(surprises)
    weight = len(errors) / (len(errors) + _PRIOR_IMAGES)
    variance = weight * errors.var() + (1 - weight) * prior.fit_spread**2
    adjusted = prior.sharpness * factor, prior.fit + weight * errors.mean(), math.sqrt(variance)
    return Judge(whole.solution, Expectation(*map(float, adjusted)))


def with_expectations(
    combiner: Combiner, readouts: Mapping[str, Readout], pool: Features, classes: Integers
) -> Combiner:
    """Measures them on episodes from the pool, for as many shots as its classes allow."""
    random, found = np.random.default_rng(0), []
    pools = [np.flatnonzero(classes == class_id) for class_id in np.unique(classes)]
    size, ways = min(map(len, pools)), min(_WAYS, len(pools))
    for shots in (shots for shots in _SHOTS if shots < size):
        logits, fits, queries = [], [], min(size - shots, 10)
        labels = one_hot(np.arange(ways).repeat(shots), ways)
        for _ in range(_EPISODES):
            chosen = random.permutation(len(pools))[:ways]
            rows = np.stack([random.permutation(pools[c])[: shots + queries] for c in chosen])
            support, held = (_rows(pool, combiner, r.ravel()) for r in np.hsplit(rows, [shots]))
            solution = solve(combiner, readouts, support, labels)
            logits.append(solution.logits(held))
            fits.append(solution.best_fit(held))
        truth = np.tile(np.arange(ways).repeat(queries), _EPISODES)
        sharpness = _FACTORS[_losses(np.concatenate(logits), truth).argmin()]
        spread = max(float(np.std(fits)), 1e-3)
        found.append(Expectation(float(sharpness), float(np.mean(fits)), spread))
    return replace(combiner, expectations=tuple(found))


def _rows(features: Features, combiner: Combiner, rows: Integers) -> Features:
    return {name: features[name][rows] for name in combiner.members}


def _expect(combiner: Combiner, labels: Integers) -> Expectation:
    known = np.array(combiner.expectations)
    shots = np.log(np.bincount(labels)).mean()
    return Expectation(*(np.interp(shots, np.log(_SHOTS[: len(known)]), v) for v in known.T))


def _losses(logits: Floats, truth: Integers) -> Floats:
    """The total cross-entropy at each of the factors."""
    ways = logits.shape[1]
    targets = (1 - _SMOOTHING) * one_hot(truth, ways) + _SMOOTHING / ways
    return np.array([-(targets * log_softmax(factor * logits)).sum() for factor in _FACTORS])


def _folds(labels: Integers, features: Floats) -> Iterator[tuple[Integers, Integers]]:
    """Rows kept and held out. Dealt by content, so that the support's order cannot matter."""
    sizes = np.bincount(labels)
    order = np.lexsort((features.sum(axis=1), labels))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - (sizes.cumsum() - sizes)[labels[order]]
    folds, total = min(int(sizes.max()), _MOST_FOLDS), 0
    for fold in range(folds):
        held = (ranks % folds == fold) & (sizes[labels] > 1)
        if not held.any() or total >= _ENOUGH_HELD_OUT:
            return
        total += int(held.sum())
        yield np.flatnonzero(~held), np.flatnonzero(held)
