"""The interface of a back end, and the events that its workers send.

A worker is any object with a method `handle(request)` that returns a reply. It may run on another
machine, so it shares no path and no clock with its caller.
"""

import itertools
import queue
import traceback
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Self

from handful.core.choices import BACKENDS
from handful.core.devices import Device, Needs, check_needs, detect_devices, own_device
from handful.core.errors import HandfulError, WeightsError
from handful.methods.encoders.hub import require_weights

if TYPE_CHECKING:
    from handful.model.config.hyperparameters import LearnerSpec

GRACE = 2.0
"""The longest wait, in seconds, for anything to end: a killed worker, or a last write."""


@dataclass(frozen=True)
class Workload:
    """The learners that a back end is opened for, and where they may run."""

    learners: Sequence["LearnerSpec"]
    seconds: float
    """What is left of the time budget."""
    address: str | None = None
    devices: Sequence[Device] | None = None
    """Used instead of detecting this machine's devices."""
    kinds: Collection[str] = ()
    """Of any heads and stackers too, since a user's own code must reach the workers."""
    encoders: Collection[str] = ()
    """Those whose weights workers must have. A cluster's nodes find that out for themselves."""

    @property
    def probe_seconds(self) -> float:
        return self.seconds / 10


@dataclass(frozen=True)
class DeviceRequest:
    """What one learner asks of a device."""

    needs: Needs
    bad_hosts: frozenset[str] = frozenset()
    """Where it could not start: they may lack a library or its weights."""

    def met_by(self, device: Device) -> bool:
        return self.needs.met_by(device) and device.host not in self.bad_hosts


@dataclass(frozen=True)
class Ready:
    """The event that a worker has taken a request, and can be sent the next while it computes."""

    worker: int


@dataclass(frozen=True)
class Reply:
    """The event that carries a worker's answer to a request."""

    worker: int
    message: Any


@dataclass(frozen=True)
class Failed:
    """The event that a worker raised an exception, and is of no further use."""

    worker: int
    summary: str
    details: str
    lacks_weights: bool = False
    """Whether it could not get its pretrained encoder."""


@dataclass(frozen=True)
class Died:
    """The event that a worker's process ended, or never began."""

    worker: int
    cause: str


Event = Ready | Reply | Failed | Died


class Backend(ABC):
    """A place to run workers: it starts them, sends them requests and queues their events.

    No method blocks on a worker. Leaving the `with` block stops every one of them.
    """

    concurrent = True
    """Whether several workers can compute at once."""
    is_local = True
    """Whether workers have this machine's files, and so its cached weights. Known once open."""
    devices: Sequence[Device] = ()
    """Those held now. A lost device leaves this list before its workers' `Died` events arrive."""
    cluster_devices: Sequence[Device] = ()
    """All that a cluster has, held or not."""
    lost: str | None = None
    """Why no worker will ever run again, once that is so."""

    def __init__(self) -> None:
        self._ids = itertools.count()
        self._events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()

    def open(self, workload: Workload) -> None:
        """Wait for the first devices, or raise the reason that the workload cannot run."""
        require_weights(workload.encoders)
        if self.concurrent:
            self.devices = workload.devices or detect_devices(workload.probe_seconds)
        else:
            self.devices = (workload.devices or [own_device()])[:1]
        needs = {spec.name: spec.needs for spec in workload.learners}
        check_needs(needs, self.devices, "this machine")

    def want(self, requests: Sequence[DeviceRequest]) -> None:  # noqa: B027
        """Say what each unfinished learner needs, so that a cluster can reserve devices to suit."""

    @abstractmethod
    def start(self, handler: str, device: Device, threads: int) -> int:
        """Start a `module:Class` worker, and return a number that is never used again."""

    @abstractmethod
    def send(self, worker: int, request: object) -> None:
        """Queue a request. After the first, wait for a `Ready` before each."""

    @abstractmethod
    def stop(self, worker: int) -> None:
        """End a worker at once. Events that it had already sent may still arrive."""

    @abstractmethod
    def close(self) -> None: ...

    def next_event(self, timeout: float) -> Event | None:
        """The next event from any worker, or None after `timeout` seconds or a `wake`."""
        try:
            return self._events.get(timeout=timeout)
        except queue.Empty:
            return None

    def wake(self) -> None:
        """Make `next_event` return. May be called from any thread."""
        self._events.put(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def worker_environment(threads: int) -> dict[str, str]:
    return {"OMP_NUM_THREADS": str(threads), "OPENBLAS_NUM_THREADS": "1", "USE_TF": "0"}


def make_backend(name: str) -> Backend:
    backend: Backend = resolve_name(BACKENDS[name])()
    return backend


class WorkerRunner:
    """A wrapper that builds a worker on first use, and turns its results and errors into events."""

    def __init__(self, worker: int, handler: str) -> None:
        self._worker, self._name = worker, handler
        self._handler: Any = None

    def answer(self, request: object) -> Reply | Failed:
        try:
            if self._handler is None:
                self._handler = resolve_name(self._name)()
            return Reply(self._worker, self._handler.handle(request))
        except HandfulError as error:
            return Failed(self._worker, str(error), str(error), isinstance(error, WeightsError))
        except Exception as error:
            return Failed(self._worker, f"{type(error).__name__}: {error}", traceback.format_exc())
