"""A label belongs to an image's content, and outlasts its file."""

import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

import handful
from handful.core.errors import HandfulError
from handful.sorting.labelling.project.marks import Mark
from handful_data.tables.checksums import STORE
from projects import TAB
from support import wait_until

SECOND = "ba" * 6


def test_another_card_with_the_same_names_is_unlabelled_and_well_guessed(project, model_folder):
    with project.open() as page:
        page.label("ab" * 5)
    project.insert_card(SECOND)
    assert project.predict()[0] == SECOND
    model = handful.load(model_folder, allow="tiny_learners:Tiny")
    assert "".join(model.fit(project.table).predict("pile")) == SECOND
    with project.open() as page:
        assert (page.marks(), page.guesses()) == ("." * 12, SECOND)
        state = page.state()
        assert (state["marked"], state["elsewhere"], state["missing"]) == (0, 10, 0)
        page.notice("Other images have taken the place of 10 labelled files.")
        assert page.stems("elsewhere")[0] == "IMG_8"
        assert page.jpeg(page.ids("elsewhere")[0], 320)
        page.label("ba")
    with project.open() as page:
        assert page.state()["notices"] == []  # It has been said.
    assert [row["label"] for row in project.rows() if row["path"] == "pile/IMG_0.png"] == ["a", "b"]
    assert project.predict() == (SECOND, "")


def test_a_card_that_is_swapped_while_it_runs_is_noticed_and_can_come_back(project):
    shutil.copytree("pile", "first")
    with project.open() as page:
        old, revision = page.ids(), page.label("ab" * 3)
        wait_until(lambda: len(list(Path().glob(f"{STORE}/[!.]*"))) == 6)
        project.insert_card(SECOND)  # Over the files, which leaves their folder as it was.
        with pytest.raises(HandfulError, match="gone or replaced"):
            page.give([old[9]], "b")
        with pytest.raises(HandfulError, match="taken the place"):
            page.jpeg(old[9], 320)
        page.export("csv", "all.csv")
        rows = project.rows("all.csv")
        assert "".join(row["label"] + row["guess"] for row in rows) == SECOND
        page.notice("Other images have taken the place of")
        assert (page.marks(), set(old) & set(page.ids())) == ("." * 12, set())

        shutil.copytree("first", "pile", dirs_exist_ok=True)
        wait_until(lambda: sorted(page.marks()) == sorted("ababab......"))
        page.undo(revision, TAB)
        assert project.rows() == []


def test_a_zip_that_is_replaced_is_another_card(project):
    def pack():
        with zipfile.ZipFile("card.zip", "w") as archive:
            for number in range(12):
                archive.write(f"pile/IMG_{number}.png")

    pack()
    with project.open(pile="card.zip") as page:
        page.label("ab" * 3)
        wait_until(lambda: len(list(Path().glob(f"{STORE}/[!.]*"))) == 6)
        project.insert_card(SECOND)
        pack()
        page.notice("Other images have taken the place of 12 files")
        assert (page.marks(), page.guesses()) == ("." * 12, SECOND)


def test_a_table_that_had_only_paths_is_tied_to_its_images_when_it_is_first_opened(project):
    project.table.write_text("path,label\npile/IMG_0.png,a\npile/IMG_1.png,b\n")
    with project.open() as page:
        page.settled()
    project.insert_card(SECOND)
    with project.open() as page:
        assert (page.marks(), page.guesses()) == ("." * 12, SECOND)


def test_a_large_photo_is_kept_small_and_still_teaches(project):
    project.insert_card("abab", "large", side=1000, suffix=".bmp")
    with project.open(pile="large") as page:
        page.label("abab")
    shutil.rmtree("large")
    assert {Image.open(path).size for path in Path(STORE).iterdir()} == {(500, 500)}
    assert project.predict()[0] == "ab" * 6


def test_without_copies_a_replaced_image_is_left_out_and_a_moved_one_is_found(project):
    with project.open() as page:
        page.label("ababab")
    shutil.rmtree(STORE)
    os.mkdir("other")
    for number in range(4):
        os.rename(f"pile/IMG_{number}.png", f"other/renamed {number}.png")
    project.insert_card(SECOND)
    answers, said = project.predict("other")
    assert answers == "abab"
    assert "is gone or has been replaced: 2 rows, such as pile/IMG_4.png" in said
    with project.open(pile="other") as page:
        page.notice("4 labelled images moved, and kept their labels")
        assert (page.marks(), page.state()["missing"]) == ("abab", 2)


@pytest.mark.parametrize("side", [16, 300])
def test_a_file_that_only_got_a_keyword_keeps_its_label(project, side):
    pixels = np.random.default_rng(0).integers(0, 256, (side, side, 3), np.uint8)
    Image.fromarray(pixels).save("pile/IMG_0.png")
    with project.open() as page:
        page.label("ab")
    (keywords := PngInfo()).add_text("Keywords", "fox")
    Image.fromarray(pixels).save("pile/IMG_0.png", pnginfo=keywords)
    with project.open() as page:
        wait_until(lambda: page.marks().startswith("ab."), 20)
    assert len(project.rows()) == 2


def test_another_pile_is_told_whose_table_it_is_and_cannot_clear_its_labels(project):
    with project.open() as page:
        page.label("abab")
    project.insert_card("cdcd", "signs")
    with project.open(pile="signs") as page:
        page.notice("labels.csv already has 4 labels from pile.")
        assert (len(page.ids()), page.ids("marked", Mark("a"))) == (4, [])
        assert [(own["count"], own["here"]) for own in page.state()["classes"]] == [(2, 0)] * 2
        page.give(page.ids())
    assert [row["label"] for row in project.rows()] == list("abab")


def test_an_ejected_card_and_broken_files_are_not_a_finished_pile(project):
    with project.open() as page:
        page.label("ab")
        page.settled()
        os.rename("pile", "away")
        wait_until(lambda: page.state()["pile"] == "absent")
        assert "Has a card been ejected?" in page.view("next")["empty"]
        with pytest.raises(HandfulError, match="nothing to export"):
            page.export("csv", "all.csv")
        os.rename("away", "pile")
        wait_until(lambda: page.state()["pile"] == "ok" and page.marks() == "ab" + "." * 10)
        for path in Path("pile").iterdir():
            path.write_bytes(b"\xff\xd8\xff broken")
        wait_until(lambda: page.state()["pile"] == "unreadable")
        assert "No file of the pile can be read" in page.state()["problems"][0]


def test_a_folder_that_is_moved_is_called_so_and_loses_nothing(project):
    away = project.folder.with_name(f"{project.folder.name} moved")
    with project.open() as page:
        page.label("ab")
        page.settled()
        project.folder.rename(away)
        wait_until(lambda: page.state()["problems"])
        with pytest.raises(HandfulError, match="has been moved, renamed or ejected"):
            page.give([2], "a")
        away.rename(project.folder)
        page.give([2], "a")
        assert (page.marks()[:4], page.state()["notices"]) == ("aba.", [])


def test_copies_are_listed_once_and_share_their_label(project):
    for name in ("copy 1", "copy 2"):
        shutil.copy("pile/IMG_0.png", f"pile/{name}.png")
    with project.open() as page:
        page.settled()
        first, copy = page.images()[0], 13
        assert (len(page.ids()), first["copies"], page.state()["images"]) == (12, 2, 14)
        page.give([0], "b")
        page.give([copy], "a")
        assert (page.marks()[0], page.state()["marked"], len(project.rows())) == ("a", 3, 1)
        page.export("csv", "all.csv")
    assert [row["label"] for row in project.rows("all.csv")].count("a") == 3
