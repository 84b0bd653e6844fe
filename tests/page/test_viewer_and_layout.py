"""The large view, many classes, and small windows."""

import io
import re

import numpy as np
import pytest
from PIL import ExifTags, Image
from playwright.sync_api import expect

from label_tables import labels_in, write_labels

pytestmark = pytest.mark.slow

EPITHETS = ["agrarius", "alpicola", "flavicollis", "sylvaticus", "uralensis"]
SPECIES = [
    f"{genus} {epithet} {sex}"
    for genus in ("Apodemus", "Microtus", "Crocidura", "Rhinolophus")
    for epithet in EPITHETS
    for sex in ("female", "male")
]


def write_night_frame(path, size, second):
    """Dark, with stripes a pixel wide that any reduced copy has lost."""
    pixels = np.full(size[::-1], 8 + second % 3, np.uint8)
    pixels[:, ::2] = 30
    pixels[: size[1] // 4] = 2
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = (
        f"2024:05:01 03:{second // 60:02}:{second % 60:02}"
    )
    Image.fromarray(pixels).save(path, quality=98, exif=exif)


def middle_of_frame(tab):
    """The tones of a row of pixels on the screen."""
    box = tab.page.locator("#frame").bounding_box()
    clip = {"x": box["x"] + box["width"] // 2, "y": box["y"] + box["height"] // 2}
    shot = tab.page.screenshot(clip=clip | {"width": 20, "height": 1})
    return np.asarray(Image.open(io.BytesIO(shot)).convert("L"), float)


def test_the_viewer_shows_every_pixel_brightens_and_steps_through_a_burst(start, visit, pile):
    for number, second in enumerate((0, 1, 2, 600)):
        size = (6000, 4000) if number == 0 else (600, 400)
        write_night_frame(pile / f"{number}.jpg", size, second)
    table = write_labels(pile.parent / "labels.csv", a0="A", b0="B")
    tab = visit(start())
    tab.page.set_viewport_size({"width": 1280, "height": 800})
    tab.open("All images")
    tab.press("v")
    tab.expect("#large-facts").to_have_text("1 of 40 · 6000 × 4000 · 2024-05-01 03:00:00")
    picture = tab.page.locator("#large-image")
    # Sharper copies take the picture's place as they come, but the layer of boxes over it stays.
    expect(tab.page.locator("#boxes")).to_have_css("width", re.compile(r"^([89]|1\d)\d\d\D"))
    tab.press("Space")
    expect(picture).to_have_js_property("naturalWidth", 6000)
    tab.expect("#scale").to_have_text("100%")
    dark = middle_of_frame(tab)
    assert (dark.max() < 40, np.ptp(dark) > 15) == (True, True)

    before = picture.bounding_box()
    tab.page.mouse.move(400, 300)
    tab.page.mouse.down()
    tab.page.mouse.move(300, 250)
    tab.page.mouse.up()
    after = picture.bounding_box()
    assert [after[axis] - before[axis] for axis in "xy"] == pytest.approx([-100, -50], abs=1)
    tab.press("l")
    assert middle_of_frame(tab).max() > 150
    tab.press("l")
    tab.page.locator("#brightness").fill("1")
    assert 1.7 < middle_of_frame(tab).max() / dark.max() < 2.3
    tab.page.mouse.wheel(0, 100)
    tab.expect("#scale").to_have_text("76%")

    tab.expect("#burst-title").to_contain_text("Its burst")
    tab.expect("#burst button").to_have_count(3)
    tab.page.locator("#viewer").focus()
    tab.press("ArrowDown", "ArrowDown")
    tab.expect("#large-name").to_have_text("pile/2.jpg")
    tab.press("2")
    tab.expect("#large-name").to_have_text("pile/0.jpg")
    tab.click("#viewer-classes [data-label=A]")
    tab.expect("#large-name").to_have_text("pile/1.jpg")
    tab.wait_until_saved()
    assert labels_in(table) == {"a0": "A", "b0": "B", "2": "B", "0": "A"}


# The letters of each caption that are not cut off, less the room that an ellipsis takes.
_READABLE = """(names) => names.map((name) => [...name.querySelectorAll("span")].map((part) => {
  const { right } = part.getBoundingClientRect(), range = document.createRange();
  const end = part.scrollWidth > part.clientWidth ? right - 12 : right + 1;
  return [...part.textContent].filter((_, place) => {
    range.setEnd(part.firstChild, place + 1);
    range.setStart(part.firstChild, place);
    return range.getBoundingClientRect().right <= end;
  }).join("");
}).join("|"))"""


def test_forty_species_are_told_apart_reached_in_a_few_keys_and_given_other_keys(
    start, visit, pile
):
    stems = [f"{letter}{number}" for letter in "abc" for number in range(12)]
    table = write_labels(pile.parent / "labels.csv", **dict(zip(stems, SPECIES, strict=False)))
    tab = visit(start())
    for name in SPECIES[36:]:
        tab.ask("add_class", name=name, tab="another")
    tab.expect("#classes .row").to_have_count(40)
    tab.open("All images")
    readable = tab.page.locator(".tile .label .name").evaluate_all(_READABLE)
    assert len(set(readable)) == 36, readable

    tab.press("/", *"rum", "Enter", "/", *"rh sy f", "Enter")
    tab.wait_until_saved()
    assert [labels_in(table)[stem] for stem in ("a0", "a1")] == [SPECIES[39], SPECIES[36]]

    tab.page.set_viewport_size({"width": 900, "height": 700})
    tab.open(SPECIES[39])
    for part in (
        "#view-title",
        "#rename",
        "#change-key",
        "#delete",
        "#refresh",
        "#export",
        "#like",
    ):
        assert tab.is_uncovered(tab.page.locator(part)), part
    assert tab.page.locator("#view-title").evaluate("own => own.scrollWidth <= own.clientWidth")
    tab.click("#change-key")
    tab.answer("m")
    tab.expect("#asking-error").not_to_be_empty()
    tab.answer("1")
    tab.expect("#said").to_have_text(f"{SPECIES[0]} now has no key.")
    tab.go_to("a2")
    tab.press("1")
    tab.wait_until_saved()
    assert labels_in(table)["a2"] == SPECIES[39]


def test_the_place_is_kept_when_the_size_of_the_tiles_changes(tab):
    tab.page.set_viewport_size({"width": 900, "height": 620})
    tab.open("All images")
    tab.press(*["ArrowDown"] * 4)
    cursor, slider = tab.page.locator(".tile.cursor"), tab.page.locator("#tile-size")
    for size in ("200", "260", "128"):
        slider.fill(size)
        expect(cursor).to_be_in_viewport(ratio=0.5)
    tab.page.locator("#grid").focus()
    tab.press("Home")
    tab.page.locator("#grid").evaluate("grid => grid.scrollTop = 3 * 162")  # Away from the cursor.
    tab.expect("#tile-0").to_have_count(0)
    top = tab.tile(15).bounding_box()["y"]
    for size in ("150", "200", "260", "200"):
        slider.fill(size)
        assert abs(tab.tile(15).bounding_box()["y"] - top) < 2
