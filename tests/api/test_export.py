"""ONNX files, run by onnxruntime."""

import json
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper
from PIL import Image

import handful
from handful.core.arrays import log_softmax, one_hot
from handful.methods.ensemble.stackers import STACKERS, pair_rows
from handful.methods.heads.readout import MetricSettings, fit_metrics
from handful.sorting.exporting.resize import add_squeezing
from handful.sorting.images.items import items_of
from handful.sorting.images.reading import read_item
from support import leaderboard_of, meta_fit, source, tiny, unseen_task

pytestmark = pytest.mark.slow

SUPPORT, NUMBERS, QUERIES, _ = unseen_task(shots=3)
LABELS = np.array(["a", "b", "c", "d", "é"])[NUMBERS]


def assert_agrees(path, predictor):
    session = onnxruntime.InferenceSession(path)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == list("abcdé")
    wide = np.stack([np.asarray(Image.fromarray(x).resize((50, 37))) for x in QUERIES[:3]])
    for pixels in (QUERIES, QUERIES[:1], wide):
        probabilities, labels = session.run(None, {"pixels": pixels})
        each_alone = [answer.probabilities for answer in predictor.explain(iter(pixels))]
        np.testing.assert_allclose(probabilities, each_alone, atol=1e-3)
        assert list(labels) == list(predictor.classes_[probabilities.argmax(axis=1)])


@pytest.mark.parametrize("sides", [[16], [224], [100, 300]])
def test_the_graph_resizes_as_the_reader_does_to_the_last_level(sides):
    pixels = helper.make_tensor_value_info("pixels", TensorProto.UINT8, ["n", "h", "w", 3])
    squares = [helper.make_empty_tensor_value_info(f"squeezed_{side}") for side in sides]
    graph = helper.make_graph([], "squeezing", [pixels], squares)
    graph.node.extend(add_squeezing(graph, sides))
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for size in [(300, 200), (224, 224), (2, 7), (448, 160), (1001, 897), (1351, 1400)]:
        smooth = np.asarray(Image.fromarray(QUERIES[0]).resize(size, Image.Resampling.BICUBIC))
        noise = np.random.default_rng(0).integers(0, 256, smooth.shape, np.uint8)
        results = session.run(None, {"pixels": np.stack([smooth, noise])})
        for place, item in enumerate(items_of([smooth, noise], max(sides))):
            _, views = read_item(item, sides[0], sides)
            for side, result in zip(sides, results, strict=True):
                np.testing.assert_array_equal(result[place].transpose(1, 2, 0), views[side])


@pytest.mark.exhaustive
def test_an_untrained_encoder_exports(encoder_folder, tmp_path):
    predictor = handful.load(encoder=encoder_folder, precision="fp32").fit(SUPPORT, LABELS)
    predictor.export(tmp_path / "one.onnx")
    assert sorted(path.name for path in tmp_path.iterdir()) == [".one.onnx.handful", "one.onnx"]
    assert_agrees(tmp_path / "one.onnx", predictor)


CONVNET = {"resolution": 24, "warmup_episodes": 0, "trainable_stages": 0, "precision": "fp32"}
PAIR = [
    {"name": "a", "kind": "convnet", "settings": CONVNET},
    {"name": "b", "kind": "convnet", "settings": CONVNET | {"layers": [-3, -2]}},
]


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """Two built-in members, whose parts each task weighs. The second then gets a metric."""
    data, folder = replace(source(), new_domains=True), tmp_path_factory.mktemp("pair")
    model = meta_fit(folder, PAIR, data, backend="inline", stackers=["joined"], max_steps=12)
    features, member = model.features(SUPPORT)["b"], model.members["b"]
    metric = fit_metrics(features, NUMBERS)(MetricSettings(emphasis=0.6))
    member = replace(member, readout=replace(member.readout, metric=metric))
    return replace(model, members={**model.members, "b": member})


@pytest.mark.parametrize(
    "kind",
    [
        "weighed",
        "greedy",
        "gbm",
        *(
            pytest.param(own, marks=pytest.mark.exhaustive)
            for own in ("joined", *STACKERS)
            if own != "gbm"
        ),
    ],
)
def test_every_kind_of_winner_exports(pair, tmp_path, kind):
    winner = pair.winners["independent"]
    if kind in ("joined", "greedy"):
        winner = replace(winner, state={"weights": np.array([0.7, 0.3])})
    elif kind in STACKERS:
        random = np.random.default_rng(0)
        targets = one_hot(random.integers(5, size=400), 5)
        rows = pair_rows(log_softmax(3 * targets + 2 * random.normal(size=(2, *targets.shape))))
        winner = replace(winner, state=STACKERS[kind].fit(rows, targets.ravel(), 0))
    if kind != "weighed":
        head = winner.head if kind == "joined" else None
        winner = replace(winner, kind=kind, head=head, priors=(), scale=1.0)
    predictor = handful.Model(replace(pair, winners={"independent": winner})).fit(SUPPORT, LABELS)
    predictor.export(tmp_path / "winner.onnx")
    assert_agrees(tmp_path / "winner.onnx", predictor)


def test_a_winner_with_one_s_own_learner_is_refused_and_the_next_best_is_offered(tmp_path):
    model = meta_fit(tmp_path, [PAIR[0], tiny("own")], backend="inline", stackers=[])
    scores = [f"{leaderboard_of(model)[name]['accuracy']:.2%}" for name in ("a", "own")]
    predictor = handful.Model(model).fit(SUPPORT, LABELS)
    with pytest.raises(
        handful.HandfulError, match="own, cannot.* a, .* {} against {}".format(*scores)
    ):
        predictor.export(tmp_path / "next.onnx")
    predictor.export(tmp_path / "next.onnx", fallback=True)
    next_best = replace(model, winners={"independent": model.portable})
    assert_agrees(tmp_path / "next.onnx", handful.Model(next_best).fit(SUPPORT, LABELS))
