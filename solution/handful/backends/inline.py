"""Runs workers in this process, for debugging. A stalled worker cannot be interrupted here."""

import itertools
import sys
import threading
from collections import deque

from ..core.blas import one_blas_thread
from ..core.devices import Device, count_cores
from .base import Backend, Event, Ready, Service


class InlineBackend(Backend):
    concurrent = False

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._services: dict[int, Service] = {}
        self._requests: deque[tuple[int, object]] = deque()
        self._asked = False
        self._woken = threading.Event()
        torch = sys.modules.get("torch")
        self._callers_threads = torch.get_num_threads() if torch else count_cores()

    def start(self, handler: str, device: Device, threads: int) -> int:
        worker = next(self._numbers)
        self._services[worker] = Service(worker, handler)
        return worker

    def send(self, worker: int, request: object) -> None:
        self._requests.append((worker, request))

    def stop(self, worker: int) -> None:
        self._services.pop(worker, None)
        if self._requests and self._requests[0][0] == worker:
            self._asked = False
        self._requests = deque(entry for entry in self._requests if entry[0] != worker)

    def next_event(self, timeout: float) -> Event | None:
        if not self._requests:
            self._woken.wait(timeout)
            self._woken.clear()
            return None
        self._asked = not self._asked
        if self._asked:
            return Ready(self._requests[0][0])
        worker, request = self._requests.popleft()
        with one_blas_thread():  # As in any other worker, and so to the same digits.
            return self._services[worker].answer(request)

    def wake(self) -> None:
        self._woken.set()

    def close(self) -> None:
        self._services.clear()
        self._requests.clear()
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(self._callers_threads)
