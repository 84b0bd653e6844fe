"""Combiners, which turn the features of one or more learners into one set of logits."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Floats, Tensors
from ..core.plugins import is_own
from ..heads.base import Head
from .stackers import STACKERS, pair_rows, stacking_of
from .weighing import Prior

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
    """`single`, one of `ENSEMBLES`, or the `module:Class` of a user's stacker."""
    members: tuple[str, ...]
    state: Tensors = field(default_factory=dict)
    """The members' weights, or a stacker's parameters."""
    head: Head | None = None
    """The head that reads joined features. Without one, the members' own logits are blended."""
    scale: float = 1.0
    calibrations: tuple[Calibration, ...] = ()
    """As validation measured them for 1, 2, 4 and 8 shots, in `independent` mode."""
    priors: tuple[Prior, ...] = ()
    """If given, the parts that are joined. Each support set then weighs them by itself."""

    @property
    def name(self) -> str:
        return self.members[0] if self.kind == "single" else self.kind

    def blend(self, logits: Floats, xp: Any = np) -> Floats:
        """Logits from the members' log-probabilities, [members, ..., N], in NumPy or torch."""
        blended: Floats = logits.mean(axis=0)
        if self.kind in STACKERS or is_own(self.kind):
            log_odds = stacking_of(self.kind).log_odds(self.state, pair_rows(logits, xp), xp)
            blended = log_odds.reshape(blended.shape) + _TIE_BREAK * blended
        elif (weights := self.state.get("weights")) is not None:
            blended = (xp.moveaxis(logits, 0, -1) * weights).sum(axis=-1) / weights.sum()
        return blended

    def without_knowledge_of(self, fold: int) -> "Combiner":
        """The same, less any member that was fine-tuned on that fold of the support set."""
        if not self.priors:
            return self
        priors = tuple(p for p in self.priors if p.held_out is None or fold in p.held_out)
        members = tuple(dict.fromkeys(prior.part.member for prior in priors))
        return replace(self, members=members, priors=priors)
