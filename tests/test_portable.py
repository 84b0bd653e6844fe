"""The main commands without what only POSIX has. Hosted CI runs this file on Windows and macOS."""

import json
import os
import shutil
import subprocess
from functools import partial
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from handful.core import system
from handful.core.errors import HandfulError
from handful.core.files import locked, publish
from label_tables import labels_in
from support import HELPERS, handful, handful_command, tiny, wait_until, write_config

pytestmark = pytest.mark.slow

WITHOUT_POSIX = os.environ | {"PYTHONPATH": str(HELPERS / "without_posix")}


def test_tune_predict_and_label_run_without_posix(dataset, encoder_folder, tmp_path):
    for name in ("class0", "class1"):
        shutil.copytree(dataset / name, tmp_path / "few" / name)
    settings = {"encoder": str(encoder_folder), "resolution": 64, "trainable_stages": 0}
    learners = [{"name": "frozen", "kind": "pretrained", "settings": settings}, tiny("own")]
    config = write_config(tmp_path, learners, max_steps=2)
    options, allow = {"cwd": tmp_path, "env": WITHOUT_POSIX}, "--allow=tiny_learners:Tiny"
    tuned = handful("tune", "few", "--config", config, "--out", "tuned", **options)
    assert (tuned.returncode, "left out" in tuned.stdout) == (0, False), tuned.stderr
    flags = "--predictor", "tuned", allow, "--out", "answers.csv", "--into", "sorted"
    predicted = handful("predict", "few", *flags, **options)
    assert predicted.returncode == 0, predicted.stderr
    assert len(list(tmp_path.glob("sorted/class?/*.png"))) == 40

    command = handful_command(
        "label", dataset / "class2", "--predictor=tuned", allow, "--no-browser"
    )
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as server:
        try:
            address, opener = server.stdout.readline().strip(), build_opener(ProxyHandler({}))
            body = json.dumps({"markings": [[[0], "new", ""]], "tab": "test", "seen": 0}).encode()
            opener.open(Request(f"{address}api/mark", body)).close()
            wait_until(lambda: json.load(opener.open(f"{address}api/state/0"))["has_guesses"])
        finally:
            server.kill()
    assert "new" in labels_in(tmp_path / "labels.csv").values()


def test_a_portable_lock_keeps_another_out_and_leaves_the_folder_empty(tmp_path, monkeypatch):
    monkeypatch.setenv(system.PORTABLE_VARIABLE, "1")
    same = partial(locked, tmp_path / ".", refusal="it is held")
    with locked(tmp_path), pytest.raises(HandfulError, match="it is held"), same():
        pass
    with same():
        pass
    assert list(tmp_path.iterdir()) == []


def test_a_file_that_is_open_for_a_moment_is_still_replaced(tmp_path, monkeypatch):
    def replace(source, target, real=os.replace):
        if refusals and refusals.pop():
            raise PermissionError("it is being used by another process")
        real(source, target)

    monkeypatch.setenv(system.PORTABLE_VARIABLE, "1")
    monkeypatch.setattr(os, "replace", replace)
    (tmp_path / "new").write_text("new")
    refusals = [True] * 99
    with pytest.raises(PermissionError):
        publish(tmp_path / "new", tmp_path / "old")
    refusals = [True] * 3
    publish(tmp_path / "new", tmp_path / "old")
    assert (tmp_path / "old").read_text() == "new"
