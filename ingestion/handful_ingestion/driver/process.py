"""Starts the submission's process and talks to it, with a time limit on every wait."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, Self

from ..errors import SubmissionError

_GRACE = 5.0
# The path entry is removed again: when installed, it is the folder of every other package too.
_BOOTSTRAP = """
import sys
sys.path.insert(0, sys.argv[1])
import handful_ingestion
del sys.path[0]
from multiprocessing.connection import Connection
from handful_ingestion.driver.child import serve
connection = Connection(int(sys.argv[2]))
del sys.argv[1:]
serve(connection)
"""


class SubmissionProcess:
    """A fresh interpreter for the submission. Leaving `with` kills it and all that it started."""

    def __enter__(self) -> Self:
        self._connection, theirs = Pipe()
        packages = str(Path(__file__).parents[2])
        quiet = {"TF_CPP_MIN_LOG_LEVEL": "2", "TF_ENABLE_ONEDNN_OPTS": "0"}
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-P", "-c", _BOOTSTRAP, packages, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=sys.__stderr__,  # Standard output is for results.
                env=quiet | dict(os.environ),
                start_new_session=True,
            )
        self._waiter = ThreadPoolExecutor(1)
        return self

    def ask(self, message: object, seconds: float, activity: str) -> Any:
        """Send a message and return the reply, or raise what the process reports."""
        try:
            reply = self._waiter.submit(self._exchange, message).result(seconds)
        except TimeoutError:
            raise SubmissionError(f"The submission overran its time limit {activity}.") from None
        except (EOFError, OSError):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_GRACE)
            raise SubmissionError(
                f"The submission's process ended with status {self._process.returncode} {activity}."
            ) from None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _exchange(self, message: object) -> Any:
        # A process that has already failed reads no more, but its report is waiting.
        with suppress(BrokenPipeError, ConnectionResetError):
            self._connection.send(message)
        # A forked child may hold the pipe open, so the process's exit is watched as well.
        while not self._connection.poll(0.5):
            if self._process.poll() is not None and not self._connection.poll():
                raise EOFError
        return self._connection.recv()

    def __exit__(self, *_: object) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._waiter.shutdown(wait=False)
        self._connection.close()
