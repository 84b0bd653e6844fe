"""Calibrates `independent` answers, and says whether an image belongs to any of the classes.

Validation episodes give a prior for each number of shots. The support set, cross-validated, then
corrects it for its own domain, the more so the larger it is.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from handful.core.arrays import Floats, Integers
from handful.methods.ensemble.combiner import Calibration, Combiner
from handful.methods.ensemble.fitted import FittedCombiner
from handful.methods.ensemble.image_sets import ImageSets
from handful.methods.heads.base import TINY, LinearMap, SupportSets
from handful.methods.heads.readout import Readout
from handful.methods.heads.ridge import Ridge
from handful.methods.validation.temperature import best_scales, smoothed

_SHOTS = 1, 2, 4, 8
_EPISODES, _WAYS = 30, 5
_MOST_FOLDS, _ENOUGH_HELD_OUT = 10, 300
_PRIOR_SPREAD, _TAUGHT_SPREAD = 0.3, 0.4  # Of the sharpness's logarithm, from domain to domain.
_PRIOR_IMAGES = 8
_SMOOTHING = 0.002
_FACTORS = np.geomspace(1 / 8, 8, 121)


def _typicality_map(support: SupportSets) -> LinearMap:
    """How well a query fits each class, on a scale that does not force a choice among them.

    It is the ridge score, plus the cosine to the class's mean in units of the support's spread.
    """
    ridge, means = Ridge(size_bias=0).fit(support), support.class_means
    products = means.mT @ support.gram @ means
    lengths = np.sqrt(np.maximum(np.einsum("eii->ei", products)[:, None], TINY))
    # Both are corrected for the number of classes, so that one scale serves any.
    spread = np.maximum(1 - products.mean((1, 2), keepdims=True), TINY) / (1 - 1 / support.ways)
    weights = ridge.weights + means / lengths / spread
    return LinearMap(weights, ridge.bias + 1 / support.ways - 1 / spread)


class HeldOut(NamedTuple):
    """One fold of E support sets, and the combiner that was fitted without it."""

    fitted: FittedCombiner
    known: Integers
    """The labels that it was fitted on."""
    places: Integers
    """[E, held out] places within the support sets."""
    images: ImageSets
    labels: Integers


class Trials(NamedTuple):
    """Examples of E support sets, each as a classifier that was fitted without it answered it."""

    places: Integers
    """[E, trials] places within the support sets."""
    labels: Integers
    logits: Floats
    """[E, trials, N], with the prior sharpness."""
    surprises: Floats
    """How much more typical each is than the prior expects."""
    kept_shares: Floats
    """Of a class's examples, how many that classifier had."""

    @classmethod
    def of(cls, combiner: Combiner, labels: Integers, folds: Iterable[HeldOut]) -> "Trials":
        none, sizes = labels[:, :0], np.bincount(labels[0])
        parts = [cls(none, none, np.zeros((*none.shape, len(sizes))), 1.0 * none, 1.0 * none)]
        for held in folds:
            prior = prior_calibration(combiner, held.known[0])
            logits = prior.sharpness * held.fitted.logits(held.images)
            surprises = typicality_of(held.fitted)(held.images) - prior.typicality_mean
            kept = np.full(held.places.shape, (np.bincount(held.known[0]) / sizes).mean())
            parts.append(cls(held.places, held.labels, logits, surprises, kept))
        return cls(*map(np.hstack, zip(*parts, strict=True)))


def calibrate(
    combiner: Combiner, labels: Integers, trials: Trials, is_taught: bool
) -> list[Calibration]:
    """One for each of the E support sets, whose classes must have the same sizes in all."""
    prior = prior_calibration(combiner, labels[0])
    if not (count := trials.places.shape[1]):
        return [prior] * len(labels)
    spread = _TAUGHT_SPREAD if is_taught else _PRIOR_SPREAD
    factors = _best_factors(trials.logits, trials.labels, spread)
    errors, trust = trials.surprises, count / (count + _PRIOR_IMAGES)
    means = prior.typicality_mean + trust * errors.mean(axis=1)
    spreads = np.sqrt(trust * errors.var(axis=1) + (1 - trust) * prior.typicality_spread**2)
    return list(map(Calibration, prior.sharpness * factors, means, spreads))


def with_calibrations(
    combiner: Combiner, readouts: Mapping[str, Readout], images: ImageSets, classes: Integers
) -> Combiner:
    """Measures the priors on validation images, for as many shots as their classes allow."""
    random, found = np.random.default_rng(0), []
    by_class = [np.flatnonzero(classes == class_id) for class_id in np.unique(classes)]
    size, ways = min(map(len, by_class)), min(_WAYS, len(by_class))
    for shots in (shots for shots in _SHOTS if shots < size):
        count = shots + min(size - shots, 10)
        chosen = (random.permutation(len(by_class))[:ways] for _ in range(_EPISODES))
        rows = np.array([[random.permutation(by_class[c])[:count] for c in own] for own in chosen])
        labels = np.broadcast_to(np.arange(ways)[:, None], rows.shape)
        support, queries, known, truth = (
            part.reshape(_EPISODES, -1) for x in (rows, labels) for part in np.dsplit(x, [shots])
        )
        fitted = FittedCombiner(combiner, readouts, images.at(support), known, "independent")
        logits = fitted.logits(images.at(queries)).reshape(1, -1, ways)
        sharpness = _best_factors(logits, truth.reshape(1, -1))[0]
        typicality = typicality_of(fitted)(images.at(queries))
        measured = sharpness, typicality.mean(), max(typicality.std(), 1e-3)
        found.append(Calibration(*map(float, measured)))
    return replace(combiner, calibrations=tuple(found))


def typicality_of(fitted: FittedCombiner) -> Callable[[ImageSets], Floats]:
    """Gives [E, Q]: how well each query fits the class that it fits best."""
    head = _typicality_map(fitted.joined_support)
    if len(head.weights) > 1:
        return lambda queries: head(fitted.joined_queries(queries)).max(axis=2)
    layer = fitted.layer(head)
    return lambda queries: layer(queries).max(axis=2)


def prior_calibration(combiner: Combiner, labels: Integers) -> Calibration:
    """What validation measured for as many shots as one support set's labels have."""
    known = np.array(combiner.calibrations)
    shots = np.log(np.bincount(labels)).mean()
    return Calibration(*(np.interp(shots, np.log(_SHOTS[: len(known)]), v) for v in known.T))


def _best_factors(logits: Floats, truth: Integers, spread: float = math.inf) -> Floats:
    return best_scales([logits], [smoothed(truth, logits.shape[2], _SMOOTHING)], _FACTORS, spread)


def even_splits(labels: Integers, keys: Floats) -> Iterator[tuple[int, Integers, Integers]]:
    """Like `splits`, for E support sets at once. Images are dealt to folds in order of `keys`."""
    order, sizes = np.lexsort((keys, labels)), np.bincount(labels[0])
    ranks = np.concatenate([np.arange(size) for size in sizes])
    folds, total = min(int(sizes.max()), _MOST_FOLDS), 0
    for fold in range(folds):
        held = (ranks % folds == fold) & (sizes.repeat(sizes) > 1)
        if not held.any() or total >= _ENOUGH_HELD_OUT:
            return
        total += int(held.sum())
        yield fold, order[:, ~held], order[:, held]
