"""The messages between `RayBackend` and its gateway process: tuples that begin with their kind."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ...core.devices import Device, Needs
from ..base import DeviceRequest, Died, Ready

Bytes = NDArray[np.uint8]
"""Bytes as an array, which neither the pipe nor Ray's object store copies in order to pickle."""


@dataclass(frozen=True)
class Connect:
    """The first message to the gateway: which Ray to use, and for which learners."""

    address: str | None
    """None starts a Ray of our own."""
    learners: Mapping[str, Needs]
    modules: Sequence[str]
    """Files and folders that the nodes must be able to import."""
    folder: str
    """For Ray's sockets and logs. Whichever side ends last removes it."""
    probe_seconds: float


ToGateway = (
    tuple[Literal["want"], Sequence[DeviceRequest]]
    | tuple[Literal["start"], int, str, Device, int]  # Worker, handler, device, threads.
    | tuple[Literal["store"], int, Bytes]  # Put an array in the object store, under a key.
    | tuple[Literal["release"], int]
    | tuple[Literal["call"], int, Bytes, Sequence[int]]  # Worker, request, its arrays' keys.
    | tuple[Literal["stop"], int]
    | tuple[Literal["exit"]]
)
FromGateway = (
    tuple[Literal["event"], Ready | Died]
    | tuple[Literal["answer"], int, Bytes]  # Worker, and its pickled `Reply` or `Failed`.
    | tuple[Literal["devices"], Sequence[Device], Sequence[Device]]  # Ours, and all.
    | tuple[Literal["connected"]]
    | tuple[Literal["lost"], str]  # Why the cluster cannot be used.
)
