"""Children on POSIX: process groups, and a Pipe with bulk data beside it in shared memory.

A segment is an anonymous file whose descriptor is passed to the reader. It has no name to leak
or to unlink, and takes no room in /dev/shm: the kernel frees it with its last descriptor.
"""

import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from .pipes import BULK_BYTES

assert sys.platform != "win32"

_MOST_SEGMENTS = 16
_KEPT_BYTES = 64 << 20


class Segments:
    """A cache of shared-memory segments, so that an array for several workers is written once."""

    def __init__(self, limit: int = _KEPT_BYTES) -> None:
        self._limit = limit
        self._kept: OrderedDict[int, tuple[memoryview, int]] = OrderedDict()
        self._lock = threading.Lock()

    def share(self, data: memoryview) -> int:
        """The descriptor of a segment that holds `data`. The caller must close it."""
        with self._lock:
            key = id(data.obj)  # Unique for as long as we hold the view.
            if key not in self._kept:
                self._kept[key] = data, _write_segment(data)
            descriptor = os.dup(self._kept[key][1])
            self._trim(self._limit)
            return descriptor

    def close(self) -> None:
        with self._lock:
            self._limit = 0
            self._trim(0)

    def _trim(self, limit: int) -> None:
        kept = self._kept
        while len(kept) > _MOST_SEGMENTS or sum(data.nbytes for data, _ in kept.values()) > limit:
            os.close(kept.popitem(last=False)[1][1])


class SharingChannel:
    """A `Channel` that passes large arrays as segments."""

    def __init__(self, pipe: Connection, segments: Segments) -> None:
        self._pipe, self._segments = pipe, segments
        self._socket = socket.socket(fileno=os.dup(pipe.fileno()))
        self._socket.setblocking(True)  # Whatever default timeout the host has set.

    def send(self, message: object) -> None:
        bulk: list[memoryview] = []

        def stays_inside(buffer: pickle.PickleBuffer) -> bool:
            if buffer.raw().nbytes < BULK_BYTES or len(bulk) + 1 == _MOST_SEGMENTS:
                return True
            bulk.append(buffer.raw())
            return False

        body = pickle.dumps(message, 5, buffer_callback=stays_inside)
        if len(body) >= BULK_BYTES:
            bulk, body = [*bulk, memoryview(body)], b""
        with ExitStack() as opened:
            descriptors = []
            try:
                for data in bulk:
                    descriptors.append(self._segments.share(data))
                    opened.callback(os.close, descriptors[-1])
            except OSError:  # A limit on file sizes or descriptors. The pipe has none.
                descriptors, body = [], pickle.dumps(message, 5)
            self._pipe.send((body, len(descriptors)))
            if descriptors:
                socket.send_fds(self._socket, [b"."], descriptors)

    def receive(self) -> Any:
        body, count = self._pipe.recv()
        descriptors = socket.recv_fds(self._socket, 1, count)[1] if count else []
        try:
            if len(descriptors) < count:
                raise EOFError
            bulk = [_read_segment(descriptor) for descriptor in descriptors]
        finally:
            for descriptor in descriptors:
                os.close(descriptor)
        return pickle.loads(body or bulk.pop(), buffers=bulk)

    def poll(self, timeout: float) -> bool:
        return self._pipe.poll(timeout)

    def close(self) -> None:
        self._socket.close()
        self._pipe.close()


class PosixLauncher:
    """A `Launcher` that gives each child a process group, which is killed whole."""

    def __init__(self, shares_arrays: bool) -> None:
        self._segments = Segments() if shares_arrays else Segments(limit=0)

    def start(
        self, program: Sequence[str], arguments: Sequence[str], environment: Mapping[str, str]
    ) -> tuple["subprocess.Popen[bytes]", SharingChannel]:
        ours, theirs = Pipe()
        channel = SharingChannel(ours, self._segments)
        with theirs:  # If we kept this end, the child's death would never read as end of file.
            process = subprocess.Popen(
                [*program, str(theirs.fileno()), *arguments],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=2,
                env=environment,
                process_group=0,
            )
        return process, channel

    def kill(self, process: "subprocess.Popen[bytes]") -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)

    def close(self) -> None:
        self._segments.close()


def adopt_descriptor(descriptor: int) -> SharingChannel:
    os.set_inheritable(descriptor, False)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # We print from outside the foreground group.
    return SharingChannel(Connection(descriptor), Segments(limit=0))


def _write_segment(data: memoryview) -> int:
    in_memory = getattr(os, "memfd_create", None)
    with open(in_memory("handful"), "wb") if in_memory else tempfile.TemporaryFile() as file:
        file.write(data)
        file.flush()
        return os.dup(file.fileno())


def _read_segment(descriptor: int) -> memoryview:
    """Copy it out: a mapping would hold a descriptor for as long as a learner kept an array."""
    data = np.empty(os.fstat(descriptor).st_size, np.uint8).data
    done = 0
    while done < data.nbytes:
        done += os.preadv(descriptor, [data[done:]], done)
    return data
