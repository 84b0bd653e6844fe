"""The main loop of the process that is Ray's driver. It ends with its pipe."""

import os
import queue
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ...errors import HandfulError
from ..channel import Channel
from ..process import pipe_to_parent
from . import orders
from .connection import answers, connected

_SURVEY_SECONDS = 1.0


def main() -> None:
    pipe = pipe_to_parent()
    try:
        Gateway(pipe).run(pipe.receive())
    finally:
        sys.stderr.flush()
        os._exit(0)  # Ray's exit hook waits for a cluster that may be gone.


class Gateway:
    """The main thread only connects and waits, so that a blocked call into Ray delays no exit."""

    def __init__(self, pipe: Channel) -> None:
        self._pipe = pipe
        self._sending, self._surveying = threading.Lock(), threading.Lock()
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._over = threading.Event()

    def run(self, order: orders.Connect) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        self._guarded(lambda: self._serve(order))

    def _serve(self, order: orders.Connect) -> None:
        where = f"The Ray cluster at {order.address}" if order.address else "Ray"
        self._tell(orders.Obstacle(f"{where} did not let us in", final=False))
        with connected(order.address, order.modules) as self._head:
            from .actors import Actors  # Ray reads its settings as it is imported.
            from .reservations import Reservations

            self._reservations = Reservations(order.learners, order.devices)
            self._reservations.check_possible()
            self._tell(orders.Obstacle(f"{where} had nothing free to run on", final=False))
            self._actors = Actors(len(order.learners), self._tell, self._on_death)
            for loop in (self._obey, self._keep_surveying):
                threading.Thread(target=self._guarded, args=[loop], daemon=True).start()
            self._over.wait()

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            work()
        except HandfulError as error:
            self._give_up(str(error).rstrip("."))
        except Exception as error:
            self._give_up(f"Ray failed with {type(error).__name__}: {error}")

    def _give_up(self, why: str) -> None:
        self._tell(orders.Obstacle(why, final=True))
        self._over.set()

    def _tell(self, news: object) -> None:
        with self._sending, suppress(OSError):  # The listener notices a closed pipe.
            self._pipe.send(news)

    def _listen(self) -> None:
        with suppress(EOFError, OSError):
            while not isinstance(order := self._pipe.receive(), orders.Leave):
                self._inbox.put(order)
        self._over.set()

    def _obey(self) -> None:
        while True:
            order = self._inbox.get()
            if isinstance(order, orders.Launch):
                holding = self._reservations.held.get(order.device)
                self._actors.launch(order, holding and holding.group)
            else:
                self._actors.obey(order)

    def _keep_surveying(self) -> None:
        while True:
            self._survey()
            time.sleep(_SURVEY_SECONDS)

    def _on_death(self) -> None:
        self._guarded(self._survey)

    def _survey(self) -> None:
        with self._surveying:
            if not any(answers(self._head) for _ in range(3)):
                raise HandfulError(f"The Ray cluster's head at {self._head} was lost")
            for change in (self._reservations.drop_lost, self._reservations.top_up):
                before = list(self._reservations.held)
                change()
                if (devices := list(self._reservations.held)) != before:
                    self._tell(orders.Reserved(devices))
                self._actors.keep_only(devices)
