"""Outside a host, missing weights end a run, and a result that fell short says so."""

import socket

import huggingface_hub.constants
import numpy as np
import pytest

import handful
from handful.core.errors import TrainingError, WeightsError
from handful.methods.learners.network import NetworkLearner
from handful.training.backends import base
from handful.training.worker import fold_worker
from support import (
    class_images,
    handful_here,
    learners_of,
    meta_fit,
    tiny,
    write_class_folders,
    write_config,
)

ABSENT = "someone/absent"
CONVNET = {"name": "convnet", "kind": "convnet", "standby": True}
FEW, LABELS = np.concatenate([class_images(c, 10) for c in range(4)]), np.arange(4).repeat(10)


def pretrained(name, encoder, share=1, **settings):
    settings = {"encoder": str(encoder), "trainable_stages": 0, "resolution": 64} | settings
    return {"name": name, "kind": "pretrained", "share": share, "settings": settings}


@pytest.fixture(autouse=True)
def nothing_is_cached(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))


@pytest.mark.parametrize(
    "command",
    ["fit {base} --out out", "tune few --out out", "predict few --support few", "bundle"],
)
def test_one_message_names_all_that_is_missing_and_how_to_get_it(tmp_path, dataset, command):
    write_class_folders(tmp_path / "few", 2, 3)
    result = handful_here(*(word.format(base=dataset) for word in command.split()), cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr.count("Cannot get")) == (2, "", 1)
    for name in ("facebook/dinov2-small", "timm/resnet50.a1_in1k"):
        assert f"`hf download {name}`" in result.stderr
    assert str(tmp_path / "hub") in result.stderr
    assert ("--no-weights" in result.stderr) == (command == "bundle")
    assert [path.name for path in tmp_path.iterdir()] == ["few"]


def test_one_missing_encoder_is_enough_unless_its_learner_is_a_spare(tmp_path, encoder_folder):
    here, absent = pretrained("here", encoder_folder), pretrained("absent", ABSENT)
    with pytest.raises(handful.HandfulError, match=f"weights of {ABSENT} "):
        handful.tune(FEW, LABELS, config=write_config(tmp_path, [here, absent, CONVNET]))
    model = meta_fit(tmp_path, [here, absent | {"spare": 1}], backend="inline", max_steps=None)
    assert ABSENT in learners_of(model)["absent"]["outcome"]
    assert (list(model.members), model.history["shortfall"]) == (["here"], None)


def test_weights_that_only_a_worker_finds_wanting_end_the_run_too(tmp_path, monkeypatch):
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken" / "config.json").write_text("{")
    with pytest.raises(WeightsError, match=r"Cannot read .*config\.json"):
        meta_fit(tmp_path, [tiny("fine"), pretrained("net", "broken")], backend="inline")
    monkeypatch.setattr(base, "require_weights", lambda names: None)  # As on a cluster.
    with pytest.raises(WeightsError, match=f"`hf download {ABSENT}`"):
        meta_fit(tmp_path, [tiny("fine"), pretrained("net", ABSENT)], backend="inline")


def test_a_download_that_outlasts_the_run_is_blamed_and_not_the_time_limit(
    tmp_path, monkeypatch, clock
):
    monkeypatch.setattr(base, "require_weights", lambda names: None)  # It began well.
    clock.runs_once(lambda: clock.saw("worker", "net"))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.delenv("HF_HUB_OFFLINE")
        with pytest.raises(WeightsError, match=f"download had not ended.*`hf download {ABSENT}`"):
            meta_fit(tmp_path, [pretrained("net", ABSENT), CONVNET], clock=clock)


def test_no_convnet_stands_in_for_a_pretrained_learner_that_fails(tmp_path, encoder_folder):
    broken = pretrained("net", encoder_folder, layers=[-9])
    with pytest.raises(TrainingError, match="Every learner failed"):
        meta_fit(tmp_path, [broken, CONVNET], backend="inline")


def test_a_model_without_one_of_its_frozen_encoders_says_so(tmp_path, encoder_folder, dataset):
    learners = [pretrained("net", encoder_folder, layers=[-9]), tiny("other")]
    flags = "--config", write_config(tmp_path, learners, max_steps=0), "--backend=inline"
    result = handful_here("fit", dataset, "--out", tmp_path / "model", *flags)
    warning = "less accurate than the instant answer, which needs no training: net is left out"
    assert (result.returncode, warning in result.stderr) == (0, True)
    assert warning in handful_here("leaderboard", tmp_path / "model").stdout


@pytest.mark.parametrize(
    ("seconds", "side", "loss"),
    [(100, 128, None), (20, 64, "had time for 64 px instead of 128"), (6, 64, "of 40 examples")],
)
def test_tune_keeps_the_instant_answer_whole_or_says_that_it_could_not(
    tmp_path, encoder_folder, monkeypatch, clock, caplog, seconds, side, loss
):
    def slowly(learner, images, embed=NetworkLearner.embed):
        clock.sleep(0.5 * len(images) * (learner.resolution / 128) ** 2)
        return embed(learner, images)

    monkeypatch.setattr(NetworkLearner, "embed", slowly)
    monkeypatch.setattr(fold_worker, "time", clock)
    clock.times_inline_workers()
    learners = [pretrained("net", encoder_folder, resolution=[128, 64]), tiny("tuned", 9, sleep=1)]
    config = write_config(tmp_path, learners)
    model = handful.tune(
        FEW, LABELS, config=config, time_limit=seconds, backend="inline", verbose=False
    )._model
    assert model.members["net"].blueprint["resolution"] == side
    assert (loss in caplog.text) if loss else (model.history["shortfall"] is None)
