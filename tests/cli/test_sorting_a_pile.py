"""The loop of suggesting, labelling, sorting and correcting, by the command line."""

import csv
import io
import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import handful
from support import class_images, handful_here

TINY = "tiny_learners:Tiny"
SIZES = {"../up": 30, "=1+1": 20, "<b>é": 8}


@pytest.fixture
def command(model_folder, tmp_path):
    """Runs in a folder whose `pile/` has images that are named for their class."""
    (tmp_path / "pile").mkdir()
    for class_id, size in enumerate(SIZES.values()):
        for number, image in enumerate(class_images(900 + class_id, size, noise=15)):
            Image.fromarray(image).save(tmp_path / "pile" / f"{class_id}-{number}.png")
    (tmp_path / "pile" / "broken.png").write_text("not a picture")

    def command(*arguments, cwd=tmp_path, status=0):
        model = () if "--predictor" in arguments else ("--model", model_folder)
        result = handful_here(*arguments, *model, "--allow", TINY, cwd=cwd)
        assert result.returncode == status, result.stderr
        return result

    return command


def truth(path):
    return list(SIZES)[int(Path(path).name[0])]


def rows_of(text, **dialect):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff")), **dialect))


def fill_in(table, encoding="utf-8", skip=0, **dialect):
    rows = rows_of(table.read_text("utf-8"))
    with table.open("w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, ["notes", *rows[0]], **dialect)
        writer.writeheader()
        writer.writerows(
            [*rows[:skip], *(row | {"label": truth(row["path"])} for row in rows[skip:])]
        )


@pytest.fixture
def labelled(command, tmp_path):
    command("suggest", "pile", "--count", 9, "--out", "labels.csv")
    fill_in(tmp_path / "labels.csv")
    return "pile", "--support", "labels.csv"


def test_the_first_suggestions_meet_every_class(command):
    result = command("suggest", "pile", "--count", 4)
    rows = rows_of(result.stdout)
    assert list(rows[0]) == ["path", "label", "guess", "confidence", "reason"]
    assert {truth(row["path"]) for row in rows} == set(SIZES)
    assert {(row["label"], row["guess"], row["reason"]) for row in rows} == {("", "", "typical")}
    assert "broken.png" in result.stderr


@pytest.mark.parametrize(
    ("encoding", "delimiter", "copies"),
    [("utf-8", ",", 0), ("utf-8-sig", ";", 0), ("utf-16", "\t", 1)],
)
def test_one_table_grows_round_by_round(command, tmp_path, encoding, delimiter, copies):
    table, flags = tmp_path / "labels.csv", ("--support", "labels.csv", "--out", "labels.csv")
    command("suggest", "pile", "--count", 6, *flags)
    fill_in(table, encoding, skip=1, delimiter=delimiter)
    before = rows_of(table.read_text(encoding), delimiter=delimiter)
    again = command(
        "suggest", ".", "--support", table, "--out", table, "--count", 5, cwd=tmp_path / "pile"
    )
    after = rows_of(table.read_text("utf-8"), delimiter=delimiter)
    assert (after[:6], len({row["path"] for row in after})) == (before, 11)
    assert all((tmp_path / row["path"]).exists() and row["guess"] for row in after[6:])
    assert len(list(tmp_path.glob("*.kept-*"))) == copies
    assert "Handful's own answers" not in again.stderr


def test_rows_are_added_below_a_table_that_has_a_title(command, labelled, tmp_path):
    table = tmp_path / "labels.csv"
    table.write_text("Tow 7, by day\n\n" + table.read_text("utf-8"), "utf-8")
    command("suggest", *labelled, "--count", 2, "--out", table)
    assert len({row["path"] for row in rows_of(table.read_text("utf-8").split("\n\n")[1])}) == 11


def test_suggesting_goes_on_with_no_label_or_with_one_class(command, tmp_path):
    table, flags = tmp_path / "labels.csv", ("--support", "labels.csv", "--out", "labels.csv")
    for _ in range(2):
        command("suggest", "pile", "--count", 1, *flags)
    fill_in(table, skip=1)
    command("suggest", "pile", "--count", 1, *flags)
    assert len({row["path"] for row in rows_of(table.read_text())}) == 3


def test_neither_examples_nor_their_copies_are_offered(command, labelled, tmp_path):
    for path in list((tmp_path / "pile").glob("*-*.png")):
        Image.open(path).save(path.with_suffix(".jpg"), quality=97, subsampling=0)
    result = command("suggest", *labelled, "--count", 200)
    offered = [Path(row["path"]).stem for row in rows_of(result.stdout)]
    known = {Path(row["path"]).stem for row in rows_of((tmp_path / "labels.csv").read_text())}
    assert (len(offered), known & set(offered)) == (len(set(offered)), set())
    assert f"Only {len(offered)} images are left" in result.stderr


def test_a_saved_predictor_suggests_the_class_that_it_lacks(command, model_folder, tmp_path):
    few = {c: [tmp_path / f"pile/{c}-{n}.png" for n in range(4)] for c in (0, 1)}
    predictor = handful.load(model_folder, allow=TINY).fit(few)
    predictor.save(tmp_path / "saved")
    (first,) = predictor.suggest(tmp_path / "pile", 1)
    assert (truth(first.image), first.reason) == ("<b>é", "unfamiliar")
    result = handful_here(
        "suggest", tmp_path / "pile", f"--predictor={tmp_path}/saved", "--allow", TINY
    )
    assert rows_of(result.stdout)[0]["path"] == first.image


def test_sorted_folders_follow_a_correction(command, labelled, tmp_path):
    def folders():
        files = (tmp_path / "sorted").rglob("*.png")
        return sorted(
            (path.name, str(path.parent.relative_to(tmp_path / "sorted"))) for path in files
        )

    Image.fromarray(class_images(5)[0]).save(tmp_path / "pile" / "stranger.png")
    flags = "--into", "sorted", "--accept", 0.8, "--min-familiarity", 0.00001
    command("predict", *labelled, *flags)
    first, table = dict(folders()), tmp_path / "labels.csv"
    assert (len(first), first["stranger.png"], first["0-0.png"]) == (59, "_unknown", "_._up")
    example = rows_of(table.read_text())[0]["path"]
    table.write_text(table.read_text().replace(f"{example},{truth(example)}", f"{example},owl"))
    command("predict", *labelled, *flags)
    assert (len(folders()), dict(folders())[Path(example).name]) == (59, "owl")
    assert not (tmp_path / "up").exists()


def test_counts_acceptance_and_json_agree(command, labelled, tmp_path):
    flags = "--counts", "--accept", 0.9, "--out", "answers.csv"
    result = command("predict", *labelled, *flags, "--json")
    found, rows = json.loads(result.stdout), rows_of((tmp_path / "answers.csv").read_text())
    assert [row["accepted"] == "yes" for row in rows] == [
        one["accepted"] for one in found["images"]
    ]
    assert (found["accepted"] + found["to_check"], found["images"][-1]["confidence"]) == (58, None)
    assert f"{found['accepted']} of 58 answers can be accepted" in result.stderr
    for count in found["counts"]:
        assert count["interval"][0] <= SIZES[count["label"]] / 58 <= count["interval"][1]
        assert count["images"] == pytest.approx(SIZES[count["label"]], abs=2)
    assert command("predict", *labelled, "--counts").stdout.splitlines()[1].endswith("../up")


def test_the_report_shows_pictures_and_names_as_text(command, labelled, tmp_path):
    Image.fromarray(class_images(5)[0]).save(tmp_path / "pile" / "<i>.png")
    command("predict", *labelled, "--save", "saved")
    for row in rows_of((tmp_path / "labels.csv").read_text()):
        os.remove(tmp_path / row["path"])
    command("predict", "pile", "--predictor", "saved", "--accept", 0.99, "--report", "page.html")
    page = (tmp_path / "page.html").read_text()
    assert ("<i>" in page, "<b>é" in page, "&lt;b&gt;é" in page) == (False, False, True)
    doubts = page.count('<div class="doubt">')
    assert (doubts > 0, page.count("<img"), "broken.png" in page) == (True, 50 + 4 * doubts, True)


def test_embed_writes_plain_arrays(command, model_folder, tmp_path):
    command("embed", "pile", "--out", "features.npz")
    with np.load(tmp_path / "features.npz") as file:
        paths, features = file["paths"], file["features"]
    similarities = features @ features.T
    np.testing.assert_allclose(similarities.diagonal(), np.ones(58), atol=1e-5)
    nearest = (similarities - 2 * np.eye(58)).argmax(axis=1)
    assert list(map(truth, paths[nearest])) == list(map(truth, paths))
    np.testing.assert_allclose(
        handful.load(model_folder, allow=TINY).embed(tmp_path / "pile")[1], features
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["predict", "--into", "pile/sorted"], "apart from the originals"),
        (["predict", "--into", "."], "apart from the originals"),
        (["predict", "--into", "labels.csv"], "is not a folder"),
        (["predict", "--link"], "--link needs --into"),
        (["predict", "--report", "labels.csv"], "is the support table itself"),
        (["predict", "--report", "pile/broken.png"], "is not one of our reports"),
        (["predict", "--accept", "95"], "between 0 and 1"),
        (["suggest", "--count", "99999"], "from 1 to 2000"),
        (["suggest", "--out", "pile/0-0.png"], "is not a table of suggestions"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_nothing(
    command, labelled, tmp_path, arguments, message
):
    before = sorted(tmp_path.rglob("*"))
    assert message in command(arguments[0], *labelled, *arguments[1:], status=2).stderr
    assert sorted(tmp_path.rglob("*")) == before
