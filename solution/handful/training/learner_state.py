"""The supervisor's record of one learner."""

from dataclasses import dataclass, field
from enum import Enum, auto

from handful.core.devices import Device
from handful.model.config.hyperparameters import LearnerSpec
from .backends.base import DeviceRequest, Failed
from .runs.checkpoints import SavedLearner
from .worker.messages import Checkpoint, Snapshot

_ACTIVITIES = "starting", "training", "validating", "saving"


class Phase(Enum):
    """The stages that a learner goes through in a run."""

    STANDBY = auto()
    WAITING = auto()
    """Has no worker yet."""
    STARTING = auto()
    STARTED = auto()
    """Built, and waiting for the validation episodes."""
    TRAINING = auto()
    FINISHED = auto()


@dataclass(eq=False)
class LearnerState:
    """One learner as the supervisor sees it: its worker, its time and its checkpoints."""

    spec: LearnerSpec
    seed: int
    phase: Phase
    device: Device | None = None
    bad_hosts: frozenset[str] = frozenset()
    start_error: Failed | None = None
    """Its failed start, while it waits for another host."""
    worker: int = -1
    is_ready: bool = False
    """Its worker has asked for the next request."""
    sent: int = 0
    answered: int = 0
    """The number of the latest request that has been answered."""
    has_turn: bool = False
    goes_first: bool = False
    """Its work has an end, so the sooner it is done, the more time the others know they have."""
    last_contact: float = 0.0
    """When its present request began, or its last one was answered."""
    idle_since: float | None = None
    """Set while it has its turn and nothing to work on."""
    waited: float = 0.0
    logged_at: float = 0.0
    seconds: float = 0.0
    seconds_before_restart: float = 0.0
    spent: dict[str, float] = field(default_factory=lambda: dict.fromkeys(_ACTIVITIES, 0.0))
    """Its turns' seconds by activity, since this process began."""
    check_seconds: float = 0.0
    step: int = 0
    misses: int = 0
    """Checks in a row without improvement."""
    restarts: int = 0
    """Not counting those after a lost node, which are not its fault."""
    start_seconds: float = 0.0
    best: Checkpoint | None = None
    last: Snapshot | None = None
    lacks_best: bool = False
    """Whether the reply with its worker's best checkpoint was lost."""
    learning_rate: float | None = None
    outcome: str = ""
    failure: str = ""
    """The traceback, if it failed."""

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def active(self) -> bool:
        return self.phase not in (Phase.STANDBY, Phase.FINISHED)

    @property
    def unanswered(self) -> int:
        return self.sent - self.answered

    @property
    def weight(self) -> float:
        """Its share of the time. Each check without improvement passes some to the others."""
        return self.spec.share * 0.7**self.misses

    @property
    def request(self) -> DeviceRequest:
        return DeviceRequest(self.spec.needs, self.bad_hosts)

    def used(self, now: float) -> float:
        return self.seconds + (now - self.last_contact if self.unanswered else 0.0)

    def lose_worker(self, now: float) -> None:
        self.seconds = self.seconds_before_restart = self.used(now)
        self.worker, self.answered, self.idle_since = -1, self.sent, None
        self.is_ready = self.has_turn = self.lacks_best = False

    def save(self) -> SavedLearner:
        """What to keep for resuming. A learner that failed will get another chance."""
        over = self.phase is Phase.FINISHED and not self.failure
        last, outcome = (None, self.outcome) if over else (self.last, None)
        return SavedLearner(self.best, last, self.seconds, self.step, self.learning_rate, outcome)

    def restore(self, saved: SavedLearner) -> None:
        self.best, self.last, self.step = saved.best, saved.last, saved.step
        self.seconds = self.seconds_before_restart = saved.seconds
        self.learning_rate = saved.learning_rate
        if saved.best is not None:
            self.phase = Phase.WAITING
