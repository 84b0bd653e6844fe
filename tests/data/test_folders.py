"""Class folders as they lie on people's disks and in their zips."""

import os
import struct
import unicodedata
import zipfile
import zlib
from collections import Counter

import pytest

from handful_data.datasets import DatasetPath, read_dataset
from handful_data.errors import InputError

PETS = ["cat/0.png", "cat/3.png", "dog/1.png", "dog/2.png"]


def lay_out(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def sizes(place):
    return {name: len(files) for name, files in read_dataset(place).classes.items()}


@pytest.mark.parametrize(
    "folders",
    [
        ("seg_train/seg_train/a", "seg_test/seg_test/a", "seg_pred/seg_pred"),
        ("Training/a", "Training/b", "Testing/a", "Testing/b"),
        ("train/good", "test/scratch", "ground_truth/scratch"),
        ("TrainImages/a", "val2017/b"),
        ("train/a", "train/b", "extra/a", "extra/b"),
        ("fold 1/a", "fold 1/b", "fold 2/a", "fold 2/b"),
    ],
)
def test_splits_are_not_taken_for_classes(tmp_path, folders):
    with pytest.raises(InputError, match="are splits, not classes"):
        read_dataset(lay_out(tmp_path, [f"{folder}/1.png" for folder in folders]))


@pytest.mark.parametrize(
    "classes",
    [
        ("car", "train"),
        ("freight train", "toy train"),
        ("strain", "contest"),
        ("a", "b", "c", "test tube", "train"),
    ],
)
def test_classes_that_only_sound_like_splits_are_classes(tmp_path, classes):
    assert sizes(lay_out(tmp_path, [f"{c}/1.png" for c in classes])) == dict.fromkeys(classes, 1)


@pytest.mark.parametrize(
    ("folders", "depth", "classes"),
    [
        ("north/cat north/dog south/cat south/dog", 2, {"cat": 2, "dog": 2}),
        (
            "north/cat north/dog south/cat south/fox west/hen",
            2,
            {"cat": 2, "dog": 1, "fox": 1, "hen": 1},
        ),
        ("a/cam1/cat a/cam2/dog b/cam1/cat b/cam1/dog", 3, {"cat": 2, "dog": 2}),
        ("p1/0 p1/1 p2/0 p2/1/more", 2, {"0": 2, "1": 2}),
    ],
)
def test_folders_that_recur_within_others_may_be_the_classes(tmp_path, folders, depth, classes):
    lay_out(tmp_path, [f"{folder}/1.png" for folder in folders.split()])
    with pytest.raises(InputError, match=f"--class-depth 1 .* or --class-depth {depth} "):
        read_dataset(tmp_path)
    assert sizes(DatasetPath(tmp_path, class_depth=depth)) == classes
    tops = Counter(folder.partition("/")[0] for folder in folders.split())
    assert sizes(DatasetPath(tmp_path, class_depth=1)) == tops


@pytest.mark.parametrize("inner", ["train test", "100CANON 101CANON", "batch1 batch2", "images"])
def test_subfolders_that_are_plainly_no_classes_raise_no_question(tmp_path, inner):
    lay_out(tmp_path, [f"{c}/{own}/1.png" for c in ("cat", "dog") for own in inner.split()])
    assert list(sizes(tmp_path)) == ["cat", "dog"]


@pytest.mark.parametrize("name", ["no_label", "Unlabeled", "_untagged", "not labelled"])
def test_a_tools_folder_of_untagged_images_is_no_class_unless_it_is_kept(tmp_path, caplog, name):
    assert sizes(lay_out(tmp_path, [*PETS, f"{name}/5.png"])) == {"cat": 2, "dog": 2}
    assert f"Taking the folder {name} of" in caplog.text
    assert sizes(DatasetPath(tmp_path, keep_classes=[name]))[name] == 1


def test_a_folder_that_a_program_spelt_otherwise_is_the_same_class(tmp_path):
    lay_out(tmp_path, [f"{name}/1.png" for name in ("1", "1.0", "NA", "Möwe", "MÃ¶we")])
    assert sizes(tmp_path) == {"1": 2, "NA": 1, "Möwe": 2}


def test_every_file_that_is_left_out_is_accounted_for(tmp_path, caplog):
    others = ["cat/a.MP4", "cat/b.mp4", "dog/c.newformat", "README", "cat/0.xmp", "notes.txt"]
    (lay_out(tmp_path, PETS + others) / "fox").symlink_to(tmp_path / "unmounted")
    assert sizes(tmp_path) == {"cat": 2, "dog": 2}
    assert "lead nowhere: fox." in caplog.text
    assert "3 files (2 .mp4, 1 .newformat)" in caplog.text


def test_a_zips_unicode_path_counts_while_its_checksum_holds(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "data.zip", "w") as archive:
        for stored, was, name in (("__/1.png", "__/1.png", "żubr"), ("dog/1.png", "x/1.png", "x")):
            field = struct.pack("<BI", 1, zlib.crc32(was.encode())) + f"{name}/1.png".encode()
            entry = zipfile.ZipInfo(stored)
            entry.extra = struct.pack("<HHHH", 0xCAFE, 0, 0x7075, len(field)) + field
            archive.writestr(entry, b"")
    assert sizes(path) == {"żubr": 1, "dog": 1}


def test_system_folders_and_links_that_lead_nowhere_or_back_change_nothing(tmp_path):
    strays = [
        "cat/@eaDir/0.png/THUMB.jpg",
        "#recycle/1.png",
        "$RECYCLE.BIN/1.png",
        "@Recycle/1.png",
    ]
    data = lay_out(tmp_path / "data", PETS + strays)
    lay_out(tmp_path, ["outside/1.png"])
    for name, target in [("self", "self"), ("cat/here", "."), ("cat/up", "../.."), ("dog/x", "y")]:
        (data / name).symlink_to(target)
    assert sizes(data) == {"cat": 2, "dog": 2}


def test_folders_that_differ_only_in_unicode_form_or_a_space_lose_no_image(tmp_path, caplog):
    spellings = "forêt", unicodedata.normalize("NFD", "forêt"), "forêt ", "mer"
    assert sizes(lay_out(tmp_path, [f"{name}/1.png" for name in spellings])) == {
        "forêt": 3,
        "mer": 1,
    }
    assert "are one class: forêt" in caplog.text


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.csv", "id,description\n0,purrs\n1,barks"),
        ("labels.csv", "id,label\n0,purrs\n1,barks"),
        ("labels.csv", "path,label\nother.png,bird"),
        ("labels.csv", "\x89\0\xff"),
        ("metadata.csv", "file_name,site\ncat/0.png,a\ncat/3.png,b\ndog/1.png,a\ndog/2.png,b"),
        ("labels.csv", "path,label,confidence\ncat/0.png,dog,0.9\ndog/1.png,cat,0.9"),
        ("cat/labels.csv", "path,label,confidence\n0.png,dog,0.9"),
    ],
)
def test_a_table_that_is_unrelated_or_our_own_leaves_the_classes_to_the_folders(
    tmp_path, caplog, name, text
):
    (lay_out(tmp_path, PETS) / name).write_bytes(text.encode("latin-1"))
    assert read_dataset(tmp_path).classes == {"cat": PETS[:2], "dog": PETS[2:]}
    assert "from its folders" in caplog.text


