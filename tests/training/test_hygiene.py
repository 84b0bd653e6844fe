"""A run takes no more than it needs, and leaves the process and the machine as it found them."""

import http.server
import multiprocessing
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from handful import MetaLearner
from support import (
    HELPERS,
    ROOT,
    handful_command,
    leaderboard_of,
    meta_fit,
    python_command,
    run,
    tiny,
    write_class_folders,
    write_config,
)

pytestmark = pytest.mark.slow


def test_thousands_of_episodes_and_classes_need_no_more_memory_and_few_descriptors(tmp_path):
    write_class_folders(tmp_path / "many", 1600, 2, side=64)
    code = f"""
import resource, psutil
from pathlib import Path
from handful.core.episodes import Source
from handful.sorting.learning.base_classes import base_classes
from handful_data.layouts import read_datasets
from support import meta_fit, tiny
resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
folder = Path({str(tmp_path)!r})
source = base_classes(read_datasets([folder / "many"]), 0)[0](0)
def watched():
    for number, episode in enumerate(source.train()):
        if number in (500, 4990):
            me = psutil.Process()
            print(sum(one.memory_info().rss for one in (me, *me.children())) >> 20)
        yield episode
model = meta_fit(folder, [tiny("one")], Source(watched, source.valid), 300, max_steps=5000)
print(model.history["learners"][0]["steps"])
"""
    result = run(python_command(code))
    assert result.returncode == 0, result.stderr
    early, late, steps = map(int, result.stdout.split())
    assert steps == 5000
    assert late < early + 60  # Of 2,000 MiB that were streamed.


def test_a_fit_off_the_main_thread_changes_no_global_state(dataset, tmp_path):
    def state():
        handlers = [signal.getsignal(s) for s in (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD)]
        legacy = np.random.get_state()[1].tobytes()  # noqa: NPY002
        method = multiprocessing.get_start_method(allow_none=True)
        return handlers, random.getstate(), legacy, method, dict(os.environ), os.getcwd()

    before, config = state(), write_config(tmp_path, [tiny("one")], max_steps=2)
    with ThreadPoolExecutor(1) as pool:
        model = pool.submit(MetaLearner(config=config).meta_fit, dataset).result()
    assert "one wins" in model.leaderboard()
    assert state() == before


def test_two_runs_at_once_from_read_only_code_write_only_their_models(dataset, tmp_path):
    code, scratch = tmp_path / "code", tmp_path / "tmp"
    scratch.mkdir()
    for part in (
        "solution/handful",
        "ingestion/handful_data",
        "ingestion/handful_ingestion",
        "scoring/handful_scoring",
    ):
        skip = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / part, code / part.split("/")[1], ignore=skip)
    shutil.copy(HELPERS / "tiny_learners.py", code)
    config, files = write_config(tmp_path, [tiny("one")], max_steps=20), sorted(code.rglob("*"))
    run(["chmod", "-R", "a-w", code])
    environment = os.environ | {"TMPDIR": str(scratch), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-m", "handful", "fit", dataset, "--config", config, "--out"]
    with ThreadPoolExecutor(2) as pool:
        runs = pool.map(
            lambda out: run([*command, tmp_path / out], cwd=code, env=environment), "ab"
        )
        assert [result.returncode for result in runs] == [0, 0]
    assert (sorted(code.rglob("*")), list(scratch.iterdir())) == (files, [])
    run(["chmod", "-R", "u+w", code])


def test_a_tiny_dev_shm_is_no_obstacle_and_stays_empty(tmp_path):
    private = ["unshare", "-rm", "sh", "-ec"]
    mount = "mount -t tmpfs -o size=64k none /dev/shm"
    if not shutil.which("unshare") or run([*private, mount]).returncode:
        pytest.skip("this system allows no private mount")
    data = write_class_folders(tmp_path / "data", 15, 6, side=128)
    config = write_config(
        tmp_path, [tiny("a"), tiny("b", fault="SIGKILL", fault_step=2)], max_steps=6
    )
    fit = handful_command("fit", data, "--config", config, "--out", tmp_path / "model")
    result = run(
        [*private, f'{mount}; "$@" >&2; ls -A /dev/shm', "sh", *fit], stdin=subprocess.DEVNULL
    )
    assert (result.returncode, result.stdout) == (0, ""), result.stderr


@pytest.mark.parametrize("behaviour", ["stalls", "refuses"])
def test_under_a_host_a_bad_download_costs_one_learner_and_the_remedy_is_told(
    tmp_path, monkeypatch, clock, behaviour
):
    release, asked = threading.Event(), threading.Event()

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.set()
            if behaviour == "stalls":
                release.wait()
            self.send_error(403)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        for name in [name for name in os.environ if name.startswith("HF_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "empty cache"))
        monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "600")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        remote = {"name": "net", "kind": "pretrained", "settings": {"encoder": "some/model"}}
        if behaviour == "stalls":
            clock.runs_once(lambda: asked.is_set() and clock.saw("finish", "other"))
        try:
            model = meta_fit(tmp_path, [remote, tiny("other")], clock=clock, must_answer=True)
            assert clock.elapsed < 120
        finally:
            release.set()
            hub.shutdown()
    assert asked.is_set()
    remedy = "`hf download some/model`" if behaviour == "stalls" else "give its folder"
    assert remedy in leaderboard_of(model)["net"]["verdict"]
    assert list(model.members) == ["other"]
