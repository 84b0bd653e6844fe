"""Self-training of ridge regression on a pile of queries whose class proportions are unknown."""

from functools import partial

import numpy as np
from pydantic import Field

from handful.core.arrays import Floats, diagonals, softmax
from handful.core.choices import Mode
from .base import FittedHead, Head, QuerySets, SupportSets, centred, whole_gram
from .ridge import Ridge, relative_log_sizes

SCALE = 0.35
"""Calibrates its logits where no validation has measured a scale for them."""
FEWEST_QUERIES = 15
"""Fewer, or fewer than one a class, mislead more often than they help."""
_SUPPORT_WEIGHT = 1.5  # Of a true label, against a query's soft one.
_PRIOR_COUNT = 5.0  # Added to each class's size, so that a small pile says little of them.
_FAR = 2.0  # A squared distance from the support's centre, in units of the support's own.
_RULED_OUT = 2.0  # How far such a class's logit lies below the lowest.
_HALF_UNEVEN = 0.1  # The squared variation of the class sizes at which their pull is halved.


class SelfTraining(Head):
    """Predicts each query from the labels and from the other queries' soft labels, and repeats.

    Two things keep it from drifting. A share of the independent answer stays in every round. And
    classes are pulled towards equal sizes, so that large ones do not swallow small ones, but only
    as strongly as the independent answer finds the pile even.
    """

    kind = "self_training"
    modes = ("joint", "balanced")
    regularization: float = Field(default=0.2, gt=0)
    sharpness: float = Field(default=12.0, gt=0)
    anchor: float = Field(default=0.25, ge=0)
    evenness: float = Field(default=4.0, ge=0)
    rounds: int = Field(default=15, ge=1)

    def fit(self, support: SupportSets, mode: Mode = "joint") -> FittedHead:
        return partial(self._refine, support, Ridge().fit(support))

    def within(
        self, support: SupportSets, queries: QuerySets, allowed: np.ndarray | None
    ) -> Floats:
        """The logits, where each query can only be of the classes that are `allowed`, [Q, N]."""
        return self._refine(support, Ridge().fit(support), queries, allowed)

    def _refine(
        self,
        support: SupportSets,
        independent: FittedHead,
        queries: QuerySets,
        allowed: np.ndarray | None = None,
    ) -> Floats:
        alone, even = self.sharpness * independent(queries), 1 / support.ways
        if alone.shape[1] < max(FEWEST_QUERIES, support.ways):
            return (self.anchor + _SUPPORT_WEIGHT) * alone  # On about the scale of the rounds.
        size, assigned = support.size, softmax(alone)
        centre = np.pad(support.centre, [(0, 0), (0, alone.shape[1]), (0, 0)])
        gram = centred(whole_gram(support, queries), centre) / support.standardised()[1]
        # An image far from the whole support probably belongs to no class, so it hardly counts.
        counted = (_FAR / np.maximum(diagonals(gram)[:, size:].mT, _FAR)) ** 2
        shares = counted @ assigned / counted.sum(axis=2, keepdims=True)
        uneven = np.square(shares - even).sum(axis=2, keepdims=True) / even
        pull = self.evenness / (1 + (uneven / _HALF_UNEVEN) ** 2)
        on_support, on_queries = np.dsplit(self._influences(gram, size), [size])
        sizes = support.sizes + even * alone.shape[1]
        size_bias = self.sharpness * Ridge().size_bias * relative_log_sizes(sizes)
        from_labels = _SUPPORT_WEIGHT * (on_support @ (support.labels - even) - size_bias)
        fixed, bias = self.anchor * alone + from_labels, np.zeros_like(sizes)
        for _ in range(self.rounds):
            logits = fixed + on_queries @ (assigned - even)
            if allowed is not None:
                logits = np.where(allowed, logits, logits.min(axis=2, keepdims=True) - _RULED_OUT)
            sizes = counted @ softmax(logits + bias) + _PRIOR_COUNT
            # It settles at -pull * log(size).
            bias = pull * (bias - relative_log_sizes(sizes)) / (1 + pull)
            assigned = softmax(logits + bias)
        return np.asarray(logits + bias)

    def _influences(self, gram: Floats, size: int) -> Floats:
        """[E, Q, S + Q]: each label's weight in a query's logits, with the query's own left out."""
        count = gram.shape[1] - size
        inverse = np.linalg.inv(gram + self.regularization * np.eye(size + count))
        influences: Floats = -self.sharpness * inverse[:, size:] / diagonals(inverse)[:, size:]
        influences[:, np.arange(count), size + np.arange(count)] = 0
        return influences
