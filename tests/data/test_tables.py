"""Label tables as they are published, exported and typed."""

import csv
import io
import itertools
import json
import shutil
import unicodedata

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from handful_data.datasets import DatasetPath, read_dataset
from handful_data.errors import InputError
from handful_data.tables.sheets import as_cell
from handful_data.text import tidy

LABELS = {"0001": "cat", "0002": "dog", "0003": "cat", "0004": "dog"}


def write_images(root, pattern):
    for stem, label in LABELS.items():
        path = root / pattern.format(id=stem, label=label)
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (4, 4)).save(path, "PNG")


def write_table(path, header, row, encoding="utf-8", names=None):
    rows = [
        row.format(id=stem, n=int(stem), label=(names or {}).get(label, label), **ticks)
        for stem, label in LABELS.items()
        for ticks in [{"cat": int(label == "cat"), "dog": int(label == "dog")}]
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("\n".join([*filter(None, [header]), *rows, ""]).encode(encoding))
    return path


def labels_of(place, root=None):
    """By stem or, given a `root`, by the path from there."""
    dataset = read_dataset(place)
    paths = {dataset.files.path / f: c for c, held in dataset.classes.items() for f in held}
    return {str(p.resolve().relative_to(root)) if root else p.stem: c for p, c in paths.items()}


STUDIO = "annotation_id,annotator,{},created_at,id,image,lead_time"
UPLOAD = "{n},1,{label},2026-01-0{n},{n},/data/upload/1/8a3b2c1{n}-{id}.png,1.{n}"


@pytest.mark.parametrize(
    ("header", "row", "images"),
    [
        ("image_id,label", "{id},{label}", "set/{id}.png"),
        ("id,breed", "{n},{label}", "set/train/{id}.jpg"),
        (",Id,Class", "{cat},{id},{label}", "set/{id}.png"),
        ("photo,species,weight", "{id}.png,{label},{n}.5", "set/{id}.png"),
        ("name,code,kind", "{id}.png,{cat},{label}", "set/{id}.png"),
        ("path,label", "{id}.png,{label}", "set/{id}.PNG"),
        ("path,label", "{id}.JPG,{label}", "set/{id}.png"),
        ("path,label", "{id}.png,{label}", "set/train_images/{id}.png"),
        ("path,label", "{id}.png,{label}", "JPEGImages/{id}.png"),
        ("path,label", "scans/{id}.png,{label}", "scans/{id}.png"),
        ("path,label", "../scans/{id}.png,{label}", "scans/{id}.png"),
        ("path,label", "ROOT/far/away/{id}.png,{label}", "far/away/{id}.png"),
        ("path,label", "/home/old/Photos/{id}.png,{label}", "set/photos/{id}.png"),
        ("path,label", r"D:\survey\{id}.png,{label}", "set/photos/{id}.png"),
        ("url,label", "https://example.org/a%20b/{id}.png?size=2,{label}", "set/a b/{id}.png"),
        ("img_file,kind\n[t],[t]", "{id}.png,{label}", "set/{id}.png"),
        ("path,label\nstring,category", "{id}.png,{label}", "set/{id}.png"),
        ("path,label,size\n<chr>,<fct>,(mm)", "{id}.png,{label},{n}", "set/{id}.png"),
        ("", "{id}.png,{label}", "set/{id}.png"),
        ("", "{label}\t{id}", "set/{id}.png"),
        ("My survey", "{id}.png {label}", "set/{id}.png"),
        ("Survey of 2026;;\nBild;Art;", "{id};{label};", "set/{id}.png"),
        ("filename, cat, dog", "{id}.png, {cat}, {dog}", "set/{id}.png"),
        ("image,cat,dog,UNK,age", "{id},{cat}.0,{dog}E+00,0.0,{n}0", "set/{id}.png"),
        (STUDIO.format("choice"), UPLOAD, "set/{id}.png"),
        (STUDIO.format("animal"), UPLOAD, "set/{id}.png"),
        (
            "choice,image",
            '"{{""choices"": [""{label}""]}}",/data/local-files/?d=x/{id}.png',
            "set/x/{id}.png",
        ),
    ],
)
def test_columns_and_images_are_found_by_what_they_hold(tmp_path, header, row, images):
    write_images(tmp_path, images)
    table = write_table(tmp_path / "set" / "train.csv", header, row.replace("ROOT", str(tmp_path)))
    expected = {images.format(id=stem): label for stem, label in LABELS.items()}
    assert labels_of(table, tmp_path) == expected


@pytest.mark.parametrize("name", ["metadata.csv", "Labels.CSV", "train.csv"])
@pytest.mark.parametrize("zipped", [False, True])
def test_a_folder_or_zip_without_class_folders_is_read_by_its_table(tmp_path, name, zipped):
    write_images(tmp_path / "set", "train_images/{id}.png")
    write_images(tmp_path / "set", "test_images/9{id}.png")
    write_table(tmp_path / "set" / name, "file_name,label", "{id}.png,{label}")
    (tmp_path / "set" / "README.txt").write_text("Pictures of 4 pets.")
    place = tmp_path / "set"
    assert (
        labels_of(shutil.make_archive(place, "zip", tmp_path, "set") if zipped else place) == LABELS
    )


def test_a_workbook_is_read_from_the_sheet_that_names_images(tmp_path, caplog):
    write_images(tmp_path, "{id}.png")
    book = openpyxl.Workbook()
    book.active.append(["Notes", "none"])
    sheet = book.create_sheet("Pets")
    for row in [["Pets"], [], ["photo", "kind"], [1, 7.0], [2, "=A1"], [3, 7], [4, "dog"]]:
        sheet.append(row)
    book.save(tmp_path / "pets.xlsx")
    assert labels_of(tmp_path / "pets.xlsx") == {"0001": "7", "0003": "7", "0004": "dog"}
    assert "only the sheet Pets" in caplog.text
    (tmp_path / "pets.xlsx").write_bytes((tmp_path / "pets.xlsx").read_bytes()[:900])
    with pytest.raises(InputError, match="not a readable workbook"):
        read_dataset(tmp_path / "pets.xlsx")


def test_classes_that_are_spelt_almost_alike_are_pointed_out(tmp_path, caplog):
    write_images(tmp_path, "{id}.png")
    (tmp_path / "t.csv").write_text("path,label\n0001,big cat\n0002,Big_Cat.\n0003,a\n0004,A")
    assert len(read_dataset(tmp_path / "t.csv").classes) == 4
    assert caplog.text.endswith("kept apart: big cat and Big_Cat.\n")


def test_rows_that_are_not_labelled_yet_are_counted_and_left_out(tmp_path, caplog):
    write_images(tmp_path, "{id}.png")
    (tmp_path / "t.csv").write_text("path,label\n0001.png,a\n0002.png,\ngone.png\n0003.png,b")
    assert labels_of(tmp_path / "t.csv") == {"0001": "a", "0003": "b"}
    assert "no class yet: 2 of its rows" in caplog.text


@pytest.mark.parametrize(
    ("header", "row", "told"),
    [
        ("path,label,category", "{id}.png,{label},site {id}", "column label, not from category"),
        ("path,label,category", "{id}.png,pet {id},{label}", "column category, not from label"),
        ("mask,photo,label", "masks/{id}.png,{id}.png,{label}", "column photo, not from mask"),
        ("FILE_NAME,label,CATEGORY", "{id}.png,{n},{label}", ""),
    ],
)
def test_the_plainly_better_of_two_columns_is_taken_and_told(tmp_path, caplog, header, row, told):
    for pattern in ("{id}.png", "masks/{id}.png"):
        write_images(tmp_path, pattern)
    found = labels_of(write_table(tmp_path / "t.csv", header, row), tmp_path)
    assert found == {f"{stem}.png": label for stem, label in LABELS.items()}
    assert told in caplog.text if told else not caplog.text


def test_the_user_is_asked_where_no_column_is_plainly_better(tmp_path):
    for pattern in ("left/{id}.png", "right/{id}.png"):
        write_images(tmp_path, pattern)
    table = tmp_path / "t.csv"
    rows = zip(LABELS, LABELS.values(), "mmff", strict=True)
    table.write_text(
        "a,b,kind,sex\n" + "".join(f"left/{n},right/{n},{c},{s}\n" for n, c, s in rows)
    )
    with pytest.raises(InputError, match=r"images, a or b\? Give --image-column"):
        read_dataset(table)
    with pytest.raises(InputError, match="Give --label-column: kind, sex"):
        read_dataset(DatasetPath(table, image_column="b"))
    with pytest.raises(InputError, match="no column 'age', only a, b, kind, sex"):
        read_dataset(DatasetPath(table, image_column="b", label_column="age"))
    for image, label in (("B", "Kind"), (2, 3)):
        found = labels_of(DatasetPath(table, image_column=image, label_column=label), tmp_path)
        assert found == {f"right/{stem}.png": label for stem, label in LABELS.items()}


@pytest.mark.parametrize(
    ("taken", "rival"),
    [
        ("train/{id}.png", "test/{id}.png"),
        ("img/{id}.png", "masks/{id}.png"),
        ("b/{id}.png", "a/0001.png"),
    ],
)
def test_of_two_files_of_one_name_the_plainly_better_is_taken_and_told(
    tmp_path, caplog, taken, rival
):
    for pattern in (taken, rival):
        write_images(tmp_path, pattern)
    found = labels_of(write_table(tmp_path / "train.csv", "id,label", "{id},{label}"), tmp_path)
    assert sorted(found) == [taken.format(id=stem) for stem in LABELS]
    assert "Several files fit" in caplog.text


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("path,label\n0001.png,x", r"line 2: 0001.png could be .*a/0001.png or .*b/0001.png"),
        ("path,label\na/0001.png,x\nc/0002.png,y", "line 3: there is no image c/0002.png"),
        ("photo,kind\na/0009,x\na/0001,y", "line 2: there is no image a/0009"),
        ("photo,kind\nmissing,x\na/0001,x\na/0002,y", "line 2: there is no image missing"),
        ("image,x,y\na/0001,1,0\na/0002,0,1\na/0003,1,1", "line 4: the image is both 'x' and 'y'"),
        ("image,x,y,z\na/1,1,0,0\na/2,0,1,0\na/3,0,0,1\na/4,0,0,?", "line 5: z is '\\?'"),
        (" \n", "t.csv is empty"),
        ('image,choice\na/0001,"{""choices"": [""x"", ""y""]}"', "only one class"),
    ],
)
def test_what_cannot_be_told_is_named(tmp_path, text, words):
    for pattern in ("a/{id}.png", "b/{id}.png", "c/other.png"):
        write_images(tmp_path, pattern)
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=words):
        read_dataset(tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", ("рыжий кот", "большая собака")),
        ("cp1252", ("forêt", "Größe 5 µm")),
        ("cp1252", ("zèbre", "año")),
        ("cp1253", ("γάτα", "σκύλος")),
        ("cp1252", ("café", "tea")),
        ("cp1252", ("5°C", "Löwe")),
        ("cp932", ("良品", "不良品")),
        ("cp932", ("ニホンジカ", "イノシシ")),
        ("cp936", ("正常", "异常")),
        ("cp949", ("고양이", "개")),
        ("cp950", ("刮痕", "裂紋")),
        ("utf-16", ("猫", "犬")),
        ("utf-8-sig", ("猫", "犬")),
    ],
)
def test_an_encoding_is_recognised_and_named_unless_it_is_unicode(
    tmp_path, caplog, encoding, names
):
    write_images(tmp_path, "{id}.png")
    spelt = dict(zip(("cat", "dog"), names, strict=True))
    table = write_table(tmp_path / "t.csv", "path;label", "{id}.png;{label}", encoding, spelt)
    assert tuple(read_dataset(table).classes) == names
    assert ("--encoding" in caplog.text) == encoding.startswith("cp")


