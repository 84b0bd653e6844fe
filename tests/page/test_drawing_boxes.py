"""Boxes and points are drawn in the large view, and read from the label table."""

import numpy as np
import pytest
from PIL import ExifTags, Image

from frames import scene
from handful.sorting.boxes.reading import read_boxes
from label_tables import labels_in, write_labels
from page_tabs import TWO_CLASSES
from support import wait_until

pytestmark = pytest.mark.slow


def test_marking_moving_naming_deleting_and_undoing_on_a_turned_photo(start, visit, pile):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    noise = np.random.default_rng(0).integers(0, 255, (1000, 800, 3), np.uint8)
    Image.fromarray(noise).save(pile / "0.jpg", exif=exif)
    table = write_labels(pile.parent / "labels.csv", **TWO_CLASSES)
    tab = visit(start())
    tab.open("All images")
    tab.press("v", ";")
    tab.expect("#large-facts").to_contain_text("1000 × 800")
    layer, mouse = tab.page.locator("#boxes").bounding_box(), tab.page.mouse

    def drag(*points):
        for number, (x, y) in enumerate(points):
            mouse.move(layer["x"] + x * layer["width"], layer["y"] + y * layer["height"])
            if not number:
                mouse.down()
        mouse.up()

    def assert_saved(*wanted):
        tab.wait_until_saved()
        (frame,) = read_boxes(table)
        assert [box.label for box in frame.boxes] == [own[4] for own in wanted]
        for box, own in zip(frame.boxes, wanted, strict=True):
            found = np.array([box.x, box.y, box.width, box.height]) * 1000 / frame.size[0]
            assert found == pytest.approx(own[:4], abs=3)
        return frame

    drag((0.3, 0.5), (0.1, 0.25))
    assert_saved((100, 200, 200, 200, None))
    tab.press("2")
    drag((0.8, 0.75))
    assert_saved((100, 200, 200, 200, "B"), (800, 600, 0, 0, "B"))
    tab.label_as("red | cell")
    drag((0.2, 0.4), (0.4, 0.4))
    drag((0.5, 0.5), (0.6, 0.75))  # By its corner.
    both = (300, 200, 300, 400, "B"), (800, 600, 0, 0, "red | cell")
    assert_saved(*both)
    tab.press("Backspace")
    assert_saved(both[1])
    tab.press("Control+z")
    tab.expect("#said").to_have_text("Undid deleting a box.")
    assert labels_in(table) == TWO_CLASSES

    tab.press("Escape", "1", "ArrowLeft", "Backspace", "Escape")  # Its label comes and goes.
    tab.expect("#tile-0 .boxed").to_have_text("2 marks")
    tab.wait_until_saved()  # Or the other tab's change would come first, and these be refused.
    tab.ask("rename_class", old="B", new="Bee", tab="another")
    wait_until(lambda: list(pile.parent.glob(".handful-examples-1/*-0.jpg")))
    Image.fromarray(noise[:50]).save(pile / "0.jpg")  # Next week's card.
    frame = assert_saved((*both[0][:4], "Bee"), both[1])
    assert ".handful-examples-1" in frame.item.name


def test_finds_are_accepted_or_rejected_and_follow_corrections(
    start, visit, tmp_path, encoder_folder
):
    (pile := tmp_path / "frames").mkdir()
    for seed in range(5):
        scene(seed)[0].save(pile / f"{seed}.png")
    tab = visit(start(model=("--encoder", encoder_folder), pile=pile))

    def mark(image, ink):
        boxes = [
            (x.x / 384, x.y / 288, x.width / 384, x.height / 288, x.label) for x in scene(image)[1]
        ]
        named = [(*own[:4], ink if own[4] == "ink" else own[4]) for own in boxes]
        tab.ask("set_boxes", image=image, boxes=named, tab="another", seen=10**9)

    def saved():
        tab.wait_until_saved()
        return [
            x.label for own in read_boxes(tab.table) if "0.png" in own.item.name for x in own.boxes
        ]

    for image in (1, 2, 3):
        mark(image, "ink")
    tab.open("All images")
    tab.press("v", ";")
    tab.expect(".find").to_have_count(5)
    assert saved() == []
    finds = tab.page.locator(".find")
    tab.click(finds.filter(has_text="rust").first.get_by_label("Accept this find"))
    tab.expect(".find").to_have_count(4)
    tab.click(finds.filter(has_text="rust").first.get_by_label("Reject this find"))
    tab.expect(".find").to_have_count(3)
    assert saved() == ["rust"]
    for image in (1, 2, 3):
        mark(image, "blot")
    tab.expect(".find:has-text('blot')").to_have_count(2)
    tab.press("Enter")
    tab.expect("#said").to_have_text("Accepted 3 finds.")
    assert sorted(saved()) == ["blot", "blot", "rust", "rust"]
    tab.press("Control+z", "Control+z")
    tab.expect("#said").to_have_text("Undid rejecting a find.")
    tab.expect(".find").to_have_count(4)
    assert "None of them" not in tab.page.locator("#viewer-classes").text_content()
