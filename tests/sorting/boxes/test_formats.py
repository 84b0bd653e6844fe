import json
import shutil
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from handful.core.errors import HandfulError
from handful.sorting.boxes.box import Box
from handful.sorting.boxes.reading import read_boxes
from handful.sorting.boxes.writing import box_writer
from handful.sorting.images.items import items_of
from handful.sorting.images.labels import labelled

EXPECTED = {"a.jpg": [(20, 10, 40, 30, "cell"), (100, 50, 50, 20, "no")], "b.jpg": []}
HEADER = "path,label,x,y,width,height\n"


def coco(*boxes, size=(200, 100), name="a.jpg"):
    images = [{"id": 1, "file_name": name, "width": size[0], "height": size[1]}]
    notes = [{"id": 7 + n, "image_id": 1, "category_id": 1} | own for n, own in enumerate(boxes)]
    categories = [{"id": 1, "name": "cell"}, {"id": 2, "name": "no"}]
    images.append({"id": 2, "file_name": "b.jpg"})
    return json.dumps({"images": images, "annotations": notes, "categories": categories})


def voc(name, *things):
    box = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
    body = "".join(f"<object><name>{n}</name>{box.format(*xy)}</object>" for n, *xy in things)
    return f"<annotation><filename>{name}</filename>{body}</annotation>"


def megadetector(*boxes):
    found = [{"category": kind, "conf": conf, "bbox": box} for kind, conf, box in boxes]
    images = [{"file": "images\\a.jpg", "detections": found}, {"file": "b.jpg", "detections": []}]
    images.append({"file": "gone.jpg", "failure": "Failure image access", "detections": None})
    return json.dumps({"detection_categories": {"1": "cell", "2": "no"}, "images": images})


POLYGON = {"category_id": 2, "segmentation": [[100, 50, 150, 55, 120, 70]]}
YOLO = {
    "labels/a.txt": "0 .2 .25 .2 .3\r\n\r\n1 .5 .5 .75 .55 .6 .7\r\n",
    "labels/b.txt": "",
    "data.yaml": "train: ../images\nnames: [cell, no]",
}
VOC = {
    "Annotations/a.xml": voc("old.jpg", ("cell", 20, 10, 60, 40), ("no", 100, 50, 150, 70)),
    "Annotations/b.xml": voc("b.jpg"),
}
SOUND = {
    "coco": ("n/c.json", {"n/c.json": coco({"bbox": [20, 10, 40, 30]}, POLYGON)}),
    "yolo settings": ("data.yaml", YOLO),
    "yolo labels": ("labels", YOLO),
    "darknet": (
        "data",
        {"data/a.txt": YOLO["labels/a.txt"], "data/b.txt": "", "obj.names": "cell\nno\n"},
    ),
    "voc": ("Annotations", VOC),
    "table": ("t.csv", {"t.csv": HEADER + "a.jpg,cell,20,10,40,30\nb.jpg\na.jpg,no,100,50,50,20"}),
    "corners": (
        "t.csv",
        {
            "t.csv": "filename;width;height;species;xmin;ymin;xmax;ymax\n"
            "a.jpg;200;100;cell;20,0;10;60;40\na.jpg;200;100;no;100;50;150;70\nb.jpg;;;;;;;"
        },
    ),
    "centres in fractions": (
        "t.csv",
        {"t.csv": "file,class,cx,cy,w,h\na,cell,.2,.25,.2,.3\na,no,.625,.6,.25,.2\nb,,NA,NA,NA,NA"},
    ),
    "megadetector": (
        "md.json",
        {
            "md.json": megadetector(
                ("1", 0.9, [0.1, 0.1, 0.2, 0.3]),
                ("2", 0.8, [0.5, 0.5, 0.25, 0.2]),
                ("1", 0.01, [0, 0, 0.5, 0.5]),
                ("9", 0.9, [0, 0, 0.5, 0.5]),
            )
        },
    ),
}


