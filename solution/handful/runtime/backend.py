"""How workers are started and spoken to. The interface shares no path and no clock."""

import importlib
import traceback
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Protocol, Self

from ..errors import HandfulError

GRACE = 2.0
"""The longest wait, in seconds, for anything to end: a killed worker, or a last write."""

BACKENDS = {"local": ".local:LocalBackend", "inline": ".inline:InlineBackend"}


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

    concurrent: bool
    """Whether several workers can compute at once."""

    @abstractmethod
    def start(self, handler: str, threads: int, gpu: str | None = None) -> int:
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


def open_backend(name: str) -> Backend:
    module, _, kind = BACKENDS[name].partition(":")
    backend: Backend = getattr(importlib.import_module(module, __package__), kind)()
    return backend


class Service:
    """Builds a handler on first use and reports how each request went, under any back end."""

    def __init__(self, worker: int, handler: str) -> None:
        self._worker, self._name = worker, handler
        self._handler: Handler | None = None

    def answer(self, request: object) -> Reply | Failed:
        try:
            if self._handler is None:
                module, _, name = self._name.partition(":")
                self._handler = getattr(importlib.import_module(module), name)()
            return Reply(self._worker, self._handler.handle(request))
        except HandfulError as error:
            return Failed(self._worker, str(error), str(error))
        except Exception as error:
            return Failed(self._worker, f"{type(error).__name__}: {error}", traceback.format_exc())
