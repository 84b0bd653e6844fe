"""The accuracy suites, with peers beside us on the same tasks. See docs/benchmarks.md.

python benchmarks/accuracy.py DATA_FOLDER --time-limit 300 --seeds 0 1 2 \\
    --recipes default metadelta metadelta++ benchmarks/metadelta_dinov2.json5
"""

import argparse
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import cache, partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from statistics import fmean, stdev

import numpy as np

from common import handful, print_table, timed
from confidence import Confidence, measure_confidence
from handful.core.choices import PRECISIONS, Mode
from handful.model.model import MetaModel
from handful.model.storage import load_model
from handful.sorting.learning.episodes import answer_tasks
from handful.sorting.predictor.answers import MIN_FAMILIARITY
from handful.sorting.predictor.loading import with_precision
from handful_data.sampler import Task
from handful_data.splits import ClassSet
from handful_scoring.metrics import TaskResult, estimate
from suites import SUITES, Run, Solver, Suite, pool_of, read_split

_TASK_SEED = 0


@dataclass(frozen=True)
class Row:
    suite: str
    dataset: str
    method: str
    seed: int
    """Of the fit. All fits answer the same tasks."""
    score: float
    ci95: float
    embedding_seconds: float
    """For all images of the dataset's classes."""
    seconds_a_task: float
    """With the images' features cached. Drawing the task is included."""


def main() -> None:
    options = parse_options()
    options.out.mkdir(parents=True, exist_ok=True)
    suites = [SUITES[name] for name in options.suites]
    runs: dict[Run, list[Suite]] = {}
    for suite in suites:
        for run in suite.runs(options.datasets):
            runs.setdefault(run, []).append(suite)
    rows: list[Row] = []
    confidence: dict[str, Confidence] = {}
    for recipe, seed, (base, name) in product(options.recipes, options.seeds, runs):
        folder = fit(base, recipe, seed, options)
        model = with_precision(load_model(folder), options.precision)
        classes = read_split(options.data / f"{name}.zip", options.split)
        rows += score_model(model, Path(recipe).stem, seed, classes, runs[base, name])
        is_first = (recipe, seed) == (options.recipes[0], options.seeds[0])
        if is_first and (five_shot := SUITES["five-shot"]) in runs[base, name]:
            tasks = five_shot.draw(classes, _TASK_SEED)
            confidence[name] = measure_confidence(model, tasks, MIN_FAMILIARITY)
    if not options.no_peers:
        rows += score_peers(runs, options)
    for suite in suites:
        print_scores([row for row in rows if row.suite == suite.name])
    print_confidence(confidence)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of the datasets' zips")
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--datasets", nargs="+", help="score only these")
    parser.add_argument("--time-limit", type=float, default=300, help="seconds a model")
    parser.add_argument(
        "--recipes", "--preset", nargs="*", default=["default"], help="presets, or .json5 files"
    )
    parser.add_argument("--seeds", "--seed", type=int, nargs="+", default=[0], help="one a fit")
    parser.add_argument("--split", choices=["test", "valid"], default="test", help="tune on valid")
    parser.add_argument("--precision", choices=PRECISIONS, help="to score in; training is as ever")
    parser.add_argument("--no-peers", action="store_true", help="leave out EasyFSL")
    parser.add_argument("--out", type=Path, default=Path("runs/accuracy"), help="keeps the models")
    parser.add_argument("--reuse", action="store_true", help="score models already in --out")
    return parser.parse_args()


_fitted: set[Path] = set()


def fit(base: Sequence[str], recipe: str, seed: int, options: argparse.Namespace) -> Path:
    """Run `handful fit` unless that has been done, and return the model's folder."""
    how = f"{Path(recipe).stem}-{options.time_limit:g}s-seed{seed}"
    folder = options.out / f"{'+'.join(base)}-{how}"
    if folder not in _fitted and not (options.reuse and (folder / "model.json").exists()):
        data = [options.data / f"{name}.zip" for name in base]
        flags = "--config" if Path(recipe).suffix else "--preset", recipe, "--seed", seed
        command = handful("fit", *data, "--out", folder, *flags, "--time-limit", options.time_limit)
        seconds, leaderboard = timed(command)
        print(f"{leaderboard}The command took {seconds:.1f} s.", file=sys.stderr)
    _fitted.add(folder)
    return folder


