"""The main loop of a local worker process."""

import os
import queue
import sys
import threading

from .base import Ready, Service
from .channel import Channel
from .process import pipe_to_parent


def main() -> None:
    pipe, worker, handler = pipe_to_parent(), int(sys.argv[2]), sys.argv[3]
    inbox: queue.SimpleQueue[object] = queue.SimpleQueue()
    threading.Thread(target=_read, args=(pipe, inbox), daemon=True).start()
    service = Service(worker, handler)
    try:
        while True:
            request = inbox.get()
            pipe.send(Ready(worker))
            pipe.send(service.answer(request))
    except (BrokenPipeError, ConnectionResetError):
        os._exit(0)


def _read(pipe: Channel, inbox: "queue.SimpleQueue[object]") -> None:
    """Receive the next request while this one is computed, and never outlive the coordinator."""
    try:
        while True:
            inbox.put(pipe.receive())
    except (EOFError, OSError):
        os._exit(0)
    except Exception:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
