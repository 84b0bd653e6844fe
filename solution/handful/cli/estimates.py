"""The output that `evaluate` and `tune` share: an estimate, as text and as a page."""

import json
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from handful.api.predictor import Predictor
from handful.sorting.images.items import Item
from handful.sorting.reports.estimate import estimate_as_json, estimate_page, format_estimate


def show_estimate(
    predictor: Predictor, examples: Sequence[Item], arguments: Namespace, page: Path | None
) -> None:
    estimate = predictor.estimate()
    if page:
        text = estimate_page(estimate, examples, predictor._support.decoding)
        page.write_text(text, "utf-8", "backslashreplace")
    print(json.dumps(estimate_as_json(estimate)) if arguments.json else format_estimate(estimate))
