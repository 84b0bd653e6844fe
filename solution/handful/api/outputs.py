"""Writes an output file whole or not at all, and never over a file that is not ours."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..core.errors import HandfulError

_ENDS = 4096


@contextmanager
def replacing(path: Path, mark: bytes, what: str, keep: bool = False) -> Iterator[Path]:
    """Yields a place to write, which becomes `path` when it is whole.

    An earlier file is replaced only if it has `mark` near one end, as ours do. With `keep`, what
    was written before an interruption stays beside it.
    """
    partial = Path(f"{path}.partial")
    try:
        if path.is_char_device() or path.is_fifo():
            yield path
            return
        if path.exists() and not _is_ours(path, mark):
            raise HandfulError(f"{path} exists and is not {what}. Choose another place.")
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
        try:
            yield partial
            partial.replace(path)
        finally:
            if partial.exists() and not (keep and partial.stat().st_size):
                partial.unlink()
    except OSError as error:
        raise HandfulError(f"Cannot write {path}: {error.strerror}.") from error


def _is_ours(path: Path, mark: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(_ENDS)
        file.seek(max(0, path.stat().st_size - _ENDS))
        return not start or mark in start or mark in file.read()
