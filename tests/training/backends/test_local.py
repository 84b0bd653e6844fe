"""Worker processes, their shared memory and their shutdown."""

import multiprocessing
import os
import signal
import subprocess
import threading
import time

import numpy as np
import psutil
import pytest

from handful.core.deadline import Deadline
from handful.core.devices import Device
from handful.training.backends.base import GRACE, Ready
from handful.training.backends.local import LocalBackend
from handful.training.backends.posix import Segments
from handful.training.feed import Feed
from support import episode_stream

EPISODE = next(iter(episode_stream(range(5))()))
ECHO, CORE = "tiny_learners:Echo", Device("CPU", 1)


def test_bulk_data_leaves_no_descriptor():
    descriptors = psutil.Process().num_fds()
    with LocalBackend() as backend:
        worker = backend.start(ECHO, CORE, threads=1)
        backend.send(worker, list(np.ones((30, 20_000))))
        assert backend.next_event(30) == Ready(worker)
        assert len(backend.next_event(30).message) == 30
    assert psutil.Process().num_fds() <= descriptors


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_source_that_forks_while_a_worker_starts_does_not_hang_the_start(monkeypatch):
    loader = multiprocessing.get_context("fork").Process(target=time.sleep, args=[60])
    forking = threading.Thread(target=loader.start)

    def fork_meanwhile(*arguments, fork_exec=subprocess._fork_exec):
        forking.start()
        forking.join(0.3)
        return fork_exec(*arguments)

    monkeypatch.setattr(subprocess, "_fork_exec", fork_meanwhile)
    with LocalBackend() as backend:
        backend.start(ECHO, CORE, threads=1)
        forking.join()
        loader.kill()
        loader.join()
    assert loader.exitcode == -signal.SIGKILL  # The start did not have to wait for its end.


def test_an_array_is_written_once_for_all_workers_while_it_fits_in_the_byte_limit():
    def inode(array):
        descriptors.append(segments.share(array.data))
        return os.fstat(descriptors[-1]).st_ino

    segments, descriptors = Segments(limit=1500), []
    first, second = np.zeros(1000, np.uint8), np.ones(1000, np.uint8)
    earlier = inode(first)
    assert inode(first) == earlier != inode(second)
    assert inode(first) != earlier
    segments.close()
    for descriptor in descriptors:
        os.close(descriptor)


@pytest.mark.wall_clock
@pytest.mark.parametrize("queued", [0, 3, 600])
def test_shutdown_ends_within_the_grace_however_full_the_queues_are(queued):
    stream = episode_stream(range(5))
    with LocalBackend() as backend, Feed("test", stream, backend.wake, limit=1) as feed:
        feed.subscribe("reader")
        worker = backend.start(ECHO, CORE, threads=1)
        psutil.Process().children()[0].send_signal(signal.SIGSTOP)
        for _ in range(queued):
            backend.send(worker, EPISODE)
        time.sleep(0.1)
        deadline = Deadline.after(GRACE)
    assert not deadline.passed
    assert psutil.Process().children() == []
