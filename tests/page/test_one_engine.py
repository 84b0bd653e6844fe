"""The page, `predict` and every export give the same answers."""

import csv
import io

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import handful
from support import class_images, handful_here

pytestmark = pytest.mark.slow

OPEN_OR_SKIPPED = ["", ""], ["", "skipped"]


def test_they_agree_on_every_image_of_a_pile(start, visit, pile, encoder_folder):
    here, rows = pile.parent, ["path,label,set_aside"]
    for class_id, cells in enumerate(["A,", "B,", "C,", ",none"]):  # More than a draft takes.
        for number, image in enumerate(class_images(class_id, 160, noise=40)):
            Image.fromarray(image).save(pile / f"{class_id}-{number}.png")
            rows += [f"pile/{class_id}-{number}.png,{cells}"] * (number < 4)
    (here / "labels.csv").write_text("\n".join([*rows, "pile/a0.png,,skipped"]))
    model = "--encoder", encoder_folder, "--precision", "fp32"
    tab = visit(start(model=model))
    tab.open("All images")
    tab.click(tab.page.locator(".tile[title$='0-9.png']"))
    tab.press("-")
    state = tab.wait_for_guesses()

    described = tab.ask("describe", images=list(range(state["images"])))["images"]
    guesses = {one["name"]: one["guess"] for one in described if one["mark"] in OPEN_OR_SKIPPED}
    paths, labels = (
        [here / name for name in guesses],
        [m[0] or "unknown" for m, _ in guesses.values()],
    )
    confidences = [confidence for _, confidence in guesses.values()]
    assert (len(paths), set(labels)) == (4 * 160 + 36 - 17, {"A", "B", "C", "unknown"})

    def assert_same(found_labels, found_confidences):
        assert list(found_labels) == labels
        np.testing.assert_allclose(np.array(found_confidences, float), confidences, atol=2e-3)

    command = "predict", "pile", "--support=labels.csv", *model
    predicted = by_path(handful_here(*command, cwd=here).stdout, guesses)
    assert_same(*zip(*((row["label"], row["confidence"]) for row in predicted), strict=True))

    tab.click("#export")
    for name in ("csv", "predictor", "onnx"):
        assert tab.export(name, f"exported.{name}").startswith("✓")
    exported = by_path((here / "exported.csv").read_text("utf-8"), guesses)
    assert_same(*zip(*((row["guess"], row["confidence"]) for row in exported), strict=True))
    predictor = handful.load_predictor(here / "exported.predictor")
    answers = predictor.predict_proba(paths)
    assert_same(predictor.predict(paths), answers.max(axis=1))
    assert abs(predictor.estimate().accuracy - state["estimate"]["accuracy"]) < 1e-6
    session = onnxruntime.InferenceSession(here / "exported.onnx")
    probabilities, found = session.run(None, {"pixels": np.stack(list(map(pixels_of, paths)))})
    assert_same(found, probabilities.max(axis=1))
    # A random encoder's features are nearly parallel, so the head magnifies their rounding.
    np.testing.assert_allclose(probabilities, answers, atol=1e-3)


def by_path(text, paths):
    rows = {row["path"]: row for row in csv.DictReader(io.StringIO(text))}
    return [rows[path] for path in paths]


def pixels_of(path):
    return np.asarray(Image.open(path))
