"""A predictor reads all its deep images by one range, which it keeps."""

import json

import numpy as np
import onnxruntime
import pytest
import tifffile
from PIL import Image

import handful
from support import ROOT, handful_here, tiny, write_class_folders, write_config

TINY = "tiny_learners:Tiny"


def frames(kelvin, count, seed):
    """Only their temperature tells these classes apart, so scaling each alone would lose it."""
    values = np.random.default_rng(seed).normal(300, 1, (count, 16, 16)).astype(np.float32)
    values[:, :8] += kelvin - 300
    return values


FEW = {"cool": frames(310, 4, 0), "warm": frames(340, 4, 1)}
NEW, TRUTH = np.concatenate([frames(310, 5, 2), frames(340, 5, 3)]), ["cool"] * 5 + ["warm"] * 5


@pytest.fixture(scope="module")
def model(encoder_folder):
    return handful.load(encoder=encoder_folder, precision="fp32")


@pytest.mark.slow
def test_the_range_of_the_examples_is_saved_and_exported(model, tmp_path):
    predictor = model.fit(FEW)
    ((black, white),) = predictor.pixel_ranges
    assert (295 < black < 299, 341 < white < 345) == (True, True)
    predictor.add({"hot": frames(400, 2, 4)}).save(tmp_path / "saved")
    loaded = handful.load_predictor(tmp_path / "saved")
    for number, frame in enumerate(NEW):
        tifffile.imwrite(tmp_path / f"{number}.tif", frame)
    assert list(loaded.predict(tmp_path)) == TRUTH

    loaded.export(tmp_path / "p.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "p.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["pixel_ranges"]) == [
        [black, white]
    ]
    pixels = np.rint(255 * (NEW[..., None] - black) / (white - black)).clip(0, 255).repeat(3, 3)
    exported = session.run(None, {"pixels": pixels.astype(np.uint8)})[0]
    np.testing.assert_allclose(exported, loaded.predict_proba(NEW), atol=2e-3)


def test_the_user_can_set_the_range_and_is_warned_of_a_bad_one(model, caplog):
    assert model.fit(FEW, pixel_range=(280, 350)).pixel_ranges == [(280, 350)]
    assert not caplog.text
    model.fit(FEW, pixel_range=(280, 350)).predict(NEW - 273)
    assert "10 of 10 images come out blank, such as image 0" in caplog.text
    model.fit(FEW).predict(NEW[:1].repeat(4, 0))
    assert "All 4 images come out alike" in caplog.text
    with pytest.raises(handful.HandfulError, match="value of black and then a higher one"):
        model.fit(FEW, pixel_range=(5, 5))


def test_tune_keeps_the_range_too(tmp_path):
    options = {"config": write_config(tmp_path, [tiny("one")]), "max_steps": 2, "verbose": False}
    handful.tune(FEW, out=tmp_path / "out", backend="inline", pixel_range=(290, 350), **options)
    assert handful.load_predictor(tmp_path / "out", allow=TINY).pixel_ranges == [(290, 350)]


def test_a_predictor_of_format_1_keeps_its_rule_when_it_is_saved_again(tmp_path):
    handful.load_predictor(ROOT / "tests/stored/1/predictor").add(FEW).save(tmp_path / "again")
    predictor = handful.load_predictor(tmp_path / "again")
    as_bytes = np.rint(3 * NEW * (255 / 4095)).astype(np.uint8)
    np.testing.assert_allclose(predictor.predict_proba(3 * NEW), predictor.predict_proba(as_bytes))
    assert predictor.pixel_ranges == []


def test_stacks_get_one_message_and_the_chosen_page_is_remembered(model_folder, tmp_path):
    for png in write_class_folders(tmp_path / "few", 2, 3).rglob("*.png"):
        picture = np.asarray(Image.open(png))[..., 0]
        tifffile.imwrite(png, np.stack([0 * picture] * 4 + [picture]))
    flags = "predict", "few", "--allow", TINY
    fitting = *flags, "--model", model_folder, "--support=few", "--save=saved"
    result = handful_here(*fitting, cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "--page 1 to 5" in result.stderr
    first = handful_here(*fitting, "--page=5", cwd=tmp_path).stdout
    assert first.count(",class0,") == first.count(",class1,") == 3
    assert handful_here(*flags, "--predictor=saved", cwd=tmp_path).stdout == first
