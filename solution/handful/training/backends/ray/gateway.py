"""The gateway: a child process that is Ray's driver. It ends with its pipe, whatever Ray does."""

import os
import queue
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

import psutil

from handful.core.devices import check_needs
from handful.core.errors import HandfulError
from handful.training.backends.launcher import pipe_to_parent
from handful.training.backends.pipes import Channel
from .backend import Connect, FromGateway, ToGateway
from .connection import connect, is_listening

_REFRESH_SECONDS = 1.0


def main() -> None:
    pipe = pipe_to_parent()
    with suppress(EOFError):
        gateway = Gateway(pipe, pipe.receive())
        with gateway.exit_on_error():
            gateway.run()


class Gateway:
    """The loop that carries out `RayBackend`'s messages and keeps its devices reserved."""

    def __init__(self, pipe: Channel, options: Connect) -> None:
        self._pipe, self._options = pipe, options
        self._sending, self._refreshing = threading.Lock(), threading.Lock()
        self._inbox: queue.SimpleQueue[ToGateway] = queue.SimpleQueue()
        self._reported: FromGateway | None = None

    def run(self) -> None:
        """Call on the main thread: our own Ray's processes die with the thread that began them."""
        threading.Thread(target=self._listen, daemon=True).start()
        self._head = connect(self._options)
        from .actors import ActorPool  # Only now: Ray reads its settings as it is imported.
        from .reservations import Reservations

        self._reservations = Reservations()
        check_needs(self._options.learners, self._reservations.all_devices(), "the Ray cluster")
        self._send(("connected",))
        self._actors = ActorPool(len(self._options.learners), self._send, self._refresh)
        self._handle(self._inbox.get())  # The first "want".
        threading.Thread(target=self._keep_refreshing, daemon=True).start()
        while True:
            self._handle(self._inbox.get())

    def _handle(self, message: ToGateway) -> None:
        match message:
            case "want", wanted:
                self._reservations.wanted = wanted
            case "start", worker, handler, device, threads:
                group = self._reservations.held.get(device)
                self._actors.start(worker, handler, device, threads, group)
            case "store", key, array:
                self._actors.store(key, array)
            case "release", key:
                del self._actors.arrays[key]
            case "call", worker, request, keys:
                self._actors.call(worker, request, keys)
            case "stop", worker:
                self._actors.stop(worker)

    def _keep_refreshing(self) -> None:
        while True:
            self._refresh()
            time.sleep(_REFRESH_SECONDS)

    def _refresh(self) -> None:
        """Bring the reservations up to date with the cluster, and report any change."""
        reservations = self._reservations
        with self._refreshing, self.exit_on_error():
            if not is_listening(self._head, tries=3):
                raise HandfulError(f"The Ray cluster's head at {self._head} was lost")
            reservations.drop_lost()
            reservations.drop_spare(self._actors.devices_in_use())
            reservations.top_up()
            message: FromGateway = ("devices", list(reservations.held), reservations.all_devices())
            if message != self._reported:
                self._reported = message
                self._send(message)
            self._actors.keep_only(reservations.held)

    @contextmanager
    def exit_on_error(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            known = isinstance(error, HandfulError)
            why = str(error) if known else f"Ray failed with {type(error).__name__}: {error}"
            self._send(("lost", why.rstrip(".")))
            self._exit()

    def _send(self, message: FromGateway) -> None:
        with self._sending, suppress(OSError):  # The listener notices a closed pipe.
            self._pipe.send(message)

    def _listen(self) -> None:
        with suppress(EOFError, OSError):
            while (message := self._pipe.receive())[0] != "exit":
                self._inbox.put(message)
        self._exit()

    def _exit(self) -> NoReturn:
        """End at once: `ray.shutdown` would wait for stalled workers, or for a lost cluster.

        A cluster ends a driver's actors and reservations when the driver goes.
        """
        me = psutil.Process()
        for process in me.children(recursive=True):
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(me.children(), 0.5)
        shutil.rmtree(self._options.folder, ignore_errors=True)
        os._exit(0)
