"""The report: one self-contained page, with every name from the data escaped."""

import logging
from collections.abc import Sequence
from html import escape

from . import charts
from .metrics import TaskResult, estimate, grouped
from .pages import page, paragraph, table
from .results import Results
from .training import training_sections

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
            sections += training_sections(results.training, results.run.get("meta_train_seconds"))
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
