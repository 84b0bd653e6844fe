"""The coordinator's side of the Ray back end, which leaves Ray itself to a gateway process."""

import pickle
import shutil
import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from handful.core.devices import Device
from handful.core.errors import HandfulError
from handful.core.system import PACKAGE
from handful.methods.encoders import hub
from handful.methods.learners.registry import is_built_in
from handful.model.own_code import own_code
from handful.training.backends.base import Backend, DeviceRequest, Died, Ready, Workload
from handful.training.backends.pipes import BULK_BYTES
from .link import Connect, Link, cluster_address

_PATIENCE = 0.4, 60.0  # The most to wait for a first device: a share of the time left, and seconds.
_MOST_SHIPPED = 450 << 20  # Ray refuses a package of 512 MiB.

Bytes = NDArray[np.uint8]
"""Bytes as an array, which neither the pipe nor Ray's object store copies in order to pickle."""


# After `Connect`, messages are tuples that begin with their kind.
ToGateway = (
    tuple[Literal["want"], Sequence[DeviceRequest]]
    | tuple[Literal["start"], int, str, Device, int]  # Worker, handler, device, threads.
    | tuple[Literal["store"], int, Bytes]  # Put an array in the object store, under a key.
    | tuple[Literal["release"], int]
    | tuple[Literal["call"], int, Bytes, Sequence[int]]  # Worker, request, its arrays' keys.
    | tuple[Literal["stop"], int]
)
FromGateway = (
    tuple[Literal["event"], Ready | Died]
    | tuple[Literal["answer"], int, Bytes]  # Worker, and its pickled `Reply` or `Failed`.
    | tuple[Literal["devices"], Sequence[Device], Sequence[Device]]  # Ours, and all.
    | tuple[Literal["connected"]]
    | tuple[Literal["lost"], str]  # Why the cluster cannot be used.
)


class RayBackend(Backend):
    """A back end that runs each worker as a Ray actor, on a cluster or on this machine."""

    def __init__(self) -> None:
        super().__init__()
        self._gateway: Link | None = None
        self._opened = threading.Event()
        self._why_waiting = ""
        self._stored: dict[int, int] = {}

    def open(self, workload: Workload) -> None:
        address = cluster_address(workload.address)
        self.is_local = address is None
        hub.require_weights(workload.encoders if self.is_local else ())
        self._why_waiting = (
            f"The Ray cluster at {address} did not let us in" if address else "Ray did not start"
        )
        link = self._gateway = Link(f"{__package__}.gateway", self._on_message)
        learners = {spec.name: spec.needs for spec in workload.learners}
        kinds = [*(spec.kind for spec in workload.learners), *workload.kinds]
        modules = [str(path) for path in (PACKAGE, *own_code(kinds))]
        modules += _local_encoders(workload, Path(link.folder)) if address else []
        link.send(Connect(address, modules, link.folder, workload.probe_seconds, learners))
        self.want([DeviceRequest(spec.needs) for spec in workload.learners if not spec.waits])
        patience = min(_PATIENCE[0] * workload.seconds, _PATIENCE[1])
        if not self._opened.wait(patience):
            hint = " A longer time limit would wait longer." * (patience < _PATIENCE[1])
            raise HandfulError(f"{self._why_waiting} within {patience:.0f} s.{hint}")
        if self.lost is not None:
            raise HandfulError(f"{self.lost}.")

    def want(self, requests: Sequence[DeviceRequest]) -> None:
        self._to_gateway(("want", requests))

    def start(self, handler: str, device: Device, threads: int) -> int:
        worker = next(self._ids)
        self._to_gateway(("start", worker, handler, device, threads))
        return worker

    def send(self, worker: int, request: object) -> None:
        keys: list[int] = []
        kept: list[object] = []  # Pickling makes arrays of its own, which must outlive the call.

        def stays_inside(buffer: pickle.PickleBuffer) -> bool:
            array = buffer.raw().obj
            if not isinstance(array, np.ndarray) or array.nbytes < BULK_BYTES:
                return True
            kept.append(array)
            keys.append(self._store(array, buffer))
            return False

        body = pickle.dumps(request, 5, buffer_callback=stays_inside)
        self._to_gateway(("call", worker, np.frombuffer(body, np.uint8), keys))

    def stop(self, worker: int) -> None:
        self._to_gateway(("stop", worker))

    def close(self) -> None:
        if self._gateway is not None:
            self._gateway.close()

    def _store(self, array: Any, buffer: pickle.PickleBuffer) -> int:
        """Put an array in the object store, once for all workers, until it is garbage here."""
        if id(array) not in self._stored:
            key = self._stored[id(array)] = next(self._ids)
            weakref.finalize(array, self._release, id(array)).atexit = False
            self._to_gateway(("store", key, np.frombuffer(buffer.raw(), np.uint8)))
        return self._stored[id(array)]

    def _release(self, identity: int) -> None:
        self._to_gateway(("release", self._stored.pop(identity)))

    def _to_gateway(self, message: ToGateway) -> None:
        if self._gateway is not None and self.lost is None:
            self._gateway.send(message)

    def _on_message(self, message: FromGateway) -> None:
        match message:
            case "event", event:
                self._events.put(event)
            case "answer", worker, pickled:
                try:
                    self._events.put(pickle.loads(pickled.data))
                except Exception as error:  # Unpickling may raise anything.
                    self.stop(worker)
                    self._events.put(Died(worker, f"it sent an unreadable reply ({error!r})"))
            case "devices", held, existing:
                self.devices, self.cluster_devices = held, existing
                if held:
                    self._opened.set()
                self.wake()
            case ("connected",):
                self._why_waiting = "The Ray cluster had nothing free to run on"
            case "lost", why:
                self._lose(why)

    def _lose(self, why: str) -> None:
        self.lost = self.lost or why
        self._opened.set()
        self.wake()


def _local_encoders(workload: Workload, scratch: Path) -> list[str]:
    """A folder for the nodes with copies of the local encoders, if there are any that fit in."""
    names = {spec.settings["encoder"] for spec in workload.learners if is_built_in(spec.kind)}
    room = _MOST_SHIPPED
    for name in sorted(filter(hub.local_folder, names - {"convnet"})):
        with suppress(OSError, ValueError, KeyError):  # Its worker says what is wrong with it.
            files = [*hub.model_files(name), *filter(None, [hub.processor_file(name)])]
            if (size := sum(path.stat().st_size for path in files)) <= room:
                (copy := scratch / hub.SHIPPED / hub.shipped_name(name)).mkdir(parents=True)
                room -= size
                for path in files:
                    shutil.copy(path, copy)
    return [str(scratch / hub.SHIPPED)] if room < _MOST_SHIPPED else []
