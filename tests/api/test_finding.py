"""Finding and counting things in frames, through Python and the command line."""

import csv
import io
import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import handful
from frames import MARKS, RADII, SIZE, scene
from handful.methods.patches.peaks import hits
from support import handful_here, write_config

pytestmark = pytest.mark.slow


def marked(folder, seeds):
    folder.mkdir()
    for seed in seeds:
        scene(seed)[0].save(folder / f"{seed}.png")
    return {folder / f"{seed}.png": scene(seed)[1] for seed in seeds}


def tally(found, boxes):
    """How many finds are right, how many there are, and how many things."""
    right = 0
    for label in RADII:
        ours, theirs = ([box for box in own if box.label == label] for own in (found, boxes))
        centres = (np.reshape([box.centre for box in own], (-1, 2)) for own in (ours, theirs))
        right += hits(*centres, np.full((len(theirs), 2), 2 * RADII[label])).sum()
    return right, len(found), len(boxes)


@pytest.fixture(scope="module")
def model(encoder_folder):
    return handful.load(encoder=encoder_folder, precision="fp32")


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    return marked(tmp_path_factory.mktemp("marks") / "frames", range(4))


@pytest.fixture(scope="module")
def finder(model, examples):
    return model.fit_finder(examples)


def test_things_are_found_named_and_sized_and_an_empty_frame_has_none(finder):
    scenes = [scene(10), scene(11, count=8), scene(12, count=0)]
    found = list(finder.find([image for image, _ in scenes]))
    for own, (_, boxes) in zip(found, scenes, strict=True):
        assert tally(own.boxes, boxes) == (len(boxes),) * 3
        assert all(box.width == pytest.approx(2 * RADII[box.label], rel=0.2) for box in own.boxes)
    assert [own.counts["rust"] for own in found] == [3, 4, 0]
    assert finder.expected == {"ink": (8, 1, 1), "rust": (12, 1, 1)}


def test_nothing_is_found_in_a_blank_frame(finder):
    blanks = [Image.new("RGB", SIZE, colour) for colour in ("black", "white", *MARKS.values())]
    assert [own.boxes for own in finder.find(blanks)] == [[]] * 5


def test_a_thing_on_a_seam_of_a_large_frame_counts_once(finder):
    image, boxes = scene(20, (1536, 480), 80)
    right, found, things = tally(next(finder.find(image)).boxes, boxes)
    assert things - 2 <= right <= found <= things


def test_points_in_one_frame_will_do(model, tmp_path):
    image, boxes = scene(0, count=12)
    image.save(tmp_path / "one.png")
    points = [handful.Box(*box.centre, label=box.label) for box in boxes]
    image, boxes = scene(1, count=12)
    found = next(model.fit_finder({tmp_path / "one.png": points}).find(image))
    right, count, things = tally(found.boxes, boxes)
    assert things - 2 <= right <= count <= things + 1


def test_boxes_are_in_the_upright_photo(finder, tmp_path):
    (image, boxes), exif = scene(13), Image.Exif()
    exif[0x0112] = 6
    image.rotate(90, expand=True).save(tmp_path / "turned.jpg", exif=exif, quality=95)
    assert tally(next(finder.find(tmp_path / "turned.jpg")).boxes, boxes) == (5, 5, 5)


def test_marks_on_nothing_in_particular_are_not_expected_to_be_found(model, examples):
    paths = list(examples)[:3]
    boxes = {path: [handful.Box(80 + 96 * n, 80, 30, 30, "?")] for n, path in enumerate(paths)}
    assert model.fit_finder(boxes).expected["?"].recall < 0.5


def test_a_frame_of_another_resolution_is_pointed_out(finder, caplog):
    list(finder.find([scene(1)[0], scene(1)[0].reduce(2)]))
    assert "image 1 has 192 by 144 pixels, unlike" in caplog.text


def test_the_command_writes_finds_counts_and_a_report_and_saves(examples, encoder_folder, tmp_path):
    rows = [
        (path, x.label, x.x, x.y, x.width, x.height) for path in examples for x in examples[path]
    ]
    with (tmp_path / "marks.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label", "x", "y", "width", "height"), *rows])
    marked(tmp_path / "pile", [10, 11])
    (tmp_path / "pile" / "<b>.png").write_text("no picture")

    def run(*flags, status=0):
        result = handful_here("find", "pile", *flags, cwd=tmp_path)
        assert result.returncode == status, result.stderr
        return result

    outputs = "--out=finds.json", "--counts=counts.csv", "--report=r.html", "--save=saved"
    result = run("--boxes=marks.csv", f"--encoder={encoder_folder}", *outputs)
    assert result.stdout.splitlines()[2].split() == ["6", "3.0", "12", "100%", "100%", "rust"]
    counts = (tmp_path / "counts.csv").read_text().splitlines()
    assert counts[0] == "path,things,ink,rust"
    assert sorted(counts[1:]) == ["pile/10.png,5,2,3", "pile/11.png,5,2,3", "pile/<b>.png,,,"]
    page = (tmp_path / "r.html").read_text()
    assert (page.count("<img"), "<b>.png" in page, "&lt;b&gt;.png" in page) == (2, False, True)
    coco = json.loads((tmp_path / "finds.json").read_text())["annotations"]
    again = list(csv.DictReader(io.StringIO(run("--predictor=saved").stdout)))
    assert [float(row["x"]) for row in again] == [own["bbox"][0] for own in coco]
    assert "either --boxes" in run(status=2).stderr
    assert "two purposes" in run("--boxes=marks.csv", "--out=marks.csv", status=2).stderr


def test_frames_with_nothing_marked_and_damaged_finders_are_refused(
    model, finder, examples, tmp_path
):
    with pytest.raises(handful.HandfulError, match="Nothing is marked"):
        model.fit_finder(dict.fromkeys(examples, ()))
    finder.save(tmp_path)
    manifest = json.loads((tmp_path / "finder.json").read_text())
    (tmp_path / "finder.json").write_text(json.dumps(manifest | {"classes": ["ink"]}))
    with pytest.raises(handful.HandfulError, match="damaged"):
        handful.load_finder(tmp_path)


def test_a_tuned_finder_looks_again_and_is_saved_in_its_run(examples, encoder_folder, tmp_path):
    settings = {"encoder": str(encoder_folder), "resolution": 64, "precision": "fp32"}
    learners = [
        {"name": name, "kind": "pretrained", "settings": settings | {"trainable_stages": stages}}
        for name, stages in (("frozen", 0), ("tuned", 1))
    ]
    rows = [
        f"{p},{x.label},{x.x},{x.y},{x.width},{x.height}" for p in examples for x in examples[p]
    ]
    (tmp_path / "marks.csv").write_text("\n".join(["path,label,x,y,width,height", *rows]))
    flags = "--out=tuned", "--config", write_config(tmp_path, learners), "--backend=inline"
    done = handful_here("tune", "--boxes=marks.csv", "--max-steps=2", *flags, cwd=tmp_path)
    assert "Saved the finder" in done.stdout, done.stderr
    tuned, (image, boxes) = handful.load_finder(tmp_path / "tuned"), scene(11, count=8)
    found = next(tuned.find(image)).boxes
    assert tally(found, boxes) == (8, 8, 8)
    plain = handful.Finder(replace(tuned._detector, second_look=None))
    sure, less = (
        np.mean([x.confidence for x in own]) for own in (found, next(plain.find(image)).boxes)
    )
    assert sure > less
    assert "or, to tune a finder" in handful_here("tune", *flags, cwd=tmp_path).stderr
