"""Runs each worker in a fresh process on this machine."""

import itertools

from ..core.deadline import Deadline
from ..core.devices import Device
from .base import GRACE, Died, QueuedBackend, worker_environment
from .channel import Segments
from .process import Child


class LocalBackend(QueuedBackend):
    def __init__(self) -> None:
        super().__init__()
        self._numbers = itertools.count()
        self._children: dict[int, Child] = {}
        self._segments = Segments()

    def start(self, handler: str, device: Device, threads: int) -> int:
        worker = next(self._numbers)
        try:
            self._children[worker] = Child(
                f"{__package__}.child",
                [str(worker), handler],
                worker_environment(threads) | {"CUDA_VISIBLE_DEVICES": device.gpu or ""},
                self._segments,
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
        """Workers hold nothing that needs cleaning up, so there is no gentler step."""
        if worker in self._children:
            self._children[worker].kill()

    def close(self) -> None:
        for child in self._children.values():
            child.kill()
        deadline = Deadline.after(GRACE)
        for child in self._children.values():
            child.join(deadline.left)
        self._children.clear()
        self._segments.close()
