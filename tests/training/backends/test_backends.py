"""The contract that every back end keeps."""

import os
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest

from handful.core.choices import MODES
from handful.core.deadline import Deadline
from handful.core.errors import HandfulError
from handful.core.system import PORTABLE_VARIABLE
from handful.model.config.hyperparameters import read_config
from handful.training.backends.base import Died, Failed, Ready, Reply, Workload, make_backend
from handful.training.backends.ray.connection import ON_LOOPBACK, QUIET
from ray_cluster import Cluster
from support import (
    is_alive,
    leaderboard_of,
    learners_of,
    meta_fit,
    python_command,
    run,
    tiny,
    wait_until,
    write_config,
)

ECHO = "tiny_learners:Echo"
STORED_BYTES = """
from ray._private.internal_api import get_memory_info_reply, get_state_from_address
reply = get_memory_info_reply(get_state_from_address(sys.argv[1]))
print(reply.store_stats.object_store_bytes_primary_copy)
"""
KINDS = ["inline", "local", "ray"]
APART = ["local", *(pytest.param(own, marks=pytest.mark.slow) for own in ("ray", "portable"))]
apart = pytest.mark.parametrize("kind", APART, indirect=True)


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster, pytest.MonkeyPatch.context() as patch:
        cluster.add_node(cores=2)
        for name, value in (cluster.environment | {"RAY_ADDRESS": cluster.address}).items():
            patch.setenv(name, value)
        yield cluster


@pytest.fixture(params=["inline", *APART])
def kind(request, monkeypatch):
    if request.param == "ray":
        request.getfixturevalue("cluster")
    if request.param == "portable":
        monkeypatch.setenv(PORTABLE_VARIABLE, "1")
    return request.param.replace("portable", "local")


@pytest.fixture
def backend(kind, tmp_path):
    with make_backend(kind) as backend:
        backend.open(
            Workload(read_config(write_config(tmp_path, [tiny("a"), tiny("b")])).learners, 120)
        )
        yield backend


def start_echo(backend):
    return backend.start(ECHO, backend.devices[0], threads=1)


def events(backend, count):
    found, deadline = [], Deadline.after(60)
    while len(found) < count:
        assert not deadline.passed, found
        found += filter(None, [backend.next_event(1)])
    return found


def test_a_worker_asks_for_the_next_request_before_it_answers_and_may_raise(backend):
    worker = start_echo(backend)
    backend.send(worker, 1)
    assert events(backend, 1) == [Ready(worker)]
    backend.send(worker, "raise")
    *first, failure = events(backend, 3)
    assert first == [Reply(worker, 1), Ready(worker)]
    assert failure == Failed(worker, "ValueError: as asked", failure.details)
    assert "tiny_learners.py" in failure.details


def test_bulk_data_of_any_layout_reaches_each_worker_whole_and_writable(backend):
    random = np.random.default_rng(0)
    square = random.random((300, 300))
    message = [square, square.T, square[::2], square[100:], *random.random((30, 20_000))]
    workers = {start_echo(backend), start_echo(backend)}
    for worker in workers:
        backend.send(worker, (message, bytes(1 << 20)))
    replies = [event for event in events(backend, 4) if isinstance(event, Reply)]
    assert {reply.worker for reply in replies} == workers
    for arrays, blob in (reply.message for reply in replies):
        assert blob == bytes(1 << 20)
        for sent, received in zip(message, arrays, strict=True):
            np.testing.assert_array_equal(received, sent)
            assert received.flags.writeable


@apart
def test_a_stalled_worker_that_is_stopped_is_gone(backend):
    worker = start_echo(backend)
    backend.send(worker, "where")
    pid = events(backend, 2)[1].message[0]
    backend.send(worker, "stall")
    assert events(backend, 1) == [Ready(worker)]
    assert is_alive(pid)
    backend.stop(worker)
    wait_until(lambda: not is_alive(pid))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ray"], indirect=True)
def test_an_array_is_stored_once_for_all_workers_and_released_with_its_last_use(backend, cluster):
    def stored():
        """Counted by Ray itself, in arrays."""
        command = python_command(STORED_BYTES, cluster.address)
        return round(
            int(run(command, env=os.environ | QUIET | ON_LOOPBACK, check=True).stdout) / size
        )

    size = 10_000_000
    pixels = np.ones(size, np.uint8)
    worker = start_echo(backend)
    for _ in range(3):
        backend.send(worker, {"pixels": pixels})
    replies = [event for event in events(backend, 6) if isinstance(event, Reply)]
    assert [reply.message["pixels"].sum() for reply in replies] == [size] * 3
    backend.stop(worker)  # Its replies lie in the store too.
    wait_until(lambda: stored() == 1)
    del pixels
    wait_until(lambda: stored() == 0)


