"""Lets one command at a time change a folder."""

import math
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from handful_ingestion.terminal import printable_logger

from ..core.system import FolderLock

_PATIENCE = 2.0  # Seconds, before it says that it waits, or goes on.
_held: set[tuple[int, Path]] = set()

log = printable_logger(__name__)


@contextmanager
def locked(folder: Path, wait_for_runs: bool = True) -> Iterator[None]:
    """Waits for any other holder. The thread that holds a folder may lock it again.

    Without `wait_for_runs` it goes on after a moment, since a `fit` or `tune` holds its folder for
    its whole run.
    """
    holder = threading.get_ident(), folder.resolve()
    if holder in _held:
        yield
        return
    with closing(FolderLock(folder)) as lock:
        if not lock.acquire(_PATIENCE) and wait_for_runs:
            log.warning("Waiting for another command that is writing to %s.", folder)
            lock.acquire(math.inf)
        _held.add(holder)
        try:
            yield
        finally:
            _held.discard(holder)
