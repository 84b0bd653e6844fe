"""Workers as Ray actors: the class that runs on a node, and the gateway's pool of them."""

import math
import os
import pickle
import queue
import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from handful.core.devices import Device
from handful.core.gpus import only_gpus
from handful.training.backends.base import Died, Ready, WorkerRunner, worker_environment
from .backend import Bytes, FromGateway

_NODE_LOST = "its node was lost"


class Actor:
    """The Ray actor that runs one worker on a node."""

    def __init__(self, worker: int, handler: str, environment: dict[str, str]) -> None:
        os.environ.update(environment)
        self._runner = WorkerRunner(worker, handler)

    def answer(self, request: Bytes, *arrays: Bytes) -> Bytes:
        # Copies, since an array that a learner kept would be read-only and pin the object store.
        buffers = [array.copy().data for array in arrays]
        event = self._runner.answer(pickle.loads(request.data, buffers=buffers))
        return np.frombuffer(pickle.dumps(event, 5), np.uint8)


@dataclass(frozen=True)
class _Remote:
    handle: Any
    device: Device
    calls: queue.SimpleQueue[Any] = field(default_factory=queue.SimpleQueue)


class ActorPool:
    """The gateway's live actors. It starts, calls and stops them, and passes on their events.

    `refresh` is called before a death is reported, so that the loss of its node is reported first.
    """

    def __init__(
        self, learners: int, send: Callable[[FromGateway], None], refresh: Callable[[], None]
    ) -> None:
        self._send, self._refresh = send, refresh
        self._class = ray.remote(Actor)
        # Every learner must fit on the one device that is left, beside the actor that it replaces.
        self._fraction = max(1, math.floor(1e4 / (2 * learners))) / 1e4
        self._remotes: dict[int, _Remote] = {}
        self.arrays: dict[int, Any] = {}

    def start(self, worker: int, handler: str, device: Device, threads: int, group: Any) -> None:
        if group is None:
            self._refresh()
            self._send(("event", Died(worker, _NODE_LOST)))
            return
        on_gpu = device.gpu is not None
        hidden = {} if on_gpu else only_gpus()
        handle = self._class.options(
            num_cpus=self._fraction,
            num_gpus=self._fraction * on_gpu,
            scheduling_strategy=PlacementGroupSchedulingStrategy(group, 0),
        ).remote(worker, handler, worker_environment(threads) | hidden)
        remote = self._remotes[worker] = _Remote(handle, device)
        threading.Thread(target=self._forward_answers, args=(worker, remote), daemon=True).start()

    def store(self, key: int, array: Bytes) -> None:
        self.arrays[key] = ray.put(array)

    def call(self, worker: int, request: Bytes, keys: Sequence[int]) -> None:
        if remote := self._remotes.get(worker):
            remote.calls.put(remote.handle.answer.remote(request, *map(self.arrays.get, keys)))

    def devices_in_use(self) -> set[Device]:
        return {remote.device for remote in list(self._remotes.values())}

    def keep_only(self, devices: Collection[Device]) -> None:
        for worker, remote in list(self._remotes.items()):
            if remote.device not in devices and self.stop(worker):
                self._send(("event", Died(worker, _NODE_LOST)))

    def stop(self, worker: int) -> bool:
        """End an actor. Returns False if it had ended already."""
        remote = self._remotes.pop(worker, None)
        if remote is not None:
            remote.calls.put(None)
            with suppress(RayError):
                ray.kill(remote.handle)
        return remote is not None

    def _forward_answers(self, worker: int, remote: _Remote) -> None:
        """An actor takes calls in order, so it is ready for more once the last is answered."""
        try:
            while (call := remote.calls.get()) is not None:
                self._send(("event", Ready(worker)))
                self._send(("answer", worker, ray.get(call)))
        except RayError as error:
            if worker in self._remotes:
                self._refresh()
            if self.stop(worker):
                self._send(("event", Died(worker, _summary(error))))


def _summary(error: RayError) -> str:
    """The last line names the cause, where Ray knows one."""
    last = str(error).strip().splitlines()[-1].strip()
    unknown = "connection error code 2" in str(error) or "unavailable" in last
    return "its process ended" if unknown else f"{type(error).__name__}: {last[:300]}"
