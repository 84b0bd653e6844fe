"""The contract that every kind of predictor keeps."""

import shutil

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import handful
from support import ROOT, class_images, meta_fit, unseen_task, write_config

pytestmark = pytest.mark.slow

SUPPORT, NUMBERS, PILE, _ = unseen_task(ways=3, shots=4, queries=10)
LABELS = np.array(["cat", "=1+1", "é"])[NUMBERS]
NEW = np.concatenate([class_images(500 + label, 20)[-3:] for label in range(3)])
CONVNET = {"resolution": 24, "warmup_episodes": 0, "trainable_stages": 0, "precision": "fp32"}


def instant(encoder, folder):
    return handful.load(encoder=encoder, precision="fp32").fit(SUPPORT, LABELS)


def taught_by_a_pile(encoder, folder):
    return instant(encoder, folder).teach(PILE)


def with_examples_of_no_class(encoder, folder):
    rows = ["path,label,set_aside"]
    for number, (image, label) in enumerate(zip(SUPPORT, LABELS, strict=True)):
        Image.fromarray(image).save(folder / f"{number}.png")
        rows.append(f"{number}.png,,none" if label == "cat" else f"{number}.png,{label},")
    (folder / "labels.csv").write_text("\n".join(rows), "utf-8")
    return handful.load(encoder=encoder, precision="fp32").fit(folder / "labels.csv").teach(PILE)


def meta_trained(encoder, folder):
    learners = [
        {"name": name, "kind": "convnet", "settings": CONVNET | {"layers": layers}}
        for name, layers in (("a", [-1]), ("b", [-3]))
    ]
    model = meta_fit(folder, learners, backend="inline", stackers=["mean"])
    return handful.Model(model).fit(SUPPORT, LABELS)


def tuned(encoder, folder):
    shared = {"encoder": str(encoder), "resolution": 64, "precision": "fp32"}
    kinds = {
        "frozen": {"trainable_stages": 0, "layers": "quarters", "pooling": "std"},
        "tuned": {"warmup_episodes": 0, "batch_size": 8, "resolution": 96},
    }
    learners = [{"name": n, "kind": "pretrained", "settings": shared | s} for n, s in kinds.items()]
    options = {"config": write_config(folder, learners), "backend": "inline", "max_steps": 1}
    return handful.tune(SUPPORT, LABELS, unlabelled=PILE, verbose=False, **options)


def of_the_first_format(encoder, folder):
    return handful.load_predictor(shutil.copytree(ROOT / "tests/stored/1/predictor", folder / "p"))


KINDS = [
    *(instant, taught_by_a_pile, with_examples_of_no_class),
    *(meta_trained, tuned, of_the_first_format),
]


@pytest.fixture(scope="module", params=KINDS, ids=lambda kind: kind.__name__)
def predictor(request, encoder_folder, tmp_path_factory):
    return request.param(encoder_folder, tmp_path_factory.mktemp("kind"))


@pytest.fixture(scope="module")
def images():
    return np.concatenate([PILE[::5], NEW])


def by_itself(predictor, images):
    """A stream teaches nothing."""
    return np.array([answer.probabilities for answer in predictor.explain(iter(images))])


def test_it_is_saved_and_loaded_whole(predictor, images, tmp_path):
    predictor.save(tmp_path / "saved")
    loaded = handful.load_predictor(tmp_path / "saved")
    assert (loaded.examples, loaded.mode) == (predictor.examples, predictor.mode)
    assert loaded.estimate() == predictor.estimate()
    for ours, theirs in zip(predictor.explain(images), loaded.explain(images), strict=True):
        np.testing.assert_allclose(theirs.probabilities, ours.probabilities, atol=1e-4)
        assert theirs.familiarity == pytest.approx(ours.familiarity, abs=1e-4)
    asked = {"unknown": "unknown", "min_familiarity": 0.3}
    assert list(loaded.predict(images, **asked)) == list(predictor.predict(images, **asked))


def test_an_image_gets_the_same_answer_alone_and_in_any_batch(predictor, images):
    together = by_itself(predictor, images)
    alone = np.concatenate([predictor.predict_proba(image) for image in images])
    np.testing.assert_allclose(alone, together, atol=1e-4)
    np.testing.assert_allclose(by_itself(predictor, images[::-1])[::-1], together, atol=1e-4)
    np.testing.assert_allclose(together.sum(axis=1), 1)


@pytest.mark.parametrize(
    "predictor",
    [
        instant,
        *(pytest.param(kind, marks=pytest.mark.exhaustive) for kind in KINDS[1:4]),
        *KINDS[4:],
    ],
    indirect=True,
)
def test_its_export_answers_as_it_does(predictor, images, tmp_path):
    predictor.export(tmp_path / "it.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "it.onnx")
    probabilities, labels = session.run(None, {"pixels": images})
    np.testing.assert_allclose(probabilities, expected := by_itself(predictor, images), atol=1e-4)
    assert list(labels) == list(predictor.classes_[expected.argmax(axis=1)])


def test_bad_input_is_named_and_costs_no_other_answer(predictor, images, tmp_path):
    (broken := tmp_path / "broken.png").write_text("no picture")
    bad, good = predictor.explain([broken, images[0]])
    assert (bad.label, "broken.png" in bad.error) == (None, True)
    assert good.label == predictor.predict(images[0])[0]
    assert predictor.predict_proba([]).shape == (0, 3)
    for wrong, words in (("nowhere", "nowhere does not exist"), ([np.zeros(9)], "is no image")):
        with pytest.raises(handful.HandfulError, match=words):
            predictor.predict(wrong)