def score_model(
    model: MetaModel, recipe: str, seed: int, classes: ClassSet, suites: Sequence[Suite]
) -> Iterator[Row]:
    features, seconds = model.features(pool_of(classes)), {}
    for member in model.members:
        began = time.perf_counter()
        _ = features[member]
        seconds[member] = time.perf_counter() - began
    for suite in suites:
        for mode in suite.modes:
            embedding = sum(seconds[member] for member in model.winner(mode).members)
            solver = partial(solve, model, mode)
            yield measure(suite, classes, f"{recipe}, {mode}", seed, solver, embedding)


def score_peers(runs: Mapping[Run, Sequence[Suite]], options: argparse.Namespace) -> Iterator[Row]:
    if not find_spec("easyfsl"):
        print('EasyFSL is left out: pip install ".[benchmark]" adds it.', file=sys.stderr)
        return
    from handful.methods.encoders.kernels.instructions import has_bf16
    from peers import EasyFsl

    peers, seconds = EasyFsl(bf16=has_bf16()), dict[str, float]()

    @cache
    def tuned(suite: str, base: tuple[str, ...]) -> dict[str, Solver]:
        valid = [read_split(options.data / f"{own}.zip", "valid") for own in base]
        return peers.solvers(SUITES[suite], valid)

    for (base, name), suites in runs.items():
        classes = read_split(options.data / f"{name}.zip", options.split)
        pool, began = pool_of(classes), time.perf_counter()
        peers.features(pool)
        seconds.setdefault(name, time.perf_counter() - began)
        for suite in (suite for suite in suites if suite.has_peers):
            for method, solver in tuned(suite.name, base).items():
                yield measure(suite, classes, method, 0, solver, seconds[name])


def solve(model: MetaModel, mode: Mode, tasks: Iterable[Task]) -> Iterator[TaskResult]:
    for task, rows in answer_tasks(model, tasks, mode):
        yield TaskResult(
            task.dataset, task.ways, task.shots, task.query_labels, rows.argmax(axis=1)
        )


def measure(
    suite: Suite, classes: ClassSet, method: str, seed: int, solver: Solver, embedding: float
) -> Row:
    began, dataset = time.perf_counter(), classes.dataset.name
    results = solver(suite.draw(classes, _TASK_SEED))
    score = estimate([r.normalized_accuracy if suite.normalized else r.accuracy for r in results])
    seconds = (time.perf_counter() - began) / score.count
    found = f"{score.mean:.2%} ± {score.ci95:.2%}"
    print(f"{suite.name}, {dataset}, {method}, seed {seed}: {found}", file=sys.stderr)
    return Row(suite.name, dataset, method, seed, score.mean, score.ci95, embedding, seconds)


def print_scores(rows: Sequence[Row]) -> None:
    """A cell is the mean over the fits, with the mean of their intervals over tasks."""
    datasets = dict.fromkeys(row.dataset for row in rows)

    def cell(own: Sequence[Row]) -> str:
        return f"{100 * fmean(r.score for r in own):.1f} ± {100 * fmean(r.ci95 for r in own):.1f}"

    def cells(method: str) -> list[str]:
        own = [row for row in rows if row.method == method]
        seeds = dict.fromkeys(row.seed for row in own)
        fits = [100 * fmean(row.score for row in own if row.seed == seed) for seed in seeds]
        return [
            method,
            *(cell([row for row in own if row.dataset == dataset]) for dataset in datasets),
            f"{fmean(fits):.2f}",
            *((f"{stdev(fits):.2f}", f"{min(fits):.2f}") if len(fits) > 1 else ("-", "-")),
            f"{fmean(row.embedding_seconds for row in own):.0f}",
            f"{1000 * fmean(row.seconds_a_task for row in own):.1f}",
        ]

    if rows:
        summary = "mean", "SD over fits", "worst fit", "embedding s", "ms a task"
        methods = dict.fromkeys(row.method for row in rows)
        print_table([rows[0].suite, *datasets, *summary], map(cells, methods))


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
