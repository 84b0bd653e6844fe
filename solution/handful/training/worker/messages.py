"""The messages between the supervisor and a learner's worker."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from handful.core.arrays import Floats, Pixels
from handful.core.choices import Mode
from handful.core.episodes import Episode
from handful.core.settings import Space
from handful.methods.heads.base import Head
from handful.methods.validation.episodes import ValidationEpisodes
from handful.methods.validation.folds import FoldedTask
from handful.methods.validation.scores import LogitTable, Score
from handful.model.config.hyperparameters import Config, LearnerSpec
from handful.model.member import Member

Validation = ValidationEpisodes | FoldedTask
"""What learners are scored on, in `fit` and in `tune`."""


@dataclass(frozen=True)
class Checkpoint:
    """A learner's best weights, with their score, logits and features on the validation images."""

    member: Member
    score: Score
    tables: Mapping[Mode, LogitTable]
    features: Floats
    step: int
    progress: float
    seconds_an_image: float
    """The time to embed one image, on one thread or one GPU."""
    frozen: bool


@dataclass(frozen=True)
class Snapshot:
    """A learner's latest training state, best or not, from which another worker can go on."""

    learner: bytes
    worker: bytes
    """Features that would be slow to compute again. Both are safetensors."""
    step: int
    progress: float
    unchecked_steps: int
    misses: int


@dataclass(frozen=True)
class Instructions:
    """The part of every request that gives a worker's current limits and commands."""

    request: int
    """The request's number, by which a late or repeated reply is recognised."""
    allowance: float
    """Seconds of work in all, counted from the worker's start."""
    seconds_left: float
    time_limit: float
    threads: int
    learning_rate: float | None
    stop: bool
    resend: bool
    """Send the best checkpoint again, because its reply was lost."""
    takes_turns: bool = False
    """Whether other workers wait for its device."""


class Role(NamedTuple):
    """A learner's part in `tune`, or in distilling."""

    held_out: tuple[int, ...] | None = None
    """The folds that it must not train on. None if it does not train at all."""
    origin: Member | None = None
    """The meta-trained member that it starts from."""
    teachers: Mapping[str, Member] = {}
    """The members that a student learns from."""


@dataclass(frozen=True)
class Start:
    """The first request: build the learner, or restore it from `best` and `last`."""

    spec: LearnerSpec
    config: Config
    heads: Mapping[Mode, Space[Head]]
    seed: int
    device: str
    best: Checkpoint | None
    last: Snapshot | None
    instructions: Instructions
    role: Role


@dataclass(frozen=True)
class Validate:
    """The second request: keep this validation and its images, and score the untrained learner."""

    validation: Validation
    images: Pixels
    instructions: Instructions


@dataclass(frozen=True)
class Train:
    """Every later request: train on an episode, and validate if that is due."""

    episode: Episode | None
    """None while the source has nothing, so that the worker can still finish on time."""
    instructions: Instructions


@dataclass(frozen=True)
class Report:
    """A worker's reply to any request: its progress, and any new score or saved state."""

    request: int
    seconds: float
    training_seconds: float
    """The part of `seconds` that the learner's own steps took."""
    saving_seconds: float
    """The part in which it copied its weights, for a checkpoint or a snapshot."""
    step: int
    check_seconds: float
    """What validating and making a checkpoint would take now."""
    loss: float | None
    best_step: int | None
    score: Score | None
    checkpoint: Checkpoint | None
    snapshot: Snapshot | None
    outcome: str | None
    """Why the worker has finished, once it has."""
