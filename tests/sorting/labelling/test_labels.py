"""The table of labels, in the forms that people save it."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from handful.core.errors import HandfulError
from handful.sorting.labelling.project.catalogue import Catalogue
from handful.sorting.labelling.project.classes import Class
from handful.sorting.labelling.project.labels import Labels
from handful.sorting.labelling.project.marks import NONE, OPEN, SKIPPED, Mark
from handful.sorting.labelling.project.notices import Notices
from handful_data.datasets import DatasetPath
from handful_data.tables.label_table import TableOptions
from label_tables import labels_in
from support import ROOT, handful_here

NAMES = ["fox", "Rötelmaus", "-1", "'=A1", 'a "b", c;d', "007"]


def open_labels(folder, content=None):
    if not (pile := Path(folder, "pile")).exists():
        pile.mkdir()
        for number in range(4):
            Image.new("RGB", (8, 8), (number, 0, 0)).save(pile / f"{number}.png")
    if content is not None:
        Path(folder, "labels.csv").write_bytes(content)
    return Labels(
        Path(folder, "labels.csv"), TableOptions(), Catalogue([DatasetPath(pile)]), Notices()
    )


MARKS = st.sampled_from([OPEN, NONE, SKIPPED, *map(Mark, NAMES)])


@given(st.lists(st.dictionaries(st.integers(0, 3), MARKS), max_size=5))
def test_any_marks_are_read_back_by_us_and_by_support_and_can_be_undone(steps):
    with TemporaryDirectory() as folder:
        labels, wanted = open_labels(folder), {}
        revisions = [labels.mark(marks, "me", 0, False) for marks in steps]
        for marks in steps:
            wanted |= marks
        assert open_labels(folder).marks == {i: mark for i, mark in wanted.items() if mark != OPEN}
        taught = {str(i): m.taught for i, m in wanted.items() if m.taught}
        assert labels_in(labels.path) == (taught if any(m.label for m in wanted.values()) else {})
        for revision in reversed(revisions):
            labels.undo(revision, "me")
        assert (open_labels(folder).marks, open_labels(folder).classes) == ({}, ())


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffpath,label\r\npile/0.png,Rötelmaus".encode(),
        "File Name;Class;Notiz\r\npile\\0.png;Rötelmaus;schön groß\r\n;;\r\n".encode("cp1252"),
        "path\tlabel\npile/0.png\t Rötelmaus \n".encode("utf-16"),
        "My survey\n\nimage,label\n0,Ro\u0308telmaus\n".encode(),
        "path,label,guess,confidence,reason\npile/0.png,Rötelmaus,,,\npile/1.png,,x,0.9,\n".encode(),
    ],
)
def test_a_table_as_people_save_it_is_read_and_added_to(tmp_path, content):
    labels = open_labels(tmp_path, content)
    assert labels.marks == {0: Mark("Rötelmaus")}
    labels.mark({1: Mark("лиса")}, "me", 0, False)
    assert labels_in(labels.path) == {"0": "Rötelmaus", "1": "лиса"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"my notes\n", "pass it as --support"),
        (b"path,label,confidence\npile/0.png,fox,0.9\n", "not a person's labels"),
        (b"path,label\npile/0.png,fox, red\n", "line 2: the row has more cells"),
        (b'path,label\npile/0.png,"fox\npile/1.png,owl\n', "Is a quote open"),
    ],
)
def test_a_file_that_cannot_hold_labels_is_refused_and_left_alone(tmp_path, content, message):
    with pytest.raises(HandfulError, match=message):
        open_labels(tmp_path, content)
    assert (tmp_path / "labels.csv").read_bytes() == content


def test_an_edit_that_the_watcher_has_not_seen_yet_is_merged_by_the_next_label(tmp_path):
    labels = open_labels(tmp_path, b"path,label\npile/0.png,fox\n")
    labels.path.write_text("path,label\npile/0.png,fox\npile/1.png,owl\n")
    with pytest.raises(HandfulError, match="another tab or program"):
        labels.mark({1: Mark("fox")}, "me", 0, False)
    labels.mark({2: Mark("fox")}, "me", 0, False)
    assert labels_in(labels.path) == {"0": "fox", "1": "owl", "2": "fox"}


def test_renaming_reaches_the_rows_of_missing_files(tmp_path):
    labels = open_labels(tmp_path, b"path,label\nlost.png,fox\n")
    labels.rename("fox", "vixen", "me")
    assert "lost.png,vixen" in labels.path.read_text()


def test_a_stored_list_of_classes_opens(tmp_path):
    shutil.copytree(ROOT / "tests/stored/classes-1", tmp_path, dirs_exist_ok=True)
    wanted = Class("fox", "2", ("vixen",)), Class("Rötelmaus", "1"), Class("unused", "")
    assert open_labels(tmp_path, b"path,label\npile/0.png,owl\n").classes == (
        *wanted,
        Class("owl", "3"),
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["nowhere"], "nowhere does not exist"),
        (["pile", "--labels", "labels.xlsx"], "--labels names a CSV file"),
        (["pile", "--model", "pile"], "is not a saved model"),
        (["pile", "--port", "70000"], "expected a port"),
    ],
)
def test_a_mistake_in_the_command_gets_one_message(tmp_path, flags, message):
    open_labels(tmp_path)
    result = handful_here("label", *flags, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
