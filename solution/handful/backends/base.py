"""How workers are started and spoken to. The interface shares no path and no clock."""

import importlib
import queue
import traceback
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, Self

from ..core.choices import BACKENDS
from ..core.devices import Device, Needs, check_needs, detect_devices
from ..core.errors import HandfulError

if TYPE_CHECKING:
    from ..config.hyperparameters import LearnerSpec

GRACE = 2.0
"""The longest wait, in seconds, for anything to end: a killed worker, or a last write."""


@dataclass(frozen=True)
class Job:
    """What a back end is to make room for."""

    learners: Sequence["LearnerSpec"]
    seconds: float
    """Left of the budget."""
    address: str | None = None
    devices: Sequence[Device] | None = None
    """This machine's, instead of those that would be found."""

    @property
    def probe_seconds(self) -> float:
        return self.seconds / 10


class Handler(Protocol):
    """A worker: a plain object that turns each request into one reply."""

    def handle(self, request: Any) -> object: ...


@dataclass(frozen=True)
class Ready:
    """The worker has taken a request and asks for the next, before it computes on this one."""

    worker: int


@dataclass(frozen=True)
class Reply:
    worker: int
    message: Any


@dataclass(frozen=True)
class Failed:
    """The worker raised. It is of no further use."""

    worker: int
    summary: str
    details: str


@dataclass(frozen=True)
class Died:
    worker: int
    cause: str


Event = Ready | Reply | Failed | Died


class Backend(ABC):
    """No method blocks on a worker. Leaving the `with` block stops every one of them."""

    concurrent = True
    """Whether several workers can compute at once."""
    devices: Sequence[Device] = ()
    """On a cluster they come and go. One's loss shows here before its workers' deaths arrive."""
    lost: str | None = None
    """Why no worker will ever run again, once that is so."""

    def open(self, job: Job) -> None:
        """Wait for the first devices, or say why the job cannot run."""
        found = job.devices or detect_devices(job.probe_seconds)
        self.devices = found if self.concurrent else found[:1]
        check_needs({spec.name: spec.needs for spec in job.learners}, self.devices, "this machine")

    def want(self, needs: Sequence[Needs]) -> None:  # noqa: B027
        """Those of the learners that have yet to finish, for a cluster to fit what it holds."""

    @abstractmethod
    def start(self, handler: str, device: Device, threads: int) -> int:
        """Start a `module:Class` worker, and return a number that is never used again."""

    @abstractmethod
    def send(self, worker: int, request: object) -> None:
        """Queue a request. After the first, each must be paid for by a `Ready`."""

    @abstractmethod
    def stop(self, worker: int) -> None:
        """End a worker at once. Events that it had already sent may still arrive."""

    @abstractmethod
    def next_event(self, timeout: float) -> Event | None:
        """None after `timeout` seconds, or on `wake`."""

    @abstractmethod
    def wake(self) -> None:
        """Make `next_event` return. May be called from any thread."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class QueuedBackend(Backend):
    """Its threads put workers' events in a queue."""

    def __init__(self) -> None:
        self._events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()

    def next_event(self, timeout: float) -> Event | None:
        try:
            return self._events.get(timeout=timeout)
        except queue.Empty:
            return None

    def wake(self) -> None:
        self._events.put(None)


def worker_environment(threads: int) -> dict[str, str]:
    return {"OMP_NUM_THREADS": str(threads), "OPENBLAS_NUM_THREADS": "1", "USE_TF": "0"}


def make_backend(name: str) -> Backend:
    backend: Backend = _instance_of(BACKENDS[name])
    return backend


def _instance_of(path: str) -> Any:
    module, _, name = path.partition(":")
    return getattr(importlib.import_module(module), name)()


class Service:
    """Builds a handler on first use and reports how each request went, under any back end."""

    def __init__(self, worker: int, handler: str) -> None:
        self._worker, self._name = worker, handler
        self._handler: Handler | None = None

    def answer(self, request: object) -> Reply | Failed:
        try:
            if self._handler is None:
                self._handler = _instance_of(self._name)
            return Reply(self._worker, self._handler.handle(request))
        except HandfulError as error:
            return Failed(self._worker, str(error), str(error))
        except Exception as error:
            return Failed(self._worker, f"{type(error).__name__}: {error}", traceback.format_exc())
