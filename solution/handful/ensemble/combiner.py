"""A way of answering from one or more learners, as plain data."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from ..arrays import Floats, Mode, Tensors, log_softmax
from ..heads.base import Head, Tasks
from .joining import join, task_factors
from .stackers import STACKERS, pair_rows

ENSEMBLES = ("mean", "joined", "greedy", *STACKERS)
"""In order of preference among equals: the less that is fitted, the better."""

_TIE_BREAK = 1e-3  # Trees give equal scores to whole regions.


class Opinions(Protocol):
    """What each member makes of one batch of tasks."""

    def scores(self, member: str) -> Floats:
        """Log-probabilities, [E, Q, N]."""

    def tasks(self, member: str) -> Tasks: ...


@dataclass(frozen=True)
class Combiner:
    kind: str
    """`single`, or one of `ENSEMBLES`."""
    members: tuple[str, ...]
    state: Tensors = field(default_factory=dict)
    head: Head | None = None
    """The head that reads joined features."""
    scale: float = 1.0

    @property
    def name(self) -> str:
        return self.members[0] if self.kind == "single" else self.kind

    def logits(self, opinions: Opinions, mode: Mode) -> Floats:
        if self.head is not None:
            tasks = [opinions.tasks(member) for member in self.members]
            weights = self.state["weights"][:, None] * task_factors(tasks)
            return self.head.logits(join(tasks, weights), mode)
        scores = np.stack([opinions.scores(member) for member in self.members])
        if self.kind in STACKERS:
            log_odds = STACKERS[self.kind].log_odds(self.state, pair_rows(scores))
            return np.asarray(log_odds.reshape(scores.shape[1:]) + _TIE_BREAK * scores.mean(axis=0))
        return np.asarray(np.average(scores, axis=0, weights=self.state.get("weights")))

    def log_probabilities(self, opinions: Opinions, mode: Mode) -> Floats:
        return log_softmax(self.scale * self.logits(opinions, mode))
