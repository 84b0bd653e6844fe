"""The report: one self-contained page, with every name from the data escaped."""

import logging
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

from . import charts
from .metrics import TaskResult, estimate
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
    accuracies = [task.accuracy for task in results.tasks]
    overall = estimate(accuracies)
    sections = [
        "<h1>Few-shot results</h1>",
        f'<p class="score">{overall.mean:.2%} ± {overall.ci95:.2%}</p>',
        _paragraph(
            f"Mean accuracy and its 95% interval over {overall.count} tasks from test classes, "
            "which played no part in training or selection."
        ),
        _timing(results.run),
        "<h2>By dataset, ways and shots</h2>",
        _breakdown(results.tasks),
        "<h2>Spread over tasks</h2>",
        charts.histogram(accuracies),
    ]
    if results.training is not None:
        try:
            sections += _training(results.training)
        except (LookupError, TypeError, ValueError, ArithmeticError) as error:
            # The submission wrote that file, and its mistakes must not cost it the score.
            log.warning("The report leaves out training.json, which is damaged: %r", error)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>Few-shot results</title><style>{_STYLE}</style></head>\n<body>\n"
        + "\n".join(sections)
        + "\n</body></html>\n"
    )


def _paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def row(tag: str, cells: Sequence[object]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(str(cell))}</{tag}>' for cell in cells)}</tr>"

    body = "".join(row("td", cells) for cells in rows)
    return f'<div class="table"><table>{row("th", headings)}{body}</table></div>'


def _timing(run: dict[str, Any]) -> str:
    if "meta_test_seconds" not in run:
        return ""
    return _paragraph(
        f"Protocol {run['protocol']}, seed {run['seed']}. Meta-training took "
        f"{run['meta_train_seconds']:.1f} of {run['time_limit']:g} s, "
        f"and meta-testing {run['meta_test_seconds']:.1f} s."
    )


def _breakdown(tasks: Sequence[TaskResult]) -> str:
    groups: dict[tuple[str, int, int], list[float]] = {}
    for task in tasks:
        groups.setdefault((task.dataset, task.ways, task.shots), []).append(task.accuracy)
    estimates = {group: estimate(groups[group]) for group in sorted(groups)}
    return _table(
        ("Dataset", "Ways", "Shots", "Tasks", "Accuracy"),
        ((*group, e.count, f"{e.mean:.2%} ± {e.ci95:.2%}") for group, e in estimates.items()),
    )


def _training(training: dict[str, Any]) -> list[str]:
    decision = training["decisions"][training["mode"]]
    learners = training["learners"]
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
        _table(("Phase", "Seconds"), ((k, f"{v:.1f}") for k, v in training["phases"].items())),
        "<br>",
        _table(
            ("Learner", "Seconds of its turns", "Episodes", "Outcome"),
            (
                (one["name"], f"{one['seconds']:.1f}", one["steps"], one["outcome"])
                for one in learners
            ),
        ),
    ]
