"""`handful fit`, and the same from Python."""

import time
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from handful_ingestion.layouts import read_datasets

from ..arrays import MODES
from ..meta_learner import MetaTrainer
from ..model import Model
from ..plan import Plan, preset_path, read_plan
from ..runtime.budget import Budget
from ..runtime.deadline import Deadline
from ..runtime.run_folder import RunFolder
from ..storage import save_model
from .leaderboard import format_leaderboard
from .sources import base_classes, fingerprint


@dataclass(frozen=True)
class Request:
    """The options that the command and `handful.MetaLearner` share."""

    time_limit: float | None
    preset: str | None
    config: Path | None
    seed: int
    backend: str
    max_steps: int | None
    latency_limit: float | None
    verbose: bool = True

    def plan(self) -> Plan:
        plan = read_plan(self.config or preset_path(self.preset or "default"))
        if self.max_steps is not None:
            plan = replace(plan, max_steps=self.max_steps)
        if self.latency_limit is not None:
            plan = replace(plan, latency_limit=self.latency_limit / 1000)
        return plan


def main(arguments: Namespace) -> None:
    request = Request(
        arguments.time_limit,
        arguments.preset,
        arguments.config,
        arguments.seed,
        arguments.backend,
        arguments.max_steps,
        arguments.latency_limit,
    )
    model, budget = fit(request, arguments.data, arguments.out, arguments.resume, arguments.started)
    print(format_leaderboard(model.history))
    print(f"\nSaved {arguments.out} after {budget.elapsed:.1f} of {budget.total:g} s.")


def fit(
    request: Request,
    data: Sequence[Path],
    out: Path | None,
    resume: bool,
    started: float | None = None,
) -> tuple[Model, Budget]:
    started = started or time.monotonic()
    plan = request.plan()
    datasets = read_datasets(data)
    base = base_classes(datasets, request.seed)
    trainer = MetaTrainer(plan, MODES, request.seed, request.backend, request.verbose)

    def train(total: float, used: float, folder: RunFolder | None) -> tuple[Model, Budget]:
        budget = Budget(total, Deadline(started + total - used))
        model = trainer.meta_fit(base.source(round(1000 * used)), budget, folder)
        model.history["datasets"] = [
            {"name": dataset.name, "splits": splits}
            for dataset, splits in zip(datasets, base.splits, strict=True)
        ]
        return model, budget

    if out is None:
        return train(request.time_limit or plan.time_limit, 0, None)
    with RunFolder(out, {"data": fingerprint(datasets), **trainer.describe()}, resume) as folder:
        total = folder.time_limit(request.time_limit, plan.time_limit)
        model, budget = train(total, folder.seconds_used, folder)
        save_model(model, out, folder.at_hand)
        folder.mark_saved()
    return model, budget
