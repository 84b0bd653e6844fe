"""A combiner whose heads have been fitted to support sets."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from handful.core.arrays import Floats, Integers, gram_of, one_hot, softmax
from handful.core.choices import Mode
from handful.core.threads import lazy
from handful.methods.heads.base import FittedHead, LinearMap, QuerySets, SupportSets, split_gram
from handful.methods.heads.readout import Readout
from handful.methods.heads.self_training import SelfTraining
from handful.methods.heads.teaching import imitating_map, taught_map
from .combiner import Combiner
from .image_sets import Features, ImageSets, Part, side_by_side
from .joining import EVIDENCE_POWER, join_queries, join_support, task_factors
from .weighing import weigh

_MOST_IN_DOUBLE = 200  # Images. Single precision is twice as fast, and good to six digits.


class Unlabelled(NamedTuple):
    """Further images in the table of one support set, which teach its joined head."""

    rows: Integers
    by_soft_labels: bool = False
    """Whether they teach as in a predictor of format 2, which keeps its answers."""
    allowed: np.ndarray | None = None
    """[rows, N]: the classes that each may be of, if any is ruled out."""
    lesson: Floats | None = None
    """[1 + folds, rows, N]: a teacher's logits, and those that it gives without each fold."""


class Layer(NamedTuple):
    """A head that is fitted to one task, as a linear map of the members' features."""

    weights: Features
    """[dimensions, N] for each member that it reads, in the precision of its features."""
    bias: Floats

    def __call__(self, queries: ImageSets) -> Floats:
        terms = (queries.first_of(name) @ own for name, own in self.weights.items())
        return np.asarray(sum(terms, self.bias))[None]


class FittedCombiner:
    """A combiner fitted to E support sets, which answers their queries. `labels` is [E, S]."""

    def __init__(
        self,
        combiner: Combiner,
        readouts: Mapping[str, Readout],
        support: ImageSets,
        labels: Integers,
        mode: Mode,
        unlabelled: Unlabelled | None = None,
    ) -> None:
        self.combiner, self._readouts, self._mode = combiner, readouts, mode
        self._support, self._labels, self._unlabelled = support, labels, unlabelled
        self._targets = one_hot(labels, int(labels.max()) + 1)
        self._rows = np.concatenate([support.rows[0], *(unlabelled or ())[:1]])
        """Of the images that the first task's heads compare a query with."""
        self.parts = [prior.part for prior in combiner.priors] or list(map(Part, combiner.members))

    @lazy
    def heads(self) -> list[FittedHead]:
        """One for the joined features, or else one for each member."""
        head, mode = self.combiner.head, self._mode
        if head is None:
            return [self._readouts[p.member].heads[mode].fit(self._on(p), mode) for p in self.parts]
        if self._unlabelled is None:
            return [head.fit(self.joined_support, mode)]
        if (lesson := self._unlabelled.lesson) is not None:
            return [imitating_map(self._gram, self._targets, lesson[:1] / self.combiner.scale)]
        if not self._unlabelled.by_soft_labels:
            return [taught_map(self._gram, self._targets, self._unlabelled.allowed)]
        support, pile = split_gram(self._gram, self._targets)
        guesses = softmax(SelfTraining().fit(support)(pile))
        return [head.fit(SupportSets(self._gram, np.hstack([self._targets, guesses])), mode)]

    @lazy
    def layers(self) -> list[Layer]:
        """The `heads` of one task, if they are linear. Then a query costs one product."""
        maps = [head for head in self.heads if isinstance(head, LinearMap)]
        if len(self._labels) > 1 or len(maps) < len(self.heads):
            return []
        if self.combiner.head:
            return [self.layer(maps[0])]
        pairs = zip(self.parts, maps, strict=True)
        return [self.layer(own, {part.member: np.ones(1)}) for part, own in pairs]

    def layer(self, head: LinearMap, shares: Features | None = None) -> Layer:
        """A map of one task's inner products: by default, those of its joined features."""
        rows, features = self._rows[: head.weights.shape[1]], self._support.features
        weights = {
            name: own[:, None] * (head.weights[0].T @ features[name][rows]).T
            for name, own in (shares or self.column_shares).items()
        }
        return Layer({n: own.astype(features[n].dtype) for n, own in weights.items()}, head.bias[0])

    @lazy
    def shares(self) -> Floats:
        """[parts, E]: what multiplies each part's inner products in the joined features'."""
        combiner = self.combiner
        if combiner.priors:
            return weigh(combiner.priors, self._support, self._labels)
        power = float(combiner.state.get("evidence_power", EVIDENCE_POWER))
        weights = task_factors(list(map(self._on, self.parts)), power)
        if combiner.kind in ("joined", "greedy"):
            weights = weights * combiner.state["weights"][:, None]
        return np.asarray(weights / weights.sum(axis=0))

    @lazy
    def column_shares(self) -> Features:
        """The first task's `shares`, spread over the columns of each member's features."""
        features = self._support.features
        columns = {p.member: np.zeros(features[p.member].shape[1]) for p in self.parts}
        for part, share in zip(self.parts, self.shares[:, 0], strict=True):
            columns[part.member][part.start : part.stop] += share
        return columns

    @lazy
    def joined_support(self) -> SupportSets:
        if len(self._labels) == 1:
            return split_gram(self._gram, self._targets)[0]
        return join_support(map(self._on, self.parts), self.shares)

    def joined_queries(self, queries: ImageSets) -> QuerySets:
        return join_queries((queries.as_queries(p, self._support) for p in self.parts), self.shares)

    def logits(self, queries: ImageSets) -> Floats:
        """[E, Q, N], on the scale that validation calibrated."""
        combiner = self.combiner
        if self.layers:
            logits = [layer(queries) for layer in self.layers]
        elif combiner.head:
            logits = [self.heads[0](self.joined_queries(queries))]
        else:
            sets = (queries.as_queries(part, self._support) for part in self.parts)
            logits = [head(own) for head, own in zip(self.heads, sets, strict=True)]
        if combiner.head:
            return combiner.scale * logits[0]
        pairs = zip(combiner.members, logits, strict=True)
        each = [self._readouts[name].log_probabilities(own, self._mode) for name, own in pairs]
        return combiner.scale * combiner.blend(np.stack(each))

    @lazy
    def _gram(self) -> Floats:
        """[1, images, images], of one task's examples and unlabelled images on joined features."""
        rows, shares = self._rows, self.column_shares
        precision = np.float32 if len(rows) > _MOST_IN_DOUBLE else np.float64
        own = {n: self._support.features[n][rows].astype(precision, copy=False) for n in shares}
        vectors = side_by_side(own, shares)
        vectors -= (centre := vectors.mean(axis=0))  # Or what they share would use up the digits.
        along = (vectors @ centre).astype(float) + centre @ centre / 2
        return np.asarray(gram_of(vectors, precision) + along + along[:, None])[None]

    def _on(self, part: Part) -> SupportSets:
        return SupportSets(self._support.gram(part), self._targets)