def test_an_encoding_can_be_given_and_a_wrong_one_is_named(tmp_path):
    write_images(tmp_path, "{id}.png")
    table = write_table(tmp_path / "t.csv", "", "{id}.png;{label}", "gbk", {"cat": "猫"})
    assert list(read_dataset(DatasetPath(table, encoding="gbk")).classes) == ["猫", "dog"]
    for wrong, words in (("ascii", "is not ascii text"), ("rot13", "no encoding 'rot13'")):
        with pytest.raises(InputError, match=words):
            read_dataset(DatasetPath(table, encoding=wrong))


@given(
    st.lists(st.text("abé ,;\"07-='", min_size=1).filter(str.strip), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_class_name_survives_any_dialect(tmp_path_factory, names, delimiter, encoding):
    write_images(folder := tmp_path_factory.mktemp("table"), "{id}.png")
    labels = dict(zip(LABELS, map(tidy, names), strict=False))
    rows = [("path", "label"), *((stem, as_cell(name)) for stem, name in labels.items())]
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    (folder / "t.csv").write_bytes(text.getvalue().encode(encoding))
    assert labels_of(DatasetPath(folder / "t.csv", keep_classes="*")) == labels


def test_files_whose_names_differ_only_in_unicode_form_are_told_apart(tmp_path):
    names = [unicodedata.normalize(form, "é.png") for form in ("NFC", "NFD")]
    for name in names:
        Image.new("L", (4, 4)).save(tmp_path / name)
    (tmp_path / "t.csv").write_text(f"path,label\n{names[0]},a\n{names[1]},b", "utf-8")
    assert read_dataset(tmp_path / "t.csv").classes == {"a": names[:1], "b": names[1:]}


def test_the_columns_that_info_names_give_way_to_the_users(tmp_path):
    write_images(tmp_path, "images/{id}.png")
    write_table(tmp_path / "labels.csv", "FILE_NAME,CATEGORY,kind", "{id}.png,{n},{label}")
    (tmp_path / "info.json").write_text(json.dumps({"category_column_name": "CATEGORY"}))
    assert labels_of(DatasetPath(tmp_path, label_column="kind")) == LABELS


def table_of(folder, labels, header="path,label"):
    write_images(folder, "{id}.png")
    rows = (f"{stem}.png,{label}" for stem, label in zip(LABELS, labels, strict=True))
    (folder / "t.csv").write_text("\n".join([header, *rows]), "utf-8")
    return folder / "t.csv"


@pytest.mark.parametrize(
    "cell",
    [
        *("NA", "nan", "<NA>", "NULL", r"\N", "#N/A", "#REF!", "#DIV/0!", "#NV", "#ИМЯ?"),
        "Unlabeled",
    ],
)
def test_a_programs_word_for_no_label_is_no_class_unless_it_is_kept(tmp_path, caplog, cell):
    table = table_of(tmp_path, ["cat", "dog", cell, cell])
    assert list(read_dataset(table).classes) == ["cat", "dog"]
    assert f"Taking {cell} for no label, in 2 rows" in caplog.text
    assert list(read_dataset(DatasetPath(table, keep_classes=cell)).classes) == ["cat", "dog", cell]


@pytest.mark.parametrize("cell", ["Na", "none", "None", "#1", "#blue", "unknown", "unripe"])
def test_a_class_that_only_sounds_like_no_label_is_one(tmp_path, cell):
    assert cell in read_dataset(table_of(tmp_path, ["cat", "dog", cell, cell])).classes


def test_quotes_tell_a_class_called_na_from_no_value_in_any_column(tmp_path, caplog):
    cells = '"NA",NA', 'NA,"NA"', '"EU","NA"', '"unlabeled",NA'
    dataset = read_dataset(table_of(tmp_path, cells, '"path","label","group"'))
    assert dataset.classes == {"NA": ["0001.png"], "EU": ["0003.png"]}
    assert dataset.groups == {"0003.png": "NA"}
    assert "Taking NA for a class" in caplog.text


def test_a_one_hot_column_for_untagged_images_is_no_class(tmp_path):
    cells = "1,0,0", "0,1,0", "0,0,1", "NA,NA,NA"
    assert labels_of(table_of(tmp_path, cells, "filename, Unlabeled, cat, dog")) == {
        "0002": "cat",
        "0003": "dog",
    }


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (("1.0", "1", "2.00", "2"), ["1", "2"]),
        (("007", "7", '"10,0"', "1.00E+01"), ["7", "10,0"]),
        (("TRUE", "True", "FALSE", "x"), ["TRUE", "FALSE", "x"]),
        (("MÃ¶we", "Möwe", "\u200bx", "x"), ["Möwe", "x"]),
        (("1.1", "1.10", "1.000", "1"), ["1.1", "1.10", "1.000", "1"]),
    ],
)
def test_spellings_that_programs_make_of_one_class_are_joined(tmp_path, caplog, cells, classes):
    assert list(read_dataset(table := table_of(tmp_path, cells)).classes) == classes
    assert ("two spellings" in caplog.text) == (len(classes) < 4)
    assert len(read_dataset(DatasetPath(table, keep_classes="*")).classes) == 4


