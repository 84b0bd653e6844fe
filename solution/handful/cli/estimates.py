"""The output that `evaluate` and `tune` share: an estimate, and a report file."""

import json
from argparse import Namespace
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from ..api.outputs import replacing
from ..inputs.images import labelled
from ..model.estimate import Estimate
from ..reports.estimate import estimate_as_json, estimate_page, format_estimate
from ..reports.evaluation_page import MARK


def report_file(arguments: Namespace) -> AbstractContextManager[Path | None]:
    """Where to write `--report`, if it is asked for. A wrong place is refused before any work."""
    if arguments.report is None:
        return nullcontext()
    return replacing(arguments.report, MARK, "one of our reports")


def show_estimate(estimate: Estimate, arguments: Namespace, page: Path | None) -> None:
    if page:
        examples = labelled(arguments.support, None)[0] if arguments.support else []
        page.write_text(estimate_page(estimate, examples), "utf-8", "backslashreplace")
    print(json.dumps(estimate_as_json(estimate)) if arguments.json else format_estimate(estimate))
