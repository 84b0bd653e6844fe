"""Starts the submission's process and talks to it, with a time limit on every wait."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from handful_ingestion.errors import SubmissionError

_GRACE, _POLL = 5.0, 0.5
# The path entry is removed again: when installed, it is the folder of every other package too.
_BOOTSTRAP = """
import sys
sys.path.insert(0, sys.argv[1])
import handful_data, handful_ingestion
del sys.path[0]
from handful_ingestion.driver.child import serve
del sys.argv[1:]
serve()
"""


class SubmissionProcess:
    """A fresh interpreter for the submission. Leaving `with` kills it.

    Messages are pickles on its standard streams. On POSIX, all that it started is killed too.
    """

    def __enter__(self) -> Self:
        packages = str(Path(__file__).parents[2])
        quiet = {"TF_CPP_MIN_LOG_LEVEL": "2", "TF_ENABLE_ONEDNN_OPTS": "0"}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _BOOTSTRAP, packages],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=quiet | dict(os.environ),
            start_new_session=True,
        )
        self._exchanging = threading.Lock()
        return self

    def ask(self, message: object, seconds: float, activity: str) -> Any:
        """Send a message and return the reply, or raise what the process reports."""
        exchange, end = Future[Any](), time.monotonic() + seconds
        # A daemon, since a stray child of the submission could keep it waiting for ever.
        threading.Thread(target=self._exchange, args=(message, exchange), daemon=True).start()
        # A forked child may hold the pipe open, so the process's exit is watched as well.
        while self._process.poll() is None and not exchange.done():
            if (left := end - time.monotonic()) <= 0:
                raise SubmissionError(f"The submission overran its time limit {activity}.")
            wait([exchange], min(_POLL, left))
        try:
            reply = exchange.result(_POLL)
        except (EOFError, OSError, pickle.UnpicklingError):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_GRACE)
            raise SubmissionError(
                f"The submission's process ended with status {self._process.returncode} {activity}."
            ) from None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _exchange(self, message: object, reply: "Future[Any]") -> None:
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        try:
            with self._exchanging:
                with suppress(OSError):  # One that has failed reads no more, but its report waits.
                    pickle.dump(message, self._process.stdin, 5)
                    self._process.stdin.flush()
                answer = pickle.load(self._process.stdout)
            reply.set_result(answer)
        except Exception as error:
            reply.set_exception(error)

    def __exit__(self, *_: object) -> None:
        kill_group(self._process.pid)
        self._process.kill()
        self._process.wait()
        if self._exchanging.acquire(timeout=_POLL):
            for stream in filter(None, (self._process.stdin, self._process.stdout)):
                with suppress(OSError):
                    stream.close()


def kill_group(leader: int) -> None:
    """Where the platform has process groups."""
    if sys.platform != "win32" and hasattr(os, "killpg"):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)
