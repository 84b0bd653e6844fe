"""The entry point of meta-training: train the learners, choose winners and build the model."""

import importlib.metadata
import platform
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Any

from handful.core.choices import Mode
from handful.core.devices import Device
from handful.core.episodes import Source
from handful.core.version import __version__
from handful.model.config.fallbacks import (
    with_available_encoders,
    without_idle_students,
    without_weak_standbys,
)
from handful.model.config.hyperparameters import Config
from handful.model.member import Member
from handful.model.model import MetaModel
from .backends.base import Workload, make_backend
from .job import Job
from .runs.budget import Budget
from .runs.events import EventLog, summarise
from .runs.folder import RunFolder
from .runs.progress import TrainingProgress
from .shortfall import lost_ground, shortfall
from .supervisor import Supervisor, TrainingResult
from .winners import select
from .worker.messages import Role

_WORKER = "handful.training.worker.episode_worker:EpisodeWorker"
_LIBRARIES = ("numpy", "torch", "timm", "transformers", "scikit-learn", "lightgbm", "pillow")


@dataclass(frozen=True)
class MetaTrainer:
    """The settings of one meta-training run, and `meta_fit`, which carries it out."""

    config: Config
    modes: Sequence[Mode]
    """The query modes to serve, the main one first. Checkpoints are compared in that one."""
    seed: int = 0
    backend: str = "local"
    verbose: bool = True
    address: str | None = None
    devices: Sequence[Device] | None = None
    """Used instead of this machine's, so that tests behave alike everywhere."""
    must_answer: bool = False
    """As under a host: any model is better than none, so missing weights do not end the run."""

    def meta_fit(
        self,
        source: Source,
        budget: Budget,
        folder: RunFolder | None = None,
        teachers: Mapping[str, Member] | None = None,
    ) -> MetaModel:
        """Train a model on `source`, and return early enough to save it within the budget.

        With a folder, the run can be followed, steered and resumed. Students learn from the
        `teachers`, or else from the other learners.
        """
        students = [spec.name for spec in self.config.learners if spec.is_student and teachers]
        roles = dict.fromkeys(students, Role(teachers=teachers or {}))
        frozen = [spec.name for spec in self.config.learners if spec.frozen]
        training, log = self.train(Job(source, _WORKER, None, roles, frozen), budget, folder)
        how = self.config, self.modes, self.seed
        # Stacking is light, and done here it needs no cluster to have survived.
        with make_backend("local" if training.concurrent else "inline") as nearby:
            decisions, portable = select(training, *how, nearby, budget)
        for mode, decision in decisions.items():
            facts = {"winner": decision.winner.name, "reason": decision.reason}
            log.record("decision", mode=mode, **facts, leaderboard=decision.leaderboard)
        winners = {mode: decision.winner for mode, decision in decisions.items()}
        needed = {n for c in (*winners.values(), portable) if c for n in c.members}
        best = {learner.name: learner.best for learner in training.learners if learner.best}
        members = {name: best[name].member for name in best if name in needed}
        losses = list(lost_ground(training.learners, best, self.config))
        if not self.must_answer and (warning := shortfall(losses, training.learners)):
            log.record("shortfall", warning=warning)
        return MetaModel(members, winners, summarise(log.events), portable, log.events)

    def train(
        self, job: Job, budget: Budget, folder: RunFolder | None
    ) -> tuple[TrainingResult, EventLog]:
        """Run the learners until they finish or their time is up."""
        log, progress = EventLog(lambda: budget.elapsed), TrainingProgress()
        log.listeners += [progress.show] if self.verbose else []
        if folder is not None:
            folder.attach(log, budget)
        config = self.config.for_new_domains() if job.source.new_domains else self.config
        config, notes = with_available_encoders(config, budget.gathering_end().left)
        config = without_idle_students(config)
        if not self.must_answer:
            config = without_weak_standbys(config)
        needed = {} if self.must_answer else _needed_weights(config, job, folder)
        described = replace(self, config=config).describe()
        log.record("start", time_limit=budget.total, versions=_versions(), **described)
        for note in notes:
            log.record("fallback", text=note)
        with make_backend(self.backend) as backend:
            where = self.address, self.devices
            uses = config.kinds, list(needed.values())
            backend.open(Workload(config.learners, budget.end.left, *where, *uses))
            supervisor = Supervisor(config, self.modes, self.seed, backend, budget, log, folder)
            with closing(progress):
                training = supervisor.run(job, needed)
        log.record("trained", validation=training.validation.describe())
        return training, log

    def describe(self) -> dict[str, Any]:
        """Everything but the clock that decides what a run does, as JSON data."""
        return {"seed": self.seed, "modes": list(self.modes), "settings": self.config.describe()}


def _needed_weights(config: Config, job: Job, folder: RunFolder | None) -> dict[str, str]:
    """By learner, the encoder that it has to load. One that waits to be called in is optional."""
    saved = folder.restored.learners if folder and folder.restored else {}
    return {
        spec.name: spec.pretrained
        for spec in config.learners
        if spec.pretrained and not spec.waits and job.is_built_afresh(spec.name)
        if not (spec.name in saved and saved[spec.name].best)
    }


def _versions() -> dict[str, str]:
    found = {"handful": __version__, "python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(importlib.metadata.PackageNotFoundError):
            found[library] = importlib.metadata.version(library)
    return found
