"""The gateway: a child process that is Ray's driver. It ends with its pipe, whatever Ray does."""

import os
import queue
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

import psutil

from ...core.devices import check_needs
from ...core.errors import HandfulError
from ..channel import Channel
from ..process import pipe_to_parent
from .connection import connect, is_listening
from .messages import Connect, FromGateway, ToGateway

_REFRESH_SECONDS = 1.0


def main() -> None:
    pipe = pipe_to_parent()
    with suppress(EOFError):
        Gateway(pipe, pipe.receive()).run()


class Gateway:
    """The loop that carries out `RayBackend`'s messages and keeps its devices reserved."""

    def __init__(self, pipe: Channel, options: Connect) -> None:
        self._pipe, self._options = pipe, options
        self._sending, self._refreshing = threading.Lock(), threading.Lock()
        self._inbox: queue.SimpleQueue[ToGateway] = queue.SimpleQueue()
        self._arrays: dict[int, Any] = {}
        self._reported: FromGateway | None = None

    def run(self) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        # On the main thread: the processes of our own Ray die with the thread that began them.
        self._exit_on_error(self._serve)

    def _serve(self) -> None:
        self._head = connect(self._options)
        import ray  # Only now, since Ray reads its settings as it is imported.

        from .actors import ActorPool
        from .reservations import Reservations, cluster_devices

        check_needs(self._options.learners, cluster_devices(), "the Ray cluster")
        self._send(("connected",))
        self._put, self._cluster_devices = ray.put, cluster_devices
        self._reservations = Reservations()
        refresh = partial(self._exit_on_error, self._refresh)
        self._actors = ActorPool(len(self._options.learners), self._send, refresh)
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
                self._arrays[key] = self._put(array)
            case "release", key:
                del self._arrays[key]
            case "call", worker, request, keys:
                self._actors.call(worker, request, [self._arrays[key] for key in keys])
            case "stop", worker:
                self._actors.stop(worker)

    def _keep_refreshing(self) -> None:
        while True:
            self._exit_on_error(self._refresh)
            time.sleep(_REFRESH_SECONDS)

    def _refresh(self) -> None:
        """Bring the reservations up to date with the cluster, and report any change."""
        reservations = self._reservations
        with self._refreshing:
            if not is_listening(self._head, tries=3):
                raise HandfulError(f"The Ray cluster's head at {self._head} was lost")
            reservations.drop_lost()
            reservations.drop_spare(self._actors.devices_in_use())
            reservations.top_up()
            message: FromGateway = ("devices", list(reservations.held), self._cluster_devices())
            if message != self._reported:
                self._reported = message
                self._send(message)
            self._actors.keep_only(reservations.held)

    def _exit_on_error(self, work: Callable[[], None]) -> None:
        try:
            work()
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
