"""Meta-learning.

Every method answers the same tasks from test classes.
"""

import pickle
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from unittest import mock

import handful as api
from common import Figures, Options, handful, in_checkout, tabulate, timed
from handful.core.choices import Mode
from handful.methods.encoders.kernels.instructions import has_bf16
from handful.methods.ensemble.stackers import STACKERS
from handful.model.model import MetaModel
from handful.model.storage import load_model
from handful.sorting.learning.episodes import answer_tasks
from handful.training import winners
from handful_data.sampler import Task
from handful_data.splits import ClassSet
from handful_scoring.metrics import TaskResult
from suites import DATASETS, SUITES, Solver, Suite, pool_of, read_split

PARTS = "default", "student", "best", "metadelta", "earlier", "easyfsl"
_MODES: dict[str, Mode] = {"together": "balanced", "alone": "independent"}
_METADELTA = Path(__file__).parents[1] / "peers" / "metadelta_dinov2.json5"
_STUDENT_SHARE = 0.35  # Of the time, as under a latency limit.
_FITS = "Fits"


class Fits:
    """Models by recipe and dataset. One that has been kept is not fitted again."""

    def __init__(self, options: Options) -> None:
        self._options, self._seed = options, (options.seeds or [0])[0]
        self._seconds = options.time_limit or 300

    def folder(self, recipe: str, dataset: str) -> Path:
        name = f"{dataset}-{recipe}-{self._seconds:g}s-seed{self._seed}"
        if (folder := self._options.keep / name).joinpath("model.json").exists():
            return folder
        data = self._options.zip(dataset)
        flags = "--out", folder, "--seed", self._seed, "--time-limit"
        if recipe == "default":
            self._fit_keeping_candidates(data, folder)
        elif recipe == "student":
            teacher = self.folder("default", dataset)
            timed(handful("distil", teacher, data, *flags, _STUDENT_SHARE * self._seconds))
        elif recipe == "best":  # More time must not hurt.
            timed(handful("fit", data, "--preset", "best", *flags, 2 * self._seconds))
        elif recipe == "metadelta":
            timed(handful("fit", data, "--config", _METADELTA, *flags, self._seconds))
        else:
            timed(in_checkout(self._options.earlier, "fit", data, *flags, self._seconds))
        return folder

    def _fit_keeping_candidates(self, data: Path, folder: Path) -> None:
        """A model holds only its winners, so the losers are taken from selection as it runs."""
        with (
            mock.patch("handful.training.meta_learner.select", wraps=winners.select) as select,
            mock.patch.object(winners, "decide", wraps=winners.decide) as decide,
        ):
            api.MetaLearner(self._seconds, seed=self._seed).meta_fit(data, out=folder)
        training, _, modes, *_ = select.call_args.args
        members = {one.name: one.best.member for one in training.learners if one.best}
        contests = (call.args[0] for call in decide.call_args_list if call.args[0])
        by_mode = zip(modes, contests, strict=True)
        candidates = {mode: {one.name: one.combiner for one in own} for mode, own in by_mode}
        folder.with_suffix(".pickle").write_bytes(pickle.dumps((members, candidates)))


def solve(model: MetaModel, mode: Mode, tasks: Iterable[Task]) -> Iterator[TaskResult]:
    for task, rows in answer_tasks(model, tasks, mode):
        answers = rows.argmax(axis=1)
        yield TaskResult(task.dataset, task.ways, task.shots, task.query_labels, answers)


def score(suite: Suite, classes: ClassSet, solver: Solver) -> float:
    results = solver(suite.draw(classes, seed=0))
    return 100 * fmean(result.accuracy for result in results)


def scored(
    recipe: str, folder: Path, classes: ClassSet, suites: Sequence[Suite]
) -> Iterator[tuple[str, str, float]]:
    """Each figure with its table and its row."""
    model, pool, seconds = load_model(folder), pool_of(classes), {}
    features = model.features(pool)
    for member in model.members:
        model.learner(member).embed(pool[:8])  # Building and warming up are not timed.
        began = time.perf_counter()
        _ = features[member]
        seconds[member] = (time.perf_counter() - began) / len(pool)
    for title, mode in _MODES.items():
        for suite in suites:
            figure = score(suite, classes, partial(solve, model, mode))
            yield suite.name, f"{recipe}, {title}", figure
        embedding = 1000 * sum(seconds[member] for member in model.winner(mode).members)
        yield _FITS, f"{recipe}, {title}: ms an image", embedding
    if recipe == "default":
        yield from ((_FITS, *figure) for figure in _spending(model))
        if suites[0].name == "one-shot":
            yield from (("Ensembles", *figure) for figure in _ensembles(model, folder, classes))


def _spending(model: MetaModel) -> Figures:
    spent = [one["spent"] for one in model.history["learners"]]
    validating = sum(own.get("validating", 0) for own in spent)
    yield (
        "% of the learners' time in validation",
        100 * validating / sum(sum(own.values()) for own in spent),
    )
    decisions = model.history["decisions"].values()
    verdicts = [row["verdict"] for own in decisions for row in own["leaderboard"]]
    yield "Ensembles skipped for time", sum(verdict.startswith("skipped") for verdict in verdicts)


def _ensembles(model: MetaModel, folder: Path, classes: ClassSet) -> Figures:
    """On twenty ways, where ensembles differ most."""
    members, candidates = pickle.loads(folder.with_suffix(".pickle").read_bytes())
    everyone = model.sharing(MetaModel({**members, **model.members}, {}, {}))
    suite = replace(SUITES["twenty-way"], tasks=40)

    def of(kind: str, mode: Mode) -> float:
        combiner = replace(candidates[mode][kind], calibrations=model.winner(mode).calibrations)
        own = MetaModel(everyone.members, {mode: combiner}, {})
        return score(suite, classes, partial(solve, everyone.sharing(own), mode))

    for title, mode in _MODES.items():
        plain = of("mean", mode)
        for kind in filter(candidates[mode].get, ("joined", "greedy", *STACKERS)):
            yield f"{kind}, {title}: gain on the mean", of(kind, mode) - plain
    for kind in ("single", "mean", "joined", "greedy", *STACKERS):
        yield f"{kind}: wins, of three modes", sum(c.kind == kind for c in model.winners.values())


def by_easyfsl(
    path: Path, classes: ClassSet, suites: Sequence[Suite]
) -> Iterator[tuple[str, str, float]]:
    from peers.few_shot import shared_easyfsl  # Only this needs the benchmark extra.

    valid = read_split(path, "valid")
    for suite in (suite for suite in suites if not suite.family):
        for method, solver in shared_easyfsl(bf16=has_bf16()).solvers(suite, valid).items():
            yield suite.name, method, score(suite, classes, solver)


def print_tables(options: Options, parts: list[str]) -> None:
    fits, tables = Fits(options), defaultdict(lambda: defaultdict(list))
    for recipe in (own for own in parts if own != "earlier" or options.earlier):
        for name in (own for own in DATASETS if own in (options.datasets or DATASETS)):
            suites = [suite for suite in SUITES.values() if name in suite.datasets]
            classes = read_split(options.zip(name), "test")
            if recipe == "easyfsl":
                figures = by_easyfsl(options.zip(name), classes, suites)
            else:
                figures = scored(recipe, fits.folder(recipe, name), classes, suites)
            for table, title, figure in figures:
                print(f"{name}: {table}: {title}: {figure:.2f}", file=sys.stderr, flush=True)
                tables[table][name].append((title, figure))
    for table, by_dataset in tables.items():
        tabulate(list(by_dataset), by_dataset.get, title=table, verbose=False)
