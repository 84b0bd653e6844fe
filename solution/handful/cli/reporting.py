"""The file that `--report` names, and the estimate that `evaluate` and `tune` both show."""

import json
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from handful.api.predictor import Predictor
from handful.sorting.images.items import Item
from handful.sorting.outputs import replacing
from handful.sorting.reports.estimate import estimate_as_json, estimate_page, format_estimate

_WHAT = "one of our reports"


@contextmanager
def report_file(arguments: Namespace, mark: bytes) -> Iterator[Path | None]:
    """Where to write the page that has that `mark`. A wrong place is refused before any work."""
    report, out = arguments.report, getattr(arguments, "out", None)
    if report is None:
        yield None
    elif out and report.resolve().is_relative_to(out.resolve()):
        # A file there before the result is would make the folder look like someone else's.
        with TemporaryDirectory(prefix="handful-") as scratch:
            yield (draft := Path(scratch, "report"))
            with replacing(report, mark, _WHAT) as page:
                page.write_bytes(draft.read_bytes())
    else:
        with replacing(report, mark, _WHAT) as page:
            yield page


def show_estimate(
    predictor: Predictor, examples: Sequence[Item], arguments: Namespace, page: Path | None
) -> None:
    estimate = predictor.estimate()
    if page:
        text = estimate_page(estimate, examples, predictor._support.decoding)
        page.write_text(text, "utf-8", "backslashreplace")
    print(json.dumps(estimate_as_json(estimate)) if arguments.json else format_estimate(estimate))
