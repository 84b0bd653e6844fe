"""What people have corrected, added or written themselves survives every command."""

import contextlib
import csv
import io
import json
import shutil
import subprocess

import pytest
from PIL import Image

import handful
from handful.sorting.outputs import replacing
from support import class_images, handful_command, handful_here, python_command, write_class_folders

TINY = "tiny_learners:Tiny"
HEADER = b"path,label,confidence"


@pytest.fixture
def run(model_folder, tmp_path):
    """Runs a command with the tiny model, in a folder that has `few/` and `pile/`."""
    write_class_folders(tmp_path / "few", 3, 4)
    (tmp_path / "few" / "class2").rename(tmp_path / "few" / "-1")
    (tmp_path / "pile").mkdir()
    for number in range(9):
        image = class_images(number % 3, noise=25)[10 + number]
        Image.fromarray(image).save(tmp_path / "pile" / f"{number}.png")

    def run(*arguments, cwd=tmp_path):
        model = () if "--predictor" in arguments else ("--model", model_folder)
        result = handful_here(*arguments, *model, "--allow", TINY, cwd=cwd)
        assert result.returncode == 0, result.stderr
        return result

    return run


def answers(text):
    return [row["label"] for row in csv.DictReader(io.StringIO(text))]


def files_in(folder):
    return {p.name: p.read_bytes() for p in folder.iterdir() if p.is_file() and p.name[0] != "."}


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace("class0", "class1", 1).encode(),
        lambda text: text.replace(",", ";").encode("utf-16"),  # As a spreadsheet may save it.
    ],
)
def test_an_untouched_table_is_replaced_and_an_edited_one_is_kept(run, tmp_path, edit):
    command, table = (
        ("predict", "--support=few", "pile", "--out=labels.csv"),
        tmp_path / "labels.csv",
    )
    run(*command, "--top=2")
    run(*command)
    ours = files_in(tmp_path)
    assert list(ours) == ["labels.csv"]
    edited = edit(table.read_text())
    for number in (1, 2):
        table.write_bytes(edited)
        assert f"kept as labels.kept-{number}.csv" in run(*command).stderr
    assert files_in(tmp_path) == ours | {"labels.kept-1.csv": edited, "labels.kept-2.csv": edited}


def test_notes_that_quote_our_header_and_a_partial_of_the_users_are_kept(run, tmp_path):
    (tmp_path / "notes.txt").write_bytes(notes := b"The columns are " + HEADER)
    (tmp_path / "notes.txt.partial").write_bytes(b"mine")
    run("predict", "--support=few", "pile", "--out=notes.txt")
    found = files_in(tmp_path)
    assert len(answers(found.pop("notes.txt").decode())) == 9
    assert found == {"notes.kept-1.txt": notes, "notes.txt.partial": b"mine"}


def test_two_writers_of_one_output_each_leave_it_whole(tmp_path):
    out = tmp_path / "out.csv"
    with replacing(out, HEADER, "ours") as first, first.open("wb", buffering=0) as slow:
        slow.write(b"first ")
        with replacing(out, HEADER, "ours") as second:
            second.write_bytes(b"the second, whole")
        slow.write(b"whole")
        assert out.read_bytes() == b"the second, whole"
    assert files_in(tmp_path) == {"out.csv": b"first whole"}


def test_an_interrupted_table_stays_until_a_whole_one_replaces_it(tmp_path):
    out = tmp_path / "out.csv"
    with contextlib.suppress(KeyboardInterrupt), replacing(out, HEADER, "ours", keep=True) as path:
        path.write_bytes(b"half")
        raise KeyboardInterrupt
    assert files_in(tmp_path) == {"out.csv.partial": b"half"}
    with replacing(out, HEADER, "ours", keep=True) as path:
        path.write_bytes(b"whole")
    assert files_in(tmp_path) == {"out.csv": b"whole"}


@pytest.mark.parametrize(("keep", "written"), [(False, b""), (False, b"half"), (True, b"")])
def test_what_a_killed_command_leaves_goes_with_the_next(tmp_path, keep, written):
    code = f"""import os, pathlib
from handful.sorting.outputs import replacing
with replacing(pathlib.Path("out.csv"), b"", "ours", {keep}) as path:
    path.write_bytes({written})
    os._exit(9)"""
    assert subprocess.run(python_command(code), cwd=tmp_path).returncode == 9
    assert keep or not files_in(tmp_path)
    with replacing(tmp_path / "out.csv", HEADER, "ours", keep) as path:
        path.write_bytes(b"whole")
    assert sorted(path.name for path in tmp_path.iterdir()) == [".out.csv.handful", "out.csv"]


