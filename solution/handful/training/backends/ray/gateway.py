"""The gateway: Ray's driver for training."""

import threading
import time

from handful.core.devices import check_needs
from .backend import FromGateway, ToGateway
from .driver import Driver

_REFRESH_SECONDS = 1.0


class Gateway(Driver):
    """The loop that carries out `RayBackend`'s messages and keeps its devices reserved."""

    _reported: FromGateway | None = None

    def run(self) -> None:
        from .actors import ActorPool
        from .reservations import Reservations

        self._refreshing = threading.Lock()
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
        with self._refreshing, self._exit_on_error():
            self._check_head()
            reservations.drop_lost()
            reservations.drop_spare(self._actors.devices_in_use())
            reservations.top_up()
            message: FromGateway = ("devices", list(reservations.held), reservations.all_devices())
            if message != self._reported:
                self._reported = message
                self._send(message)
            self._actors.keep_only(reservations.held)


main = Gateway.main
