"""Real Ray clusters on loopback, whose nodes come and go."""

import json
import os
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from handful.core.deadline import Deadline
from handful.core.system import is_posix
from handful.model.config.hyperparameters import read_config
from handful.model.storage import load_model
from handful.training.backends.base import DeviceRequest, Reply, Workload
from handful.training.backends.ray.backend import RayBackend
from ray_cluster import Cluster
from support import (
    HELPERS,
    events_in,
    handful_command,
    handful_here,
    is_alive,
    leaderboard_of,
    tiny,
    wait_until,
    write_config,
)

pytestmark = pytest.mark.slow

TINY = (HELPERS / "tiny_learners.py").read_text()
LEARNER = """
from my_base import Tiny

class Mine(Tiny):
    def blueprint(self):
        from my_helper import where
        return {"helper": where()}
"""
PICKY = """
class Picky(Tiny):
    def __init__(self, settings, setup):
        if "LACKS_A_LIBRARY" in os.environ:
            while not Path(os.environ["LACKS_A_LIBRARY"]).exists():
                time.sleep(0.05)
            raise ImportError("timm")
        super().__init__(settings, setup)
"""
VALIDATION = {"images": 100, "episodes": 10, "checks": 2000, "patience": 1000}


def steady(name):
    return tiny(name, noise=400, growth=0.999, sleep=0.05)


@pytest.fixture
def own_cluster(monkeypatch):
    with Cluster() as cluster:
        for name, value in cluster.environment.items():
            monkeypatch.setenv(name, value)
        yield cluster


@pytest.fixture(scope="module")
def shared_head():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_head, monkeypatch):
    """A head with no living node. Ray may not yet have noticed that earlier tests' have died."""
    for name, value in shared_head.environment.items():
        monkeypatch.setenv(name, value)
    earlier = len(shared_head.nodes)
    yield shared_head
    for node in shared_head.nodes[earlier:]:
        node.kill()


@contextmanager
def fitting(dataset, folder, learners, *flags, **options):
    config = write_config(
        folder, learners, validation=VALIDATION, stackers=["mean"], time_limit=200
    )
    arguments = "--config", config, "--out", folder / "model", "--backend=ray", *flags
    with psutil.Popen(handful_command("fit", dataset, *arguments), **options) as fit:
        try:
            yield fit
        finally:
            with suppress(psutil.NoSuchProcess):
                fit.kill()


def devices_of(folder, learner):
    return [e["device"] for e in events_in(folder, "worker") if e["learner"] == learner]


def trains_on(folder, learner):
    """Whether it has been validated since its latest start."""
    started = [e["second"] for e in events_in(folder, "worker") if e["learner"] == learner]
    scores = [e for e in events_in(folder, "score") if e["learner"] == learner]
    return any(e["step"] and e["second"] > started[-1] for e in scores)


def test_a_node_that_joins_is_used_and_one_that_dies_is_left(cluster, dataset, tmp_path):
    (tmp_path / "mine.py").write_text(LEARNER)
    (tmp_path / "my_base.py").write_text(TINY)
    (tmp_path / "my_helper.py").write_text("def where(): return __file__")
    learners = [steady(name) | {"kind": "mine:Mine"} for name in "ab"]
    # A core for each learner on either node, so that neither ever waits for a turn.
    first, live = cluster.add_node(cores=2), tmp_path / "model" / "run"
    with fitting(dataset, tmp_path, learners, "--address", cluster.address) as fit:
        wait_until(lambda: trains_on(live, "a") and trains_on(live, "b"))
        second = cluster.add_node(cores=2)
        wait_until(lambda: events_in(live, "move"))
        stayed = "b" if events_in(live, "move")[0]["learner"] == "a" else "a"
        wait_until(lambda: trains_on(live, stayed))
        first.kill()
        wait_until(lambda: len(devices_of(live, stayed)) == 2 and trains_on(live, stayed))
        (live / "control.json").write_text('{"stop": true}')
        assert fit.wait(60) == 0

    saved = tmp_path / "model"
    assert devices_of(saved, "a") == devices_of(saved, "b")
    assert len(set(devices_of(saved, stayed))) == 2
    assert [e["cause"] for e in events_in(saved, "restart")] == ["its node was lost"]
    steps = [e["step"] for e in events_in(saved, "score") if e["learner"] == stayed]
    assert steps == sorted(set(steps))
    for member in json.loads((saved / "model.json").read_text())["members"].values():
        assert member["blueprint"]["helper"].startswith((str(first.folder), str(second.folder)))


def test_when_the_head_is_lost_the_best_so_far_is_saved(
    own_cluster, dataset, tmp_path, monkeypatch
):
    cluster = own_cluster
    cluster.add_node(cores=2)
    monkeypatch.setenv("RAY_ADDRESS", cluster.address)
    learners = [tiny("red", channels=[0], sleep=0.05), tiny("rest", channels=[1, 2], sleep=0.05)]
    live = tmp_path / "model" / "run"
    with fitting(dataset, tmp_path, learners) as fit:
        wait_until(lambda: len({e["learner"] for e in events_in(live, "promotion")}) == 2)
        cluster.head.kill()
        assert fit.wait(60) == 0
    model = load_model(tmp_path / "model", ["tiny_learners:Tiny"])
    assert leaderboard_of(model)["mean"]["accuracy"] > 0.9
    assert {record["outcome"] for record in model.history["learners"]} == {"lost its cluster"}


def where(backend, device):
    worker = backend.start("tiny_learners:Echo", device, threads=1)
    backend.send(worker, "where")
    deadline = Deadline.after(60)
    while not isinstance(event := backend.next_event(1), Reply):
        assert not deadline.passed
    return event.message


