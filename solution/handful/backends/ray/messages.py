"""What the coordinator and the gateway say to each other, besides workers' events."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...core.devices import Device, Needs

Bytes = NDArray[np.uint8]
"""As an array, which neither the pipe nor Ray's object store has to copy in order to pickle."""


@dataclass(frozen=True)
class Connect:
    address: str | None
    """None starts a Ray of our own."""
    learners: Mapping[str, Needs]
    modules: Sequence[str]
    """Files and folders that the nodes must be able to import."""
    folder: str
    """For Ray's sockets and logs. Whichever side ends last removes it."""
    probe_seconds: float


@dataclass(frozen=True)
class Want:
    """The needs of each learner that has yet to finish."""

    needs: Sequence[Needs]


@dataclass(frozen=True)
class Launch:
    worker: int
    handler: str
    device: Device
    threads: int


@dataclass(frozen=True)
class Store:
    key: int
    data: Bytes


@dataclass(frozen=True)
class Release:
    key: int


@dataclass(frozen=True)
class Call:
    worker: int
    request: Bytes
    """Pickled, less the arrays that were stored under `keys`."""
    keys: Sequence[int]


@dataclass(frozen=True)
class Kill:
    worker: int


@dataclass(frozen=True)
class Leave:
    pass


@dataclass(frozen=True)
class Answer:
    worker: int
    event: Bytes
    """A pickled `Reply` or `Failed`. The gateway passes it on unread."""


@dataclass(frozen=True)
class Reserved:
    """Every device that is ours now."""

    devices: Sequence[Device]


@dataclass(frozen=True)
class Obstacle:
    """Why there is no device yet, or no cluster any more."""

    text: str
    final: bool
