"""The accuracy suites, with EasyFSL beside us on the same tasks. See docs/benchmarks.md.

python benchmarks/accuracy.py DATA_FOLDER --time-limit 300
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from handful.frontend.evaluate import solve
from handful.frontend.sources import image_side
from handful.storage import load_model
from handful_ingestion.datasets import read_dataset
from handful_ingestion.images import resize_smooth
from handful_ingestion.splits import ClassSet
from handful_ingestion.tasks import Task, TaskSampler
from handful_scoring.metrics import TaskResult, estimate
from suites import SUITES, Suite

Solver = Callable[[Task], TaskResult]


@dataclass(frozen=True)
class Row:
    suite: str
    dataset: str
    method: str
    score: float
    ci95: float
    training_seconds: float
    seconds_a_task: float
    """With the images' features cached."""
    embedding_seconds: float
    """Spent on the first sight of images; a later suite or mode finds them cached."""


def main() -> None:
    options = parse_options()
    options.out.mkdir(parents=True, exist_ok=True)
    peers = {}
    if not options.no_peers and find_spec("easyfsl"):
        from peers import easyfsl_solvers

        peers = easyfsl_solvers()
    elif not options.no_peers:
        print('EasyFSL is left out: pip install ".[benchmark]" adds it.', file=sys.stderr)

    suites = [SUITES[name] for name in options.suites]
    rows: list[Row] = []
    for base in dict.fromkeys(base for suite in suites for base, _ in suite.runs(options.datasets)):
        folder, seconds = fit(base, options)
        model = load_model(folder)
        for suite in suites:
            for name in (name for trained, name in suite.runs(options.datasets) if trained == base):
                tasks = partial(suite_tasks, suite, options, name)
                for mode in suite.modes:
                    solver = partial(solve, model, mode=mode)
                    rows.append(measure(suite, name, f"Handful {mode}", solver, tasks, seconds))
                for method, solver in peers.items() if suite.has_peers else ():
                    rows.append(measure(suite, name, method, solver, tasks, 0.0))
                (options.out / "rows.json").write_text(json.dumps([asdict(row) for row in rows]))
    for suite in suites:
        print_table([row for row in rows if row.suite == suite.name])


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of the datasets' zips")
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--datasets", nargs="+", help="score only these")
    parser.add_argument("--time-limit", type=float, default=300, help="seconds a model")
    parser.add_argument("--preset", default="default")
    parser.add_argument("--split", choices=["test", "valid"], default="test", help="tune on valid")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("runs/accuracy"), help="keeps the models")
    parser.add_argument("--reuse", action="store_true", help="score models already in --out")
    return parser.parse_args()


def fit(base: Sequence[str], options: argparse.Namespace) -> tuple[Path, float]:
    """Run `handful fit`, and time it from process start to exit."""
    label = f"{'+'.join(base)}-{options.preset}-{options.time_limit:g}s-seed{options.seed}"
    folder, timing = options.out / label, options.out / f"{label}.seconds"
    if not (options.reuse and timing.exists()):
        data = [options.data / f"{name}.zip" for name in base]
        flags = (
            "--preset",
            options.preset,
            "--time-limit",
            options.time_limit,
            "--seed",
            options.seed,
        )
        command = [sys.executable, "-m", "handful", "fit", *data, "--out", folder, *flags]
        began = time.monotonic()
        subprocess.run(list(map(str, command)), check=True, stdout=sys.stderr)
        timing.write_text(str(time.monotonic() - began))
    return folder, float(timing.read_text())


def suite_tasks(suite: Suite, options: argparse.Namespace, name: str) -> Iterable[Task]:
    """The tasks that `handful evaluate` draws with the same seed, reshaped if the suite says so."""
    dataset = read_dataset(options.data / f"{name}.zip")
    splits = dataset.declared_splits or {}
    sets = [ClassSet(dataset, splits.get(options.split, []))]
    sampler = TaskSampler(options.split, sets, suite.shape, image_side(sets), resize_smooth)
    random = np.random.default_rng(options.seed)
    return (suite.reshape(task, random) for task in sampler.take(suite.tasks, options.seed))


def measure(
    suite: Suite,
    dataset: str,
    method: str,
    solver: Solver,
    tasks: Callable[[], Iterable[Task]],
    training_seconds: float,
) -> Row:
    scores, times = [], []
    for task in tasks():
        began = time.perf_counter()
        result = solver(task)
        times.append(time.perf_counter() - began)
        scores.append(result.normalized_accuracy if suite.normalized else result.accuracy)
    score = estimate(scores)
    warm = float(np.mean(times[len(times) // 2 :]))
    cold = max(0.0, sum(times) - warm * len(times))
    print(f"{suite.name}, {dataset}, {method}: {score.mean:.2%}", file=sys.stderr)
    return Row(suite.name, dataset, method, score.mean, score.ci95, training_seconds, warm, cold)


def print_table(rows: Sequence[Row]) -> None:
    if not rows:
        return
    datasets = list(dict.fromkeys(row.dataset for row in rows))
    headings = [rows[0].suite, *datasets, "mean", "training s", "embedding s", "ms a task"]
    print(f"\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
    for method in dict.fromkeys(row.method for row in rows):
        own = [row for row in rows if row.method == method]
        cells = [
            method,
            *(f"{100 * row.score:.1f} ± {100 * row.ci95:.1f}" for row in own),
            f"{100 * np.mean([row.score for row in own]):.1f}",
            f"{max(row.training_seconds for row in own):.0f}",
            f"{np.mean([row.embedding_seconds for row in own]):.0f}",
            f"{1000 * np.mean([row.seconds_a_task for row in own]):.1f}",
        ]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
