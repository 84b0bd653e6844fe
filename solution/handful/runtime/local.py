"""Runs each worker in a fresh process, over a Pipe.

A worker is a `python -c` child, not a `multiprocessing` one: that would import the host's main
module again, TensorFlow and all, and would need a `__main__` guard.
"""

import itertools
import json
import os
import queue
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path

from .backend import GRACE, Backend, Died, Event
from .channel import Channel, Segments
from .deadline import Deadline

_BOOTSTRAP = (
    "import json, sys; sys.path[:] = json.loads(sys.argv.pop()); "
    "from handful.runtime.child import main; main()"
)
_EXIT_POLL = 0.25

# A source may fork on its own thread, as a DataLoader does. Forked in the middle of a start, its
# child would hold the pipe that `Popen` reads to its end, and the start would never return.
_starting = threading.Lock()
os.register_at_fork(
    before=_starting.acquire, after_in_parent=_starting.release, after_in_child=_starting.release
)


class LocalBackend(Backend):
    concurrent = True

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        self._children: dict[int, _Child] = {}
        self._segments = Segments()

    def start(self, handler: str, threads: int, gpu: str | None = None) -> int:
        worker = next(self._numbers)
        try:
            with _starting:
                child = _Child(worker, handler, threads, gpu, self._events, self._segments)
        except OSError as error:  # A limit on processes, memory or descriptors.
            self._events.put(Died(worker, f"it could not be started: {error.strerror}"))
        else:
            self._children[worker] = child
        return worker

    def send(self, worker: int, request: object) -> None:
        if worker in self._children:
            self._children[worker].outbox.put(request)

    def stop(self, worker: int) -> None:
        if worker in self._children:
            self._children[worker].kill()

    def next_event(self, timeout: float) -> Event | None:
        try:
            return self._events.get(timeout=timeout)
        except queue.Empty:
            return None

    def wake(self) -> None:
        self._events.put(None)

    def close(self) -> None:
        for child in self._children.values():
            child.kill()
        deadline = Deadline.after(GRACE)
        for child in self._children.values():
            child.join(deadline.left)
        self._children.clear()
        self._segments.close()


class _Child:
    """A process and its threads. Any transfer can block for ever, so only they touch the pipe."""

    def __init__(
        self,
        worker: int,
        handler: str,
        threads: int,
        gpu: str | None,
        events: "queue.SimpleQueue[Event | None]",
        segments: Segments,
    ) -> None:
        self.outbox: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._worker, self._events = worker, events
        ours, theirs = Pipe()
        self._pipe = Channel(ours, segments)
        # This very copy of the package comes first, whatever else is installed.
        path = json.dumps([str(Path(__file__).parents[2]), *map(str, sys.path)])
        environment = os.environ | {
            "CUDA_VISIBLE_DEVICES": gpu or "",
            "OMP_NUM_THREADS": str(threads),
            "OPENBLAS_NUM_THREADS": "1",
            "USE_TF": "0",
        }
        with theirs:  # If we kept this end, the child's death would never read as end of file.
            descriptor = theirs.fileno()
            self._process = subprocess.Popen(
                [sys.executable, "-Pc", _BOOTSTRAP, str(descriptor), str(worker), handler, path],
                pass_fds=[descriptor],
                stdin=subprocess.DEVNULL,
                stdout=2,  # Standard output is for results.
                env=environment,
                process_group=0,  # Ctrl-C is for the coordinator, which then ends its workers.
            )
        self._sender = threading.Thread(target=self._send, daemon=True)
        self._receiver = threading.Thread(target=self._receive, daemon=True)
        self._sender.start()
        self._receiver.start()

    def kill(self) -> None:
        """Workers hold nothing that needs cleaning up, so there is no gentler step."""
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def join(self, timeout: float) -> None:
        self._receiver.join(timeout)

    def _send(self) -> None:
        with suppress(OSError):  # The receiver reports the death.
            while (request := self.outbox.get()) is not None:
                self._pipe.send(request)

    def _receive(self) -> None:
        cause = None
        try:
            # The worker's own children may hold the pipe open, so its exit is watched as well.
            while (readable := self._pipe.poll(_EXIT_POLL)) or self._process.poll() is None:
                if readable:
                    self._events.put(self._pipe.receive())
        except (EOFError, OSError):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_POLL)
        except Exception as error:  # Unpickling may raise anything.
            cause = f"it sent an unreadable reply ({error!r})"
        self.kill()
        status = self._process.wait()
        ended = f"signal {-status} killed it" if status < 0 else f"it exited with status {status}"
        self._events.put(Died(self._worker, cause or ended))
        self.outbox.put(None)
        self._sender.join(GRACE)
        self._pipe.close()
