"""Lets one command at a time change a folder."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from handful_ingestion.terminal import printable_logger

_PAUSE = 0.05
_PATIENCE = 2.0  # Seconds, before it says that it waits, or goes on.
_held: set[tuple[int, Path]] = set()

log = printable_logger(__name__)


@contextmanager
def locked(folder: Path, wait_for_runs: bool = True) -> Iterator[None]:
    """Waits for any other holder. The thread that holds a folder may lock it again.

    Without `wait_for_runs` it goes on after a moment, since a `fit` or `tune` holds its folder for
    its whole run. The folder itself is locked, so that a kill leaves no lock file.
    """
    holder = threading.get_ident(), folder.resolve()
    if holder in _held:
        yield
        return
    descriptor = os.open(folder, os.O_RDONLY)
    _held.add(holder)
    try:
        with suppress(OSError):  # Some network file systems have no locks.
            _acquire(descriptor, folder, wait_for_runs)
        yield
    finally:
        _held.discard(holder)
        os.close(descriptor)


def _acquire(descriptor: int, folder: Path, wait_for_runs: bool) -> None:
    from filelock import lock_descriptor  # Late, as importing it installs process-wide hooks.

    end = time.monotonic() + _PATIENCE
    while time.monotonic() < end:
        if lock_descriptor(descriptor, blocking=False):
            return
        time.sleep(_PAUSE)
    if wait_for_runs:
        log.warning("Waiting for another command that is writing to %s.", folder)
        lock_descriptor(descriptor, blocking=True)