@pytest.mark.exhaustive
def test_gpus_are_preferred_held_one_a_learner_and_given_back(cluster, tmp_path):
    learners = read_config(write_config(tmp_path, [tiny("a"), tiny("b")])).learners
    cluster.add_node(cores=1)
    with RayBackend() as backend, RayBackend() as rival:
        backend.open(Workload(learners, 120, cluster.address))
        server = cluster.add_node(cores=6, gpus=3)
        wait_until(lambda: [(d.kind, d.cores) for d in backend.devices] == [("cuda", 2)] * 2)
        rival.open(Workload(learners, 120, cluster.address))
        seen = [where(own, device) for own in (backend, rival) for device in own.devices]
        assert sorted(gpu for _, gpu, _ in seen) == ["0", "1", "2"]
        assert all(package.startswith(str(server.folder)) for _, _, package in seen)
        assert where(backend, backend.devices[1])[1] == seen[1][1]  # Two can share a GPU.
        backend.stop(0)
        backend.want([DeviceRequest(learners[0].needs)])
        wait_until(lambda: (len(backend.devices), len(rival.devices)) == (1, 2))


@pytest.mark.exhaustive
def test_a_node_that_lacks_a_library_costs_no_learner(cluster, dataset, tmp_path, monkeypatch):
    """The start fails only once the fit has given the sound node back as spare."""
    (tmp_path / "picky.py").write_text(TINY + PICKY)
    cluster.add_node()
    monkeypatch.setenv("LACKS_A_LIBRARY", str(tmp_path / "fail now"))
    cluster.add_node()
    learners = [tiny(name) | {"kind": "picky:Picky"} for name in "ab"]
    flags, live = (f"--address={cluster.address}", "--max-steps=2"), tmp_path / "model" / "run"
    with fitting(dataset, tmp_path, learners, *flags) as fit:
        wait_until(lambda: events_in(live, "finish"))
        wait_until(lambda: len(events_in(live, "devices")[-1]["devices"]) == 1)
        (tmp_path / "fail now").touch()
        assert fit.wait(90) == 0
    assert [event["steps"] for event in events_in(tmp_path / "model", "finish")] == [2, 2]
    assert [e["cause"] for e in events_in(tmp_path / "model", "restart")] == ["ImportError: timm"]


def test_a_cluster_without_cores_or_that_refuses_us_is_a_clear_error(
    own_cluster, dataset, tmp_path, monkeypatch, capfd
):
    def error():
        flags = "--backend=ray", f"--address={own_cluster.address}", "--time-limit=600"
        result = handful_here("fit", dataset, "--out", tmp_path / "model", *flags)
        assert result.returncode == 2
        assert "within 60 s" not in result.stderr  # It did not just run out of patience.
        assert "Traceback" not in result.stderr + capfd.readouterr().err
        return result.stderr.splitlines()[-1]

    assert error() == "error: dinov2 needs a core, but the Ray cluster offers no cores."
    monkeypatch.setenv("RAY_AUTH_TOKEN", "another")
    assert "token" in error()
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--backend=ray --address=127.0.0.1:{}", "No Ray cluster answers at 127.0.0.1"),
        ("--backend=ray --address=ray://127.0.0.1:{}", "is HOST:PORT"),
        ("--backend=ray --address=127.0.0.1", "is HOST:PORT"),
        ("--address=127.0.0.1:{}", "needs the back end ray"),
    ],
)
def test_a_wrong_address_is_a_clear_error(dataset, tmp_path, flags, words):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        flags = flags.format(closed.getsockname()[1]).split()
        result = handful_here("fit", dataset, "--out", tmp_path / "model", *flags)
    assert result.returncode == 2
    assert words in result.stderr.splitlines()[-1]


def test_a_port_that_is_not_a_head_is_a_clear_error(dataset, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other:
        flags = "--backend=ray", f"--address=127.0.0.1:{other.getsockname()[1]}"
        result = handful_here("fit", dataset, "--out", tmp_path / "model", *flags)
    assert result.returncode == 2
    assert "is not a node of a Ray cluster at" in result.stderr


@pytest.mark.parametrize(
    "ending",
    [
        "kill",
        *(pytest.param(own, marks=pytest.mark.exhaustive) for own in ("stop", "kill the driver")),
    ],
)
def test_our_own_ray_keeps_to_loopback_and_leaves_nothing(dataset, tmp_path, ending):
    if ending == "kill the driver" and not is_posix():
        pytest.skip("only a process group takes Ray's processes with it")
    home, live = tmp_path / "home", tmp_path / "model" / "run"
    home.mkdir()
    options = {"env": os.environ | {"HOME": str(home)}, "stdout": subprocess.DEVNULL}
    with fitting(dataset, tmp_path, [steady("one")], **options) as fit:
        wait_until(lambda: events_in(live, "promotion"))
        family, sockets, commands = fit.children(recursive=True), [], []
        for process in family:
            with suppress(psutil.NoSuchProcess):
                sockets += process.net_connections()
                commands += process.cmdline()
        if ending == "kill":
            fit.kill()
        elif ending == "stop":
            (live / "control.json").write_text('{"stop": true}')
        else:
            fit.children()[0].kill()
        assert fit.wait(60) == (-9 if ending == "kill" else 0)

    hosts = {end.ip.removeprefix("::ffff:") for s in sockets for end in (s.laddr, s.raddr) if end}
    assert hosts - {"::1"} == {"127.0.0.1"}
    assert not any(word.endswith("dashboard.py") for word in commands)
    wait_until(lambda: not any(is_alive(process.pid) for process in family))
    folder = next(word for word in commands if word.startswith("--temp_dir=")).partition("=")[2]
    assert not Path(folder).exists()
    assert list(home.iterdir()) == []
