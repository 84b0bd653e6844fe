"""Children on any platform: messages are copied over their standard input and output."""

import os
import pickle
import queue
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO, Any

from .pipes import OVER_STANDARD_STREAMS

_LENGTH_BYTES = 8
_KILL = 9  # SIGKILL. Windows has no such name, and ends a process on any such number.


class StreamChannel:
    """A `Channel` over two byte streams. A thread reads, since Windows cannot poll a pipe."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._outgoing = outgoing
        self._inbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._next: list[bytes | None] = []
        threading.Thread(target=self._read, args=(incoming,), daemon=True).start()

    def send(self, message: object) -> None:
        body = pickle.dumps(message, 5)
        self._outgoing.write(len(body).to_bytes(_LENGTH_BYTES))
        self._outgoing.write(body)
        self._outgoing.flush()

    def receive(self) -> Any:
        if (body := self._next.pop() if self._next else self._inbox.get()) is None:
            self._next.append(None)
            raise EOFError
        return pickle.loads(body)

    def poll(self, timeout: float) -> bool:
        with suppress(queue.Empty):
            self._next = self._next or [self._inbox.get(timeout=timeout)]
        return bool(self._next)

    def close(self) -> None:
        with suppress(OSError):
            self._outgoing.close()

    def _read(self, incoming: IO[bytes]) -> None:
        with suppress(OSError), incoming:
            while length := int.from_bytes(incoming.read(_LENGTH_BYTES)):
                if len(body := incoming.read(length)) < length:
                    break
                self._inbox.put(body)
        self._inbox.put(None)


class PortableLauncher:
    """A `Launcher` that kills only the child itself. Our own grandchildren end with their pipes."""

    def start(
        self, program: Sequence[str], arguments: Sequence[str], environment: Mapping[str, str]
    ) -> tuple["subprocess.Popen[bytes]", StreamChannel]:
        process = subprocess.Popen(
            [*program, OVER_STANDARD_STREAMS, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        assert process.stdin and process.stdout  # noqa: PT018
        return process, StreamChannel(process.stdout, process.stdin)

    def kill(self, process: "subprocess.Popen[bytes]") -> None:
        with suppress(OSError):
            if process.poll() is None:
                os.kill(process.pid, _KILL)

    def close(self) -> None:
        """It holds nothing."""


def adopt_standard_streams() -> StreamChannel:
    """Take both for the channel. What the child prints then goes to standard error."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return StreamChannel(incoming, outgoing)
