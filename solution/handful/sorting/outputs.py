"""Writes an output file whole or not at all, and never at the cost of someone's work."""

import csv
import filecmp
import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from handful.core.errors import HandfulError, trying_to
from handful.core.files import locked, name_to_keep, publish, writing
from handful_data.tables.receipts import is_untouched, receipt_for, receipt_of
from handful_data.tables.sheets import as_workbook
from handful_data.terminal import printable_logger
from .images.items import as_handful_error

_ENDS = 4096
_WORKBOOK, _OTHER_SPREADSHEETS = ".xlsx", (".xls", ".xlsm", ".xlsb", ".ods", ".numbers")
_FIGURES = "confidence", "familiarity"
_LOCK_SECONDS = 2.0  # A `fit` or `tune` holds its folder for its whole run.

log = printable_logger(__name__)


@contextmanager
def replacing(path: Path, mark: bytes, what: str, keep: bool = False) -> Iterator[Path]:
    """Yields a place to write, which becomes `path` when it is whole.

    An earlier file is refused unless we wrote to that path before, or it has `mark` near one end
    as ours do. Even then it is kept under another name, unless it is just as we left it. With
    `keep`, what was written before an interruption stays beside it.
    """
    with trying_to(f"write {path}"):
        if path.is_char_device() or path.is_fifo():
            yield path
            return
        path = Path(os.path.realpath(path)) if path.is_symlink() else path
        if path.exists() and not _was_ours(path, mark):
            raise HandfulError(f"{path} exists and is not {what}. Choose another place.")
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = _new_partial(path)
        try:
            yield partial
            _publish(partial, path)
        finally:
            if partial.exists() and keep and partial.stat().st_size:
                _write_receipt(partial)
            else:
                partial.unlink(missing_ok=True)


@contextmanager
def new_table(
    path: Path, columns: Sequence[str], what: str, keep: bool = False
) -> Iterator[TextIO]:
    """`replacing`, for CSV that starts with those `columns`. An `.xlsx` becomes a workbook."""
    check_table_name(path)
    with replacing(path, ",".join(columns).encode(), f"a table of {what}", keep) as partial:
        with partial.open("w", encoding="utf-8", newline="") as stream:
            yield stream
        if path.suffix.lower() == _WORKBOOK and partial != path:
            with as_handful_error(), partial.open(encoding="utf-8", newline="") as stream:
                content = as_workbook(csv.reader(stream), _FIGURES)
            partial.write_bytes(content)


def check_table_name(path: Path) -> None:
    if path.suffix.lower() in _OTHER_SPREADSHEETS:
        raise HandfulError(f"A table is written as .csv or {_WORKBOOK}, not as {path.suffix}.")


def _was_ours(path: Path, mark: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(_ENDS)
        file.seek(max(0, path.stat().st_size - _ENDS))
        return not start or mark in start or mark in file.read() or receipt_of(path).exists()


def _new_partial(path: Path) -> Path:
    """A file that nobody else has: not the user, and not another command with this `path`."""
    for number in itertools.count(1):
        partial = Path(f"{path}{f'.{number}' * (number > 1)}.partial")
        with suppress(FileExistsError):
            partial.touch(exist_ok=False)
            break
    return partial


def _publish(partial: Path, path: Path) -> None:
    with locked(path.parent, _LOCK_SECONDS):
        is_work = path.exists() and path.stat().st_size and not is_untouched(path)
        if is_work and not filecmp.cmp(path, partial, shallow=False):
            kept = path.rename(name_to_keep(path))
            log.warning("%s was not as Handful left it, so it is kept as %s.", path, kept)
        publish(partial, path)
        _write_receipt(path)
        if is_untouched(interrupted := Path(f"{path}.partial")):
            interrupted.unlink()
            receipt_of(interrupted).unlink()


def _write_receipt(path: Path) -> None:
    """Without one, the output is only kept as if it were the user's, so a failure is no error."""
    with suppress(OSError), writing(receipt_of(path)) as partial:
        partial.write_text(receipt_for(path))