@pytest.mark.parametrize(
    "cell", ["cat|dog", "dog; cat", '"cat,dog"', "cat dog", "cat and dog", "\"['cat', 'dog']\""]
)
def test_a_cell_that_lists_two_classes_is_refused_unless_it_is_kept(tmp_path, cell):
    table = table_of(tmp_path, ["cat", "dog", cell, "cat"])
    with pytest.raises(InputError, match=r"line 4: an image can have only one class.*--keep-class"):
        read_dataset(table)
    assert len(read_dataset(DatasetPath(table, keep_classes=cell.strip('"'))).classes) == 3


def test_a_name_of_several_words_is_no_list_among_others(tmp_path):
    names = ["wolf", "spider", "wolf spider", "red fox"]
    assert list(read_dataset(table_of(tmp_path, names)).classes) == names


@pytest.mark.parametrize(
    ("header", "row", "place"),
    [
        ("File,RelativePath,kind", "{file},{site}\\{camera},{label}", "{site}/{camera}"),
        ("Station,Camera,File,label", "{site},{camera},{file},{label}", "{site}/{camera}"),
        (
            "Dir,File,kind",
            "D:\\old\\{site}\\DCIM\\{camera}\\,{file},{label}",
            "{site}/DCIM/{camera}",
        ),
        ("FileName,SourceFile,label", "{file},./{site}/{camera}/{file},{label}", "{site}/{camera}"),
    ],
)
def test_a_folder_in_a_column_of_its_own_is_part_of_the_path(tmp_path, header, row, place):
    wanted, rows = {}, [header]
    for number, (site, camera) in enumerate(itertools.product(("north", "south"), ("c1", "c2"))):
        write_images(tmp_path, (folder := place.format(site=site, camera=camera)) + "/{id}.png")
        for stem in list(LABELS)[number % 2 :]:
            label = wanted[f"{folder}/{stem}.png"] = ("cat", "dog")[(number + int(stem) // 2) % 2]
            rows.append(row.format(file=f"{stem}.png", site=site, camera=camera, label=label))
    write_images(tmp_path, "{id}.png")
    (tmp_path / "t.csv").write_text("\n".join(rows))
    assert labels_of(tmp_path / "t.csv", tmp_path) == wanted


@pytest.mark.parametrize("text", ["folder,file,label\n{},{}", "path,label\n{}/{}"])
def test_a_row_of_an_absent_camera_takes_no_other_cameras_photo(tmp_path, text):
    write_images(tmp_path, "north/{id}.png")
    header, row = text.split("\n")
    rows = [row.format(*own) for own in zip(("north", "north", "south"), LABELS, strict=False)]
    (tmp_path / "t.csv").write_text("\n".join([header, *(f"{own},cat" for own in rows)]))
    with pytest.raises(InputError, match="line 4: there is no image south/0003"):
        read_dataset(tmp_path / "t.csv")
