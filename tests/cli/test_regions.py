"""`predict --regions`, which classifies the boxes that a detector found."""

import csv
import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image

import handful
from handful.sorting.boxes.reading import read_boxes
from handful.sorting.images import crops
from support import class_images, handful_here

TINY = "tiny_learners:Tiny"
CLASSES, FRAMES, SIDE = ["deer", "fox", "hare"], 8, 16
WIDTH, HEIGHT = 4 * SIDE, 2 * SIDE
BOXES = [[SIDE * (n + 1), SIDE * (n % 2), SIDE, SIDE] for n in range(3)]


@pytest.fixture
def command(model_folder, tmp_path):
    """Runs beside `card/`, whose frames are stored sideways and hold one of each class."""
    things = [class_images(900 + number, FRAMES + 3, noise=15) for number in range(3)]
    (tmp_path / "card").mkdir()
    exif = Image.Exif()
    exif[274] = 6
    for number in range(FRAMES):
        frame = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
        for (x, y, *_), own in zip(BOXES, things, strict=True):
            frame[y : y + SIDE, x : x + SIDE] = own[number]
        Image.fromarray(np.rot90(frame)).save(tmp_path / "card" / f"{number}.png", exif=exif)
    for name, own in zip(CLASSES, things, strict=True):
        (tmp_path / "few" / name).mkdir(parents=True)
        for number, image in enumerate(own[FRAMES:]):
            Image.fromarray(image).save(tmp_path / "few" / name / f"crop{number}.png")

    def command(*arguments, status=0):
        model = () if "--predictor" in arguments else ("--model", model_folder)
        result = handful_here("predict", *arguments, *model, "--allow", TINY, cwd=tmp_path)
        assert result.returncode == status, result.stderr
        return result

    return command


def detector_file(folder, surest=None):
    """MegaDetector's. Its last three frames are empty, failed, and missing."""
    images = []
    for number in range(FRAMES - 1):
        found = [
            {"category": "1", "conf": 0.5, "bbox": (box / np.array([WIDTH, HEIGHT] * 2)).tolist()}
            for box in BOXES
        ]
        found[number % 3]["conf"] = surest or 0.5
        images.append({"file": f"{number}.png", "detections": found})
    images.append({"file": f"{FRAMES - 1}.png", "detections": [], "failure": None})
    images.append({"file": "bad.png", "failure": "Failure image access", "detections": None})
    images.append({"file": "gone.png", "detections": [dict(found[0])]})
    document = {"info": {"format_version": "1.4", "detector": "md_v5a.0.0.pt"}, "images": images}
    document["detection_categories"] = {"1": "animal"}
    (folder / "md.json").write_text(json.dumps(document))
    return document


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_a_megadetector_file_comes_back_whole_with_its_classes(command, tmp_path):
    given = detector_file(tmp_path)
    result = command("card", "--support", "few", "--regions", "md.json", "--out", "out.json")
    assert "md.json, image 10: there is no image gone.png" in result.stderr
    assert "bad.png is passed over, as the detector failed" in result.stderr
    written = json.loads((tmp_path / "out.json").read_text())
    names = written.pop("classification_categories")
    assert names == {"0": "deer", "1": "fox", "2": "hare"}
    for image in written["images"][: FRAMES - 1]:
        listed = [one.pop("classifications") for one in image["detections"]]
        assert [names[own[0][0]] for own in listed] == CLASSES
        assert all(own == sorted(own, key=lambda pair: -pair[1]) for own in listed)
    assert written.pop("info").items() > given.pop("info").items()
    assert written == given


