"""The accuracy suites, with EasyFSL beside us on the same tasks. See docs/benchmarks.md.

python benchmarks/accuracy.py DATA_FOLDER --time-limit 300
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from common import handful, print_table, timed
from confidence import Confidence, measure_confidence
from handful.api.answers import MIN_FAMILIARITY
from handful.api.episodes import answer_tasks
from handful.api.loading import with_precision
from handful.core.choices import PRECISIONS, Mode
from handful.model.model import MetaModel
from handful.model.storage import load_model
from handful_ingestion.tasks.sampler import Task
from handful_scoring.metrics import TaskResult, estimate
from suites import SUITES, Suite, pool_of, read_split

Solver = Callable[[Iterable[Task]], Iterator[TaskResult]]


@dataclass(frozen=True)
class Row:
    suite: str
    dataset: str
    method: str
    score: float
    ci95: float
    training_seconds: float
    seconds_a_task: float
    """With the images' features cached. Drawing the task is included."""


def main() -> None:
    options = parse_options()
    options.out.mkdir(parents=True, exist_ok=True)
    peers = None
    if not options.no_peers and find_spec("easyfsl"):
        from peers import EasyFsl

        peers = EasyFsl()
    elif not options.no_peers:
        print('EasyFSL is left out: pip install ".[benchmark]" adds it.', file=sys.stderr)

    suites = [SUITES[name] for name in options.suites]
    rows: list[Row] = []
    confidence: dict[str, Confidence] = {}
    runs = dict.fromkeys(run for suite in suites for run in suite.runs(options.datasets))
    seconds = {base: fit(base, options) for base in dict.fromkeys(base for base, _ in runs)}
    for base, name in runs:
        model = with_precision(load_model(folder_of(base, options)), options.precision)
        classes = read_split(options.data / f"{name}.zip", options.split)
        pool = pool_of(classes)
        dict(model.features(pool))
        for suite in (suite for suite in suites if (base, name) in suite.all_runs):
            tasks = partial(suite.draw, classes, options.seed)
            for mode in suite.modes:
                solver = partial(solve, model, mode)
                rows.append(measure(suite, name, f"Handful {mode}", solver, tasks(), seconds[base]))
            if peers and suite.has_peers:
                peers.features(pool)
                for method, solver in peers.solvers.items():
                    rows.append(measure(suite, name, method, solver, tasks(), 0.0))
            if suite.name == "five-shot":
                confidence[name] = measure_confidence(model, tasks(), MIN_FAMILIARITY)
                print(name, confidence[name], file=sys.stderr)
    for suite in suites:
        print_scores([row for row in rows if row.suite == suite.name])
    print_confidence(confidence)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of the datasets' zips")
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--datasets", nargs="+", help="score only these")
    parser.add_argument("--time-limit", type=float, default=300, help="seconds a model")
    parser.add_argument("--preset", default="default")
    parser.add_argument("--split", choices=["test", "valid"], default="test", help="tune on valid")
    parser.add_argument("--precision", choices=PRECISIONS, help="to score in; training is as ever")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("runs/accuracy"), help="keeps the models")
    parser.add_argument("--reuse", action="store_true", help="score models already in --out")
    return parser.parse_args()


def folder_of(base: Sequence[str], options: argparse.Namespace) -> Path:
    how = f"{options.preset}-{options.time_limit:g}s-seed{options.seed}"
    return options.out / f"{'+'.join(base)}-{how}"


def fit(base: Sequence[str], options: argparse.Namespace) -> float:
    """Run `handful fit`, and time it from process start to exit."""
    folder = folder_of(base, options)
    timing = folder.with_name(f"{folder.name}.seconds")
    if not (options.reuse and timing.exists()):
        data = [options.data / f"{name}.zip" for name in base]
        flags = f"--preset={options.preset} --time-limit={options.time_limit} --seed={options.seed}"
        seconds, leaderboard = timed(handful("fit", *data, "--out", folder, *flags.split()))
        print(leaderboard, file=sys.stderr)
        timing.write_text(str(seconds))
    return float(timing.read_text())


def solve(model: MetaModel, mode: Mode, tasks: Iterable[Task]) -> Iterator[TaskResult]:
    for task, rows in answer_tasks(model, tasks, mode):
        yield TaskResult(
            task.dataset, task.ways, task.shots, task.query_labels, rows.argmax(axis=1)
        )


def measure(
    suite: Suite, dataset: str, method: str, solver: Solver, tasks: Iterable[Task], training: float
) -> Row:
    began = time.perf_counter()
    score = estimate(
        [r.normalized_accuracy if suite.normalized else r.accuracy for r in solver(tasks)]
    )
    seconds = (time.perf_counter() - began) / score.count
    print(
        f"{suite.name}, {dataset}, {method}: {score.mean:.2%} ± {score.ci95:.2%}", file=sys.stderr
    )
    return Row(suite.name, dataset, method, score.mean, score.ci95, training, seconds)


def print_scores(rows: Sequence[Row]) -> None:
    def cells(method: str) -> list[str]:
        own = [row for row in rows if row.method == method]
        return [
            method,
            *(f"{100 * row.score:.1f} ± {100 * row.ci95:.1f}" for row in own),
            f"{100 * np.mean([row.score for row in own]):.1f}",
            f"{max(row.training_seconds for row in own):.0f}",
            f"{1000 * np.mean([row.seconds_a_task for row in own]):.1f}",
        ]

    if rows:
        datasets = dict.fromkeys(row.dataset for row in rows)
        headings = [rows[0].suite, *datasets, "mean", "training s", "ms a task"]
        print_table(headings, map(cells, dict.fromkeys(row.method for row in rows)))


def print_confidence(found: Mapping[str, Confidence]) -> None:
    titles = ["Calibration error", "AUROC of familiarity", "AUROC of the top probability"]
    titles += ["Known images called unknown", "Unknown images called unknown"]
    if found:
        figures = np.array([astuple(one) for one in found.values()]).T
        print_table(
            ["five-shot, independent, %", *found, "mean"],
            (
                [title, *(f"{100 * value:.1f}" for value in (*row, row.mean()))]
                for title, row in zip(titles, figures, strict=True)
            ),
        )


if __name__ == "__main__":
    main()