@pytest.fixture
def folder(tmp_path):
    (images := tmp_path / "set" / "images").mkdir(parents=True)
    for name in EXPECTED:
        Image.new("RGB", (200, 100)).save(images / name)
    return images.parent


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return folder / next(iter(files))


def plain(frames):
    return {
        Path(item.name).name: [(*np.round(astuple(b)[:4], 2).tolist(), b.label) for b in boxes]
        for item, _, boxes in frames
    }


@pytest.mark.parametrize(("source", "files"), SOUND.values(), ids=SOUND)
def test_every_format_gives_the_same_boxes_wherever_it_lies(folder, tmp_path, source, files):
    fill(folder, files)
    archive = shutil.make_archive(tmp_path / "set", "zip", tmp_path, "set")
    for place in (folder / source, folder, archive):
        assert plain(read_boxes(place)) == EXPECTED
    (tmp_path / "far").mkdir()
    images = list(items_of(shutil.move(folder / "images", tmp_path / "far" / "card")))
    frames = read_boxes(folder / source, images)
    assert plain(frames) == EXPECTED
    assert frames[0].item is images[0]


def test_boxes_from_python_may_be_points_and_plain_numbers(folder):
    path = folder / "images" / "a.jpg"
    (frame,) = read_boxes({path: [Box(5, 6, label=3), (1, 2, 30, 40, "cell"), np.array([7, 8])]})
    assert plain([frame]) == {
        "a.jpg": [(5, 6, 0, 0, 3), (1, 2, 30, 40, "cell"), (7, 8, 0, 0, None)]
    }
    assert read_boxes({frame.item: frame.boxes}) == [frame]
    with pytest.raises(HandfulError, match=r"no image c\.jpg"):
        read_boxes({"c.jpg": []})


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "t.csv",
            HEADER + "b.jpg\na.jpg,c,300,10,40,30",
            "line 3: the box at 300, 10 lies outside",
        ),
        ("t.csv", HEADER + "a.jpg,c,30,10,0,30", "line 2: the box has no size"),
        ("t.csv", HEADER + "c.jpg,c,30,10,9,30", r"line 2: there is no image c\.jpg"),
        ("t.csv", HEADER + "a.jpg,c,.1,.1,.5,.5", "line 2: .* look like fractions"),
        ("t.csv", HEADER + "a.jpg,c,1,1,wide,5", "line 2, column width: expected a number"),
        ("t.csv", HEADER + 'a.jpg,c,"1,234",1,5,5', "line 2, column x: is 1,234 in thousands"),
        ("t.csv", "path;x;y\na.jpg;1,5;1.020", "line 2, column y: is 1.020 in thousands"),
        ("t.csv", 'path,x,y\na.jpg,"1,020.5",2', "the point at 1020.5, 2 lies outside"),
        ("t.csv", "path,x,y\na.jpg,20,150", "line 2: the point at 20, 150 lies outside"),
        ("t.csv", "path,x,y,width\na.jpg,20,15,9", "needs a width and a height"),
        ("t.csv", "path,label\na.jpg,c", "no columns for a box"),
        ("c.json", coco({"bbox": [5, 5, 0, 0]}), "annotation 7: the box has no size"),
        ("c.json", coco({"bbox": [0.1, 0.1, 0.5, 0.5]}), "annotation 7: .* like fractions"),
        ("c.json", coco({"bbox": [5, 5, 9, 9], "image_id": 9}), "no image has the id 9"),
        ("c.json", coco({"bbox": [5, 5, 9, 9]}, size=(100, 200)), "100 by 200 pixels, and it has"),
        ("c.json", '[{"file": "a.jpg", "detections": []}]', "layout of Microsoft's"),
        ("c.json", megadetector(("1", 1, [5, 5, 90, 90])), "detection 1 of .* like pixels"),
        ("a.txt", "0 .5 .5 .1 .1\n0 50 50 10 10", "line 2: the numbers look like pixels"),
        ("a.xml", voc("a.jpg", ("cell", 60, 10, 20, 40)), "object 1: the box has no size"),
    ],
)
def test_a_bad_box_is_named_with_its_place(folder, name, text, message):
    with pytest.raises(HandfulError, match=message):
        read_boxes(fill(folder, {name: text}))


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_on_a_photo_as_it_is_stored_are_turned_with_it(folder, orientation, caplog):
    photo, exif = Image.new("L", (200, 100)), Image.Exif()
    photo.paste(255, (120, 10, 160, 30))
    exif[274] = orientation
    photo.save(path := folder / "turned.png", exif=exif)
    left, top, right, bottom = ImageOps.exif_transpose(Image.open(path)).getbbox()
    upright = [left, top, right - left, bottom - top]
    for box, size in ([120, 10, 40, 20], (200, 100)), (upright, (100, 200)):
        source = fill(folder, {"c.json": coco({"bbox": box}, size=size, name=path.name)})
        assert plain(read_boxes(source))[path.name] == [(*upright, "cell")]
    assert caplog.text.count("EXIF rotation") == 1


