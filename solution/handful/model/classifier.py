"""A support set solved once, for `independent` mode.

Every head of that mode is affine in a query's features, so after this a query costs the same
however large the support set is.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Floats, gram_of, log_softmax
from ..ensemble.combiner import Combiner
from ..ensemble.joining import join
from ..heads.base import TINY, Head, Tasks
from ..heads.readout import Readout
from ..heads.ridge import Ridge

Features = Mapping[str, Floats]
"""Each member's projected features of the same images."""


@dataclass(frozen=True)
class Affine:
    weights: Features
    """[dimensions, N] for each member that it reads."""
    bias: Floats

    def __call__(self, features: Features) -> Floats:
        return np.asarray(sum(features[name] @ w for name, w in self.weights.items()) + self.bias)


@dataclass(frozen=True)
class Solution:
    combiner: Combiner
    terms: Sequence[Affine]
    """The joined logits, or else each member's."""
    shares: Mapping[str, float]
    """Each member's part in the similarity of two images."""
    fit: Affine
    """How well an image fits each class, on a scale that does not force a choice among them."""

    def logits(self, features: Features) -> Floats:
        combiner, terms = self.combiner, np.stack([term(features) for term in self.terms])
        return combiner.scale * (terms[0] if combiner.head else combiner.blend(log_softmax(terms)))

    def best_fit(self, features: Features) -> Floats:
        return np.asarray(self.fit(features).max(axis=1))


def solve(
    combiner: Combiner, readouts: Mapping[str, Readout], support: Features, labels: Floats
) -> Solution:
    tasks = [Tasks(gram_of(support[name])[None], labels[None]) for name in combiner.members]
    weights = combiner.task_weights(tasks)
    shares = dict(zip(combiner.members, (weights[:, 0] / weights.sum()).tolist(), strict=True))
    joined = join(tasks, weights)

    def in_features(duals: Floats, bias: Floats, parts: Mapping[str, float]) -> Affine:
        return Affine({name: part * support[name].T @ duals for name, part in parts.items()}, bias)

    if combiner.head is not None:
        terms = [in_features(*_probe(combiner.head, joined), shares)]
    else:
        terms = []
        for name, own in zip(combiner.members, tasks, strict=True):
            duals, bias = _probe(readouts[name].heads["independent"], own)
            scale = readouts[name].scales["independent"]
            terms.append(in_features(scale * duals, scale * bias, {name: 1.0}))
    return Solution(combiner, terms, shares, in_features(*_fit(joined), shares))


def _probe(head: Head, support: Tasks) -> tuple[Floats, Floats]:
    """The head's response to each inner product with the support, and to none."""
    size = support.support_size
    gram = np.zeros((2 * size + 1, 2 * size + 1))
    gram[:size, :size] = support.gram[0]
    gram[size:-1, :size] = gram[:size, size:-1] = np.eye(size)
    logits = head.logits(Tasks(gram[None], support.labels), "independent")[0]
    return logits[:-1] - logits[-1], logits[-1]


def _fit(support: Tasks) -> tuple[Floats, Floats]:
    """The ridge score, plus the cosine to the class's mean in units of the support's spread."""
    duals, bias = _probe(Ridge(), support)
    gram, means = support.gram[0], support.class_means[0]
    lengths = np.sqrt(np.maximum((means * (gram @ means)).sum(axis=0), TINY))
    # Both are corrected for the number of classes, so that one scale serves any.
    spread = max(1 - (means.T @ gram @ means).mean(), TINY) / (1 - 1 / support.ways)
    return duals + means / lengths / spread, bias + 1 / support.ways - 1 / spread
