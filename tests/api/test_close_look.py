"""Predictors that look closely at whole frames, through Python and the command line."""

import csv
import io
import json

import numpy as np
import onnxruntime
import pytest
from PIL import Image, ImageDraw

import handful
from frames import frame, frames, write_frames
from handful.methods.learners.patches import PatchEncoder
from support import handful_here, write_config

pytestmark = pytest.mark.slow

GOOD, NEW = frames(0, 12), frames(100, 12)
RUSTY, MOULDY, INKY = (frames(200 + 20 * n, 6, x) for n, x in enumerate(["rust", "mould", "ink"]))
FEW = {"plain": GOOD[:4], "rust": RUSTY[:4], "mould": MOULDY[:4]}


@pytest.fixture(scope="module")
def model(encoder_folder):
    return handful.load(encoder=encoder_folder, precision="fp32")


@pytest.fixture(scope="module")
def inspector(model):
    return model.fit({"good": GOOD})


@pytest.fixture(scope="module")
def sorter(model):
    return model.fit(FEW, mode="independent")


@pytest.fixture
def looked_at(monkeypatch):
    """The frames that have been embedded closely."""
    seen, coresets = [], PatchEncoder.coresets
    monkeypatch.setattr(PatchEncoder, "coresets", lambda s, x: seen.extend(x) or coresets(s, x))
    return seen


def novelty(predictor, images):
    return np.array([answer.novelty for answer in predictor.explain(images)])


def test_small_marks_call_for_a_close_look_and_are_told_apart(sorter):
    assert (sorter.look, sorter.normal) == ("close", None)
    answers = sorter.predict([*NEW[:2], *RUSTY[4:], *MOULDY[4:]])
    assert list(answers) == ["plain"] * 2 + ["rust"] * 2 + ["mould"] * 2


def test_crops_and_easy_frames_are_not_looked_at_closely_unless_asked(model, looked_at):
    small = {name: [image.resize((64, 64)) for image in own] for name, own in FEW.items()}
    colours = {"red": (255, 0, 0), "blue": (0, 0, 255)}
    easy = {
        name: [Image.blend(x, Image.new("RGB", x.size, colour), 0.5) for x in frames(300, 15)]
        for name, colour in colours.items()
    }
    fits = model.fit(small), model.fit(easy), model.fit(FEW, look="whole")
    assert ({own.look for own in fits}, looked_at) == ({"whole"}, [])
    assert model.fit(small, look="close").look == "close"
    with pytest.raises(handful.HandfulError, match="Only a close look"):
        fits[0].heat_map(NEW[0])


def test_one_class_flags_whatever_is_unlike_it(inspector):
    assert (inspector.normal, list(inspector.classes_)) == ("good", ["good"])
    assert set(inspector.predict([*RUSTY[:3], *INKY[:3]])) == {"unknown"}
    assert list(inspector.predict(NEW)).count("good") >= 9
    assert novelty(inspector, RUSTY[:3]).min() > novelty(inspector, NEW[:6]).max() > 0
    with pytest.raises(handful.HandfulError, match="1% takes 99 examples of it, and there are 12"):
        inspector.predict(NEW, min_familiarity=0.01)


def test_faults_that_are_added_get_their_name_and_others_are_still_flagged(inspector, tmp_path):
    inspector.save(tmp_path / "saved")
    loaded = handful.load_predictor(tmp_path / "saved")
    np.testing.assert_allclose(novelty(loaded, NEW[:2]), novelty(inspector, NEW[:2]), rtol=1e-4)
    loaded.add({"rust": RUSTY[:3]}).rename("good", "sound")
    assert loaded.normal == "sound"
    assert list(loaded.predict(RUSTY[3:])) == ["rust"] * 3
    assert set(loaded.predict(INKY[:3])) == {"unknown"}
    assert loaded.estimate().recall["rust"] == 1
    with pytest.raises(handful.HandfulError, match="leave no sound"):
        loaded.remove(classes=["sound"])
    assert list(loaded.remove(classes=["rust"]).predict(RUSTY[:1])) == ["unknown"]


def test_many_good_examples_and_a_few_faults_are_an_inspection_too(model):
    predictor = model.fit({"good": GOOD, "rust": RUSTY[:2]})
    assert predictor.normal == "good"
    assert predictor.review(NEW[:2]).summary.startswith("There are too few examples of rust")


