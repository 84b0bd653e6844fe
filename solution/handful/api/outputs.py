"""Writes an output file whole or not at all, and never at the cost of someone's work."""

import filecmp
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from handful_ingestion.data.tables.receipts import base_of, is_untouched, receipt_of, write_receipt
from handful_ingestion.terminal import printable_logger

from ..core.errors import HandfulError
from ..core.system import replace_file
from .locks import locked

_ENDS = 4096

log = printable_logger(__name__)


@contextmanager
def replacing(
    path: Path, mark: bytes, what: str, keep: bool = False, extending: bool = False
) -> Iterator[Path]:
    """Yields a place to write, which becomes `path` when it is whole.

    An earlier file is refused unless we wrote to that path before, or it has `mark` near one end
    as ours do. Even then it is kept under another name, unless it is just as we left it. With
    `keep`, what was written before an interruption stays beside it. With `extending`, the caller
    adds to the earlier file, whoever wrote that, and no copy is kept if the new one starts with it.
    """
    try:
        if path.is_char_device() or path.is_fifo():
            yield path
            return
        path = Path(os.path.realpath(path)) if path.is_symlink() else path
        if path.exists() and not (extending or _was_ours(path, mark)):
            raise HandfulError(f"{path} exists and is not {what}. Choose another place.")
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = _new_partial(path)
        try:
            yield partial
            _publish(partial, path, extending)
        finally:
            if partial.exists() and keep and partial.stat().st_size:
                write_receipt(partial)
            else:
                partial.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise HandfulError(f"Cannot write {path}: {error.strerror}.") from error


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


def _publish(partial: Path, path: Path, extending: bool) -> None:
    with locked(path.parent, wait_for_runs=False):
        is_work = path.exists() and path.stat().st_size and not is_untouched(path)
        base = (base_of(path) or ".") if extending else None
        if is_work and extending:
            is_work = not partial.read_bytes().startswith(path.read_bytes())
        if is_work and not filecmp.cmp(path, partial, shallow=False):
            names = (path.with_stem(f"{path.stem}.kept-{n}") for n in itertools.count(1))
            kept = path.rename(next(name for name in names if not os.path.lexists(name)))
            log.warning("%s was not as Handful left it, so it is kept as %s.", path, kept)
        replace_file(partial, path)
        write_receipt(path, base)
        if is_untouched(interrupted := Path(f"{path}.partial")):
            interrupted.unlink()
            receipt_of(interrupted).unlink()
