"""`handful fit`."""

from argparse import Namespace

from handful_ingestion.layouts import read_datasets

from ..arrays import MODES
from ..meta_learner import MetaLearner
from ..plan import preset_path, read_plan
from ..runtime.budget import Budget
from ..runtime.deadline import Deadline
from ..storage import check_destination, save_model
from .leaderboard import format_leaderboard
from .sources import base_classes


def main(arguments: Namespace) -> None:
    plan = read_plan(arguments.config or preset_path(arguments.preset or "default"))
    check_destination(arguments.out)
    datasets = read_datasets(arguments.data)
    base = base_classes(datasets, arguments.seed)
    seconds = arguments.time_limit or plan.time_limit
    budget = Budget(seconds, Deadline(arguments.started + seconds))
    model = MetaLearner(plan, MODES, arguments.seed, arguments.backend).meta_fit(
        base.source, budget
    )
    model.history["datasets"] = [
        {"name": dataset.name, "splits": splits}
        for dataset, splits in zip(datasets, base.splits, strict=True)
    ]
    save_model(model, arguments.out)
    print(format_leaderboard(model.history))
    print(f"\nSaved {arguments.out} after {budget.elapsed:.1f} of {seconds:g} s.")
