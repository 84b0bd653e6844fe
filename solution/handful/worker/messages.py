"""What the supervisor and a learner's worker say to each other."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..config.hyperparameters import Config, LearnerSpec
from ..core.arrays import Floats, Pixels
from ..core.choices import Mode
from ..core.episodes import Episode
from ..core.settings import Space
from ..heads.base import Head
from ..model.member import Member
from ..validation.episodes import ValidationEpisodes
from ..validation.scores import LogitTable, Score


@dataclass(frozen=True)
class Checkpoint:
    """A learner's best state together with its scores: one message, so never half of it."""

    member: Member
    score: Score
    tables: Mapping[Mode, LogitTable]
    features: Floats
    step: int
    progress: float
    seconds_an_image: float
    """To embed it, on one thread or one GPU."""
    frozen: bool


@dataclass(frozen=True)
class Snapshot:
    """Where training stands, better or not, for a worker that takes over."""

    learner: bytes
    worker: bytes
    """Features that would be dear to compute again. Both are safetensors."""
    step: int
    progress: float
    unchecked_steps: int
    misses: int


@dataclass(frozen=True)
class Grant:
    """What a worker may use and must do, as of this request."""

    request: int
    """Counts up, so that a late or repeated reply is known for what it is."""
    allowance: float
    """Seconds of work in all, counted from the worker's start."""
    seconds_left: float
    time_limit: float
    threads: int
    learning_rate: float | None
    stop: bool
    resend: bool
    """The reply with the best checkpoint never arrived."""


@dataclass(frozen=True)
class Start:
    spec: LearnerSpec
    config: Config
    heads: Mapping[Mode, Space[Head]]
    seed: int
    device: str
    best: Checkpoint | None
    last: Snapshot | None
    grant: Grant


@dataclass(frozen=True)
class Validate:
    validation: ValidationEpisodes
    images: Pixels
    grant: Grant


@dataclass(frozen=True)
class Train:
    episode: Episode | None
    """None while the source has nothing, so that the worker can still finish on time."""
    grant: Grant


@dataclass(frozen=True)
class Report:
    """The reply to every request."""

    request: int
    seconds: float
    step: int
    check_seconds: float
    """What validating and committing would take now."""
    loss: float | None
    best_step: int | None
    score: Score | None
    checkpoint: Checkpoint | None
    snapshot: Snapshot | None
    outcome: str | None
    """Why the worker has finished, once it has."""
