"""What each released format version stored still opens, and answers as it did."""

import json
import shutil
import sys

import numpy as np
import onnxruntime
import pytest

import handful
from handful.model.config.hyperparameters import read_config
from networks import QUICK
from support import ROOT, events_in, run, write_config

KIND = "stored_learner:Corners"
VERSIONS = sorted(ROOT.glob("tests/stored/[0-9]*"))


@pytest.fixture(params=VERSIONS, ids=lambda folder: folder.name)
def stored(request, tmp_path, monkeypatch):
    folder = shutil.copytree(request.param, tmp_path / "stored")
    monkeypatch.syspath_prepend(folder)
    yield folder
    sys.modules.pop("stored_learner", None)


@pytest.fixture
def expected(stored):
    with np.load(stored / "images.npz") as images:
        return json.loads((stored / "expected.json").read_text()) | dict(images)


def stored_version(stored):
    return json.loads((stored / "predictor" / "predictor.json").read_text())["version"]


def includes(new, old):
    """Whether JSON data has all that `old` has. Later releases add settings."""
    if isinstance(old, dict):
        return all(includes(new[key], value) for key, value in old.items())
    return (
        len(new) == len(old) and all(map(includes, new, old))
        if isinstance(old, list)
        else new == old
    )


def test_models_of_every_ensemble(stored, expected):
    assert len(expected["models"]) >= 9
    for name, answers in expected["models"].items():
        kind, mode = name.split("/")
        model = handful.load(stored / "models" / kind, allow=KIND)
        predictor = model.fit(expected["support"], expected["labels"], mode=mode)
        probabilities = predictor.predict_proba(expected["queries"])
        if mode == "joint" and stored_version(stored) < 3:  # A pile teaches it in another way.
            assert predictor._model.winner("joint").head.kind == "self_training"
            assert list(probabilities.argmax(axis=1)) == list(np.argmax(answers, axis=1))
        else:
            np.testing.assert_allclose(probabilities, answers, atol=1e-4)
        assert f"{kind} wins" in model.leaderboard()


def test_a_predictor_that_looks_closely(stored, expected):
    if stored_version(stored) < 3:
        pytest.skip("There was no close look.")
    predictor = handful.load_predictor(stored / "inspector")
    found = [own.novelty for own in predictor.explain(expected["queries"], min_familiarity=0.25)]
    np.testing.assert_allclose(found, json.loads((stored / "inspector.json").read_text()), 0.05)
    assert predictor.normal == "good"


@pytest.mark.parametrize("stored", VERSIONS[2:], ids=lambda folder: folder.name, indirect=True)
def test_a_predictor_with_marks_and_a_finder(stored, expected):
    answers = json.loads((stored / "marked.json").read_text())
    found = handful.load_predictor(stored / "marked").predict_proba(expected["queries"])
    np.testing.assert_allclose(found, answers["probabilities"], atol=0.05)
    boxes = next(handful.load_finder(stored / "finder").find(stored / "frame.png")).boxes
    wanted = [handful.Box(*own) for own in answers["finds"]]
    for box, own in zip(*(sorted(x, key=lambda x: x.centre) for x in (boxes, wanted)), strict=True):
        assert (box.label, box.centre) == (own.label, pytest.approx(own.centre, abs=1))
        assert box.confidence == pytest.approx(own.confidence, abs=0.05)


@pytest.mark.parametrize("stored", VERSIONS[2:], ids=lambda folder: folder.name, indirect=True)
def test_a_student(stored, expected):
    student = handful.load_predictor(stored / "student")
    wanted = json.loads((stored / "student.json").read_text())
    np.testing.assert_allclose(student.predict_proba(expected["queries"]), wanted, atol=1e-3)
    assert student.distillation.student == "one"


def test_a_predictor_and_its_export(stored, expected):
    predictor = handful.load_predictor(stored / "predictor")
    session = onnxruntime.InferenceSession(stored / "export.onnx")
    exported, _ = session.run(None, {"pixels": expected["queries"]})
    for answers in (predictor.predict_proba(expected["queries"]), exported):
        np.testing.assert_allclose(answers, expected["predictor"], atol=1e-3)
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    assert classes == list(predictor.classes_) == sorted(set(expected["labels"]))


