"""A predictor that has been corrected answers as one that was right from the start."""

import shutil

import numpy as np
import pytest
from PIL import Image

import handful
from support import class_images, handful_here, write_class_folders

TINY = "tiny_learners:Tiny"
QUERIES = np.concatenate([class_images(c)[-3:] for c in range(3)])


@pytest.fixture
def model(model_folder):
    return handful.load(model_folder, allow=TINY)


@pytest.fixture
def few(tmp_path):
    return write_class_folders(tmp_path / "few", classes=3, images=3)


def assert_as_fitted(predictor, model, few):
    fresh = model.fit(few)
    assert predictor.classes_.tolist() == fresh.classes_.tolist()
    np.testing.assert_allclose(
        predictor.predict_proba(QUERIES), fresh.predict_proba(QUERIES), atol=1e-4
    )


def test_examples_are_removed_by_content_or_by_a_path_that_is_gone(model, few):
    predictor, pixels = model.fit(few), np.asarray(Image.open(few / "class1/0.png"))
    for name in ("class0/0.png", "class1/0.png"):
        (few / name).unlink()
    assert_as_fitted(predictor.remove([few / "class0/0.png", pixels]), model, few)
    assert len(predictor.examples) == 7


def test_relabelling_and_removing_a_class(model, few):
    predictor = (
        model.fit(few).relabel(few / "class0/1.png", "a longer name").remove(classes="class2")
    )
    (few / "a longer name").mkdir()
    (few / "class0/1.png").rename(few / "a longer name/1.png")
    shutil.rmtree(few / "class2")
    assert_as_fitted(predictor, model, few)


def test_renaming_merges_and_swaps(model, few):
    before = model.fit(few).predict(QUERIES).tolist()
    swap = {"class0": "class1", "class1": "class0"}
    assert model.fit(few).rename(swap).predict(QUERIES).tolist() == [swap.get(c, c) for c in before]
    merged = model.fit(few).rename("class2", "class0")
    (few / "class2").rename(few / "class0/more")
    assert_as_fitted(merged, model, few)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda p: p.remove(QUERIES[0]), "is not an example"),
        (lambda p: p.remove("nowhere.png"), "nowhere.png does not exist"),
        (lambda p: p.remove(classes=["class0", "class1"]), "fewer than two classes"),
        (lambda p: p.rename("clas0", "x"), "Did you mean 'class0'"),
        (lambda p: p.rename("class0", 5), "all names or all numbers"),
        (lambda p: p.rename("class0", " "), "not empty"),
        (lambda p: p.rename("class0"), "a name or a number"),
    ],
)
def test_a_wrong_change_changes_nothing(model, few, change, message):
    predictor = model.fit(few)
    with pytest.raises(handful.HandfulError, match=message):
        change(predictor)
    assert_as_fitted(predictor, model, few)


def test_a_saved_predictor_is_edited_without_its_examples(model, few, tmp_path):
    model.fit(few).save(saved := tmp_path / "saved")
    shutil.rmtree(few)
    edit = "edit", saved, "--allow", TINY
    changes = "--relabel", few / "class0/0.png", "class1", "--remove", few / "class1/1.png"
    assert handful_here(*edit, *changes, "--rename", "class2", "=owl").returncode == 0
    listed = handful_here(*edit).stdout
    rows = dict(line.removeprefix(f"{few}/").split(",") for line in listed.splitlines()[1:])
    assert (len(rows), rows["class0/0.png"], rows["class2/0.png"]) == (8, "class1", "'=owl")
    refused = handful_here(*edit, "--remove", few / "class0/1.png", "--rename", "cat", "dog")
    assert (refused.returncode, handful_here(*edit).stdout) == (2, listed)


def test_a_predictor_of_version_1_can_be_edited(tmp_path):
    from support import ROOT

    predictor = handful.load_predictor(ROOT / "tests/stored/1/predictor", allow=TINY)
    first = predictor.classes_[0].item()
    predictor.rename(first, "renamed").save(tmp_path / "saved")
    assert "renamed" in handful.load_predictor(tmp_path / "saved", allow=TINY).classes_
