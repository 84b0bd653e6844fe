"""The default back end, and the main loop of its worker processes."""

import os
import queue
import sys
import threading

from handful.core.allocator import release_free_memory
from handful.core.deadline import Deadline
from handful.core.devices import Device
from handful.core.gpus import only_gpus
from .base import GRACE, Backend, Died, Ready, WorkerRunner, worker_environment
from .launcher import make_launcher, pipe_to_parent
from .pipes import Channel
from .process import ChildProcess

_IDLE_SECONDS = 0.3


class LocalBackend(Backend):
    """A back end that runs each worker in a fresh process on this machine."""

    def __init__(self) -> None:
        super().__init__()
        self._children: dict[int, ChildProcess] = {}
        self._launcher = make_launcher(shares_arrays=True)

    def start(self, handler: str, device: Device, threads: int) -> int:
        worker = next(self._ids)
        try:
            self._children[worker] = ChildProcess(
                __name__,
                [str(worker), handler],
                worker_environment(threads) | only_gpus(device.gpu),
                self._launcher,
                self._events.put,
                lambda cause: self._events.put(Died(worker, cause)),
            )
        except OSError as error:  # A limit on processes, memory or descriptors.
            self._events.put(Died(worker, f"it could not be started: {error.strerror}"))
        return worker

    def send(self, worker: int, request: object) -> None:
        if worker in self._children:
            self._children[worker].outbox.put(request)

    def stop(self, worker: int) -> None:
        if worker in self._children:
            self._children[worker].kill()  # A worker holds nothing that needs cleaning up.

    def close(self) -> None:
        for child in self._children.values():
            child.kill()
        deadline = Deadline.after(GRACE)
        for child in self._children.values():
            child.join(deadline.left)
        self._children.clear()
        self._launcher.close()


def main() -> None:
    """Answer requests in a worker process, until the pipe closes."""
    pipe, worker, handler = pipe_to_parent(), int(sys.argv[2]), sys.argv[3]
    inbox: queue.SimpleQueue[object] = queue.SimpleQueue()
    threading.Thread(target=_read, args=(pipe, inbox), daemon=True).start()
    runner = WorkerRunner(worker, handler)
    try:
        while True:
            request = _next_request(inbox)
            pipe.send(Ready(worker))
            pipe.send(runner.answer(request))
    except OSError:  # The pipe is broken.
        os._exit(0)


def _next_request(inbox: "queue.SimpleQueue[object]") -> object:
    try:
        return inbox.get(timeout=_IDLE_SECONDS)
    except queue.Empty:  # Another worker has its turn, and can use the memory.
        release_free_memory()
        return inbox.get()


def _read(pipe: Channel, inbox: "queue.SimpleQueue[object]") -> None:
    """Receive the next request while this one is computed, and never outlive the coordinator."""
    try:
        while True:
            inbox.put(pipe.receive())
    except (EOFError, OSError):
        os._exit(0)
    except Exception:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
