"""`--support`, `suggest` and the page read and extend a table alike."""

import pytest
from PIL import Image

import handful
from handful.sorting.images.labels import labelled
from handful.sorting.table import Table
from handful_data.tables.label_table import TableOptions
from support import class_images, handful_here

TABLES = {
    "image,class\n0.png,a\n1.png,b\n": {},
    "Tow 7\n\nphoto;species\r\n0.png;a\r\n1.png;b": {},
    "x,y,z\n7,a,0.png\n7,b,1.png\n": {"image_column": "3", "label_column": "2"},
    'path,note,label\n0.png,"two\nlines",a\n"1.png", =A1,b\n': {},
}


@pytest.fixture(params=TABLES)
def table(request, tmp_path):
    for number, image in enumerate(class_images(0, 5)):
        Image.fromarray(image).save(tmp_path / f"{number}.png")
    (tmp_path / "labels.csv").write_bytes(request.param.encode())
    return tmp_path / "labels.csv", TABLES[request.param]


def labels_of(path, options):
    items, labels = labelled(handful.DatasetPath(path, **options), None)
    return {item.file[1]: label for item, label in zip(items, labels, strict=True)}


def test_a_changed_row_is_read_back_and_the_others_keep_their_bytes(table):
    path, options = table
    last, edited = path.read_bytes().splitlines()[-1], Table(path, TableOptions(**options), "")
    new = {"path": "2.png", "label": "b", "checksum": "sha256:0"}
    edited.write({min(edited.entries): {"label": "c"}, len(edited): new})
    edited.write({min(edited.entries): {"label": "=d"}})
    assert labels_of(path, options) == {"0.png": "=d", "1.png": "b", "2.png": "b"}
    assert last in path.read_bytes().splitlines()


def test_suggest_adds_rows_below_it(table, model_folder):
    path, options = table
    before = path.read_bytes()
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    flags += f"--model={model_folder}", "--allow=tiny_learners:Tiny", "--count=2"
    result = handful_here("suggest", ".", "--support", path, "--out", path, *flags, cwd=path.parent)
    assert (result.returncode, path.read_bytes().startswith(before)) == (0, True), result.stderr
    entries = Table(path, TableOptions(**options), "").entries.values()
    assert [entry.label for entry in entries] == ["a", "b", "", ""]
    assert len({entry.path for entry in entries}) == 4


@pytest.mark.parametrize("column", ["species", "1", "3"])
def test_options_that_are_meant_for_another_table_do_not_misplace_a_label(tmp_path, column):
    (path := tmp_path / "labels.csv").write_text("path,label,set_aside\n0.png,a,\n")
    (entry,) = Table(path, TableOptions(label_column=column), "").entries.values()
    assert (entry.path, entry.label) == ("0.png", "a")


@pytest.mark.parametrize("first", ["кот", "cat"])
def test_the_same_encoding_serves_once_the_table_has_been_rewritten(tmp_path, first):
    (path := tmp_path / "labels.csv").write_text(f"path,label\n0.png,{first}\n", "cp1251")
    for number in (1, 2):
        table = Table(path, TableOptions(encoding="cp1251"), "")
        table.write({len(table): {"path": f"{number}.png", "label": "пёс"}})
    assert path.read_text("utf-8-sig") == f"path,label\n0.png,{first}\n1.png,пёс\n2.png,пёс\n"


def test_a_class_called_na_and_a_missing_label_both_survive_a_rewrite(tmp_path):
    (path := tmp_path / "labels.csv").write_text('path,label\n0.png,NA\n1.png,"NA"\n')
    table = Table(path, TableOptions(), "")
    new = {
        len(table) + n: {"path": f"{n + 2}.png", "label": c}
        for n, c in enumerate(["NA", "untagged"])
    }
    table.write({number: {"group": "a"} for number in table.entries} | new)
    entries = Table(path, TableOptions(), "").entries.values()
    assert [entry.label for entry in entries] == ["", "NA", "NA", "untagged"]


@pytest.mark.parametrize(("old", "is_marked"), [("cat", True), ("Bär", False)])
def test_a_table_is_marked_as_utf8_when_it_first_needs_to_be(tmp_path, old, is_marked):
    (path := tmp_path / "labels.csv").write_text(f"path,label\n0.png,{old}\n", "utf-8")
    for label, expected in (("dog", False), ("Möwe", is_marked), ("hen", is_marked)):
        table = Table(path, TableOptions(), "")
        table.write({len(table): {"path": f"{label}.png", "label": label}})
        assert path.read_text("utf-8").count("\ufeff") == expected