@pytest.mark.parametrize("size", [(260, 250), (900, 250), (9000, 120)])
def test_a_heat_map_shows_where_the_mark_is(inspector, sorter, size):
    for predictor in (inspector, sorter)[: 1 + (size[0] < 1000)]:
        heat = predictor.heat_map(frame(400, "rust", size, at=(0.8, 0.3)))
        row, column = np.unravel_index(heat.argmax(), heat.shape)
        assert heat.max() == pytest.approx(1)
        assert np.abs([row + 0.5, column + 0.5] - np.multiply((0.3, 0.8), heat.shape)).max() < 1.5


def test_a_pile_teaches_a_close_look_which_then_saves_and_takes_more_examples(model, tmp_path):
    taught = model.fit(FEW, mode="independent").teach([*NEW, *RUSTY[4:], *frames(500, 6, "mould")])
    taught.save(tmp_path / "saved")
    loaded, asked = handful.load_predictor(tmp_path / "saved"), [frame(600), frame(601, "rust")]
    np.testing.assert_allclose(loaded.predict_proba(asked), taught.predict_proba(asked), atol=1e-5)
    loaded.remove(GOOD[0]).add({"ink": INKY[:4]}).save(tmp_path / "saved")
    assert list(handful.load_predictor(tmp_path / "saved").predict(INKY[4:])) == ["ink"] * 2


def test_a_new_label_embeds_nothing_again(model, tmp_path, monkeypatch, looked_at):
    monkeypatch.setenv("HANDFUL_CACHE", str(tmp_path))
    model.fit(FEW, look="close").predict(NEW[:3])
    count = len(looked_at)
    model.fit(FEW | {"plain": GOOD[:3], "ink": GOOD[3:4]}, look="close").predict(NEW[:3])
    assert count == len(looked_at) == 15


def crop(seed, elongation):
    height = 40 + seed % 9
    image = Image.new("L", (round(height * elongation), height), 220)
    ImageDraw.Draw(image).ellipse((0, 0, *image.size), 60 + seed * 37 % 60)
    return image


def shapes(first):
    kinds = {"round": 1, "oval": 2, "rod": 4}
    return {name: [crop(first + n, own) for n in range(5)] for name, own in kinds.items()}


def test_crops_that_differ_only_in_shape_are_told_apart(model):
    predictor = model.fit(shapes(0))
    assert predictor.look == "whole"
    assert all(set(predictor.predict(own)) == {name} for name, own in shapes(50).items())


def test_a_few_pixels_of_size_are_no_evidence(model):
    own = {name: frames(20 * n, 5, size=(100, 100 + 3 * n)) for n, name in enumerate("ab")}
    assert len(model.fit(own)._model.members) == 1


def test_the_command_inspects_from_a_flat_folder_and_is_audited(encoder_folder, tmp_path):
    write_frames(tmp_path / "sound", GOOD)
    write_frames(write_frames(tmp_path / "pile", NEW[:6]), RUSTY[:3], "rusty")

    def run(*arguments):
        return handful_here(*arguments, "--encoder", encoder_folder, cwd=tmp_path)

    done = run("predict", "pile", "--support", "sound", "--report", "report.html")
    rows = list(csv.DictReader(io.StringIO(done.stdout)))
    assert [row["label"] for row in rows[6:]] == ["unknown"] * 3
    assert min(float(row["novelty"]) for row in rows[6:]) > float(rows[0]["novelty"])
    assert "Looking closely" in done.stderr
    assert "tinted where its answer was decided" in (tmp_path / "report.html").read_text()

    write_frames(tmp_path / "test" / "rust", RUSTY[:2])
    write_frames(tmp_path / "test" / "sound", NEW[:2])
    scores = json.loads(run("evaluate", "test", "--support", "sound", "--json").stdout)
    assert scores["recall"]["unknown"] == 1

    run("suggest", "pile", "--support", "sound", "--audit", "9", "--out", "audit.csv")
    table = list(csv.DictReader((tmp_path / "audit.csv").read_text("utf-8-sig").splitlines()))
    with open(tmp_path / "audit.csv", "w", newline="") as file:
        (writer := csv.DictWriter(file, list(table[0]))).writeheader()
        writer.writerows(x | {"label": "rust" if "rusty" in x["path"] else "sound"} for x in table)
    found = json.loads(run("predict", "pile", "--support", "audit.csv", "--json").stdout)
    assert found["estimate"]["checks"] == 9
    assert found["estimate"]["recall"]["rust"] == 1