@pytest.mark.slow
@pytest.mark.parametrize("stored", VERSIONS[1:], ids=lambda folder: folder.name, indirect=True)
def test_a_tuned_predictor_and_an_unfinished_tune(stored, expected):
    answers = handful.load_predictor(stored / "tuned", allow=KIND).predict_proba(
        expected["queries"]
    )
    np.testing.assert_allclose(answers, expected["tuned"], atol=1e-4)
    options = {"config": stored / "hyperparameters.json5", "backend": "inline", "resume": True}
    resumed = handful.tune(stored / "data.zip", out=stored / "tuning", **options)
    assert (len(resumed.classes_), len(resumed._model.members)) == (15, 6)


@pytest.mark.parametrize("stored", VERSIONS[2:], ids=lambda folder: folder.name, indirect=True)
def test_a_predictor_that_a_pile_has_taught(stored, expected):
    predictor = handful.load_predictor(stored / "taught", allow=KIND)
    answers = predictor.predict_proba(expected["queries"])
    np.testing.assert_allclose(answers, expected["taught"], atol=1e-4)
    assert list(predictor.predict(expected["support"][:1], unknown="unknown")) == ["unknown"]


def test_an_old_predictor_can_be_estimated_extended_and_saved(stored, expected, tmp_path):
    predictor = handful.load_predictor(stored / "predictor")
    assert sum(predictor.estimate().confusions.values()) == len(expected["labels"])
    predictor.add({"more": expected["queries"][:2]}).save(tmp_path / "again")
    assert handful.load_predictor(tmp_path / "again").estimate() == predictor.estimate()


def test_an_old_model_of_built_in_learners_can_be_tuned_from(stored, expected):
    model = handful.load_predictor(stored / "predictor")._model
    options = {"model": handful.Model(model), "backend": "inline", "max_steps": 1}
    config = write_config(stored, [{"name": "net", "kind": "convnet", "settings": QUICK}])
    tuned = handful.tune(expected["support"], expected["labels"], config=config, **options)
    assert {f"model-{name}" for name in model.members} < set(tuned._model.members)


def test_a_hyperparameter_file(stored, expected):
    read = read_config(stored / "hyperparameters.json5").describe()
    if stored_version(stored) == 1:
        del expected["plan"]["heads"]["joint"]  # The file leaves it to the default.
    assert includes(json.loads(json.dumps(read)), expected["plan"])


@pytest.mark.slow
def test_an_unfinished_fit_resumes_where_it_was(stored):
    out, learner = (
        stored / "unfinished",
        handful.MetaLearner(config=stored / "hyperparameters.json5"),
    )
    earlier = len(events_in(out / "run", "score"))
    learner.meta_fit(stored / "data.zip", out=out, resume=True)
    steps = [event["step"] for event in events_in(out, "score")[earlier:]]
    assert (min(steps) > 4, max(steps)) == (True, 24)
    assert not any("unreadable" in event["outcome"] for event in events_in(out, "finish"))


@pytest.mark.slow
def test_an_unfinished_fit_of_a_preset_resumes_although_the_preset_has_changed(stored, monkeypatch):
    preset = stored / "hyperparameters.json5"
    monkeypatch.setattr("handful.sorting.learning.options.preset_path", lambda name: preset)
    newer = preset.read_text().replace('"share": 2', '"share": 5')
    added = '"learners": [{"name": "new", "kind": "convnet", "spare": 1},'
    preset.write_text(newer.replace('"learners": [', added))
    model = handful.MetaLearner(max_steps=24, latency_limit=1000, backend="inline").meta_fit(
        stored / "data.zip", out=stored / "unfinished", resume=True
    )
    assert "new" not in model.leaderboard().split()
    assert max(event["step"] for event in events_in(stored / "unfinished", "score")) == 24


def test_a_run_is_scored_again_to_the_same_scores(stored, tmp_path):
    program = ROOT / "scoring" / "scoring.py"
    result = run(
        [sys.executable, program, "--results", stored / "run", "--out", tmp_path / "again"]
    )
    assert result.returncode == 0, result.stderr
    again, then = (
        json.loads((folder / "scores.json").read_text())
        for folder in (tmp_path / "again", stored / "run")
    )
    assert again["overall_score"] == pytest.approx(then["overall_score"])
    assert "wins" in handful.load(stored / "run" / "model", allow=KIND).leaderboard()
