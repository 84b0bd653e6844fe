"""Sorted folders follow the answers, and never cost a file."""

import json
import os
import re
import shutil
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handful import HandfulError
from handful.sorting.images.items import items_of
from handful.sorting.pile.sorted_folders import RECORD, check_destination, folder_names, sort_files
from support import ROOT


@pytest.fixture
def pile(tmp_path):
    for name in ("a/1.jpg", "b/1.jpg", "b/2.jpg"):
        (path := tmp_path / "pile" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name)
    (tmp_path / "out").mkdir()
    return tmp_path / "pile"


def sort(pile, *subfolders, link=False):
    """What the folder then holds."""
    out = pile.parent / "out"
    sort_files(out, list(zip(items_of(pile), subfolders, strict=True)), link)
    files = (path for path in out.rglob("*") if path.is_file() and path.name != RECORD)
    return {str(path.relative_to(out)): path.read_text() for path in files}


@pytest.mark.parametrize("link", [False, True])
def test_a_correction_moves_the_copy_and_leaves_no_empty_folder(pile, link):
    first = sort(pile, "cat", "cat", "_doubtful/dog", link=link)
    assert first == {
        "cat/1.jpg": "a/1.jpg",
        "cat/1 (2).jpg": "b/1.jpg",
        "_doubtful/dog/2.jpg": "b/2.jpg",
    }
    second = sort(pile, "dog", "cat", "dog", link=link)
    assert second == {"dog/1.jpg": "a/1.jpg", "cat/1.jpg": "b/1.jpg", "dog/2.jpg": "b/2.jpg"}
    assert sorted(os.listdir(pile.parent / "out")) == [RECORD, "cat", "dog"]
    assert (pile.parent / "out/cat/1.jpg").is_symlink() == link
    assert [path.read_text() for path in sorted(pile.glob("*/*"))] == [
        "a/1.jpg",
        "b/1.jpg",
        "b/2.jpg",
    ]


def test_links_become_copies_without_writing_through_them(pile):
    sort(pile, "cat", "cat", "dog", link=True)
    assert sort(pile, "dog", "cat", "dog")["cat/1.jpg"] == "b/1.jpg"
    assert not any(path.is_symlink() for path in (pile.parent / "out").rglob("*"))
    assert (pile / "a/1.jpg").read_text() == "a/1.jpg"


def test_the_users_files_and_edits_stay(pile, caplog):
    out = pile.parent / "out"
    (out / "dog").mkdir()
    (out / "dog/1.jpg").write_text("mine")
    sort(pile, "cat", "owl", "owl")
    (out / "cat/1.jpg").write_text("retouched")
    (out / "owl/2.jpg").rename(out / "dog/2.jpg")
    expected = {"cat/1.jpg": "retouched", "dog/1.jpg": "mine", "dog/2.jpg": "b/2.jpg"}
    found = sort(pile, "dog", "owl", "dog")
    assert found == expected | {"dog/1 (2).jpg": "a/1.jpg", "owl/1.jpg": "b/1.jpg"}
    assert "1 image changed since sorting" in caplog.text
    assert sort(pile, "owl", "owl", "owl").items() >= expected.items()


def test_a_copy_whose_original_is_gone_or_replaced_is_kept(pile, caplog):
    sort(pile, "cat", "cat", "dog")
    shutil.rmtree(pile / "b")
    (pile / "a/1.jpg").write_text("the next card's")
    assert sorted(sort(pile, "cat").values()) == [
        "a/1.jpg",
        "b/1.jpg",
        "b/2.jpg",
        "the next card's",
    ]
    assert "3 earlier images" in caplog.text


def test_an_interrupted_sort_leaves_nothing_stale(pile, monkeypatch):
    def stop_at_the_last(source, copy):
        copy.write(content := source.read())
        if content == b"b/2.jpg":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfileobj", stop_at_the_last)
        with pytest.raises(KeyboardInterrupt):
            sort(pile, "cat", "cat", "cat")
    assert set(sort(pile, "dog", "owl", "owl")) == {"dog/1.jpg", "owl/1.jpg", "owl/2.jpg"}


def test_nothing_outside_is_touched_through_a_link_or_an_edited_record(pile):
    out = pile.parent / "out"
    sort(pile, "cat", "cat", "dog")
    record = json.loads((out / RECORD).read_text())
    record["files"][0][0], record["files"][1][0] = "../pile/a/1.jpg", str(pile / "b/1.jpg")
    (out / RECORD).write_text(json.dumps(record))
    sort(pile, "dog", "dog", "dog")
    (out / "owl").symlink_to(pile / "a")
    with pytest.raises(HandfulError, match="owl is in the way"):
        sort(pile, "dog", "owl", "owl")
    assert len(list(pile.glob("*/*"))) == 3
    (out / RECORD).write_text("{")
    with pytest.raises(HandfulError, match="is damaged"):
        sort(pile, "dog", "dog", "dog")


def test_files_in_a_zip_and_names_that_are_not_text_are_copied(pile):
    with zipfile.ZipFile(archive := pile.with_suffix(".zip"), "w") as file:
        file.writestr("deep/3.jpg", "zipped")
    assert sort(archive, "cat") == {"cat/3.jpg": "zipped"}
    with pytest.raises(HandfulError, match="Copy instead"):
        sort(archive, "cat", link=True)
    (pile / "a/1.jpg").rename(pile / "a" / (odd := os.fsdecode(b"caf\xe9.jpg")))
    sort(pile, "cat", "cat", "cat")
    assert [name for name in sort(pile, "é", "cat", "cat") if odd in name] == [f"é/{odd}"]


def test_a_record_of_version_1_is_still_understood(pile):
    shutil.copytree(ROOT / "tests/stored/sorted-1", pile.parent / "out", dirs_exist_ok=True)
    assert set(sort(pile, "owl", "owl", "owl")) == {"owl/1.jpg", "owl/1 (2).jpg", "owl/2.jpg"}


TRICKY = ["..", ".", "../x", "/etc", "a/b", "a_b", "A_B", "CON", "_doubtful", "x" * 300, "é" * 300]


@pytest.mark.slow
@given(st.sets(st.sampled_from(TRICKY) | st.text(max_size=4), min_size=2))
def test_every_class_gets_one_visible_folder_of_its_own(classes):
    names = folder_names(classes).values()
    assert len({name.casefold() for name in names} - {"_doubtful", "_unknown"}) == len(classes)
    for name in names:
        assert Path(name).parts == (name,)
        assert (name[0] != ".", name != "CON", len(os.fsencode(name)) < 255) == (True,) * 3


@pytest.mark.parametrize("into", ["Pile/sorted", "PILE", "Pile/.."])
def test_a_disk_that_ignores_case_gets_no_copies_among_the_originals(tmp_path, monkeypatch, into):
    def ignoring_case(path, stat=os.stat, **options):
        return stat(re.sub("(?i)/pile", "/pile", str(path)), **options)

    (tmp_path / "pile").mkdir()
    check_destination(tmp_path / "Pile" / "sorted", [tmp_path / "pile"])
    monkeypatch.setattr(os, "stat", ignoring_case)
    with pytest.raises(HandfulError, match="would mix copies"):
        check_destination(tmp_path / into, [tmp_path / "pile"])
