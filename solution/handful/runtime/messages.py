"""What the supervisor and a learner's worker say to each other."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..arrays import Floats, Mode, Pixels
from ..ensemble.panel import Panel
from ..ensemble.scores import Grade, ScoreTable
from ..episodes import Episode
from ..heads.base import Head
from ..member import Member
from ..plan import LearnerSpec, Validation
from ..settings import Space


@dataclass(frozen=True)
class Checkpoint:
    """A learner's best state together with its scores: one message, so never half of it."""

    member: Member
    grade: Grade
    tables: Mapping[Mode, ScoreTable]
    features: Floats
    step: int
    progress: float
    seconds_an_image: float
    """To embed it, on one thread or one GPU."""


@dataclass(frozen=True)
class Grant:
    """What a worker may use, as of this request."""

    allowance: float
    """Seconds of work in all, counted from the worker's start."""
    seconds_left: float
    threads: int | None


@dataclass(frozen=True)
class Start:
    spec: LearnerSpec
    heads: Mapping[Mode, Space[Head]]
    validation: Validation
    max_steps: int | None
    seed: int
    device: str
    resume: Checkpoint | None
    grant: Grant


@dataclass(frozen=True)
class Validate:
    panel: Panel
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

    seconds: float
    step: int
    check_seconds: float
    """What validating and committing would take now."""
    grade: Grade | None = None
    checkpoint: Checkpoint | None = None
    outcome: str | None = None
    """Why the worker has finished, once it has."""
