"""The report: one self-contained page, with every name from the data escaped."""

import logging
from collections.abc import Sequence
from html import escape
from typing import Any

from . import charts
from .metrics import TaskResult, estimate, grouped
from .pages import page, paragraph, table
from .results import Results

_TITLE = "Few-shot results"

log = logging.getLogger(__name__)


def render_report(results: Results) -> str:
    metric = results.metric
    values = [getattr(task, metric) for task in results.tasks]
    sections = [
        f'<p class="score">{_with_interval(results.tasks, metric)}</p>',
        paragraph(
            f"Mean {metric.replace('_', ' ')} and its 95% interval over {len(values)} tasks "
            f"from {results.run.get('split', 'test')} classes."
        ),
        paragraph(_timing(results)),
        *(_breakdown(results.tasks, by, metric) for by in ("dataset", "ways", "shots")),
        "<h2>Spread over tasks</h2>",
        charts.histogram(values, metric),
    ]
    if results.training is not None:
        try:
            sections += _training(results.training, results.run.get("meta_train_seconds"))
        except (LookupError, TypeError, ValueError, ArithmeticError) as error:
            # The submission wrote that file, and its mistakes must not cost it the score.
            log.warning("The report leaves out training.json, which is damaged: %r", error)
    return page(_TITLE, sections)


def render_index(sets: Sequence[Results], report_name: str) -> str:
    """A page that links the reports of several meta-datasets."""
    items = (
        f'<li><a href="set{number}/{report_name}">{escape(one.tasks[0].dataset)}</a>: '
        f"{_with_interval(one.tasks, one.metric)}</li>"
        for number, one in enumerate(sets, start=1)
    )
    return page(_TITLE, ["<ol>", *items, "</ol>"])


def _with_interval(tasks: Sequence[TaskResult], metric: str) -> str:
    found = estimate([getattr(task, metric) for task in tasks])
    return f"{found.mean:.2%}" + (f" ± {found.ci95:.2%}" if found.count > 1 else "")


def _timing(results: Results) -> str:
    sentences = {
        "seed": "Seed {}.",
        "time_limit": "The time limit was {:g} s.",
        "meta_train_seconds": "Meta-training took {:.1f} s.",
        "meta_test_seconds": "Meta-testing took {:.1f} s.",
    }
    known = [text.format(results.run[key]) for key, text in sentences.items() if key in results.run]
    return " ".join([f"Protocol {results.protocol}.", *known])


def _breakdown(tasks: Sequence[TaskResult], attribute: str, metric: str) -> str:
    groups = grouped(tasks, attribute).items()
    return f"<h2>By {attribute}</h2>" + table(
        (attribute.capitalize(), "Tasks", "Score"),
        ((key, len(group), _with_interval(group, metric)) for key, group in groups),
    )


def _training(training: dict[str, Any], seconds_in_all: float | None) -> list[str]:
    decision = training["decisions"][training["mode"]]
    learners = training["learners"]
    phases = dict(training["phases"])
    if seconds_in_all is not None:
        phases["the host's start-up, and saving"] = seconds_in_all - sum(phases.values())
    curves = {
        learner["name"]: [(point["second"], point["accuracy"]) for point in learner["curve"]]
        for learner in learners
        if learner["curve"]
    }
    return [
        "<h2>Leaderboard</h2>",
        paragraph(decision["reason"]),
        table(
            ("Candidate", "Selection score", "ms an image", "Members", "Verdict"),
            (
                (
                    row["name"],
                    "" if row["accuracy"] is None else f"{row['accuracy']:.2%}",
                    "" if row["accuracy"] is None else f"{1000 * row['seconds_an_image']:.1f}",
                    ", ".join(row["members"]),
                    row["verdict"],
                )
                for row in decision["leaderboard"]
            ),
        ),
        paragraph(
            f"Selection scores ({training['mode']} mode) chose the winner, so they flatter it. "
            + training["validation"]
        ),
        "<h2>Learning curves</h2>",
        charts.curves(curves, training["time_limit"]),
        "<h2>Where the budget went</h2>",
        table(("Phase", "Seconds"), ((k, f"{v:.1f}") for k, v in phases.items())),
        "<br>",
        table(
            ("Learner", "Seconds of its turns", "Episodes", "Outcome"),
            (
                (one["name"], f"{one['seconds']:.1f}", one["steps"], one["outcome"])
                for one in learners
            ),
        ),
    ]
