"""The report: one self-contained page, with every name from the data escaped."""

import logging
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

from . import charts
from .metrics import TaskResult, estimate, grouped
from .results import Results

_STYLE = """
:root { color-scheme: light dark; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 56rem; margin: 2rem auto; padding: 0 1rem; }
h2 { margin-top: 2.2rem; }
.score { font-size: 2.6rem; font-weight: 650; margin: 0; }
.table { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { text-align: left; padding: .3rem .9rem .3rem 0; border-bottom: 1px solid #8884; }
svg { width: 100%; } svg text { fill: currentColor; font-size: 12px; } svg line { stroke: #8884; }
.legend span { margin-right: 1.2rem; white-space: nowrap; }
"""

log = logging.getLogger(__name__)


def render_report(results: Results) -> str:
    metric = results.metric
    values = [getattr(task, metric) for task in results.tasks]
    sections = [
        f'<p class="score">{_with_interval(results.tasks, metric)}</p>',
        _paragraph(
            f"Mean {metric.replace('_', ' ')} and its 95% interval over {len(values)} tasks "
            f"from {results.run.get('split', 'test')} classes."
        ),
        _paragraph(_timing(results)),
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
    return _page(sections)


def render_index(sets: Sequence[Results], report_name: str) -> str:
    """A page that links the reports of several meta-datasets."""
    items = (
        f'<li><a href="set{number}/{report_name}">{escape(one.tasks[0].dataset)}</a>: '
        f"{_with_interval(one.tasks, one.metric)}</li>"
        for number, one in enumerate(sets, start=1)
    )
    return _page(["<ol>", *items, "</ol>"])


def _page(sections: Sequence[str]) -> str:
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>Few-shot results</title><style>{_STYLE}</style></head>\n<body>\n"
        + "\n".join(["<h1>Few-shot results</h1>", *sections])
        + "\n</body></html>\n"
    )


def _paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def row(tag: str, cells: Sequence[object]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(str(cell))}</{tag}>' for cell in cells)}</tr>"

    body = "".join(row("td", cells) for cells in rows)
    return f'<div class="table"><table>{row("th", headings)}{body}</table></div>'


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
    return f"<h2>By {attribute}</h2>" + _table(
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
        _paragraph(decision["reason"]),
        _table(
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
        _paragraph(
            f"Selection scores ({training['mode']} mode) chose the winner, so they flatter it. "
            + training["validation"]
        ),
        "<h2>Learning curves</h2>",
        charts.curves(curves, training["time_limit"]),
        "<h2>Where the budget went</h2>",
        _table(("Phase", "Seconds"), ((k, f"{v:.1f}") for k, v in phases.items())),
        "<br>",
        _table(
            ("Learner", "Seconds of its turns", "Episodes", "Outcome"),
            (
                (one["name"], f"{one['seconds']:.1f}", one["steps"], one["outcome"])
                for one in learners
            ),
        ),
    ]
