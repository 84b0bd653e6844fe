"""Reading datasets as people have them."""

import json
import shutil

import pytest
from PIL import Image

from handful_data.datasets import read_dataset
from handful_data.errors import InputError
from handful_data.glyphs import write_glyphs
from handful_data.layouts import read_datasets
from support import write_class_folders

TABLE = "FILE_NAME,CATEGORY\na.png,None\nb.png,007\nc.png,None\n"
CLASSES = {"None": ["images/a.png", "images/c.png"], "007": ["images/b.png"]}


@pytest.fixture
def album(tmp_path):
    (tmp_path / "album" / "images").mkdir(parents=True)
    for name in "abc":
        Image.new("RGB", (4, 4)).save(tmp_path / "album" / "images" / f"{name}.png")
    (tmp_path / "album" / "labels.csv").write_text(TABLE)
    return tmp_path / "album"


def zipped(folder, wrapped):
    places = (folder.parent, folder.name) if wrapped else (folder,)
    return folder.parent / shutil.make_archive(folder, "zip", *places)


@pytest.mark.parametrize("wrapped", [True, False])
def test_a_zip_reads_like_its_folder(album, tmp_path, wrapped):
    for folder in (album, write_class_folders(tmp_path / "folders", 3, 2)):
        plain, packed = read_dataset(folder), read_dataset(zipped(folder, wrapped))
        assert (packed.name, list(packed.classes)) == (plain.name, list(plain.classes))
        for ours, theirs in zip(plain.classes.values(), packed.classes.values(), strict=True):
            assert [plain.image(name) for name in ours] == [packed.image(name) for name in theirs]


def test_splits_are_found_in_a_folder_that_wraps_the_classes(tmp_path):
    write_class_folders(tmp_path / "data" / "images", 3, 1)
    (tmp_path / "data" / "splits.json").write_text('{"test": ["class1"]}')
    assert read_dataset(zipped(tmp_path / "data", True)).declared_splits["test"] == ["class1"]


def test_layouts_that_could_be_misread_are_refused(album, tmp_path):
    for split in ("train", "Test"):
        write_class_folders(tmp_path / "splits" / split, 2, 1)
    with pytest.raises(InputError, match="are splits, not classes"):
        read_dataset(tmp_path / "splits")
    with pytest.raises(InputError, match=r"both .*album/labels\.csv and folders of images"):
        read_dataset(tmp_path)


def test_datasets_of_one_name_are_told_apart(album):
    assert [dataset.name for dataset in read_datasets([album, album])] == ["album", "album (2)"]


def test_strays_are_ignored_and_nested_folders_belong_to_their_class(tmp_path):
    folder = write_class_folders(tmp_path / "data", 2, 1)
    for name in [
        ".DS_Store",
        "class0/._0.png",
        "__MACOSX/class0/0.png",
        "class1/more/X.JPG",
        "x.png",
    ]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    (folder / "class0" / "loop").symlink_to(folder)
    expected = {"class0": ["class0/0.png"], "class1": ["class1/0.png", "class1/more/X.JPG"]}
    assert read_dataset(folder).classes == expected


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        "sep=;\n" + TABLE.replace(",", ";"),
        "My labels\n\n" + TABLE.replace("\n", "\r\n\r\n"),
        TABLE.replace("FILE_NAME,CATEGORY", "File name,category").replace(",", " , "),
        TABLE.replace("a.png", "images\\a.png") + "a.png,None\n,\n",
    ],
)
def test_a_table_as_people_type_it(album, table):
    (album / "labels.csv").write_bytes(table.encode())
    assert read_dataset(album).classes == CLASSES


def test_pasted_spaces_do_not_split_a_class(album):
    (album / "labels.csv").write_text("path,label\na.png,big cat\nb.png,big\xa0cat\0\n", "utf-8")
    assert list(read_dataset(album).classes) == ["big cat"]


def test_info_names_the_columns(album):
    (album / "labels.csv").write_text(TABLE.replace("CATEGORY", "species"))
    (album / "info.json").write_text(json.dumps({"category_column_name": "species"}))
    assert read_dataset(album).classes == CLASSES


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("labels.csv", "x,y\n1,2", "has no column that names images"),
        ("labels.csv", "FILE_NAME,CATEGORY\n", "no labelled images"),
        ("labels.csv", TABLE + "d.png,x", "line 5: there is no image d.png"),
        ("labels.csv", TABLE + "a.png,cat, tabby", "line 5: the row has more cells"),
        ("labels.csv", TABLE + 'a.png,"cat\nb.png,x', "Is a quote open"),
        ("labels.csv", TABLE + "a.png,x", "labelled both 'None' and 'x'"),
        ("labels.csv", TABLE + ",x", "line 5: the row has no file name"),
        ("splits.json", "[" * 100_000, "splits.json is nested too deeply"),
        ("info.json", "{", "info.json, line 1: not valid JSON"),
        ("splits.json", '{"train": ["cat"]}', "'cat' is not in the dataset"),
        ("splits.json", '{"train": ["None"], "test": ["None"]}', "in both train and test"),
        ("splits.json", '{"val": []}', "not 'val'"),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_is_named(album, name, text, words):
    (album / name).write_text(text)
    with pytest.raises(InputError, match=words):
        read_dataset(album)


@pytest.mark.slow
def test_the_embedded_dataset_is_large_enough_and_always_the_same(tmp_path):
    for name in ("one.zip", "two.zip"):
        write_glyphs(tmp_path / name, images_a_class=2)
    assert (tmp_path / "one.zip").read_bytes() == (tmp_path / "two.zip").read_bytes()
    write_glyphs(tmp_path / "whole.zip")
    sizes = [len(images) for images in read_dataset(tmp_path / "whole.zip").classes.values()]
    assert len(sizes) >= 100
    assert min(sizes) >= 20
