"""A child process that is Ray's driver. It ends with its pipe, whatever Ray does."""

import os
import queue
import shutil
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import psutil

from handful.core.errors import HandfulError
from handful.training.backends.launcher import pipe_to_parent
from handful.training.backends.pipes import Channel
from .connection import connect, is_listening
from .link import Connect


class Driver(ABC):
    """Connects to Ray, and then `run`s. If it fails, it sends `("lost", why)` and ends."""

    def __init__(self, pipe: Channel, options: Connect) -> None:
        self._pipe, self._options, self._sending = pipe, options, threading.Lock()
        self._head = ""
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()

    @classmethod
    def main(cls) -> None:
        """Call on the main thread: our own Ray's processes die with the thread that began them."""
        pipe = pipe_to_parent()
        with suppress(EOFError):
            driver = cls(pipe, pipe.receive())
            threading.Thread(target=driver._listen, daemon=True).start()
            with driver._exit_on_error():
                driver._head = connect(driver._options)
                driver.run()

    @abstractmethod
    def run(self) -> None:
        """Only this may import Ray, which reads its settings as it is imported."""

    def _check_head(self) -> None:
        if not is_listening(self._head, tries=3):
            raise HandfulError(f"The Ray cluster's head at {self._head} was lost")

    @contextmanager
    def _exit_on_error(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            known = isinstance(error, HandfulError)
            why = str(error) if known else f"Ray failed with {type(error).__name__}: {error}"
            self._send(("lost", why.rstrip(".")))
            self._exit()

    def _send(self, message: object) -> None:
        with self._sending, suppress(OSError):  # The listener notices a closed pipe.
            self._pipe.send(message)

    def _listen(self) -> None:
        with suppress(EOFError, OSError):
            while (message := self._pipe.receive())[0] != "exit":
                self._inbox.put(message)
        self._exit()

    def _exit(self) -> NoReturn:
        """End at once: `ray.shutdown` would wait for stalled workers, or for a lost cluster.

        A cluster ends a driver's actors, tasks and reservations when the driver goes.
        """
        me = psutil.Process()
        for process in me.children(recursive=True):
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(me.children(), 0.5)
        shutil.rmtree(self._options.folder, ignore_errors=True)
        os._exit(0)
