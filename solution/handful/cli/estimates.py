"""The output that `evaluate` and `tune` share: an estimate, and a report file."""

import json
from argparse import Namespace
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from ..api.outputs import replacing
from ..api.predictor import Predictor
from ..inputs.images import Picture
from ..reports.estimate import estimate_as_json, estimate_page, format_estimate
from ..reports.evaluation_page import MARK


def report_file(arguments: Namespace) -> AbstractContextManager[Path | None]:
    """Where to write `--report`, if it is asked for. A wrong place is refused before any work."""
    if arguments.report is None:
        return nullcontext()
    return replacing(arguments.report, MARK, "one of our reports")


def show_estimate(
    predictor: Predictor, examples: Sequence[Picture], arguments: Namespace, page: Path | None
) -> None:
    estimate = predictor.estimate()
    if page:
        text = estimate_page(estimate, examples, predictor._support.decoding)
        page.write_text(text, "utf-8", "backslashreplace")
    print(json.dumps(estimate_as_json(estimate)) if arguments.json else format_estimate(estimate))
