"""Weighs the depths and poolings of encoders for each task, by its support set alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from handful.core.arrays import Floats, Integers, one_hot
from handful.methods.heads.base import TINY, centred, mean_square_length
from handful.methods.heads.ridge import Ridge
from .image_sets import ImageSets, Part

_STEPS, _POWER = 6, 4.0
_HALF_TRUST = 10  # The support size at which its evidence counts for half.
_MOST_IMAGES = 400  # More would cost time by the cube, and change little.


class Prior(NamedTuple):
    """A part of the features, with its weight before a support set is seen."""

    part: Part
    weight: float
    held_out: tuple[int, ...] | None = None
    """For a member that was fine-tuned on the support set, the folds that it never saw.

    That set cannot judge such a member, so its `weight` is final: the share of the variance that
    all fine-tuned members get together.
    """


def weigh(priors: Sequence[Prior], support: ImageSets, labels: Integers) -> Floats:
    """[parts, E] multipliers of the parts' inner products, which give features of length 1."""
    if labels.shape[1] > _MOST_IMAGES:
        order = np.lexsort((support.sort_keys(priors[0].part.member), labels))
        places = order[:, np.linspace(0, order.shape[1] - 1, _MOST_IMAGES).astype(int)]
        support, labels = support.take(places), np.take_along_axis(labels, places, axis=1)
    grams = np.stack([support.gram(prior.part) for prior in priors])
    lengths = np.stack([mean_square_length(gram).ravel() for gram in grams])
    grams = np.stack(list(map(centred, grams)))
    variances = np.stack([mean_square_length(gram).ravel() for gram in grams])
    weights = np.array([[prior.weight] * len(labels) for prior in priors], float)
    tuned = np.array([prior.held_out is not None for prior in priors])
    tuned_share = weights[tuned].sum(axis=0) / max(1, tuned.sum())
    weights[tuned] /= max(1, tuned.sum()) * variances[tuned]
    if not tuned.all():
        targets = one_hot(labels, int(labels.max()) + 1)
        frozen = _by_evidence(grams[~tuned], weights[~tuned] / lengths[~tuned], targets)
        weights[~tuned] = (1 - tuned_share) * frozen / (frozen * variances[~tuned]).sum(axis=0)
    return np.asarray(weights / (weights * lengths).sum(axis=0))


def _by_evidence(grams: Floats, weights: Floats, labels: Floats) -> Floats:
    """Multiplicative steps up the marginal likelihood of ridge regression.

    A part gains if it explains more of the labels than it costs in complexity. Stopping after a
    few steps shrinks the result towards the prior. `grams` is [parts, E, S, S], and centred.
    """
    sizes = labels.sum(axis=1)
    # A class's only image says nothing of what its class has in common.
    witnesses = (sizes * (sizes > 1)).sum(axis=1)
    targets, penalty = labels - labels.mean(axis=1, keepdims=True), Ridge().regularization
    flat = grams.reshape(*weights.shape, -1).swapaxes(0, 1)
    for _ in range(_STEPS if witnesses.any() else 0):
        gram: Floats = (weights.T[:, None] @ flat).reshape(grams.shape[1:])
        inverse = np.linalg.inv(gram / mean_square_length(gram) + penalty * np.eye(gram.shape[1]))
        duals = inverse @ targets
        against = np.stack([duals @ duals.mT, inverse], axis=1).reshape(len(labels), 2, -1)
        explained, cost = np.maximum(flat @ against.mT, TINY).T
        weights = weights * (explained / cost) ** (_POWER * witnesses / (witnesses + _HALF_TRUST))
        weights /= weights.sum(axis=0)
    return weights
