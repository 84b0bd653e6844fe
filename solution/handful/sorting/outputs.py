"""Writes an output file whole or not at all, and never at the cost of someone's work."""

import csv
import filecmp
import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TextIO

from handful.core.errors import HandfulError, trying_to
from handful.core.files import PARTIAL, locked, name_to_keep, publish, writing
from handful_data.tables.receipts import is_untouched, receipt_for, receipt_of
from handful_data.tables.sheets import as_workbook, marked_for_excel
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
        with _own_partial(path, keep) as partial:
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
        try:
            with partial.open("w", encoding="utf-8", newline="") as stream:
                yield stream
        finally:
            if partial != path and not (content := partial.read_bytes()).isascii():
                with writing(partial) as marked:
                    marked.write_bytes(marked_for_excel(content))
        if path.suffix.lower() == _WORKBOOK and partial != path:
            with as_handful_error(), partial.open(encoding="utf-8-sig", newline="") as stream:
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


@contextmanager
def _own_partial(path: Path, keep: bool) -> Iterator[Path]:
    """A file that no other command is writing. One that a killed command has left is taken over.

    It is hidden, unless it is to be kept. Then it is taken over only if it is empty.
    """
    for number in itertools.count(1):
        name = path.name + f".{number}" * (number > 1)
        partial = path.with_name(f"{name}.partial" if keep else f".{name}{PARTIAL}")
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(partial, refusal="It is in use."))
            except HandfulError:
                continue
            if keep and os.path.lexists(partial) and partial.lstat().st_size:
                continue
            partial.unlink(missing_ok=True)
            partial.touch(exist_ok=False)
            yield partial
            return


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