def test_a_wait_can_be_woken(backend):
    with ThreadPoolExecutor(1) as pool:
        while wait([waiting := pool.submit(backend.next_event, 90)], 0.2).done:
            pass  # Opening, and each change of devices, leaves a wake behind.
        backend.wake()
        assert waiting.result(60) is None


@apart
def test_a_killed_worker_is_an_event(backend):
    worker = start_echo(backend)
    backend.send(worker, "die")
    ready, death = events(backend, 2)
    assert (ready, death) == (Ready(worker), Died(worker, death.cause))


@pytest.mark.slow
@apart
def test_a_killed_learner_goes_on_from_its_checkpoint_and_a_broken_one_is_named(kind, tmp_path):
    once = str(tmp_path / "struck")
    victim = tiny("victim", noise=400, growth=0.5, fault="SIGKILL", fault_step=3, once=once)
    model = meta_fit(tmp_path, [victim, tiny("bad", fault="raise")], backend=kind)
    record = learners_of(model)["victim"]
    assert (record["restarts"], [point["step"] for point in record["curve"]]) == (1, [0, 2, 4])
    assert model.members["victim"].rebuild("cpu").noise == 25
    assert "this learner broke" in leaderboard_of(model)["bad"]["verdict"]


@apart
def test_a_stalled_learner_does_not_make_the_model_late(kind, tmp_path, clock):
    struck = tmp_path / "struck"
    learners = [tiny("stalled", fault="stall", fault_step=2, once=str(struck)), tiny("other")]
    clock.runs_once(lambda: struck.exists() and clock.saw("finish", "other"))
    model = meta_fit(tmp_path, learners, backend=kind, clock=clock, stackers=[])
    assert clock.elapsed < 120
    assert learners_of(model)["stalled"]["outcome"] == "ran out of time"


@pytest.mark.parametrize(
    ("needs", "words"),
    [({"gpu": True}, "a core and a GPU, but .* no GPU"), ({"cores": 3}, "3 cores, but .* best 2")],
)
def test_needs_that_can_never_be_met_are_an_error(kind, tmp_path, needs, words):
    with pytest.raises(HandfulError, match=f"greedy one needs {words}"):
        meta_fit(tmp_path, [tiny("modest"), tiny("greedy one") | {"needs": needs}], backend=kind)


@pytest.mark.slow
def test_with_a_step_cap_all_select_the_same_model_from_the_same_scores(cluster, tmp_path):
    settings = {"resolution": 16, "warmup_episodes": 1, "batches_an_episode": 1}
    learners = [
        tiny("red", channels=[0], noise=99, growth=0.5, sleep=0.05),
        tiny("rest", channels=[1, 2], noise=99, growth=0.5),
        {"name": "net", "kind": "convnet", "settings": settings},
    ]
    keys = {
        "stackers": ["mean", "joined"],
        "validation": {"images": 200, "episodes": 12, "checks": 2},
    }

    def outcome(kind):
        model = meta_fit(tmp_path, learners, backend=kind, modes=MODES, **keys)
        boards = [leaderboard_of(model, mode).items() for mode in MODES]
        return (
            [(winner.kind, winner.members) for winner in model.winners.values()],
            {name: member.sha256 for name, member in model.members.items()},
            [{name: row["accuracy"] for name, row in board} for board in boards],
        )

    inline, local, ray = map(outcome, KINDS)
    assert inline == local == ray
    assert len(inline[1]) > 1


@pytest.mark.slow
def test_a_local_encoder_reaches_a_node_that_has_no_such_folder(
    cluster, encoder_folder, tmp_path, monkeypatch
):
    monkeypatch.chdir(encoder_folder.parent)  # Nodes stand elsewhere, so this path is not theirs.
    settings = {"encoder": encoder_folder.name, "resolution": 64, "trainable_stages": 0}
    learners = [{"name": "own", "kind": "pretrained", "settings": settings}]
    model = meta_fit(tmp_path, learners, backend="ray", max_steps=1)
    assert model.members["own"].blueprint["encoder"]["library"] == "dinov2"
