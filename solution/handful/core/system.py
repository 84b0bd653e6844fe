"""What differs between operating systems, apart from starting workers: locks and open files."""

import hashlib
import os
import signal
import socket
import tempfile
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

PORTABLE_VARIABLE = "HANDFUL_PORTABLE"
_POSIX_CALLS = {
    os: ("killpg", "preadv", "register_at_fork"),
    signal: ("SIGKILL", "SIGTTOU"),
    socket: ("AF_UNIX", "send_fds"),
}
_PAUSE, _REPLACE_TRIES = 0.05, 20


def is_posix() -> bool:
    """Whether to use POSIX's own calls. The variable turns them off, to test the other way."""
    has_calls = all(hasattr(module, n) for module, names in _POSIX_CALLS.items() for n in names)
    with suppress(ImportError, ValueError):
        return has_calls and bool(find_spec("fcntl")) and not os.environ.get(PORTABLE_VARIABLE)
    return False


class FolderLock:
    """An exclusive lock on a folder, which a kill releases and which leaves no file in it."""

    def __init__(self, folder: Path) -> None:
        import filelock  # Late, as importing it installs process-wide hooks.

        self._descriptor = os.open(folder, os.O_RDONLY) if is_posix() else None
        if self._descriptor is None:  # Windows cannot open a folder, so a file stands in for it.
            key = hashlib.sha256(os.fsencode(os.path.normcase(folder.resolve()))).hexdigest()
            path = Path(tempfile.gettempdir(), f"handful-{key[:20]}.lock")
            self._file = filelock.FileLock(path, thread_local=False)

    def acquire(self, seconds: float) -> bool:
        """False if another holds it for that long. A disk that has no locks counts as free."""
        end = time.monotonic() + seconds
        with suppress(OSError):
            while not self._try():
                if time.monotonic() >= end:
                    return False
                time.sleep(_PAUSE)
        return True

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
        elif self._file.is_locked:
            self._file.release()
            with suppress(OSError):  # Windows refuses if the next holder has opened it.
                os.unlink(self._file.lock_file)

    def _try(self) -> bool:
        import filelock

        if self._descriptor is not None:
            return filelock.lock_descriptor(self._descriptor, blocking=False)
        with suppress(filelock.Timeout):
            self._file.acquire(blocking=False)
        return self._file.is_locked


def replace_file(source: Path, target: Path) -> None:
    """Rename over `target`. Windows refuses while a reader or a virus scanner has either open."""
    for _ in range(0 if is_posix() else _REPLACE_TRIES):
        with suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(_PAUSE)
    return os.replace(source, target)
