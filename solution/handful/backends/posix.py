"""Messages over a Pipe, with bulk data beside it in shared memory.

A segment is an anonymous file whose descriptor is passed to the reader. It has no name to leak
or to unlink, and takes no room in /dev/shm: the kernel frees it with its last descriptor.
"""

import os
import pickle
import socket
import tempfile
import threading
from collections import OrderedDict
from contextlib import ExitStack
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

BULK_BYTES = 128 << 10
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


class Channel:
    """One end of a pipe for Python objects. Sending and receiving can each block for ever."""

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