def test_boxes_follow_a_resized_image_and_are_cut_to_its_edge(folder, caplog):
    source = fill(folder, {"c.json": coco({"bbox": [360, 20, 80, 40]}, size=(400, 200))})
    assert plain(read_boxes(source))["a.jpg"] == [(180, 10, 20, 20, "cell")]
    assert "has been resized" in caplog.text
    assert "annotation 7: the box lies partly outside" in caplog.text


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "deep/out.json", "."])
def test_what_is_written_reads_back_and_is_replaced(folder, tmp_path, name):
    frames = read_boxes(fill(tmp_path, {"set/t.csv": SOUND["table"][1]["t.csv"]}))
    (folder / "t.csv").unlink()
    for _ in range(2):
        with box_writer(folder / name, ["cell"]) as write:
            for frame in frames:
                write(frame)
    assert plain(read_boxes(folder / name)) == EXPECTED
    assert not list(folder.rglob("*kept*"))


def test_no_labels_of_a_persons_are_written_over(folder):
    frames = read_boxes(fill(folder, SOUND["coco"][1]))
    fill(folder, YOLO)
    for place in (folder, folder / "n" / "c.json"):
        with pytest.raises(HandfulError, match="Choose another"), box_writer(place, []):
            pass
    for _ in range(2):
        with box_writer(folder / "out", []) as write:
            write(frames[0])
        (folder / "out" / "labels" / "a.txt").write_text("corrected")
    assert (folder / "out" / "labels.kept-1" / "a.txt").read_text() == "corrected"


def test_a_label_tables_boxes_are_not_ignored_in_silence(folder, caplog):
    labelled(fill(folder, {"t.csv": HEADER + "a.jpg,cell,20,10,40,30"}), None)
    assert "whatever the columns x, y, width, height say" in caplog.text
    with pytest.raises(HandfulError, match=r"labelled both .* given as --boxes"):
        labelled(fill(folder, SOUND["table"][1]), None)


def places_in(value):
    """Every (holder, key) in a JSON document."""
    keys = (
        range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ()
    )
    return [own for key in keys for own in [(value, key), *places_in(value[key])]]


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from([SOUND["coco"][1]["n/c.json"], SOUND["megadetector"][1]["md.json"]]),
    st.sampled_from(
        [None, True, -1, 0, 1e308, 10**400, "", "x", "\0", [], [[]], {}, [{}], {"a": 1}]
    ),
    st.data(),
)
def test_a_damaged_file_gives_sound_boxes_or_one_message(folder, text, value, data):
    holder, key = data.draw(st.sampled_from(places_in(document := json.loads(text))))
    holder[key] = value
    with suppress(HandfulError):
        for _, (width, height), boxes in read_boxes(fill(folder, {"c.json": json.dumps(document)})):
            for box in boxes:
                assert 0 <= box.x < box.x + box.width <= width
                assert 0 <= box.y < box.y + box.height <= height
                assert box.label not in ("", "None")
