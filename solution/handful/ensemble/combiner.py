"""Combiners, which turn the features of one or more learners into one set of logits."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Floats, Integers, Tensors, one_hot
from ..core.choices import Mode
from ..heads.base import Head, QuerySets, SupportSets
from ..heads.readout import Readout
from .image_sets import ImageSets
from .joining import EVIDENCE_POWER, join_queries, join_support, task_factors
from .stackers import STACKERS, pair_rows

ENSEMBLES = ("mean", "joined", "greedy", *STACKERS)
"""In order of preference among equals: the less that is fitted, the better."""

_TIE_BREAK = 1e-3  # Trees give equal scores to whole regions.


class Calibration(NamedTuple):
    """What turns a task's logits into probabilities, and its typicality into familiarity."""

    sharpness: float
    """Multiplies the logits."""
    typicality_mean: float
    typicality_spread: float
    """The mean and standard deviation over held-out images of the task's own classes."""


@dataclass(frozen=True)
class Combiner:
    """A single learner or an ensemble, as plain data."""

    kind: str
    """`single`, or one of `ENSEMBLES`."""
    members: tuple[str, ...]
    state: Tensors = field(default_factory=dict)
    """The members' weights, or a stacker's parameters."""
    head: Head | None = None
    """The head that reads joined features. Without one, the members' own logits are blended."""
    scale: float = 1.0
    calibrations: tuple[Calibration, ...] = ()
    """As validation measured them for 1, 2, 4 and 8 shots, in `independent` mode."""

    @property
    def name(self) -> str:
        return self.members[0] if self.kind == "single" else self.kind

    def blend(self, logits: Floats, xp: Any = np) -> Floats:
        """Logits from the members' log-probabilities, [members, ..., N], in NumPy or torch."""
        blended: Floats = logits.mean(axis=0)
        if self.kind in STACKERS:
            log_odds = STACKERS[self.kind].log_odds(self.state, pair_rows(logits, xp), xp)
            blended = log_odds.reshape(blended.shape) + _TIE_BREAK * blended
        elif (weights := self.state.get("weights")) is not None:
            blended = (xp.moveaxis(logits, 0, -1) * weights).sum(axis=-1) / weights.sum()
        return blended


class FittedCombiner:
    """A combiner whose heads have been fitted to E support sets. `labels` is [E, S]."""

    def __init__(
        self,
        combiner: Combiner,
        readouts: Mapping[str, Readout],
        support: ImageSets,
        labels: Integers,
        mode: Mode,
    ) -> None:
        self.combiner, self.readouts, self.support, self.mode = combiner, readouts, support, mode
        targets = one_hot(labels, int(labels.max()) + 1)
        self._supports = {m: SupportSets(support.gram(m), targets) for m in combiner.members}
        self.heads = (
            [combiner.head.fit(self.joined_support, mode)]
            if combiner.head
            else [readouts[m].heads[mode].fit(own, mode) for m, own in self._supports.items()]
        )
        """One for the joined features, or else one for each member."""

    @cached_property
    def shares(self) -> Floats:
        """[members, E]: each member's part in the joined features."""
        combiner, supports = self.combiner, list(self._supports.values())
        weights = task_factors(
            supports, float(combiner.state.get("evidence_power", EVIDENCE_POWER))
        )
        if combiner.kind in ("joined", "greedy"):
            weights = weights * combiner.state["weights"][:, None]
        return np.asarray(weights / weights.sum(axis=0))

    @cached_property
    def joined_support(self) -> SupportSets:
        return join_support(list(self._supports.values()), self.shares)

    def joined_queries(self, queries: ImageSets) -> QuerySets:
        parts = [queries.as_queries(member, self.support) for member in self.combiner.members]
        return join_queries(parts, self.shares)

    def logits(self, queries: ImageSets) -> Floats:
        """[E, Q, N], on the scale that validation calibrated."""
        combiner = self.combiner
        if combiner.head:
            return combiner.scale * self.heads[0](self.joined_queries(queries))
        logits = [
            self.readouts[m].log_probabilities(head(queries.as_queries(m, self.support)), self.mode)
            for m, head in zip(combiner.members, self.heads, strict=True)
        ]
        return combiner.scale * combiner.blend(np.stack(logits))
