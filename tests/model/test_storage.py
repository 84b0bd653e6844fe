"""Saved models, and the predictors that they give."""

import itertools
import json
import os
import resource
import signal
import sys

import numpy as np
import pytest

from handful.core.choices import MODES
from handful.core.errors import HandfulError
from handful.hosts.metadl import MyLearner
from handful.methods.ensemble.combiner import ENSEMBLES
from handful.model.classifier import Classifier
from handful.model.storage import check_destination, load_model, save_model
from support import meta_fit, tiny, unseen_task, write_config

ALLOW = ["tiny_learners:Tiny"]
PAIR = [tiny("red", channels=[0]), tiny("blue", channels=[2])]
SUPPORT, LABELS, QUERIES, TRUTH = unseen_task(shots=2)


def answers(model, mode="independent"):
    return Classifier.of_task(model, SUPPORT, LABELS, mode).predict_proba(QUERIES)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    return meta_fit(folder, PAIR, backend="inline", modes=MODES, stackers=["joined"])


@pytest.fixture
def other(tmp_path):
    return meta_fit(tmp_path, [tiny("all")], backend="inline")


@pytest.fixture
def folder(model, tmp_path):
    save_model(model, tmp_path / "model")
    return tmp_path / "model"


def edit(folder, change):
    manifest = json.loads((folder / "model.json").read_text())
    change(manifest)
    (folder / "model.json").write_text(json.dumps(manifest))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ENSEMBLES)
def test_every_ensemble_survives_as_json_and_safetensors(tmp_path, kind):
    fitted = meta_fit(tmp_path, PAIR, backend="inline", stackers=[kind])
    assert fitted.winners["independent"].kind == kind
    save_model(fitted, tmp_path / "model")
    suffixes = {path.suffix for path in (tmp_path / "model").iterdir()}
    assert suffixes == {".json", ".jsonl", ".safetensors"}
    np.testing.assert_array_equal(answers(load_model(tmp_path / "model", ALLOW)), answers(fitted))


@pytest.mark.parametrize("mode", MODES)
def test_gaps_in_labels_and_support_order_change_nothing(model, mode):
    order = np.random.default_rng(0).permutation(len(LABELS))
    predictor = Classifier.of_task(model, SUPPORT[order], 10 * LABELS[order] + 3, mode)
    assert list(predictor.classes) == [3, 13, 23, 33, 43]
    np.testing.assert_allclose(predictor.predict_proba(QUERIES), answers(model, mode), atol=1e-5)
    assert np.mean(answers(model, mode).argmax(axis=1) == TRUTH) > 0.7


def test_an_independent_answer_is_the_same_alone(model):
    alone = Classifier.of_task(model, SUPPORT, LABELS, "independent").predict_proba(QUERIES[:1])
    np.testing.assert_allclose(alone, answers(model)[:1], atol=1e-5)


def test_queries_that_cannot_be_balanced_are_judged_jointly(model):
    balanced, joint = (
        Classifier.of_task(model, SUPPORT, LABELS, mode) for mode in ("balanced", "joint")
    )
    assert (balanced.predict_proba(QUERIES[:7]) == joint.predict_proba(QUERIES[:7])).all()


def test_a_learner_that_is_not_allowed_is_not_imported(folder, tmp_path, monkeypatch):
    (tmp_path / "stranger.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    edit(folder, lambda manifest: manifest["members"]["red"].update(kind="stranger:Learner"))
    with pytest.raises(HandfulError, match="--allow stranger:Learner"):
        load_model(folder, ALLOW)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda m: m["members"]["red"].update(weights="../x.safetensors"), "not one of its files"),
        (lambda m: m.update(version=99), "Upgrade Handful"),
        (lambda m: m.pop("winners"), "damaged"),
        (lambda m: m["members"].pop("red"), "damaged"),
    ],
)
def test_a_bad_manifest_is_named(folder, change, words):
    edit(folder, change)
    with pytest.raises(HandfulError, match=words):
        load_model(folder, ALLOW)


def test_damaged_weights_are_named(folder):
    path = next(folder.glob("*.safetensors"))
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(HandfulError, match=f"{path.name} is damaged"):
        load_model(folder, ALLOW)


def test_a_save_that_runs_out_of_room_leaves_the_earlier_model(model, other, folder):
    before = sorted(folder.iterdir())
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300, limits[1]))
    try:
        with pytest.raises(HandfulError, match="Cannot save"):
            save_model(other, folder)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert sorted(folder.iterdir()) == before
    np.testing.assert_array_equal(answers(load_model(folder, ALLOW)), answers(model))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_at_any_point_of_a_save_leaves_the_old_model_or_the_new(model, other, folder):
    def save_until(operation):
        operations = itertools.count()

        def strike(event, _):
            if event in ("open", "os.rename", "os.remove") and next(operations) == operation:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(strike)
        save_model(other, folder)

    found = []
    for operation in itertools.count():
        save_model(model, folder)
        if not (child := os.fork()):
            try:
                save_until(operation)
            finally:
                os._exit(0)
        killed = os.waitpid(child, 0)[1]
        loaded = load_model(folder, ALLOW)
        found.append(other if "all" in loaded.members else model)
        np.testing.assert_array_equal(answers(loaded), answers(found[-1]))
        assert loaded.history == json.loads(json.dumps(found[-1].history))
        if not killed:
            break
    assert min(found.count(model), found.count(other)) > 2


def test_saving_again_replaces_our_files_and_no_others(other, folder):
    (folder / "notes.txt").write_text("mine")
    check_destination(folder)
    save_model(other, folder)
    assert len(list(folder.glob("*.safetensors"))) == 2  # Its weights, and its learner's code.
    assert (folder / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["notes.txt", "model.json", "training.json"])
def test_a_folder_of_something_else_is_refused(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(HandfulError, match="not a model"):
        check_destination(tmp_path)
    with pytest.raises(HandfulError, match="not a writable folder"):
        check_destination(tmp_path / name)


def test_a_host_reads_weights_once_and_notices_a_changed_model(
    other, folder, tmp_path, monkeypatch
):
    monkeypatch.setenv("HANDFUL_CONFIG", str(write_config(tmp_path, PAIR)))
    first, second = MyLearner(), MyLearner()
    first.load(str(folder))
    second.load(str(folder))
    assert first._model is second._model
    save_model(other, folder)
    second.load(str(folder))
    assert list(second._model.members) == ["all"]
