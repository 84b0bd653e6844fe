"""A learner that cannot start on a host, on a mock cluster whose reservations come late."""

import pytest

from handful.core.devices import Device
from handful.core.errors import TrainingError
from handful.training.backends.base import Failed
from handful.training.backends.inline import InlineBackend
from support import learners_of, meta_fit, tiny


class MockCluster(InlineBackend):
    """It holds one node at a time, and only `sound` can start a learner."""

    def __init__(self, hosts, busy=()):
        super().__init__()
        self.cluster_devices = [Device(host, 1, host=host) for host in hosts]
        self.tried, self._busy, self._requests_wanted = [], busy, []

    def open(self, workload):
        self.devices = self.cluster_devices[:1]

    def want(self, requests):
        self._requests_wanted = requests

    def start(self, handler, device, threads):
        worker = super().start(handler, device, threads)
        self.tried.append(device.host)
        if device.host != "sound":
            self._events.put(Failed(worker, "ImportError: timm", "its traceback"))
        return worker

    def send(self, worker, request):
        if self.tried[-1] == "sound":
            super().send(worker, request)

    def next_event(self, timeout):
        free = [device for device in self.cluster_devices if device.host not in self._busy]
        self.devices = [d for d in free if all(r.met_by(d) for r in self._requests_wanted)][:1]
        return super().next_event(timeout)


@pytest.fixture
def fit_on(tmp_path, monkeypatch, clock):
    def fit(cluster):
        backends = iter([cluster, InlineBackend()])
        monkeypatch.setattr("handful.training.meta_learner.make_backend", lambda _: next(backends))
        return meta_fit(tmp_path, [tiny("one")], seconds=60, clock=clock)

    return fit


def test_it_goes_to_a_node_that_is_not_reserved_yet(fit_on):
    cluster = MockCluster(["a", "b", "sound"])
    assert learners_of(fit_on(cluster))["one"]["steps"] == 4
    assert cluster.tried == ["a", "b", "sound"]


@pytest.mark.parametrize(("hosts", "tried"), [("a", "a"), ("abcdefg", "abcd")])
def test_it_fails_at_once_when_the_nodes_run_out_or_four_have_failed(fit_on, clock, hosts, tried):
    cluster = MockCluster(hosts)
    clock.runs_once(lambda: cluster.tried)
    with pytest.raises(TrainingError, match="one: its traceback"):
        fit_on(cluster)
    assert (cluster.tried, clock.elapsed < 20) == (list(tried), True)


def test_it_fails_with_its_own_error_when_other_jobs_keep_the_sound_node(fit_on, clock):
    clock.runs_once(lambda: clock.saw("restart", "one"))
    with pytest.raises(TrainingError, match=r"Every learner failed\.\none: its traceback"):
        fit_on(MockCluster(["a", "sound"], busy=["sound"]))
