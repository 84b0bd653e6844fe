"""Whatever happens to a worker, a stacker or the source, there is a model or a clear error."""

import itertools
import signal
import subprocess
import threading
from dataclasses import replace

import numpy as np
import psutil
import pytest

from handful.core.choices import BACKENDS
from handful.core.episodes import Source
from handful.core.errors import HandfulError, TrainingError
from handful.methods.ensemble import stackers
from handful.methods.ensemble.selection import Candidate
from handful.model.classifier import Classifier
from support import (
    environment_with,
    events_in,
    handful,
    leaderboard_of,
    learners_of,
    meta_fit,
    python_command,
    source,
    tiny,
    unseen_task,
    wait_until,
    write_config,
)

pytestmark = pytest.mark.slow

# Run by each interpreter as it starts, before any module can take its own reference to the clock.
LEAPING_CLOCK = """
import itertools, os, pathlib, time
hours = itertools.count(500_000)
time.time = lambda: 3600.0 * next(hours)
time.time_ns = lambda: 3600 * 10**9 * next(hours)
pathlib.Path(__file__).with_name(f"leaps in {os.getpid()}").touch()
"""


@pytest.fixture(autouse=True)
def nothing_is_left_behind():
    threads = set(threading.enumerate())
    yield
    assert psutil.Process().children(recursive=True) == []
    wait_until(lambda: set(threading.enumerate()) <= threads)


@pytest.mark.parametrize("step", [0, 3])
def test_a_killed_worker_restarts_from_its_checkpoint(tmp_path, step):
    once = str(tmp_path / "struck")
    victim = tiny("victim", noise=400, growth=0.5, fault="SIGKILL", fault_step=step, once=once)
    model = meta_fit(tmp_path, [victim, tiny("other", noise=1e5)], stackers=[])
    record = learners_of(model)["victim"]
    assert record["restarts"] == 1
    assert [point["step"] for point in record["curve"]] == [0, 2, 4]
    assert model.members["victim"].rebuild("cpu").noise == 25


def test_a_worker_that_always_dies_is_given_up_and_named(tmp_path):
    model = meta_fit(tmp_path, [tiny("doomed", fault="SIGKILL"), tiny("other")])
    assert learners_of(model)["doomed"]["restarts"] == 2
    assert "signal 9" in leaderboard_of(model)["doomed"]["verdict"]
    assert list(model.members) == ["other"]


def test_frozen_workers_hold_up_neither_the_others_nor_the_deadline(tmp_path, clock):
    # Large episodes, so that sending to a frozen worker blocks.
    faults = "stall", "SIGSTOP"
    learners = [tiny(f, fault=f, fault_step=2, once=str(tmp_path / f)) for f in faults]
    learners.append(tiny("other", noise=400, growth=0.5))
    clock.runs_once(
        lambda: clock.saw("finish", "other") and all((tmp_path / f).exists() for f in faults)
    )
    model = meta_fit(tmp_path, learners, source(side=128), cores=3, clock=clock, stackers=[])
    assert clock.elapsed < 120
    assert [learners_of(model)[fault]["outcome"] for fault in faults] == ["ran out of time"] * 2
    assert learners_of(model)["other"]["steps"] == 4


@pytest.mark.parametrize(
    ("fault", "words"),
    [("nan", "NaN"), ("shape", "shape"), ("raise", "broke"), ("memory", "MemoryError")],
)
def test_a_broken_learner_is_disqualified_by_name(tmp_path, fault, words):
    model = meta_fit(tmp_path, [tiny("bad", fault=fault), tiny("good")])
    assert words in leaderboard_of(model)["bad"]["verdict"]
    assert list(model.members) == ["good"]


def test_a_learner_that_raises_late_keeps_its_checkpoint(tmp_path):
    model = meta_fit(
        tmp_path,
        [tiny("late", noise=400, growth=0.5, fault="raise", fault_step=3)],
        backend="inline",
    )
    assert learners_of(model)["late"]["best_step"] == 2


def test_a_loss_that_is_not_finite_rolls_back(tmp_path):
    once = str(tmp_path / "struck")
    learner = tiny("wild", noise=400, growth=0.5, fault="diverge", fault_step=3, once=once)
    assert (
        meta_fit(tmp_path, [learner], backend="inline").members["wild"].rebuild("cpu").noise == 50
    )


