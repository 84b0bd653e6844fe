"""Train, score, select, package."""

from collections.abc import Sequence
from dataclasses import dataclass

from .arrays import Mode
from .ensemble.combiner import Combiner
from .ensemble.evidence import Evidence
from .ensemble.fitting import Fit
from .ensemble.selection import Candidate, Decision, assess, decide
from .episodes import Source
from .model import Model
from .plan import Plan
from .runtime.backend import Backend
from .runtime.budget import Budget
from .runtime.inline import InlineBackend
from .runtime.local import LocalBackend
from .runtime.placement import Hardware, detect_hardware
from .runtime.progress import Progress
from .runtime.stacking import fit_ensembles
from .runtime.supervisor import Supervisor, Training

BACKENDS: dict[str, type[Backend]] = {"local": LocalBackend, "inline": InlineBackend}


@dataclass(frozen=True)
class MetaLearner:
    plan: Plan
    modes: Sequence[Mode]
    """The query modes to serve, the main one first. Checkpoints are compared in that one."""
    seed: int = 0
    backend: str = "local"
    verbose: bool = True
    hardware: Hardware | None = None

    def meta_fit(self, source: Source, budget: Budget) -> Model:
        """Returns early enough for `Model.save` to end within the budget too."""
        hardware, progress = self.hardware or detect_hardware(), Progress(self.verbose)
        began = budget.elapsed
        with BACKENDS[self.backend]() as backend:
            try:
                training = Supervisor(
                    self.plan, self.modes, self.seed, backend, hardware, budget, progress
                ).run(source)
            finally:
                progress.clear()
            trained = budget.elapsed
            workers = min(hardware.cores, 4) if backend.concurrent else 1
            decisions = self._select(training, backend, workers, budget)
        winners = {mode: decision.winner for mode, decision in decisions.items()}
        needed = {name for winner in winners.values() for name in winner.members}
        members = {t.name: t.best.member for t in training.trainees if t.best and t.name in needed}
        history = {
            "mode": self.modes[0],
            "seed": self.seed,
            "time_limit": budget.total,
            "phases": {
                "start-up": began,
                "training": trained - began,
                "stacking and selection": budget.elapsed - trained,
            },
            "validation": training.panel.describe(),
            "learners": [trainee.summary() for trainee in training.trainees],
            "decisions": {
                mode: {"winner": d.winner.name, "reason": d.reason, "leaderboard": d.leaderboard}
                for mode, d in decisions.items()
            },
        }
        return Model(members, winners, history)

    def _select(
        self, training: Training, backend: Backend, workers: int, budget: Budget
    ) -> dict[Mode, Decision]:
        plan = self.plan
        best = {trainee.name: trainee.best for trainee in training.trainees if trainee.best}
        evidence = Evidence(
            training.panel,
            {name: checkpoint.tables for name, checkpoint in best.items()},
            {name: checkpoint.features for name, checkpoint in best.items()},
        )
        members = evidence.distinct_members()
        kinds = plan.stackers if len(members) > 1 else ()
        jobs = [
            Fit(kind, members, m, plan.heads[m], self.seed) for m in self.modes for kind in kinds
        ]
        # If time runs short, every mode should have its cheap and strong candidates.
        jobs.sort(key=lambda job: job.kind not in ("mean", "joined"))
        deadline = budget.selection_end(sum(len(c.member.weights) for c in best.values()))
        fitted = list(
            zip(jobs, fit_ensembles(jobs, evidence, backend, workers, deadline), strict=True)
        )

        seconds = {name: checkpoint.seconds_an_image for name, checkpoint in best.items()}
        decisions = {}
        for mode in self.modes:
            results = {job.kind: result for job, result in fitted if job.mode == mode}
            candidates = [assess(Combiner("single", (name,)), evidence, mode) for name in best]
            candidates += [result for result in results.values() if isinstance(result, Candidate)]
            left_out = {kind: why for kind, why in results.items() if isinstance(why, str)}
            left_out |= {t.name: t.outcome for t in training.trainees if not t.best}
            decisions[mode] = decide(
                candidates, left_out, seconds, plan.validation.margin, plan.max_steps is None
            )
        return decisions
