"""Presents a predictor's estimate as text, as JSON data and as a page with pictures."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from handful.model.estimate import Estimate
from handful.sorting.images.items import Item, file_item
from handful_data.files import Folder
from handful_data.images.rasters import Decoding
from .evaluation_page import Confusion, Mistake, render

_CLASSES_SHOWN, _PAIRS_SHOWN, _SUSPECTS_SHOWN = 20, 5, 10


def format_estimate(estimate: Estimate) -> str:
    if math.isnan(estimate.accuracy):
        return "\n".join(estimate.warnings)
    wrong = [(n, pair) for pair, n in estimate.confusions.items() if pair[0] != pair[1]]
    pairs = [f"{n:7}  {a} taken for {b}" for n, (a, b) in sorted(wrong, key=lambda x: -x[0])]
    suspects = [f"{p:7.0%}  {name}: {a} looks like {b}" for name, a, b, p in estimate.suspects]
    lines = [
        f"Expected accuracy on new images: {_headline(estimate)}",
        *estimate.warnings,
        *format_recall(estimate.recall),
        *_section("Most often confused:", pairs, _PAIRS_SHOWN),
        *_section("Examples that may be mislabelled:", suspects, _SUSPECTS_SHOWN),
    ]
    return "\n".join(lines)


def format_recall(recall: Mapping[Any, float]) -> list[str]:
    ranked = sorted(recall.items(), key=lambda entry: entry[1])
    lines = [f"{share:7.2%}  {name}" for name, share in ranked]
    return _section("Recall, lowest first:", lines, _CLASSES_SHOWN)


def estimate_as_json(estimate: Estimate) -> dict[str, Any]:
    """The figures are null where there is too little to tell."""
    known = not math.isnan(estimate.accuracy)
    return {
        "accuracy": estimate.accuracy if known else None,
        "ci95": estimate.ci95 if known else None,
        "interval": estimate.interval if known else None,
        "recall": estimate.recall,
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
    method = (
        f"The expected accuracy on new images. Each of {confusion.counts.total()} examples was "
        "answered by a predictor that was fitted without it."
    )
    known = not math.isnan(estimate.accuracy)
    lead = " ".join([method] * known + list(estimate.warnings))
    headline = _headline(estimate) if known else "No estimate"
    return render(headline, lead, confusion, "Examples that may be mislabelled")


def _headline(estimate: Estimate) -> str:
    return "{:.0%} (95% interval {:.0%} to {:.0%})".format(estimate.accuracy, *estimate.interval)


def _section(title: str, lines: Sequence[str], most: int) -> list[str]:
    more = [f"and {len(lines) - most} more, in --json or --report"] * (len(lines) > most)
    return ["", title, *(f"  {line}" for line in [*lines[:most], *more])] if lines else []
