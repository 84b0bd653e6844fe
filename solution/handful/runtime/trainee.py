"""The supervisor's record of one learner."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from ..plan import LearnerSpec
from .messages import Checkpoint
from .schedule import Claim


class Phase(Enum):
    STANDBY = auto()
    WAITING = auto()
    """Has no worker yet."""
    STARTING = auto()
    STARTED = auto()
    """Built, and waiting for the panel."""
    TRAINING = auto()
    FINISHED = auto()


@dataclass(eq=False)
class Trainee:
    spec: LearnerSpec
    seed: int
    gpu: str | None
    phase: Phase
    worker: int = -1
    has_credit: bool = False
    """Its worker has asked for the next request."""
    unanswered: int = 0
    has_turn: bool = False
    heard_at: float = 0.0
    """When its present request began, or its last one ended."""
    seconds: float = 0.0
    seconds_before_restart: float = 0.0
    check_seconds: float = 0.0
    step: int = 0
    misses: int = 0
    restarts: int = 0
    best: Checkpoint | None = None
    curve: list[dict[str, float]] = field(default_factory=list)
    outcome: str = "was not needed"
    failure: str = ""
    """The traceback, if it failed."""

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def active(self) -> bool:
        return self.phase not in (Phase.STANDBY, Phase.FINISHED)

    def used(self, now: float) -> float:
        return self.seconds + (now - self.heard_at if self.unanswered else 0.0)

    def claim(self, now: float) -> Claim:
        """Each check without improvement hands a share of its time to the others."""
        return Claim(self.spec.share * 0.7**self.misses, self.used(now))

    def status(self) -> str:
        if self.best is None:
            words = {Phase.WAITING: "waiting", Phase.TRAINING: "scoring", Phase.FINISHED: "out"}
            return f"{self.name} {words.get(self.phase, 'starting')}"
        return f"{self.name} step {self.step}: {self.best.grade.accuracy:.1%}"

    def summary(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "kind": self.spec.kind,
            "settings": self.spec.settings,
            "seconds": self.seconds,
            "steps": self.step,
            "best_step": self.best.step if self.best else None,
            "restarts": self.restarts,
            "outcome": self.outcome,
            "curve": self.curve,
        }
