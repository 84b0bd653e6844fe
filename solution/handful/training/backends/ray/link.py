"""The coordinator's link to Ray, which it leaves to a driver in a child process.

Ray ends its driver outright when the cluster's head is lost, and changes the driver's signal
handlers, hooks and environment. Kept apart, the coordinator still finishes its work.
"""

import os
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

from handful.core.devices import Needs
from handful.core.errors import HandfulError
from handful.training.backends.base import GRACE
from handful.training.backends.launcher import make_launcher
from handful.training.backends.process import ChildProcess

_LONGEST_TEMP_PATH = 20  # Ray's sockets lie deep inside it, and their paths have 107 bytes.


@dataclass(frozen=True)
class Connect:
    """The first message to a driver: which Ray to use, and for what."""

    address: str | None
    """None starts a Ray of our own."""
    modules: Sequence[str]
    """Files and folders that the nodes must be able to import."""
    folder: str
    """For Ray's sockets and logs. Whichever side ends last removes it."""
    probe_seconds: float
    learners: Mapping[str, Needs] = field(default_factory=dict)


def cluster_address(given: str | None, libraries: Sequence[str] = ()) -> str | None:
    """The cluster to join, or None for a Ray of our own. Ray and the `libraries` must be here."""
    if not all(map(find_spec, ["ray", "psutil", *libraries])):
        raise HandfulError('The Ray back end needs its extra: pip install "handful[ray]".')
    address = (given or os.environ.get("RAY_ADDRESS", "")).strip()
    return None if address in ("", "local") else address


class Link:
    """Starts the `Driver` that a module's `main` runs. The first message must be a `Connect`."""

    def __init__(self, module: str, on_message: Callable[[Any], None]) -> None:
        short = len(tempfile.gettempdir()) <= _LONGEST_TEMP_PATH or os.name == "nt"
        self.folder = tempfile.mkdtemp(prefix="ray-", dir=None if short else "/tmp")

        def on_exit(cause: str) -> None:
            on_message(("lost", f"Ray's driver was lost: {cause}"))

        launcher = make_launcher(shares_arrays=False)
        self._driver = ChildProcess(module, [], {}, launcher, on_message, on_exit)

    def send(self, message: object) -> None:
        self._driver.outbox.put(message)

    def close(self) -> None:
        self.send(("exit",))
        self._driver.join(GRACE)
        self._driver.kill()
        self._driver.join(GRACE)
        shutil.rmtree(self.folder, ignore_errors=True)
