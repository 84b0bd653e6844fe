"""Presents a predictor's estimate as text, as JSON data and as a page with pictures."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from handful.model.estimate import Estimate
from handful.sorting.images.items import Item, file_item
from handful.sorting.pile.verdict import Verdict
from handful_data.files import Folder
from handful_data.images.rasters import Decoding
from handful_data.text import counted
from .evaluation_page import Confusion, Mistake, render

_CLASSES_SHOWN, _PAIRS_SHOWN, _SUSPECTS_SHOWN = 20, 5, 10


def format_estimate(estimate: Estimate) -> str:
    if math.isnan(estimate.accuracy):
        return "\n".join(estimate.warnings)
    wrong = [(n, pair) for pair, n in estimate.confusions.items() if pair[0] != pair[1]]
    pairs = [f"{n:7}  {a} taken for {b}" for n, (a, b) in sorted(wrong, key=lambda x: -x[0])]
    suspects = [f"{p:7.0%}  {name}: {a} looks like {b}" for name, a, b, p in estimate.suspects]
    lines = [
        *estimate.warnings,
        *_figures(estimate),
        _basis(estimate),
        *format_recall(estimate.recall, estimate.recall_intervals),
        *_section("Most often confused:", pairs, _PAIRS_SHOWN),
        *_section("Examples that may be mislabelled:", suspects, _SUSPECTS_SHOWN),
    ]
    return "\n".join(lines)


def format_recall(
    recall: Mapping[Any, float], intervals: Mapping[Any, tuple[float, float]] | None = None
) -> list[str]:
    lines = [
        f"{share:7.2%}  {name}{_interval(intervals[name]) if intervals else ''}"
        for name, share in sorted(recall.items(), key=lambda entry: entry[1])
    ]
    return _section("Recall, lowest first:", lines, _CLASSES_SHOWN)


def describe_verdict(verdict: Verdict, unreadable: int) -> str:
    """How many answers are accepted, and what that rests on."""
    estimate, precision = verdict.estimate, f"{100 * verdict.demands.precision:g}%"
    readable, accepted = len(verdict.accepted), int(verdict.accepted.sum())
    how = f", with {'at least' if estimate.checks else 'about'} {precision} of them right"
    how = how if accepted > verdict.examples else f" at {precision}"
    how += f" ({verdict.examples:,} are your own labels)" * bool(verdict.examples)
    broken = f" Unreadable: {unreadable:,}." * bool(unreadable)
    lines = [
        f"{accepted:,} of {readable:,} answers can be accepted unseen{how}. "
        f"{counted(readable - accepted, 'is', 'are')} left to check.{broken}",
        *_figures(estimate),
        _basis(estimate),
    ]
    if verdict.normal is not None:
        lines.insert(0, f"Flagged as unlike {verdict.normal}: {verdict.flagged:,}.")
    if verdict.more_checks:
        more, reached = verdict.more_checks
        lines.append(f"About {more:,} more checks (--audit {more}) could accept {reached:,}.")
    elif estimate.recall and 2 * accepted < readable + verdict.examples:
        lines.append("To have more accepted, label more examples, or ask for less with --accept.")
    return "\n".join(lines)


def estimate_as_json(estimate: Estimate) -> dict[str, Any]:
    """The figures are null where there is too little to tell."""
    known = not math.isnan(estimate.accuracy)
    return {
        "accuracy": estimate.accuracy if known else None,
        "ci95": estimate.ci95 if known else None,
        "interval": estimate.interval if known else None,
        "mean_recall": estimate.mean_recall if known else None,
        "worst": estimate.worst,
        "checks": estimate.checks,
        "recall": estimate.recall,
        "recall_intervals": estimate.recall_intervals,
        "unrecognised": estimate.unrecognised,
        "confusions": [
            {"label": label, "answer": answer, "count": count}
            for (label, answer), count in estimate.confusions.items()
            if label != answer
        ],
        "suspects": [
            dict(zip(("path", "label", "answer", "confidence"), suspect, strict=True))
            for suspect in estimate.suspects
        ],
        "warnings": estimate.warnings,
    }


def estimate_page(estimate: Estimate, examples: Iterable[Item], decoding: Decoding) -> str:
    """An example that is not among `examples` is looked for at its path."""
    confusion, items = Confusion(), {item.name: item for item in examples}
    confusion.counts.update({(str(a), str(b)): n for (a, b), n in estimate.confusions.items()})
    for name, label, answer, probability in estimate.suspects:
        item = items.get(name) or file_item(Folder(Path(name).parent), Path(name).name)
        item = replace(item, decoding=decoding)
        confusion.add_mistake(Mistake(item, str(label), str(answer), probability))
    known = not math.isnan(estimate.accuracy)
    lead = " ".join(
        [*estimate.warnings, *([*_figures(estimate), _basis(estimate)] if known else ())]
    )
    headline = f"Mean recall {estimate.mean_recall:.0%}" if known else "No estimate"
    return render(headline, lead, confusion, "Examples that may be mislabelled")


def _figures(estimate: Estimate) -> list[str]:
    if len(estimate.recall) < 2 and not estimate.checks:  # One class says nothing of a pile.
        return []
    worst = f"The lowest is {estimate.recall[estimate.worst]:.0%}, of {estimate.worst}."
    if estimate.checks:
        accuracy = f"Accuracy on the pile: {estimate.accuracy:.0%}{_interval(estimate.interval)}."
    else:
        accuracy = f"Expected accuracy on new images like the examples: {estimate.accuracy:.0%}."
    return [f"Mean recall of the classes: {estimate.mean_recall:.0%}. {worst}", accuracy]


def _basis(estimate: Estimate) -> str:
    if estimate.checks:
        return f"This rests on an audit of {estimate.checks:,} images that were drawn at random."
    basis = "This is an estimate from the examples alone. " * bool(estimate.recall)
    command = "handful suggest PILE --support TABLE --audit 100 --out TABLE"
    return f"{basis}To check the answers for your pile, run: {command}"


def _interval(ends: tuple[float, float]) -> str:
    return " (95% interval {:.0%} to {:.0%})".format(*ends)


def _section(title: str, lines: Sequence[str], most: int) -> list[str]:
    more = [f"and {len(lines) - most} more, in --json or --report"] * (len(lines) > most)
    return ["", title, *(f"  {line}" for line in [*lines[:most], *more])] if lines else []
