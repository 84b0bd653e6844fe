"""A combiner whose heads have been fitted to support sets."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from ..core.arrays import Floats, Integers, one_hot, softmax
from ..core.choices import Mode
from ..heads.base import FittedHead, QuerySets, SupportSets, whole_gram
from ..heads.readout import Readout
from ..heads.self_training import SelfTraining
from .combiner import Combiner
from .image_sets import ImageSets, Part
from .joining import EVIDENCE_POWER, join_queries, join_support, task_factors
from .weighing import weigh


class FittedCombiner:
    """A combiner fitted to E support sets, which answers their queries. `labels` is [E, S].

    `unlabelled` has the rows of further images in the support's table. They get soft labels by
    self-training, and a joined head then learns from them as from examples.
    """

    def __init__(
        self,
        combiner: Combiner,
        readouts: Mapping[str, Readout],
        support: ImageSets,
        labels: Integers,
        mode: Mode,
        unlabelled: Integers | None = None,
    ) -> None:
        self.combiner, self._readouts, self._mode = combiner, readouts, mode
        self._support, self._labels, self._unlabelled = support, labels, unlabelled
        self.parts = [prior.part for prior in combiner.priors] or list(map(Part, combiner.members))
        self.examples = support
        """The images that the heads compare a query with."""
        if unlabelled is not None:
            self.examples = support.at(np.hstack([support.rows, unlabelled]))

    @cached_property
    def heads(self) -> list[FittedHead]:
        """One for the joined features, or else one for each member."""
        head, mode = self.combiner.head, self._mode
        if head is None:
            return [self._readouts[p.member].heads[mode].fit(self._on(p), mode) for p in self.parts]
        support = self.joined_support
        if self._unlabelled is not None:
            pile = self.joined_queries(self._support.at(self._unlabelled))
            guesses = softmax(SelfTraining().fit(support)(pile))
            labels = np.hstack([support.labels, guesses])
            support = SupportSets(whole_gram(support, pile), labels)
        return [head.fit(support, mode)]

    @cached_property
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

    def column_shares(self, member: str) -> Floats:
        """The first task's `shares`, spread over the columns of one member's features."""
        columns = np.zeros(self._support.features[member].shape[1])
        for part, share in zip(self.parts, self.shares[:, 0], strict=True):
            columns[part.start : part.stop] += share * (part.member == member)
        return columns

    @cached_property
    def joined_support(self) -> SupportSets:
        return join_support(map(self._on, self.parts), self.shares)

    def joined_queries(self, queries: ImageSets, against: ImageSets | None = None) -> QuerySets:
        parts = (queries.as_queries(part, against or self._support) for part in self.parts)
        return join_queries(parts, self.shares)

    def logits(self, queries: ImageSets) -> Floats:
        """[E, Q, N], on the scale that validation calibrated."""
        combiner = self.combiner
        if combiner.head:
            return combiner.scale * self.heads[0](self.joined_queries(queries, self.examples))
        logits = [
            self._readouts[part.member].log_probabilities(
                head(queries.as_queries(part, self._support)), self._mode
            )
            for part, head in zip(self.parts, self.heads, strict=True)
        ]
        return combiner.scale * combiner.blend(np.stack(logits))

    def _on(self, part: Part) -> SupportSets:
        targets = one_hot(self._labels, int(self._labels.max()) + 1)
        return SupportSets(self._support.gram(part), targets)
