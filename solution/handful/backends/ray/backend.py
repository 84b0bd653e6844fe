"""Runs each worker as a Ray actor, through a gateway process that is Ray's driver.

Ray ends its driver outright when the cluster's head is lost, and changes the driver's signal
handlers, hooks and environment. Kept apart, the coordinator still saves a model.
"""

import itertools
import os
import pickle
import shutil
import tempfile
import threading
import weakref
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ...core.devices import Device, Needs
from ...core.errors import HandfulError
from ...learners.own_code import own_code
from ..base import GRACE, Died, Job, QueuedBackend
from ..channel import BULK_BYTES, Segments
from ..process import Child
from . import messages as orders

_PACKAGE = Path(__file__).parents[2]
_PATIENCE = 0.4, 60.0  # The most to wait for a first device: a share of the time left, and seconds.
_LONGEST_TEMP_PATH = 24  # Ray's sockets lie deep inside it, and their paths have 107 bytes.


class RayBackend(QueuedBackend):
    def __init__(self) -> None:
        super().__init__()
        self._numbers = itertools.count()
        self._gateway: Child | None = None
        self._settled = threading.Event()
        self._obstacle = self._folder = ""
        self._stored: dict[int, int] = {}

    def open(self, job: Job) -> None:
        if not (find_spec("ray") and find_spec("psutil")):
            raise HandfulError('The Ray back end needs its extra: pip install "handful[ray]".')
        given = (job.address or os.environ.get("RAY_ADDRESS", "")).strip()
        address = None if given in ("", "local") else given
        self._obstacle = (
            f"The Ray cluster at {address} did not let us in" if address else "Ray did not start"
        )
        short = len(tempfile.gettempdir()) <= _LONGEST_TEMP_PATH
        self._folder = tempfile.mkdtemp(prefix="ray-", dir=None if short else "/tmp")
        self._gateway = Child(
            f"{__package__}.gateway", [], {}, Segments(limit=0), self._hear, self._on_exit
        )
        learners = {spec.name: spec.needs for spec in job.learners}
        modules = [str(path) for path in (_PACKAGE, *own_code(s.kind for s in job.learners))]
        self._tell(orders.Connect(address, learners, modules, self._folder, job.probe_seconds))
        self.want([spec.needs for spec in job.learners if not spec.standby])
        patience = min(_PATIENCE[0] * job.seconds, _PATIENCE[1])
        if not self._settled.wait(patience):
            hint = " A longer time limit would wait longer." * (patience < _PATIENCE[1])
            raise HandfulError(f"{self._obstacle} within {patience:.0f} s.{hint}")
        if self.lost is not None:
            raise HandfulError(f"{self.lost}.")

    def want(self, needs: Sequence[Needs]) -> None:
        self._tell(orders.Want(needs))

    def start(self, handler: str, device: Device, threads: int) -> int:
        worker = next(self._numbers)
        self._tell(orders.Launch(worker, handler, device, threads))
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
        self._tell(orders.Call(worker, np.frombuffer(body, np.uint8), keys))

    def stop(self, worker: int) -> None:
        self._tell(orders.Kill(worker))

    def close(self) -> None:
        if self._gateway is not None:
            self._tell(orders.Leave())
            self._gateway.join(GRACE)
            self._gateway.kill()
            self._gateway.join(GRACE)
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _store(self, array: Any, buffer: pickle.PickleBuffer) -> int:
        """Once for all workers. It stays while the feed keeps it, so within the feed's limit."""
        if id(array) not in self._stored:
            key = self._stored[id(array)] = next(self._numbers)
            weakref.finalize(array, self._release, id(array)).atexit = False
            self._tell(orders.Store(key, np.frombuffer(buffer.raw(), np.uint8)))
            return key
        return self._stored[id(array)]

    def _release(self, identity: int) -> None:
        self._tell(orders.Release(self._stored.pop(identity)))

    def _tell(self, order: object) -> None:
        if self._gateway is not None and self.lost is None:
            self._gateway.outbox.put(order)

    def _hear(self, news: Any) -> None:
        if isinstance(news, orders.Answer):
            try:
                self._events.put(pickle.loads(news.event.data))
            except Exception as error:  # Unpickling may raise anything.
                self.stop(news.worker)
                self._events.put(Died(news.worker, f"it sent an unreadable reply ({error!r})"))
        elif isinstance(news, orders.Reserved):
            self.devices = news.devices
            self._settled.set()
            self.wake()
        elif isinstance(news, orders.Obstacle):
            self._obstacle = news.text
            if news.final:
                self._lose(news.text)
        else:
            self._events.put(news)

    def _on_exit(self, cause: str) -> None:
        self._lose(f"Ray's driver was lost: {cause}")

    def _lose(self, why: str) -> None:
        self.lost = self.lost or why
        self._settled.set()
        self.wake()
