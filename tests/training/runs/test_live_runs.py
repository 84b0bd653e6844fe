"""Following, steering, interrupting and resuming `handful fit`."""

import json
import resource
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager

import numpy as np
import psutil
import pytest

from handful import MetaLearner
from handful.core.deadline import Deadline
from handful.model import manifests as archive
from handful.model.storage import load_model
from handful.sorting.learning.jobs import run_fit
from handful.sorting.learning.options import Run
from handful.training.backends.base import GRACE
from handful_data.datasets import DatasetPath
from handful_data.images.rasters import Decoding
from support import (
    events_in,
    handful,
    handful_command,
    handful_here,
    leaderboard_of,
    learners_of,
    tiny,
    wait_until,
    write_class_folders,
    write_config,
)
from tiny_learners import Tiny

pytestmark = pytest.mark.slow

ALLOW = ["tiny_learners:Tiny"]
PATIENT = {"images": 60, "episodes": 8, "checks": 10, "patience": 1000}


def config_in(folder, steps, **settings):
    shared = {"noise": 400, "growth": 0.9, "sleep": 0.05} | settings
    learners = [tiny("a", **shared), tiny("b", channels=[0], **shared)]
    return write_config(folder, learners, max_steps=steps, validation=PATIENT, stackers=[])


@contextmanager
def running(dataset, out, config, *flags):
    command = handful_command("fit", dataset, "--out", out, "--config", config, *flags)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def saved_steps(out):
    state = out / "run" / "state.json"
    learners = json.loads(state.read_text())["learners"].values() if state.exists() else []
    return min((one["last"]["step"] if one["last"] else 0 for one in learners), default=0)


def interrupt(dataset, folder, ending, seconds=60):
    with running(dataset, folder / "model", config_in(folder, 40), "--time-limit", 90) as process:
        wait_until(lambda: saved_steps(folder / "model") >= 12)
        workers = psutil.Process(process.pid).children()
        process.send_signal(ending)
        assert process.wait(seconds) == (130 if ending == signal.SIGINT else -ending)
    wait_until(lambda: not any(w.is_running() and w.status() != "zombie" for w in workers))


