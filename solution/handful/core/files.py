"""The one way to write a file whole, and to lock a file or a folder."""

import hashlib
import itertools
import logging
import math
import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .deadline import Deadline
from .errors import HandfulError
from .system import is_posix

PARTIAL = ".handful-partial"
_PAUSE, _REPLACE_TRIES = 0.05, 20
_PATIENCE = 2.0  # Seconds, before it says that it waits.
_held: set[tuple[int, Path]] = set()

Stamp = tuple[int, int, int] | None

log = logging.getLogger(__name__)


@contextmanager
def writing(
    path: Path, check: Callable[[], None] | None = None, sync: bool = True
) -> Iterator[Path]:
    """Yields a place to write, which `publish` makes `path` unless there is an error."""
    partial = path.with_name(f".{path.name}{PARTIAL}")
    partial.unlink(missing_ok=True)  # A leftover may be a link to a file that is in use.
    try:
        yield partial
        publish(partial, path, check, sync)
    finally:
        partial.unlink(missing_ok=True)


def publish(
    partial: Path, path: Path, check: Callable[[], None] | None = None, sync: bool = True
) -> None:
    """Rename a whole file over `path`. `check` runs at the last moment, and may raise.

    Without `sync` it is quicker, but a power cut can empty the file.
    """
    if sync:
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
    if check:
        check()
    # Windows refuses while a reader or a virus scanner has either open.
    for _ in range(0 if is_posix() else _REPLACE_TRIES):
        with suppress(PermissionError):
            return os.replace(partial, path)
        time.sleep(_PAUSE)
    return os.replace(partial, path)


def stamp_of(path: str | os.PathLike[str]) -> Stamp:
    """A value that changes when a file is written, or a folder's entries change."""
    with suppress(OSError):
        status = os.stat(path)
        return status.st_mtime_ns, status.st_size, status.st_ino
    return None


def name_to_keep(path: Path) -> Path:
    """A free name for an earlier version of a file."""
    names = (path.with_stem(f"{path.stem}.kept-{n}") for n in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))


@contextmanager
def locked(path: Path, seconds: float = math.inf, refusal: str | None = None) -> Iterator[None]:
    """Hold a folder or a file against other threads and commands. A kill releases it.

    It waits for another holder, and after `seconds` goes on regardless. The thread that holds a
    path may lock it again. With a `refusal`, it raises that at once instead of either.
    """
    holder = threading.get_ident(), path.resolve()
    with ExitStack() as stack:
        if refusal or holder not in _held:
            take = stack.enter_context(_lock_of(holder[1]))
            if not _wait_for(take, 0 if refusal else min(seconds, _PATIENCE)):
                if refusal:
                    raise HandfulError(refusal)
                if seconds > _PATIENCE:
                    log.warning("Waiting for another command that is writing to %r.", str(path))
                    _wait_for(take, seconds - _PATIENCE)
            _held.add(holder)
            stack.callback(_held.discard, holder)
        yield


def _wait_for(take: Callable[[], bool], seconds: float) -> bool:
    """A disk that has no locks counts as free."""
    deadline = Deadline.after(seconds)
    with suppress(OSError):
        while not take():
            if deadline.passed:
                return False
            time.sleep(_PAUSE)
    return True


@contextmanager
def _lock_of(path: Path) -> Iterator[Callable[[], bool]]:
    """Yields a function that tries to take the lock. A folder's leaves no file in it."""
    import filelock  # Late, as importing it installs process-wide hooks.

    if path.is_dir() and is_posix():
        descriptor = os.open(path, os.O_RDONLY)
        try:
            yield lambda: filelock.lock_descriptor(descriptor, blocking=False)
        finally:
            os.close(descriptor)
        return
    place = path.parent / f".{path.name}.lock"
    if path.is_dir():  # Windows cannot open a folder, so a file elsewhere stands in for it.
        key = hashlib.sha256(os.fsencode(os.path.normcase(path))).hexdigest()
        place = Path(tempfile.gettempdir(), f"handful-{key[:20]}.lock")
    # A lock that is only a file's existence would outlive a kill.
    lock = filelock.FileLock(place, thread_local=False, fallback_to_soft=False)

    def take() -> bool:
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            return False
        except OSError:
            place.unlink(missing_ok=True)
            raise
        return True

    try:
        yield take
    finally:
        if lock.is_locked:
            lock.release()
            with suppress(OSError):  # Windows refuses if the next holder has opened it.
                place.unlink()
