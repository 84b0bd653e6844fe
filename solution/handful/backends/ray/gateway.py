"""The main loop of the process that is Ray's driver. It ends with its pipe, whatever Ray does."""

import os
import queue
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

import psutil

from ...core.errors import HandfulError
from ..channel import Channel
from ..process import pipe_to_parent
from . import messages as orders
from .connection import answers, connect

_SURVEY_SECONDS = 1.0


def main() -> None:
    pipe = pipe_to_parent()
    with suppress(EOFError):
        Gateway(pipe, pipe.receive()).run()


class Gateway:
    def __init__(self, pipe: Channel, order: orders.Connect) -> None:
        self._pipe, self._order = pipe, order
        self._sending, self._surveying = threading.Lock(), threading.Lock()
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def run(self) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        self._guarded(self._serve)

    def _serve(self) -> None:
        """On the main thread: the processes of our own Ray die with the thread that began them."""
        self._head = connect(self._order)
        from .actors import Actors  # Ray reads its settings as it is imported.
        from .nodes import check_possible
        from .reservations import Reservations

        check_possible(self._order.learners)
        self._tell(orders.Obstacle("The Ray cluster had nothing free to run on", final=False))
        self._reservations = Reservations()
        self._actors = Actors(
            len(self._order.learners), self._tell, lambda: self._guarded(self._survey)
        )
        self._obey(self._inbox.get())  # What is wanted at first.
        threading.Thread(target=self._guarded, args=[self._keep_surveying], daemon=True).start()
        while True:
            self._obey(self._inbox.get())

    def _obey(self, order: Any) -> None:
        if isinstance(order, orders.Want):
            self._reservations.wanted = order.needs
        elif isinstance(order, orders.Launch):
            holding = self._reservations.held.get(order.device)
            self._actors.launch(order, holding and holding.group)
        else:
            self._actors.obey(order)

    def _keep_surveying(self) -> None:
        while True:
            self._survey()
            time.sleep(_SURVEY_SECONDS)

    def _survey(self) -> None:
        reservations = self._reservations
        with self._surveying:
            if not any(answers(self._head) for _ in range(3)):
                raise HandfulError(f"The Ray cluster's head at {self._head} was lost")
            before = list(reservations.held)
            reservations.drop_lost()
            reservations.drop_spare(self._actors.devices_in_use())
            reservations.top_up()
            if (devices := list(reservations.held)) != before:
                self._tell(orders.Reserved(devices))
            self._actors.keep_only(devices)

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            known = isinstance(error, HandfulError)
            why = str(error) if known else f"Ray failed with {type(error).__name__}: {error}"
            self._tell(orders.Obstacle(why.rstrip("."), final=True))
            self._exit()

    def _tell(self, news: object) -> None:
        with self._sending, suppress(OSError):  # The listener notices a closed pipe.
            self._pipe.send(news)

    def _listen(self) -> None:
        with suppress(EOFError, OSError):
            while not isinstance(order := self._pipe.receive(), orders.Leave):
                self._inbox.put(order)
        self._exit()

    def _exit(self) -> NoReturn:
        """`ray.shutdown` would wait for stalled workers, or for a cluster that is gone.

        A cluster ends a driver's actors and reservations when the driver goes.
        """
        me = psutil.Process()
        for process in me.children(recursive=True):
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(me.children(), 0.5)
        shutil.rmtree(self._order.folder, ignore_errors=True)
        os._exit(0)
