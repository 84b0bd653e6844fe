"""The gateway's side of the workers: their actors, their calls and the arrays they share."""

import math
import queue
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from ...core.devices import Device
from ..base import Died, Ready, worker_environment
from . import messages as orders
from .actor import Actor

_NODE_LOST = "its node was lost"


@dataclass(frozen=True)
class _Remote:
    handle: Any
    device: Device
    calls: queue.SimpleQueue[Any] = field(default_factory=queue.SimpleQueue)


class Actors:
    """`survey` is called before a death is told, so that the loss of its node is told first."""

    def __init__(
        self, learners: int, tell: Callable[[object], None], survey: Callable[[], None]
    ) -> None:
        self._tell, self._survey = tell, survey
        self._class = ray.remote(Actor)
        # Every learner must fit on the one device that is left, beside the actor that it replaces.
        self._fraction = max(1, math.floor(1e4 / (2 * learners))) / 1e4
        self._remotes: dict[int, _Remote] = {}
        self._arrays: dict[int, Any] = {}

    def launch(self, order: orders.Launch, group: Any) -> None:
        if group is None:
            self._tell(Died(order.worker, _NODE_LOST))
            return
        on_gpu = order.device.gpu is not None
        hidden = {} if on_gpu else {"CUDA_VISIBLE_DEVICES": ""}
        handle = self._class.options(
            num_cpus=self._fraction,
            num_gpus=self._fraction * on_gpu,
            scheduling_strategy=PlacementGroupSchedulingStrategy(group, 0),
        ).remote(order.worker, order.handler, worker_environment(order.threads) | hidden)
        remote = self._remotes[order.worker] = _Remote(handle, order.device)
        threading.Thread(target=self._follow, args=(order.worker, remote), daemon=True).start()

    def obey(self, order: orders.Store | orders.Release | orders.Call | orders.Kill) -> None:
        if isinstance(order, orders.Store):
            self._arrays[order.key] = ray.put(order.data)
        elif isinstance(order, orders.Release):
            del self._arrays[order.key]
        elif isinstance(order, orders.Kill):
            self._end(order.worker)
        elif remote := self._remotes.get(order.worker):
            arrays = [self._arrays[key] for key in order.keys]
            remote.calls.put(remote.handle.answer.remote(order.request, *arrays))

    def devices_in_use(self) -> set[Device]:
        return {remote.device for remote in list(self._remotes.values())}

    def keep_only(self, devices: Collection[Device]) -> None:
        for worker, remote in list(self._remotes.items()):
            if remote.device not in devices and self._end(worker):
                self._tell(Died(worker, _NODE_LOST))

    def _end(self, worker: int) -> bool:
        """False if it had ended already."""
        remote = self._remotes.pop(worker, None)
        if remote is not None:
            remote.calls.put(None)
            with suppress(RayError):
                ray.kill(remote.handle)
        return remote is not None

    def _follow(self, worker: int, remote: _Remote) -> None:
        """An actor takes its calls in order, so it is ready for more when the last is answered."""
        try:
            while (call := remote.calls.get()) is not None:
                self._tell(Ready(worker))
                self._tell(orders.Answer(worker, ray.get(call)))
        except RayError as error:
            if worker in self._remotes:
                self._survey()
            if self._end(worker):
                self._tell(Died(worker, _summary(error)))


def _summary(error: RayError) -> str:
    """The last line names the cause, where Ray knows one."""
    last = str(error).strip().splitlines()[-1].strip()
    unknown = "connection error code 2" in str(error) or "unavailable" in last
    return "its process ended" if unknown else f"{type(error).__name__}: {last[:300]}"