def test_examples_may_be_the_detectors_whole_frames(command, tmp_path):
    detector_file(tmp_path, surest=0.9)
    for number in range(6):
        (folder := tmp_path / "frames" / CLASSES[number % 3]).mkdir(parents=True, exist_ok=True)
        shutil.copy(tmp_path / "card" / f"{number}.png", folder)
    result = command("card", "--support", "frames", "--regions", "md.json", "--save", "kept")
    assert "surest box in 6 of the 6 examples" in result.stderr
    *rows, empty = rows_of(result.stdout)
    assert [row["label"] for row in rows] == CLASSES * (FRAMES - 1)
    assert [rows[1][key] for key in ("x", "y", "detector_label")] == ["32", "16", "animal"]
    assert set(empty.values()) == {"card/7.png", ""}
    flags = "--regions", "md.json", "--counts", "--report", "r.html"
    assert "hare" in command("card", "--predictor", "kept", *flags).stdout
    assert "#xywh=32,16,16,16" in (tmp_path / "r.html").read_text()


def test_a_table_keeps_its_rows_and_examples_may_be_boxes(command, tmp_path):
    lines = [
        f"{number}.png,{name},{','.join(map(str, box))}\n"
        for number in range(FRAMES)
        for name, box in zip(CLASSES, BOXES, strict=True)
    ]
    header = "path,label,x,y,width,height\n"
    (tmp_path / "marks.csv").write_text(header + "".join(lines[:9]))
    found = "".join(lines[9:]).replace("deer", "thing") + "0.png,thing,500,0,9,9\n"
    (tmp_path / "found.csv").write_text(header + found)
    arguments = "--support", "marks.csv", "--regions", "found.csv"
    result = command(*arguments, "--top", 2)
    *rows, outside = rows_of(result.stdout)
    assert [row["label"] for row in rows] == [row["label_1"] for row in rows] == CLASSES * 5
    assert (outside["x"], outside["detector_label"], outside["label"]) == ("500", "thing", "")
    assert "found.csv, line 17: the box at 500, 0 lies outside" in result.stderr
    command(*arguments, "--out", "coco.json")
    command("--support", "few", "--regions", "coco.json", "--out", "again.json")
    frames = read_boxes(tmp_path / "again.json")
    assert [box.label for frame in frames for box in frame.boxes] == CLASSES * 5
    first = json.loads((tmp_path / "again.json").read_text())["annotations"][0]
    assert first["detector_category_id"] == first["category_id"]
    assert "regions itself" in command(*arguments, "--out", "found.csv", status=2).stderr
    assert "does not go with" in command(*arguments, "--into", "sorted", status=2).stderr


def test_python_classifies_boxes_as_it_would_their_crops(command, model_folder, tmp_path):
    paths = [str(tmp_path / "card" / f"{number}.png") for number in range(4)]
    marks = [handful.Box(*box, name) for box, name in zip(BOXES, CLASSES, strict=True)]
    examples = handful.crops(dict.fromkeys(paths[1:], marks))
    predictor = handful.load(model_folder, allow=[TINY]).fit(examples, mode="independent")
    (boxes,) = predictor.predict_regions({paths[0]: BOXES}).values()
    cut = [class_images(900 + number, FRAMES + 3, noise=15)[0] for number in range(3)]
    assert [box.label for box in boxes] == CLASSES
    assert [box.confidence for box in boxes] == pytest.approx(predictor.predict_proba(cut).max(1))
    with pytest.raises(handful.HandfulError, match=r"Box 1 of .* has no size"):
        predictor.predict_regions({paths[0]: [(5, 5)]})


def test_a_crop_is_known_by_its_frames_content_and_place(command, tmp_path, monkeypatch):
    reads, read_image = [], crops.read_image
    monkeypatch.setattr(crops, "read_image", lambda *own: reads.append(1) or read_image(*own))
    path, marks = tmp_path / "card" / "0.png", [handful.Box(*box, "a") for box in BOXES]
    copy = shutil.copy(path, tmp_path / "copy.png")
    items = [item for item, _ in handful.crops({path: marks, copy: marks})]
    digests, pixels = [x.identified().digest for x in items], [x.open() for x in items]
    assert digests[:3] == digests[3:]
    assert (len(set(digests)), len(reads)) == (3, 2)
    shutil.copy(tmp_path / "card" / "1.png", copy)
    assert items[3].identified().digest not in digests
    assert items[3].open() != pixels[3]
