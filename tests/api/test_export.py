"""ONNX files, run by onnxruntime."""

import json
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import handful
from handful.model.model import MetaModel
from support import meta_fit, source, unseen_task

SUPPORT, NUMBERS, QUERIES, _ = unseen_task(shots=3)
LABELS = np.array(["a", "b", "c", "d", "é"])[NUMBERS]


def assert_agrees(path, predictor):
    session = onnxruntime.InferenceSession(path)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == list("abcdé")
    wide = np.stack([np.asarray(Image.fromarray(x).resize((50, 37))) for x in QUERIES[:3]])
    for pixels, tolerance in ((QUERIES, 1e-3), (QUERIES[:1], 1e-3), (wide, 0.03)):
        probabilities, labels = session.run(None, {"pixels": pixels})
        np.testing.assert_allclose(probabilities, predictor.predict_proba(pixels), atol=tolerance)
        assert list(labels) == list(predictor.classes_[probabilities.argmax(axis=1)])


def test_an_untrained_encoder_exports(encoder_folder, tmp_path):
    predictor = handful.load(encoder=encoder_folder, precision="fp32").fit(SUPPORT, LABELS)
    predictor.export(tmp_path / "one.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["one.onnx"]
    assert_agrees(tmp_path / "one.onnx", predictor)


@pytest.mark.parametrize("kind", ["joined", "greedy"])
def test_a_stacker_is_refused_and_the_next_best_is_offered_with_its_cost(tmp_path, kind):
    settings = {"resolution": 24, "warmup_episodes": 0, "trainable_stages": 0, "precision": "fp32"}
    learners = [{"name": name, "kind": "convnet", "settings": settings} for name in "ab"]
    learners[1]["settings"] = settings | {"layers": [-3, -2]}
    data = replace(source(), new_domains=True)  # So that the joined features win.
    fitted = meta_fit(tmp_path, learners, data, backend="inline", stackers=["joined"], max_steps=12)
    head = fitted.portable.head if kind == "joined" else None
    portable = replace(fitted.portable, kind=kind, head=head)
    fitted = MetaModel(fitted.members, {"independent": portable}, {}, portable)
    rows = [{"name": "glm", "accuracy": 0.9999}, {"name": kind, "accuracy": 0.5}]
    history = {"decisions": {"independent": {"leaderboard": rows}}}
    state = {"weights": np.ones(6), "bias": np.zeros(1)}
    stacker = replace(fitted.portable, kind="glm", state=state, head=None)
    stacked = MetaModel(fitted.members, {"independent": stacker}, history, fitted.portable)

    predictor = handful.Model(stacked).fit(SUPPORT, LABELS)
    with pytest.raises(
        handful.HandfulError, match=rf"glm, cannot.* {kind}, .* 50.00% against 99.99%"
    ):
        predictor.export(tmp_path / "next.onnx")
    predictor.export(tmp_path / "next.onnx", fallback=True)
    assert_agrees(tmp_path / "next.onnx", handful.Model(fitted).fit(SUPPORT, LABELS))
