"""Combiners, which turn the features of one or more learners into one set of logits."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from handful.core.arrays import Floats, Tensors
from handful.core.plugins import is_own
from handful.methods.heads.base import Head
from handful.methods.heads.ridge import Ridge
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


# For ridge regression where no validation has measured them: means over development draws of the
# benchmark's datasets. The support set corrects the calibrations.
RIDGE_SCALE = 10.0
RIDGE_CALIBRATIONS = (
    Calibration(1.0, -0.13, 0.29),
    Calibration(0.96, 0.14, 0.25),
    Calibration(0.9, 0.31, 0.24),
    Calibration(0.94, 0.41, 0.24),
)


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

    def with_ridge(self) -> "Combiner":
        """The same members, joined under ridge regression, which a pile can teach."""
        is_weighed = self.kind in ("joined", "greedy")
        kind, state = (self.kind, self.state) if is_weighed else ("mean", {})
        fitted = Ridge(), RIDGE_SCALE, RIDGE_CALIBRATIONS
        return Combiner(kind, self.members, state, *fitted, self.priors)

    def without_knowledge_of(self, fold: int) -> "Combiner":
        """The same, less any member that was fine-tuned on that fold of the support set."""
        if not self.priors:
            return self
        priors = tuple(p for p in self.priors if p.held_out is None or fold in p.held_out)
        members = tuple(dict.fromkeys(prior.part.member for prior in priors))
        return replace(self, members=members, priors=priors)