def test_too_few_good_examples_are_refused_before_any_is_embedded(tmp_path):
    write_frames(tmp_path / "few" / "good", GOOD[:5])
    done = handful_here("predict", "few", "--support", "few", "--encoder", "none", cwd=tmp_path)
    assert done.returncode
    assert "10% takes 9 examples of it, and there are 5" in done.stderr


def test_tune_weighs_a_close_look_beside_what_it_trains(encoder_folder, tmp_path):
    settings = {"encoder": str(encoder_folder), "resolution": 64, "precision": "fp32"}
    learners = [
        {"name": name, "kind": "pretrained", "settings": settings | {"trainable_stages": stages}}
        for name, stages in (("frozen", 0), ("tuned", 1))
    ]
    how = {"config": write_config(tmp_path, learners), "backend": "inline", "max_steps": 2}
    handful.tune(FEW, out=tmp_path / "tuned", time_limit=120, verbose=False, **how)
    tuned = handful.load_predictor(tmp_path / "tuned")
    assert tuned.look == "close"
    assert list(tuned.predict([NEW[0], RUSTY[5], MOULDY[5]])) == ["plain", "rust", "mould"]
    assert handful.tune({"good": GOOD}, time_limit=120, **how).normal == "good"


def test_an_inspection_exports_with_its_threshold_for_frames_of_any_size(model, tmp_path):
    faults = [frame(n, "rust", at=(0.5, 0.5)) for n in range(200, 203)]
    predictor = model.fit(
        [*faults, *GOOD], ["rust"] * 3 + ["good"] * 12, boxes={"image 1": [(120, 115, 20, 20)]}
    )
    predictor.export(tmp_path / "one.onnx", min_familiarity=0.2)
    session = onnxruntime.InferenceSession(tmp_path / "one.onnx")
    strips = [frame(700, mark, (9000, 120)) for mark in (None, "ink")]
    for images in ([*NEW[:4], RUSTY[4], INKY[0]], strips, [frame(701, "rust", (90, 300))]):
        _, labels, novelties = session.run(None, {"pixels": np.stack(images)})
        assert list(labels) == list(predictor.predict(images, min_familiarity=0.2))
        np.testing.assert_allclose(novelties, novelty(predictor, images), rtol=0.03)


@pytest.mark.exhaustive
def test_a_close_look_exports_beside_squares_and_the_outline(model, tmp_path):
    predictor = model.fit(shapes(0), look="close", mode="independent")
    assert len(predictor._model.members) == 3
    predictor.export(tmp_path / "one.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "one.onnx")
    for image in (crop(60, 1.4), crop(61, 3)):
        found = session.run(None, {"pixels": np.stack([image.convert("RGB")] * 3)})[0]
        np.testing.assert_allclose(found, predictor.predict_proba([image] * 3), atol=0.03)


def saved_again(images, times):
    def copy(image, quality):
        image.save(file := io.BytesIO(), "JPEG", quality=quality)
        return Image.open(file)

    return [copy(image, 99 - turn) for image in images for turn in range(times)]


def test_copies_make_no_class_normal_and_no_background(model, sorter):
    copied = model.fit(FEW | {"rust": [*FEW["rust"], *saved_again(FEW["rust"], 3)]}, look="close")
    labels = {copied._support.label_of[key] for key in copied._support.background.frames}
    assert (copied.normal, labels) == (None, {"plain"})
    asked = [*NEW[:2], *RUSTY[4:], *MOULDY[4:]]
    assert list(copied.predict(asked)) == list(sorter.predict(asked))


def test_many_faults_beside_a_few_good_parts_are_not_normal(model):
    assert model.fit({"good": GOOD[:3], "rust": frames(800, 10, "rust")}).normal is None


def test_copies_of_good_parts_do_not_vouch_for_each_other(model):
    predictor = model.fit({"good": [*GOOD, *saved_again(GOOD, 1)]})
    assert list(predictor.predict(NEW)).count("good") >= 9
    assert len(predictor._support.background.frames) <= len(GOOD)