@pytest.fixture(scope="module")
def killed(dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("killed")
    interrupt(dataset, folder, signal.SIGKILL)
    return folder / "model"


@pytest.fixture
def unfinished(killed, tmp_path):
    return shutil.copytree(killed, tmp_path / "model")


@pytest.fixture
def at_once(clock, monkeypatch):
    """The flag with which `Tiny` runs in this process, and its sleeps take no time."""
    monkeypatch.setattr("tiny_learners.time", clock)
    return "--backend=inline"


def resume(dataset, out, *flags, steps=40):
    config = config_in(out.parent, steps)
    return handful_here("fit", dataset, "--out", out, "--config", config, "--resume", *flags)


@pytest.mark.parametrize("ending", ["kill", pytest.param("Ctrl-C", marks=pytest.mark.wall_clock)])
def test_an_ended_run_resumes_at_its_step_with_what_is_left_of_its_budget(
    dataset, tmp_path, request, ending
):
    if ending == "kill":
        request.getfixturevalue("unfinished")
    else:
        interrupt(dataset, tmp_path, signal.SIGINT, seconds=2 * GRACE + 1)
    out = tmp_path / "model"
    assert "not a saved model" in handful_here("leaderboard", out).stderr
    used = events_in(out / "run", "score")[-1]["second"]
    assert resume(dataset, out).returncode == 0
    _, again = events_in(out, "start")
    assert (again["second"] > used, again["time_limit"]) == (True, 90)
    later = [e["step"] for e in events_in(out, "score") if e["second"] > again["second"]]
    assert (min(later) > 12, max(later)) == (True, 40)
    for member in load_model(out, ALLOW).members.values():
        learner = member.rebuild("cpu")
        assert learner.noise == pytest.approx(400 * 0.9**learner.steps)
    assert not (out / "run").exists()


def test_resuming_refuses_other_data_settings_or_seed_and_loses_nothing(
    dataset, unfinished, tmp_path
):
    before = sorted(unfinished.rglob("*"))
    for result, words in [
        (resume(write_class_folders(tmp_path / "other", 15, 3), unfinished), "different data"),
        (resume(dataset, unfinished, steps=41), "different settings"),
        (resume(dataset, unfinished, "--seed", 1), "different seed"),
        (resume(dataset, unfinished, "--time-limit", 1), "Resume with --time-limit"),
        (resume(dataset, tmp_path / "nowhere"), "no unfinished run"),
    ]:
        assert (result.returncode, words in result.stderr) == (2, True)
    assert sorted(unfinished.rglob("*")) == before


def test_a_learner_whose_checkpoint_is_unreadable_is_left_out_and_named(
    dataset, unfinished, at_once
):
    state = json.loads((unfinished / "run" / "state.json").read_text())
    (unfinished / "run" / state["learners"]["a"]["best"]["scores"]).write_bytes(b"torn")
    assert resume(dataset, unfinished, at_once).returncode == 0
    model = load_model(unfinished, ALLOW)
    assert "checkpoint is unreadable" in leaderboard_of(model)["a"]["verdict"]
    assert list(model.members) == ["b"]


def test_a_run_that_was_moved_aside_resumes_and_a_torn_snapshot_costs_little(
    dataset, unfinished, at_once
):
    state = json.loads((unfinished / "run" / "state.json").read_text())
    (unfinished / "run" / state["learners"]["a"]["last"]["worker"]).write_bytes(b"torn")
    (unfinished / "run").rename(unfinished / "run.previous")
    assert resume(dataset, unfinished, at_once).returncode == 0
    assert learners_of(load_model(unfinished, ALLOW))["a"]["steps"] == 40


def test_an_unfinished_run_survives_a_new_one_that_fails(dataset, unfinished, tmp_path):
    before = sorted(unfinished.rglob("*"))
    result = handful_here(
        "fit", dataset, "--out", unfinished, "--config", config_in(tmp_path, 4, fault="raise")
    )
    assert (result.returncode, "Starting afresh" in result.stderr) == (1, True)
    assert sorted(unfinished.rglob("*")) == before


def test_the_control_file_steers_a_run_and_a_bad_one_is_ignored(dataset, tmp_path):
    out, log = tmp_path / "model", tmp_path / "log"
    config = config_in(tmp_path, 10**6, log=str(log))

    def order(text, kind):
        count = len(events_in(out / "run", kind))
        (out / "run" / "control.json").write_text(text)
        wait_until(lambda: len(events_in(out / "run", kind)) > count)
        return events_in(out / "run", kind)[-1]["text"]

    with running(dataset, out, config) as process:
        wait_until(lambda: len(events_in(out / "run", "promotion")) >= 2)
        assert (
            "Another run" in handful_here("fit", dataset, "--out", out, "--config", config).stderr
        )
        assert "not valid JSON" in order('{"stop": tr', "control_ignored")
        assert "Did you mean 'stop'" in order('{"stopp": true}', "control_ignored")
        assert "no learner is named 'c'" in order('{"drop": ["c"]}', "control_ignored")
        assert "too near" in order('{"time_limit": 1}', "control_ignored")
        assert "leave none" in order('{"drop": ["a", "b"]}', "control_ignored")
        order('{"drop": ["a"], "learning_rate": {"b": 0.25}, "time_limit": 200}', "control")
        wait_until(lambda: " 0.25 " in log.read_text())
        (out / "run" / "control.json").write_text('{"stop": true}')
        assert process.wait(60) == 0
    model = load_model(out, ALLOW)
    a, b = learners_of(model).values()
    assert (a["outcome"], b["outcome"], list(model.members)) == (
        "was dropped",
        "was stopped",
        ["b"],
    )
    assert leaderboard_of(model)["a"]["verdict"] == "was dropped"
    assert b["curve"][-1]["step"] == b["steps"] > 0
    assert (model.history["time_limit"], len(events_in(out, "control"))) == (200, 2)


@pytest.mark.parametrize(("first", "then"), [(600, 9), (7, 13)])
def test_a_changed_time_limit_is_the_one_that_counts(
    dataset, tmp_path, monkeypatch, clock, first, then
):
    def steered(learner, *arguments, train=Tiny.train):
        if not (control := out / "run" / "control.json").exists():
            control.write_text(json.dumps({"time_limit": then}))
        return train(learner, *arguments)

    out, config = tmp_path / "model", config_in(tmp_path, None)
    monkeypatch.setattr(Tiny, "train", steered)
    clock.times_inline_workers()
    flags = "--config", config, "--time-limit", first, "--backend=inline"
    result = handful_here("fit", dataset, "--out", out, *flags)
    assert (result.returncode, clock.elapsed < then) == (0, True), result.stderr
    assert max(event["second"] for event in events_in(out, "score")) > 0.4 * then
    tick = events_in(out, "tick")[-1]
    assert tick["second"] + tick["seconds_left"] == pytest.approx(then, abs=0.5)


def test_the_log_records_settings_seed_versions_and_the_weights_that_ship(dataset, tmp_path):
    config = config_in(tmp_path, 4)
    MetaLearner(config=config, seed=7, backend="inline").meta_fit(dataset, out=tmp_path / "model")
    (start,) = events_in(tmp_path / "model", "start")
    assert (start["seed"], start["versions"]["numpy"]) == (7, np.__version__)
    assert start["settings"]["learners"][1]["settings"]["channels"] == [0]
    hashes = {event["weights_sha256"] for event in events_in(tmp_path / "model", "promotion")}
    assert {m.sha256 for m in load_model(tmp_path / "model", ALLOW).members.values()} <= hashes


@pytest.mark.wall_clock
def test_a_slow_disk_is_measured_and_the_model_is_still_on_time(dataset, tmp_path, monkeypatch):
    def slowly(path, content, copy, write=archive._write):
        time.sleep(0 if copy else len(content) / 4e6)
        write(path, content, copy)

    monkeypatch.setattr(archive, "_write", slowly)
    learner = tiny("heavy", noise=400, growth=0.98, sleep=0.05, ballast=12_000_000)
    config, deadline = write_config(tmp_path, [learner], validation=PATIENT), Deadline.after(14)
    run = Run(MetaLearner(14, config=config), tmp_path / "model", False, time.monotonic())
    _, budget = run_fit(run, [DatasetPath.of(dataset)], Decoding())
    assert not deadline.passed
    # The other reserves would hide an unmeasured disk, in a run as short as this.
    assert budget.selection_end(0).at - budget.selection_end(12_000_000).at >= 3
    assert load_model(tmp_path / "model", ALLOW).members


def test_on_a_full_disk_training_goes_on_and_saving_fails_clearly(dataset, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    config = config_in(tmp_path, 8, ballast=200_000)
    result = handful(
        "fit", dataset, "--out", tmp_path / "m", "--config", config, preexec_fn=limit_files
    )
    assert result.returncode == 2
    assert "Training goes on" in result.stderr
    assert "Cannot save the model" in result.stderr
    assert not (tmp_path / "m").exists()
