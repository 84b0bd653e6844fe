"""The in-process back end, for debugging."""

import sys
from collections import deque

from handful.core.devices import Device, count_cores
from handful.core.threads import one_blas_thread
from .base import Backend, Event, Ready, WorkerRunner


class InlineBackend(Backend):
    """A back end that runs workers inside `next_event`, where a stall cannot be interrupted."""

    concurrent = False

    def __init__(self) -> None:
        super().__init__()
        self._runners: dict[int, WorkerRunner] = {}
        self._requests: deque[tuple[int, object]] = deque()
        torch = sys.modules.get("torch")
        self._callers_threads = torch.get_num_threads() if torch else count_cores()

    def start(self, handler: str, device: Device, threads: int) -> int:
        worker = next(self._ids)
        self._runners[worker] = WorkerRunner(worker, handler)
        return worker

    def send(self, worker: int, request: object) -> None:
        self._requests += [(worker, Ready(worker)), (worker, request)]

    def stop(self, worker: int) -> None:
        self._runners.pop(worker, None)
        self._requests = deque(entry for entry in self._requests if entry[0] != worker)

    def next_event(self, timeout: float) -> Event | None:
        if not self._requests:
            return super().next_event(timeout)
        worker, request = self._requests.popleft()
        if isinstance(request, Ready):
            return request
        with one_blas_thread():  # As in a worker process, so that results match exactly.
            return self._runners[worker].answer(request)

    def close(self) -> None:
        self._runners.clear()
        self._requests.clear()
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(self._callers_threads)
