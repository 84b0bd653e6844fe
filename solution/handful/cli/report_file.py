"""The file that `--report` names."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from handful.sorting.outputs import replacing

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
