"""Train, score, select, package."""

import importlib.metadata
import platform
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from . import __version__
from .arrays import Mode
from .episodes import Source
from .model import Model
from .plan import Plan
from .runtime.backend import open_backend
from .runtime.budget import Budget
from .runtime.history import summarise
from .runtime.journal import Journal
from .runtime.placement import Hardware, detect_hardware
from .runtime.progress import Progress
from .runtime.run_folder import RunFolder
from .runtime.stacking import select
from .runtime.supervisor import Supervisor

_LIBRARIES = ("numpy", "torch", "timm", "transformers", "scikit-learn", "lightgbm", "pillow")


@dataclass(frozen=True)
class MetaTrainer:
    plan: Plan
    modes: Sequence[Mode]
    """The query modes to serve, the main one first. Checkpoints are compared in that one."""
    seed: int = 0
    backend: str = "local"
    verbose: bool = True
    hardware: Hardware | None = None

    def meta_fit(self, source: Source, budget: Budget, folder: RunFolder | None = None) -> Model:
        """Returns early enough for saving to end within the budget too.

        With a folder, the run can be followed, steered and resumed.
        """
        progress = Progress(self.verbose)
        journal = Journal(lambda: budget.elapsed, [progress.show])
        if folder is not None:
            folder.follow(journal, budget)
        journal.record("start", time_limit=budget.total, versions=_versions(), **self.describe())
        hardware = self.hardware or detect_hardware(budget.end.left / 10)
        with open_backend(self.backend) as backend:
            try:
                training = Supervisor(
                    self.plan, self.modes, self.seed, backend, hardware, budget, journal, folder
                ).run(source)
            finally:
                progress.clear()
            journal.record("trained", validation=training.panel.describe())
            workers = min(hardware.cores, 4) if backend.concurrent else 1
            chosen = select(training, self.plan, self.modes, self.seed, backend, workers, budget)
        for mode, decision in chosen.decisions.items():
            facts = {"winner": decision.winner.name, "reason": decision.reason}
            journal.record("decision", mode=mode, **facts, leaderboard=decision.leaderboard)
        winners = {mode: decision.winner for mode, decision in chosen.decisions.items()}
        needed = {n for c in (*winners.values(), chosen.portable) if c for n in c.members}
        members = {t.name: t.best.member for t in training.trainees if t.best and t.name in needed}
        return Model(members, winners, summarise(journal.events), chosen.portable, journal.events)

    def describe(self) -> dict[str, Any]:
        """Everything but the clock that decides what a run does, as JSON data."""
        return {"seed": self.seed, "modes": list(self.modes), "settings": self.plan.describe()}


def _versions() -> dict[str, str]:
    found = {"handful": __version__, "python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(importlib.metadata.PackageNotFoundError):
            found[library] = importlib.metadata.version(library)
    return found