def test_when_every_learner_fails_one_error_carries_each_traceback(tmp_path, clock):
    clock.runs_once(lambda: clock.saw("failure", "first") and clock.saw("failure", "second"))
    with pytest.raises(TrainingError) as caught:
        meta_fit(tmp_path, [tiny(name, fault="raise") for name in ("first", "second")], clock=clock)
    assert clock.elapsed < 1
    message = str(caught.value)
    assert message.count("Traceback") == message.count("RuntimeError: this learner broke") == 2
    assert "first:" in message
    assert "second:" in message


def test_under_a_host_a_standby_runs_when_weights_cannot_be_fetched(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "empty cache"))
    spare = tiny("spare") | {"standby": True}
    assert (
        learners_of(meta_fit(tmp_path, [tiny("fine"), spare], backend="inline"))["spare"]["steps"]
        == 0
    )
    absent = {"name": "net", "kind": "pretrained", "settings": {"encoder": "resnet18.a1_in1k"}}
    assert list(meta_fit(tmp_path, [absent, spare], must_answer=True).members) == ["spare"]
    assert "Cannot get the weights of resnet18.a1_in1k" in capsys.readouterr().err


def test_a_stacker_that_raises_is_skipped(tmp_path, monkeypatch):
    broken = replace(stackers.STACKERS["glm"], fit=lambda *_: 1 / 0)
    monkeypatch.setitem(stackers.STACKERS, "glm", broken)
    learners = [tiny("red", channels=[0]), tiny("blue", channels=[2])]
    model = meta_fit(tmp_path, learners, backend="inline", stackers=["glm", "naive_bayes"])
    assert "ZeroDivisionError" in leaderboard_of(model)["glm"]["verdict"]
    assert model.winners["independent"].kind == "naive_bayes"


def test_a_stacker_that_stalls_is_skipped_and_the_model_is_on_time(tmp_path, monkeypatch, clock):
    def mean_is_fitted():
        return any(isinstance(getattr(event, "message", None), Candidate) for event in clock.heard)

    struck = tmp_path / "struck"
    stall = f"import time; open({str(struck)!r}, 'w').close(); time.sleep(3600)"
    (tmp_path / "lightgbm.py").write_text(stall)
    monkeypatch.syspath_prepend(tmp_path)
    learners = [tiny("red", channels=[0]), tiny("blue", channels=[2])]
    clock.runs_once(lambda: struck.exists() and mean_is_fitted())
    model = meta_fit(tmp_path, learners, clock=clock, stackers=["mean", "gbm"])
    assert clock.elapsed < 120
    assert "skipped" in leaderboard_of(model)["gbm"]["verdict"]
    assert model.winners["independent"].kind == "mean"


def test_a_learner_that_never_starts_is_not_blamed_on_a_download(tmp_path, clock):
    learners = [tiny("stuck", fault="stall"), tiny("other")]
    clock.runs_once(lambda: clock.saw("finish", "other"))
    verdict = leaderboard_of(meta_fit(tmp_path, learners, clock=clock))["stuck"]["verdict"]
    assert ("did not start" in verdict, "download" in verdict) == (True, False)


def test_a_process_that_cannot_be_started_costs_only_its_job(tmp_path, monkeypatch):
    def train():
        yield from itertools.islice(source().train(), 3)
        monkeypatch.setattr("sys.executable", str(tmp_path / "gone"))
        yield from source().train()

    learners = [tiny("red", channels=[0]), tiny("blue", channels=[2])]
    model = meta_fit(tmp_path, learners, Source(train, source().valid), stackers=["mean"])
    assert "could not be started" in leaderboard_of(model)["mean"]["verdict"]


def test_an_error_in_the_source_reaches_the_caller(tmp_path):
    def failing():
        yield from itertools.islice(source().train(), 2)
        raise OSError("the disk went away")

    with pytest.raises(OSError, match="went away") as caught:
        meta_fit(tmp_path, [tiny("one")], Source(failing, source().valid))
    assert any(entry.name == "failing" for entry in caught.traceback)


def test_a_finite_source_restarts_and_an_empty_one_is_an_error(tmp_path):
    finite = Source(lambda: itertools.islice(source().train(), 1), source().valid)
    assert (
        learners_of(meta_fit(tmp_path, [tiny("one")], finite, backend="inline"))["one"]["steps"]
        == 4
    )
    with pytest.raises(HandfulError, match="validation stream has no episodes"):
        meta_fit(tmp_path, [tiny("one")], Source(source().train, list), backend="inline")