def test_a_table_that_labels_images_in_several_folders_wins_and_says_so(tmp_path, caplog):
    (lay_out(tmp_path, PETS) / "labels.csv").write_text("id,age\n0,old\n1,old\n2,new\n3,new")
    assert sizes(tmp_path) == {"old": 2, "new": 2}
    assert "not from folders such as cat" in caplog.text


def test_folders_too_deep_get_one_message(tmp_path):
    os.makedirs(lay_out(tmp_path, PETS).joinpath("cat", *"d" * 150))
    with pytest.raises(InputError, match="cat has folders more than 100 deep"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("encoding", "given", "names"),
    [
        ("cp866", None, ("песчаный пляж", "хвойный лес")),
        ("cp1251", None, ("песчаный пляж", "хвойный лес")),
        ("cp850", None, ("Käfer", "grüne Blätter")),
        ("utf-8", None, ("猫", "犬")),
        ("cp932", None, ("ニホンジカ", "イノシシ")),
        ("gbk", None, ("海滩", "森林")),
        ("cp932", "cp932", ("表", "猫")),  # The first has the byte of a backslash.
    ],
)
def test_names_in_a_zip_that_does_not_say_their_encoding(tmp_path, encoding, given, names):
    stand_ins = {chr(65 + n) * len(name.encode(encoding)): name for n, name in enumerate(names)}
    with zipfile.ZipFile(path := tmp_path / "data.zip", "w") as archive:
        for stand_in in stand_ins:
            archive.writestr(f"{stand_in}/1.png", b"")
    for stand_in, name in stand_ins.items():
        path.write_bytes(
            path.read_bytes().replace(f"{stand_in}/".encode(), f"{name}/".encode(encoding))
        )
    assert sizes(DatasetPath(path, encoding=given)) == dict.fromkeys(names, 1)


@pytest.mark.parametrize(
    ("others", "wanted"),
    [
        (["_doubtful/cat/4.png", "_unknown/5.png"], {}),
        (["_unknown/5.png", ".handful-sorted.json"], {}),
        (["_unknown/5.png"], {"_unknown": 1}),
    ],
)
def test_the_folders_that_sorting_adds_are_no_classes(tmp_path, others, wanted):
    assert sizes(lay_out(tmp_path, PETS + others)) == {"cat": 2, "dog": 2} | wanted


def test_doubtful_guesses_are_no_examples_even_if_there_is_nothing_else(tmp_path):
    with pytest.raises(InputError, match="holds no labelled images"):
        read_dataset(lay_out(tmp_path, [f"_doubtful/{name}" for name in PETS]))
