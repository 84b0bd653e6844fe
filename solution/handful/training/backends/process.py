"""A fresh child process that is spoken to over a pipe.

It is a `python -c` child, not a `multiprocessing` one: that would import the host's main module
again, TensorFlow and all, and would need a `__main__` guard.
"""

import os
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from handful.core.system import python_command
from .base import GRACE
from .pipes import Launcher

_EXIT_POLL = 0.25

# A source may fork on its own thread, as a DataLoader does. Forked in the middle of a start, its
# child would hold the pipe that `Popen` reads to its end, and the start would never return.
_starting = threading.Lock()
if sys.platform != "win32" and hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_starting.acquire,
        after_in_parent=_starting.release,
        after_in_child=_starting.release,
    )


class ChildProcess:
    """A process that runs a module's `main`, and is sent whatever is put in `outbox`.

    A transfer can block for ever, so only threads touch the pipe. One of them calls
    `on_message` for each message, and last `on_exit` with the cause.
    """

    def __init__(
        self,
        module: str,
        arguments: Sequence[str],
        environment: Mapping[str, str],
        launcher: Launcher,
        on_message: Callable[[Any], None],
        on_exit: Callable[[str], None],
    ) -> None:
        self.outbox: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._on_message, self._on_exit = on_message, on_exit
        self._launcher = launcher
        with _starting:
            self._process, self._pipe = launcher.start(
                python_command(module), arguments, {**os.environ, **environment}
            )
        self._sender = threading.Thread(target=self._send, daemon=True)
        self._receiver = threading.Thread(target=self._receive, daemon=True)
        self._sender.start()
        self._receiver.start()

    def kill(self) -> None:
        if self._process.returncode is None:
            self._launcher.kill(self._process)

    def join(self, timeout: float) -> None:
        self._receiver.join(timeout)

    def _send(self) -> None:
        with suppress(OSError, ValueError):  # The receiver reports the death.
            while (request := self.outbox.get()) is not None:
                self._pipe.send(request)

    def _receive(self) -> None:
        cause = None
        try:
            # The child's own children may hold the pipe open, so its exit is watched as well.
            while (readable := self._pipe.poll(_EXIT_POLL)) or self._process.poll() is None:
                if readable:
                    self._on_message(self._pipe.receive())
        except (EOFError, OSError):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_POLL)
        except Exception as error:  # Unpickling may raise anything.
            cause = f"it sent an unreadable reply ({error!r})"
        self._launcher.kill(self._process)  # What it started may have outlived it.
        status = self._process.wait()
        ended = f"signal {-status} killed it" if status < 0 else f"it exited with status {status}"
        self._on_exit(cause or ended)
        self.outbox.put(None)
        self._sender.join(GRACE)
        self._pipe.close()