def test_a_source_that_blocks_gives_a_model_or_an_error_by_the_deadline(tmp_path, clock):
    release = threading.Event()

    def blocked():
        release.wait()
        return []

    try:
        clock.runs_once(lambda: clock.saw("score", "one"))
        model = meta_fit(tmp_path, [tiny("one")], Source(blocked, source().valid), clock=clock)
        assert (first := clock.elapsed) < 120
        assert learners_of(model)["one"]["best_step"] == 0
        clock.runs_once(lambda: clock.saw("started", "one"))
        with pytest.raises(TrainingError, match="validation stream gave no episode"):
            meta_fit(tmp_path, [tiny("one")], Source(source().train, blocked), clock=clock)
        assert clock.elapsed - first < 120
    finally:
        release.set()


def test_training_data_is_read_while_validation_data_is_awaited(tmp_path):
    training_began = threading.Event()

    def train():
        training_began.set()
        return source().train()

    def valid():
        assert training_began.wait(30)
        return source().valid()

    assert meta_fit(tmp_path, [tiny("one")], Source(train, valid), backend="inline").members


def test_replies_that_are_late_repeated_or_lost_mislabel_nothing(tmp_path, monkeypatch):
    monkeypatch.setitem(BACKENDS, "unreliable", "unreliable_backend:Unreliable")
    learners = [tiny(name, noise=400, growth=0.5) for name in "abc"]
    validation = {"images": 100, "episodes": 10, "checks": 12, "patience": 12}
    options = {"backend": "unreliable", "max_steps": 12, "validation": validation}
    model = meta_fit(tmp_path, learners, source(noise=1), stackers=["mean"], **options)
    assert model.history["stale_replies"] > 5
    assert {leaderboard_of(model)[name]["accuracy"] for name in "abc"} == {1.0}
    for record in model.history["learners"]:
        scored = [point["step"] for point in record["curve"]]
        assert (record["steps"], scored) == (12, sorted(set(scored)))


def test_a_step_of_the_system_clock_changes_nothing(dataset, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(LEAPING_CLOCK)
    log, out = tmp_path / "log", tmp_path / "model"
    learners = [tiny("red", channels=[0], log=str(log)), tiny("blue", channels=[2])]
    config = write_config(tmp_path, learners, max_steps=4, stackers=["mean"], time_limit=120)
    result = handful(
        "fit", dataset, "--out", out, "--config", config, env=environment_with(tmp_path)
    )
    assert result.returncode == 0, result.stderr
    assert (tmp_path / f"leaps in {np.loadtxt(log)[0, 0]:.0f}").exists()
    endings = [(e["outcome"], e["steps"], e["seconds"] < 120) for e in events_in(out, "finish")]
    assert endings == [("reached its step cap", 4, True)] * 2
    board = events_in(out, "decision")[0]["leaderboard"]
    assert {row["name"] for row in board if row["accuracy"]} == {"red", "blue", "mean"}


def test_a_learner_too_slow_to_be_scored_does_not_make_the_model_late(tmp_path, clock):
    clock.runs_once(lambda: clock.saw("started", "slow") and clock.saw("finish", "quick"))
    model = meta_fit(tmp_path, [tiny("slow", seconds_an_image=1), tiny("quick")], clock=clock)
    assert clock.elapsed < 120
    assert list(model.members) == ["quick"]
    support, labels, queries, truth = unseen_task(shots=5)
    answers = Classifier.of_task(model, support, labels, "independent").predict_proba(queries)
    assert np.mean(answers.argmax(axis=1) == truth) > 0.9
    assert leaderboard_of(model)["slow"]["verdict"] == "ran out of time"


def test_a_budget_too_small_for_anything_is_a_prompt_error(tmp_path):
    with pytest.raises(HandfulError, match="Raise the time limit"):
        meta_fit(tmp_path, [tiny("one")], seconds=0.5)


@pytest.mark.parametrize("ending", ["SIGKILL", "SIGINT"])
def test_workers_end_with_their_coordinator(tmp_path, ending):
    log = tmp_path / "log"
    code = f"""
import signal
from pathlib import Path
from support import meta_fit, tiny
signal.signal(signal.SIGINT, signal.default_int_handler)
meta_fit(Path({str(tmp_path)!r}), [tiny("slow", log={str(log)!r}, fault="stall", fault_step=1)])
"""
    with subprocess.Popen(python_command(code), stderr=subprocess.DEVNULL) as coordinator:
        wait_until(lambda: log.exists() and log.read_text())
        worker = psutil.Process(int(np.loadtxt(log)[0]))
        coordinator.send_signal(getattr(signal, ending))
        coordinator.wait(60)
    wait_until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
