"""Writes each edition's scores, report and plots."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from . import charts
from .metrics import TaskResult, estimate, grouped, mean_of
from .report import render_index, render_report
from .results import Results, ScoringError

REPORT = "detailed_results.html"
_METRICS = ("accuracy", "macro_f1_score", "macro_precision", "macro_recall")


@dataclass(frozen=True)
class Disclosure:
    """The options for what scores and reports reveal to a participant."""

    dataset_names: bool = True
    all_metrics: bool = True


def score(results: Results, out: Path, disclosure: Disclosure) -> str:
    """Write the outputs, and return the score as a line for people."""
    if not disclosure.dataset_names:
        names = {own: f"Dataset {n}" for n, own in enumerate(grouped(results.tasks, "dataset"), 1)}
        tasks = [replace(task, dataset=names[task.dataset]) for task in results.tasks]
        results = replace(results, tasks=tasks)
    values = [getattr(task, results.metric) for task in results.tasks]
    overall = estimate(values)
    files = {REPORT: render_report(results).encode()}
    if results.protocol == "2022":
        scores = _scores_2022(results, _METRICS if disclosure.all_metrics else ())
        files["plots/spread.svg"] = charts.histogram(values, results.metric).encode()
        _write(out, files, scores, {})
    else:
        key = "set1_score" if results.protocol == "2020" else "score"
        duration = results.run.get("meta_train_seconds", -1)
        scores = {key: overall.mean, "conf_int": overall.ci95, "Duration": duration}
        if results.protocol == "2021" and find_spec("matplotlib"):  # Not worth losing a score for.
            files["learning-curve-None.png"] = charts.running_mean_png(values)
        _write(out, files, scores, {key: ".6f", "conf_int": ".3f", "Duration": ".6f"})
    name = results.metric.replace("_", " ")
    return f"Test {name}: {overall.mean:.4f} ± {overall.ci95:.4f} over {overall.count} episodes"


def retire_scores(out: Path) -> None:
    """Move earlier scores to `previous/`, so that a run which fails shows none."""
    try:
        for name in ("scores.txt", "scores.json", REPORT):
            if (out / name).is_file():
                (out / "previous").mkdir(exist_ok=True)
                (out / name).replace(out / "previous" / name)
    except OSError as error:
        raise ScoringError(f"Cannot write to {out}: {error.strerror}.") from error


def score_sets(sets: Sequence[Results], out: Path) -> None:
    """The 2021 parent scorer: one score for each meta-dataset, and an empty overall one."""
    scores = {f"set{n}_score": mean_of(one.tasks, "accuracy") for n, one in enumerate(sets, 1)}
    files = {REPORT: render_index(sets, REPORT).encode()}
    _write(out, files, scores, dict.fromkeys(scores, ".6f"), first_line="score: \n")


def _scores_2022(results: Results, metrics: Sequence[str]) -> dict[str, float]:
    scores = {}

    def add(prefix: str, tasks: Sequence[TaskResult], main_key: str) -> None:
        scores[main_key] = mean_of(tasks, "normalized_accuracy")
        scores.update({f"{prefix}_{metric}": mean_of(tasks, metric) for metric in metrics})

    add("overall", results.tasks, "overall_score")
    for number, tasks in enumerate(grouped(results.tasks, "dataset").values(), start=1):
        add(f"dataset_{number}", tasks, f"dataset_{number}")
    for attribute, word in (("ways", "ways"), ("shots", "shot")):
        for count, tasks in grouped(results.tasks, attribute).items():
            add(f"{count}_{word}", tasks, f"{count}_{word}_normalized_accuracy")
    both = results.run["meta_train_seconds"] + results.run["meta_test_seconds"]
    scores["duration"] = results.run.get("total_seconds", both)
    return scores


def _write(
    out: Path,
    files: dict[str, bytes],
    scores: Mapping[str, float],
    formats: Mapping[str, str],
    first_line: str = "",
) -> None:
    lines = "".join(f"{key}: {value:{formats.get(key, '')}}\n" for key, value in scores.items())
    files["scores.json"] = (json.dumps(scores, indent=1) + "\n").encode()
    files["scores.txt"] = (first_line + lines).encode()
    try:
        for name, content in files.items():
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (out / name).write_bytes(content)
    except OSError as error:
        raise ScoringError(f"Cannot write to {out}: {error.strerror}.") from error
