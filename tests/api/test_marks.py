"""Boxes and points on the examples, which say where their classes show."""

import csv
import io

import numpy as np
import pytest
from PIL import Image, ImageDraw

import handful
from frames import frame
from handful.model.member import CLOSE_SIDE
from handful.sorting.features.embedding import coresets_of
from handful.sorting.images.items import items_of
from support import handful_here

pytestmark = pytest.mark.slow

SIZE, FAULT = (260, 250), (200, 60, 20)


def cluttered(seed, is_faulty):
    """A frame with specks of other colours, which mean nothing, and the box of any fault."""
    random, image = np.random.default_rng(seed), frame(seed, size=SIZE)
    cells, pen = random.permutation(16)[:4], ImageDraw.Draw(image)
    corners = [(14 + 62 * int(cell % 4), 14 + 60 * int(cell // 4)) for cell in cells]
    for x, y in corners[1:]:
        pen.rectangle((x, y, x + 24, y + 24), tuple(random.integers(0, [120, 256, 256]).tolist()))
    x, y = corners[0]
    if is_faulty:
        pen.rectangle((x, y, x + 24, y + 24), FAULT)
    return image, handful.Box(x, y, 24, 24, "whatever")


PILE = [cluttered(100 + n, n % 2)[0] for n in range(16)]
TRUTH = np.array(["plain", "faulty"] * 8)


@pytest.fixture(scope="module")
def model(encoder_folder):
    return handful.load(encoder=encoder_folder, precision="fp32")


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    """The examples' folder, and the boxes of all but one faulty example."""
    folder, boxes = tmp_path_factory.mktemp("marks") / "few", {}
    for number in range(10):
        image, box = cluttered(number, is_faulty := number % 2)
        (path := folder / ("plain", "faulty")[is_faulty] / f"{number}.png").parent.mkdir(
            parents=True, exist_ok=True
        )
        image.save(path)
        boxes |= {path: [box]} if is_faulty and number > 1 else {}
    return folder, boxes


@pytest.fixture(scope="module")
def taught(model, few):
    return model.fit(few[0], boxes=few[1], mode="independent")


def prominence(predictor):
    """How many times as rare as the clutter it finds a fault."""
    ratios = []
    for image, box in (cluttered(seed, True) for seed in range(300, 306)):
        ((own,),) = coresets_of(predictor._model, items_of(image, CLOSE_SIDE))
        rarity = predictor._support.background.rarity(own, "")[own.owners]
        row, column = (np.divide(box.centre, SIZE)[::-1] * rarity.shape).astype(int)
        ratios.append(rarity[row, column] / np.sort(rarity, axis=None)[-12:].mean())
    return np.mean(ratios)


def test_boxes_and_points_tell_a_fault_from_clutter(model, few, taught):
    points = {path: [box.centre for box in own] for path, own in few[1].items()}
    others = model.fit(few[0], boxes=points), model.fit(few[0], look="close")
    boxed, pointed, unmarked = map(prominence, (taught, *others))
    assert min(boxed, pointed) > unmarked
    assert (taught.predict(PILE) == TRUTH).mean() >= 0.9


def test_marks_on_nothing_do_not_raise_the_estimate(model, tmp_path):
    for number in range(12):
        cluttered(number, False)[0].save(tmp_path / f"{number:02}.png")
    paths = sorted(tmp_path.iterdir())
    boxes = {path: [(76, 74, 24, 24)] for path in paths[:6]}
    assert model.fit(paths, ["a"] * 6 + ["b"] * 6, boxes=boxes).estimate().accuracy < 0.8


def test_they_are_saved_and_outlast_edits(few, taught, tmp_path):
    taught.save(tmp_path)
    loaded, wanted = handful.load_predictor(tmp_path), taught.predict_proba(PILE[:4])
    np.testing.assert_allclose(loaded.predict_proba(PILE[:4]), wanted, atol=1e-5)
    path = next(iter(few[1]))
    loaded.remove(path).add({"faulty": [path]}, boxes={path: few[1][path]})
    np.testing.assert_allclose(loaded.predict_proba(PILE[:4]), wanted, atol=1e-4)


def test_the_command_reads_them_for_copies_of_turned_photos(few, taught, encoder_folder, tmp_path):
    rows, exif = [("file", "x", "y", "width", "height")], Image.Exif()
    exif[0x0112] = 6
    for path in few[0].rglob("*.png"):
        for folder in (tmp_path / "few" / path.parent.name, tmp_path / "card"):
            folder.mkdir(parents=True, exist_ok=True)
            Image.open(path).rotate(90, expand=True).save(folder / path.name, exif=exif)
        rows += [(f"card/{path.name}", b.x, b.y, b.width, b.height) for b in few[1].get(path, ())]
    with open(tmp_path / "boxes.csv", "w", newline="") as file:
        csv.writer(file).writerows(rows)
    PILE[1].save(tmp_path / "new.png")

    def run(*flags):
        how = (
            "--support=few",
            "--boxes=boxes.csv",
            f"--encoder={encoder_folder}",
            "--precision=fp32",
        )
        return handful_here("predict", "new.png", *how, *flags, cwd=tmp_path)

    (row,) = csv.DictReader(io.StringIO((done := run()).stdout))
    assert "The marks on 4 examples" in done.stderr
    assert float(row["confidence"]) == pytest.approx(taught.predict_proba(PILE[1]).max(), abs=0.02)
    assert "only a close look" in run("--look=whole").stderr
    for path in (tmp_path / "card").iterdir():
        PILE[0].save(path)
    assert "None of the examples has a box" in run().stderr
