"""Items, and the views of them that members get."""

import pickle
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import handful
from handful.model.member import View
from handful.model.model import FeatureCache
from handful.model.storage import load_model
from handful.sorting.images import items
from support import ROOT, class_images, python_command, run, unseen_task

ALLOW = ["tiny_learners:Tiny"]


@pytest.fixture
def photos(tmp_path):
    """Two large ones that differ by a speck, which no small view shows."""
    (tmp_path / "photos").mkdir()
    pixels = class_images(0, 1, side=1600)[0]
    Image.fromarray(pixels).save(tmp_path / "photos" / "clean.bmp")
    pixels[900, 900] += 3
    Image.fromarray(pixels).save(tmp_path / "photos" / "speck.bmp")
    return tmp_path / "photos"


def test_an_item_is_read_at_full_size_by_another_process(photos, tmp_path):
    sources = [photos / "clean.bmp", shutil.make_archive(tmp_path / "packed", "zip", photos)]
    sent = [item.identified() for item in items.items_of([*sources, np.ones((5, 7), np.uint16)])]
    (tmp_path / "sent").write_bytes(pickle.dumps(sent))
    code = """import pickle
for item in pickle.load(open(sys.argv[1], "rb")):
    print(item.identified().digest, *item.open().size)"""
    sizes = ["1600 1600"] * 3 + ["7 5"]
    assert run(python_command(code, tmp_path / "sent")).stdout.splitlines() == [
        f"{item.digest} {size}" for item, size in zip(sent, sizes, strict=True)
    ]
    assert sent[0].digest == sent[1].digest != sent[2].digest


@pytest.mark.parametrize("form", [str, Image.open], ids=["files", "pixels"])
def test_photos_that_differ_by_a_speck_are_two_images(photos, model_folder, form):
    model = handful.load(model_folder, allow=ALLOW)
    clean, speck = (form(photos / name) for name in ("clean.bmp", "speck.bmp"))
    predictor = model.fit([clean, class_images(1)[0]], ["good", "other"])
    assert [answer.is_example for answer in predictor.explain([clean, speck])] == [True, False]
    labels = [label for _, label in predictor.add([speck], ["faulty"]).examples]
    assert labels == ["good", "other", "faulty"]


def test_each_member_gets_its_own_view_from_one_reading(
    photos, model_folder, tmp_path, monkeypatch
):
    model = load_model(model_folder, ALLOW)
    members = {**model.members, "red": replace(model.members["red"], view=View(1600))}
    handful.Model(replace(model, members=members)).fit(*unseen_task()[:2]).save(tmp_path / "saved")
    predictor = handful.load_predictor(tmp_path / "saved", allow=ALLOW)
    shown, reads, compute, read = {}, [], FeatureCache._compute, items.read_image

    def noting(cache, pixels, shared):
        shown[cache._name] = pixels
        return compute(cache, pixels, shared)

    monkeypatch.setattr(FeatureCache, "_compute", noting)
    monkeypatch.setattr(items, "read_image", lambda *given: reads.append(given) or read(*given))
    predictor.predict(photos)
    assert (shown["red"].shape, shown["rest"].shape[1:]) == ((2, 1600, 1600, 3), (16, 16, 3))
    assert (len(reads), (shown["red"][0] != shown["red"][1]).any()) == (2, True)


@pytest.mark.parametrize("version", ["1", "2"])
def test_examples_whose_source_was_not_recorded_are_still_known(version):
    predictor = handful.load_predictor(ROOT / "tests/stored" / version / "predictor")
    with np.load(ROOT / "tests/stored" / version / "images.npz") as images:
        example, other = images["support"][0], images["queries"][0]
    assert [answer.is_example for answer in predictor.explain([example, other])] == [True, False]
    assert predictor.add([example], ["new"]).examples[0][1] == "new"
    assert "new" not in predictor.remove(example).classes_


def test_such_an_example_keeps_its_fold_when_it_is_given_again(monkeypatch):
    monkeypatch.syspath_prepend(stored := ROOT / "tests/stored/2")
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    predictor = handful.load_predictor(stored / "tuned", allow="stored_learner:Corners")
    with np.load(stored / "images.npz") as images:
        example, label = images["support"][0], predictor.examples[0][1]
    predictor.remove(example).add([example], [label])
    assert set(predictor._support.keys) == set(predictor._support.folds)
    del sys.modules["stored_learner"]
