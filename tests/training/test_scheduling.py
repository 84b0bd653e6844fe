"""The parts under the supervisor: feed, handshake, time shares and placement."""

import itertools
import multiprocessing
import os
import signal
import subprocess
import threading
import time

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from handful.backends.base import GRACE, Ready
from handful.backends.channel import Segments
from handful.backends.local import LocalBackend
from handful.core.deadline import Deadline
from handful.core.devices import Device, detect_devices, visible_gpus
from handful.runs.budget import Budget
from handful.training.feed import Feed
from handful.training.schedule import Claim, share_time
from handful.worker.pace import Pace
from support import episode_stream, wait_until

EPISODE = next(iter(episode_stream(range(5))()))
ECHO, CORE = "tiny_learners:Echo", Device("CPU", 1)


class Counted:
    def __init__(self):
        self.read = 0

    def __call__(self):
        while True:
            self.read += 1
            yield EPISODE


def take(feed, reader, count):
    taken = []
    deadline = Deadline.after(30)
    while len(taken) < count and not deadline.passed:
        if episode := feed.take(reader):
            taken.append(episode.id)
        time.sleep(0.001)
    return taken


def test_the_source_is_not_read_while_readers_pause():
    stream = Counted()
    with Feed("test", stream, lambda: None) as feed:
        feed.subscribe("reader")
        assert take(feed, "reader", 5) == [0, 1, 2, 3, 4]
        time.sleep(0.2)
        assert stream.read <= 7


def test_a_slow_reader_skips_what_no_longer_fits_in_the_queue():
    with Feed("test", Counted(), lambda: None, limit=4 * EPISODE.nbytes) as feed:
        feed.subscribe("fast")
        feed.subscribe("slow")
        take(feed, "fast", 50)
        assert take(feed, "slow", 1)[0] >= 46


def test_in_lockstep_a_slow_reader_holds_the_others_back_and_misses_nothing():
    with Feed("test", Counted(), lambda: None, lockstep=True, limit=4 * EPISODE.nbytes) as feed:
        feed.subscribe("fast")
        feed.subscribe("slow")
        assert take(feed, "fast", 4) == [0, 1, 2, 3]
        wait_until(lambda: feed.holds_back("fast"))
        assert take(feed, "slow", 4) == [0, 1, 2, 3]
        assert take(feed, "fast", 1) == [4]
        feed.stop_waiting_for("slow")
        assert take(feed, "fast", 20)[-1] == 24


def test_an_episode_larger_than_the_queue_still_passes():
    with Feed("test", Counted(), lambda: None, limit=1) as feed:
        feed.subscribe("reader")
        assert take(feed, "reader", 3) == [0, 1, 2]


@given(
    st.lists(st.builds(Claim, st.floats(0.1, 10), st.floats(0, 100)), min_size=1, max_size=6),
    st.integers(1, 4),
    st.floats(0, 100),
)
def test_time_shares_fill_the_slots_and_no_more(claims, slots, left):
    further = share_time(dict(zip(itertools.count(), claims)), slots, left)
    assert all(0 <= seconds <= left for seconds in further.values())
    assert sum(further.values()) == pytest.approx(min(slots, len(claims)) * left, abs=1e-3)


def test_time_is_shared_by_weight_counting_what_was_used():
    further = share_time({"a": Claim(1, 10), "b": Claim(2, 0)}, 1, 80)
    assert further == pytest.approx({"a": 20, "b": 60})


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
    loader = multiprocessing.get_context("fork").Process(target=time.sleep, args=[20])
    forking = threading.Thread(target=loader.start)

    def fork_meanwhile(*arguments, fork_exec=subprocess._fork_exec):
        forking.start()
        forking.join(0.3)
        return fork_exec(*arguments)

    monkeypatch.setattr(subprocess, "_fork_exec", fork_meanwhile)
    deadline = Deadline.after(15)
    with LocalBackend() as backend:
        backend.start(ECHO, CORE, threads=1)
        forking.join()
        loader.kill()
        loader.join()
    assert not deadline.passed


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


@pytest.mark.parametrize("queued", [0, 3, 600])
def test_shutdown_ends_within_the_grace_however_full_the_queues_are(queued):
    with LocalBackend() as backend, Feed("test", Counted(), backend.wake, limit=1) as feed:
        feed.subscribe("reader")
        worker = backend.start(ECHO, CORE, threads=1)
        psutil.Process().children()[0].send_signal(signal.SIGSTOP)
        for _ in range(queued):
            backend.send(worker, EPISODE)
        time.sleep(0.1)
        deadline = Deadline.after(GRACE)
    assert not deadline.passed
    assert psutil.Process().children() == []


@given(st.floats(20, 7200), st.integers(0, 250_000_000))
def test_any_budget_leaves_time_to_train_to_select_and_to_save(total, weights):
    budget = Budget(total, Deadline.after(total, lambda: 0.0))
    ends = [end(weights).at for end in (budget.soft_end, budget.training_end, budget.selection_end)]
    assert 0.35 * total < ends[0] < ends[1] < ends[2] < total - weights / budget.saving_speed


def test_one_slow_step_does_not_end_training_but_a_slow_pace_does():
    pace = Pace(checks=1, max_steps=None)
    for seconds in (0.1, 5):
        pace.record_step(seconds, until_deadline=60)
    assert pace.ending(until_deadline=4) is None
    pace.record_step(5, until_deadline=60)
    assert pace.ending(until_deadline=4) == "used its time"


def test_a_deadline_follows_its_own_clock():
    now = [100.0]
    deadline = Deadline.after(10, lambda: now[0])
    now[0] += 4
    assert (deadline.left, deadline.earlier(2).left, deadline.earlier(7).passed) == (6, 4, True)


@pytest.mark.parametrize(
    ("visible", "gpus"),
    [(None, ("0", "1", "2")), ("", ()), ("-1", ()), ("2,0", ("2", "0")), ("1,7,0", ("1",))],
)
def test_visible_gpus_are_honoured(tmp_path, monkeypatch, visible, gpus):
    tool = tmp_path / "nvidia-smi"
    tool.write_text('#!/bin/sh\nfor n in 0 1 2; do echo "GPU $n: Mock"; done\n')
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert visible_gpus() == gpus


def test_a_gpu_that_torch_cannot_use_is_not_planned_for(monkeypatch, capsys):
    monkeypatch.setattr("handful.core.devices.visible_gpus", lambda: ("GPU-absent",))
    assert detect_devices()[0].kind == "cpu"
    assert "cannot use the GPU" in capsys.readouterr().err


def test_threads_are_shared_out():
    assert [Device("CPU", 8).threads(workers) for workers in (1, 3, 20)] == [8, 2, 1]
    assert Device("GPU", 4, "0").threads(5) == 4
