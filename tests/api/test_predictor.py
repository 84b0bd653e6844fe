"""The Python interface for one's own photos."""

import pickle
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from torchvision.datasets import ImageFolder
from torchvision.transforms import ToTensor

import handful
from support import class_images, unseen_task

ALLOW = ["tiny_learners:Tiny"]
NAMES = np.array(["007", "NA", "a b", "zèbre", "é"])
SUPPORT, NUMBERS, QUERIES, TRUTH = unseen_task(shots=3)
LABELS = NAMES[NUMBERS]


@pytest.fixture(scope="module")
def model(model_folder):
    return handful.load(model_folder, allow=ALLOW)


@pytest.fixture(scope="module")
def expected(model):
    return model.fit(SUPPORT, LABELS).predict_proba(QUERIES)


def write(folder, images, names):
    paths = [folder / name / f"{place:02}.png" for place, name in enumerate(names)]
    for path, image in zip(paths, images, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    return paths


FORMS = {
    "paths": lambda images, folder: write(folder, images, [""] * len(images)),
    "folder": lambda images, folder: str(write(folder, images, [""] * len(images))[0].parent),
    "pillow": lambda images, _: map(Image.fromarray, images),
    "floats": lambda images, _: images / 255,
    "deep": lambda images, _: images.astype(np.uint16) * 257,
    "tensor": lambda images, _: torch.tensor(images).permute(0, 3, 1, 2) / 255,
    "tensors": lambda images, _: list(torch.tensor(images).permute(0, 3, 1, 2)),
    "dataset": lambda images, _: torch.utils.data.TensorDataset(torch.tensor(images)),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_image_gives_the_same_answers(model, expected, tmp_path, form):
    predictor = model.fit(form(SUPPORT, tmp_path / "support"), LABELS)
    np.testing.assert_allclose(predictor.predict_proba(form(QUERIES, tmp_path / "q")), expected)


def test_every_form_of_labels_gives_the_same_answers(model, expected, tmp_path):
    paths = write(tmp_path / "classes", SUPPORT, LABELS)
    rows = [f'{p.relative_to(tmp_path)};"{name}"' for p, name in zip(paths, LABELS, strict=True)]
    (tmp_path / "mine.csv").write_text("\n".join(["Path;Label", *rows]), encoding="cp1252")
    for support in (
        tmp_path / "classes",
        tmp_path / "mine.csv",
        shutil.make_archive(tmp_path / "packed", "zip", tmp_path / "classes"),
        {name: SUPPORT[name == LABELS] for name in NAMES[::-1]},
        ImageFolder(tmp_path / "classes", ToTensor()),
    ):
        predictor = model.fit(support)
        assert list(predictor.classes_) == list(NAMES)
        np.testing.assert_allclose(predictor.predict_proba(QUERIES), expected, atol=1e-5)


def test_one_image_is_answered_as_in_a_batch(model):
    predictor = model.fit(SUPPORT, LABELS, mode="independent")
    expected = predictor.predict_proba(QUERIES)
    for image in (QUERIES[0], Image.fromarray(QUERIES[0]), torch.tensor(QUERIES[0].T).mT):
        np.testing.assert_allclose(predictor.predict_proba(image), expected[:1], atol=1e-5)
    assert predictor.predict_proba([]).shape == (0, 5)


@pytest.mark.parametrize("sizes", [(1, 1), (1, 60), (2, 1, 30)])
@pytest.mark.parametrize("mode", ["independent", "joint", "balanced"])
def test_two_classes_one_image_and_uneven_classes_work(model, sizes, mode):
    images = [class_images(700 + c, size + 10, noise=25) for c, size in enumerate(sizes)]
    predictor = model.fit({10 * c: held[10:] for c, held in enumerate(images)}, mode=mode)
    answers = predictor.predict(np.concatenate([held[:10] for held in images]))
    assert np.mean(answers == 10 * np.arange(len(sizes)).repeat(10)) > 0.9


def test_a_saved_predictor_needs_no_images_and_can_grow(model, expected, tmp_path):
    early = (NUMBERS < 3) & (np.arange(len(NUMBERS)) % 3 > 0)
    model.fit(write(tmp_path / "gone", SUPPORT[early], LABELS[early]), LABELS[early]).save(
        tmp_path / "p"
    )
    shutil.rmtree(tmp_path / "gone")
    moved = (tmp_path / "p").rename(tmp_path / "moved")
    handful.load_predictor(moved, allow=ALLOW).add(SUPPORT[~early], LABELS[~early]).save(moved)
    grown = handful.load_predictor(moved, allow=ALLOW)
    np.testing.assert_allclose(grown.predict_proba(QUERIES), expected, atol=1e-5)
    with pytest.raises(handful.HandfulError, match="--allow"):
        handful.load_predictor(moved)


def test_a_corrupt_image_is_named_keeps_its_row_and_gets_no_class(model, tmp_path, caplog):
    paths = write(tmp_path, QUERIES, [""] * len(QUERIES))
    paths[1].write_bytes(paths[1].read_bytes()[:80])
    predictor = model.fit([*SUPPORT, paths[1]], [*LABELS, "NA"])
    rows = predictor.predict_proba(paths)
    assert np.isnan(rows[1]).all()
    expected = model.fit(SUPPORT, LABELS).predict_proba(np.delete(QUERIES, 1, 0))
    np.testing.assert_allclose(np.delete(rows, 1, 0), expected, atol=1e-5)
    assert predictor.predict(paths)[1] is None
    assert str(paths[1]) in caplog.text
    with pytest.raises(handful.HandfulError, match="'lost' has no readable image"):
        predictor.add([paths[1]], ["lost"])


def test_repeated_examples_count_once(model, expected):
    predictor = model.fit(SUPPORT, LABELS).add(SUPPORT[:7], LABELS[:7])
    np.testing.assert_allclose(predictor.predict_proba(QUERIES), expected, atol=1e-5)
    assert [a.is_example for a in predictor.explain([SUPPORT[0], QUERIES[0]])] == [True, False]


def test_floats_that_overshoot_a_little_are_not_taken_for_black(model, expected):
    floats = np.where(QUERIES == 255, 1.05, np.where(QUERIES == 0, -0.05, QUERIES / 255))
    assert floats.max() > 1
    np.testing.assert_allclose(model.fit(SUPPORT, LABELS).predict_proba(floats), expected)


def test_a_huge_class_is_cut_down_and_a_small_one_is_not(model, monkeypatch, caplog):
    monkeypatch.setattr("handful.sorting.predictor.support.MOST_EXAMPLES", 30)
    predictor = model.fit({"many": class_images(1, 200), "few": class_images(2, 4)})
    assert "at most 26 of each class" in caplog.text
    assert list(predictor.predict(class_images(2, 4))) == ["few"] * 4


def test_top_classes_and_nearest_examples(model):
    expected = model.fit(SUPPORT, LABELS).predict_proba(QUERIES[:1])
    answers = list(model.fit(SUPPORT, LABELS).explain([SUPPORT[4], QUERIES[0]], top=2, nearest=3))
    assert answers[0].nearest[0] == "image 4"
    assert [name for name, _ in answers[1].top] == list(NAMES[np.argsort(-expected[0])[:2]])


@pytest.mark.parametrize(
    ("noise", "shots", "mode"),
    [(45, 1, "independent"), (45, 5, "independent"), (45, 5, "auto"), (90, 12, "auto")],
)
def test_confidence_matches_accuracy_also_in_a_harder_domain(model, noise, shots, mode):
    gaps = []
    for first in range(600, 660, 5):
        images = np.stack([class_images(first + c, shots + 20, noise) for c in range(5)])
        predictor = model.fit(dict(enumerate(images[:, :shots])), mode=mode)
        rows = predictor.predict_proba(np.concatenate(images[:, shots:]))
        gaps.append(np.mean(rows.max(axis=1) - (rows.argmax(axis=1) == np.arange(5).repeat(20))))
    assert abs(np.mean(gaps)) < 0.05


def test_images_of_other_classes_are_unfamiliar_and_can_be_called_unknown(model):
    images = np.stack([class_images(800 + c, 45, noise=30) for c in range(8)])
    predictor, queries = model.fit(dict(enumerate(images[:4, :5]))), np.concatenate(images[:, 5:])
    known = np.arange(len(queries)) < 160
    assert (
        roc_auc_score(known, [answer.familiarity for answer in predictor.explain(queries)]) > 0.97
    )
    rejected = predictor.predict(queries, unknown=-1) == -1
    assert rejected[known].mean() < 0.25 < 0.9 < rejected[~known].mean()


def test_the_classifier_works_with_scikit_learn(model, model_folder, tmp_path):
    paths = np.array(list(map(str, write(tmp_path, QUERIES, NAMES[TRUTH]))))
    scores = [
        cross_val_score(clone(handful.FewShotClassifier(source, allow=ALLOW)), images, TRUTH, cv=3)
        for source, images in ((model, QUERIES), (model_folder, paths))
    ]
    assert list(scores[0]) == list(scores[1])
    assert scores[0].mean() > 0.8
    fitted = handful.FewShotClassifier(model).fit(SUPPORT, LABELS)
    assert list(pickle.loads(pickle.dumps(fitted)).predict(QUERIES)) == list(
        fitted.predict(QUERIES)
    )


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda m: m.fit(SUPPORT), "need labels"),
        (lambda m: m.fit(SUPPORT, LABELS[1:]), "15 images but 14 labels"),
        (lambda m: m.fit(SUPPORT, ["a"] * 15), "two classes or more"),
        (lambda m: m.fit(SUPPORT[:2], ["1", 1]), "all names or all numbers"),
        (lambda m: m.fit(SUPPORT / 64 - 2, LABELS), "no normalisation"),
        (lambda m: m.fit("nowhere"), "nowhere does not exist"),
        (lambda m: m.fit(SUPPORT, LABELS, mode="balance"), "Did you mean 'balanced'"),
        (lambda m: m.fit(SUPPORT, LABELS).predict(QUERIES, unknown="NA"), "already named"),
        (lambda m: m.fit(SUPPORT, LABELS).predict([np.zeros(9)]), "is no image"),
        (lambda m: m.fit(SUPPORT, LABELS).export("never.onnx"), "a learner of your own"),
        (lambda m: handful.MetaLearner(time_limit=-1).meta_fit("x"), "positive number"),
        (lambda m: handful.MetaLearner(max_steps=2.5).meta_fit("x"), "whole number"),
        (lambda m: handful.FewShotClassifier(m).fit(np.ones((4, 9)), [0, 1] * 2), "not rows"),
    ],
)
def test_a_mistake_names_its_cause(model, call, words):
    with pytest.raises(handful.HandfulError, match=words):
        call(model)
