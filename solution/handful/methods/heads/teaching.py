"""Distils what self-training makes of a pile into a linear map, which answers each image alone."""

import numpy as np

from handful.core.arrays import Floats, softmax
from .base import LinearMap, centred, mean_square_length, split_gram
from .ridge import Ridge, relative_log_sizes
from .self_training import SelfTraining

_REGULARIZATION = 0.05
_SURE = 0.9  # An example's target is as high as this quantile of the pile's best logits.
_ENOUGH_SHOTS = 5
_SCALE = 0.021  # With the logarithm of the ways, it puts the logits on ridge regression's scale.


def taught_map(gram: Floats, labels: Floats, allowed: np.ndarray | None = None) -> LinearMap:
    """Regresses on self-training's logits. `gram` has the examples first, and then the pile.

    Soft labels would lose how sure an answer is. Each logit is found with the image's own soft
    label left out, so no image vouches for itself. `allowed` is as for `SelfTraining.within`.
    """
    support, pile = split_gram(gram, labels)
    logits = SelfTraining().within(support, pile, allowed)
    # A large class has had the most teachers, and would otherwise swallow a rare one.
    logits = logits - relative_log_sizes(softmax(logits).sum(axis=1, keepdims=True) + 1)
    # With very few examples, a pile agrees with itself much more often than it is right.
    shots = np.exp(np.log(support.sizes).mean())
    scale = _SCALE * np.log(support.ways + 1.5) * min(1, (shots / _ENOUGH_SHOTS) ** 0.4)
    return imitating_map(gram, labels, scale * logits)


def imitating_map(gram: Floats, labels: Floats, logits: Floats) -> LinearMap:
    """Regresses on the pile's `logits`, and on logits for the examples that are as sure."""
    support, logits = split_gram(gram, labels)[0], logits - logits.mean(axis=2, keepdims=True)
    top = np.quantile(logits.max(axis=2), _SURE, axis=1)[:, None, None]
    known = labels - 1 / support.ways - Ridge().size_bias * relative_log_sizes(support.sizes)
    targets = np.hstack([top * known, logits])
    mean, inner = targets.mean(axis=1, keepdims=True), centred(gram)
    penalty = _REGULARIZATION * mean_square_length(inner) * np.eye(gram.shape[1])
    weights = np.linalg.solve(inner + penalty, targets - mean)
    weights -= weights.mean(axis=1, keepdims=True)
    return LinearMap(weights, mean - gram.mean(axis=1, keepdims=True) @ weights)