def test_a_table_opens_in_excel_and_serves_again_with_its_classes_whole(run, tmp_path):
    (tmp_path / "few/class0").rename(tmp_path / "few/Möwe")
    (tmp_path / "few/class1").rename(tmp_path / "few/NA")
    for _ in range(2):
        run("predict", "--support=few", "pile", "--out=labels.csv")
    assert files_in(tmp_path).keys() == {"labels.csv"}
    assert (tmp_path / "labels.csv").read_bytes().startswith(b"\xef\xbb\xbf" + HEADER)
    assert set(answers(run("predict", "--support=labels.csv", "pile").stdout)) == {
        "Möwe",
        "NA",
        "'-1",
    }


def test_every_file_of_a_pile_gets_a_row_or_a_word(run, tmp_path):
    for name in ("clip.MOV", "scan.dcm", "shot.rw2", "stack.newformat", "notes.txt"):
        (tmp_path / "pile" / name).write_bytes(bytes(200))
    (tmp_path / "pile/card2").symlink_to(tmp_path / "unmounted")
    result = run("predict", "--support=few", "pile")
    assert answers(result.stdout)[9:] == [""] * 3
    for words in ("clip.MOV: videos", "3 of 12", "lead nowhere: card2", "1 file (1 .newformat)"):
        assert words in result.stderr


def test_commands_that_add_to_one_predictor_at_once_lose_no_class(run, tmp_path):
    run("predict", "--support=few", "--save=saved")
    commands = []
    for number in range(3):
        (folder := tmp_path / str(number) / f"new{number}").mkdir(parents=True)
        Image.fromarray(class_images(50 + number)[0]).save(folder / "0.png")
        flags = "--predictor=saved", "--save=saved", f"--support={number}", f"--allow={TINY}"
        commands.append(subprocess.Popen(handful_command("predict", *flags), cwd=tmp_path))
    assert [command.wait(120) for command in commands] == [0] * 3
    assert len(handful.load_predictor(tmp_path / "saved", allow=TINY).classes_) == 6


def test_saving_over_what_another_has_added_meanwhile_is_refused(run, tmp_path):
    run("predict", "--support=few", "--save=saved")
    first, second = (handful.load_predictor(tmp_path / "saved", allow=TINY) for _ in range(2))
    for name, number in (("a", 50), ("b", 51)):
        first.add({name: class_images(number, 2)}).save(tmp_path / "saved")
    with pytest.raises(handful.HandfulError, match="has changed since"):
        second.add({"c": class_images(52, 2)}).save(tmp_path / "saved")


def test_an_image_added_under_another_class_takes_that_class_alone(run, tmp_path):
    expected = run("predict", "--support=few", "pile").stdout
    wrong = (tmp_path / "few/class0/0.png").rename(tmp_path / "few/class1/wrong.png")
    run("predict", "--support=few", "--save=saved")
    (tmp_path / "fix/class0").mkdir(parents=True)
    wrong.rename(tmp_path / "fix/class0/right.png")
    told = run("predict", "--predictor", "saved", "--support=fix", "--save=saved").stderr
    assert "right.png was an example of class1, and is now one of class0" in told
    assert run("predict", "--predictor", "saved", "pile").stdout == expected


def test_our_answers_inside_a_dataset_are_never_its_truth(run, tmp_path):
    wrong = tmp_path / "wrong"
    for name, other in (("class0", "class1"), ("class1", "class0")):
        shutil.copytree(tmp_path / "few" / name, wrong / other)
    run("predict", "--support=../few", ".", "--out=labels.csv", cwd=wrong)
    result = run("evaluate", "--support=few", "wrong", "--json")
    assert json.loads(result.stdout)["accuracy"] == 0
    assert "labels.csv has Handful's own answers" in result.stderr


@pytest.mark.parametrize("pile", ["pile", "pile.zip"])
@pytest.mark.parametrize("out", ["results/labels.csv", "ELSEWHERE/labels.csv"])
def test_our_table_serves_as_examples_from_any_folder(run, tmp_path, tmp_path_factory, pile, out):
    out = out.replace("ELSEWHERE", str(tmp_path_factory.mktemp("elsewhere")))
    (tmp_path / "pile" / "broken.jpg").write_bytes(b"\xff\xd8\xff")
    Image.fromarray(class_images(77)[0]).save(tmp_path / "pile" / "stranger.png")
    shutil.make_archive(tmp_path / "pile", "zip", tmp_path / "pile")
    run("predict", "--support=few", pile, "--min-familiarity=0.001", "--out", out)
    assert set(answers((tmp_path / out).read_text())) == {"class0", "class1", "'-1", "", "unknown"}
    far = tmp_path_factory.mktemp("far")
    run("predict", "--support", tmp_path / out, "--save=saved", cwd=far)
    saved = handful.load_predictor(far / "saved", allow=TINY)
    assert repr(saved) == "<Predictor of 3 classes from 9 images>"
    assert list(saved.predict(tmp_path / "few" / "-1")) == ["-1"] * 4
