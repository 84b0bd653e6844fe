"""A way of answering from one or more learners, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from ..core.arrays import Floats, Tensors, log_softmax
from ..core.choices import Mode
from ..heads.base import Head, Tasks
from .joining import EVIDENCE_POWER, join, task_factors
from .stackers import STACKERS, pair_rows

ENSEMBLES = ("mean", "joined", "greedy", *STACKERS)
"""In order of preference among equals: the less that is fitted, the better."""

_TIE_BREAK = 1e-3  # Trees give equal scores to whole regions.


class Opinions(Protocol):
    """What each member makes of one batch of tasks."""

    def scores(self, member: str) -> Floats:
        """Log-probabilities, [E, Q, N]."""

    def tasks(self, member: str) -> Tasks: ...


class Expectation(NamedTuple):
    """What held-out images of a task's own classes are like."""

    sharpness: float
    """Multiplies the logits, so that the probabilities are calibrated."""
    fit: float
    fit_spread: float
    """The mean and standard deviation of how well they fit their best class."""


@dataclass(frozen=True)
class Combiner:
    kind: str
    """`single`, or one of `ENSEMBLES`."""
    members: tuple[str, ...]
    state: Tensors = field(default_factory=dict)
    head: Head | None = None
    """The head that reads joined features."""
    scale: float = 1.0
    expectations: tuple[Expectation, ...] = ()
    """For 1, 2, 4 and 8 shots, in `independent` mode."""

    @property
    def name(self) -> str:
        return self.members[0] if self.kind == "single" else self.kind

    def logits(self, opinions: Opinions, mode: Mode) -> Floats:
        if self.head is not None:
            tasks = [opinions.tasks(member) for member in self.members]
            return self.head.logits(join(tasks, self.task_weights(tasks)), mode)
        return self.blend(np.stack([opinions.scores(member) for member in self.members]))

    def task_weights(self, tasks: Sequence[Tasks]) -> Floats:
        """[members, E], for joining their features."""
        weights = (
            self.state["weights"] if self.kind in ("joined", "greedy") else np.ones(len(tasks))
        )
        power = float(self.state.get("evidence_power", EVIDENCE_POWER))
        return np.asarray(weights[:, None] * task_factors(tasks, power))

    def blend(self, scores: Floats) -> Floats:
        """From the members' log-probabilities, [members, ..., N]."""
        if self.kind in STACKERS:
            log_odds = STACKERS[self.kind].log_odds(self.state, pair_rows(scores))
            return np.asarray(log_odds.reshape(scores.shape[1:]) + _TIE_BREAK * scores.mean(axis=0))
        return np.asarray(np.average(scores, axis=0, weights=self.state.get("weights")))

    def log_probabilities(self, opinions: Opinions, mode: Mode) -> Floats:
        return log_softmax(self.scale * self.logits(opinions, mode))
