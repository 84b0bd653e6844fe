"""`handful predict`, `check`, and `evaluate` against a support set."""

import csv
import io
import json
import shutil

import pytest
from PIL import Image

from support import class_images, handful, handful_here, python_command, run, write_class_folders

pytestmark = pytest.mark.slow

CLASSES = ["007", "=1+1", "<b>é", "NA"]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for class_id, name in enumerate(CLASSES):
        for place, image in enumerate(class_images(900 + class_id, 9, noise=15)):
            path = folder / ("support" if place < 4 else "new") / name / f"{place}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(path)
    (folder / "new" / "007" / "5.png").write_text("not a picture")
    return folder


@pytest.fixture
def using(model_folder, photos):
    return "--model", model_folder, "--allow", "tiny_learners:Tiny", "--support", photos / "support"


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_predict_gives_a_row_an_image_and_names_stay_text(photos, using):
    result = handful("predict", *using, photos / "new")
    rows = rows_of(result.stdout)
    assert (result.returncode, list(rows[0]), len(rows)) == (0, ["path", "label", "confidence"], 20)
    for row in rows:
        folder, name = row["path"].split("/")[-2:]
        label = {"=1+1": "'=1+1"}.get(folder, folder)
        assert row["label"] == ("" if (folder, name) == ("007", "5.png") else label)
    assert "007/5.png: it is not an image" in result.stderr


def test_a_saved_predictor_gives_top_classes_neighbours_and_unknowns(photos, using, tmp_path):
    assert handful("predict", *using, "--save", tmp_path / "saved").returncode == 0
    Image.fromarray(class_images(5)[0]).save(tmp_path / "stranger.png")
    flags = "--predictor", tmp_path / "saved", *using[2:4], "--unknown", "--top", 2, "--nearest", 1
    images = photos / "support" / "NA" / "0.png", tmp_path / "stranger.png"
    assert handful("predict", *images, *flags, "--out", tmp_path / "out.csv").stdout == ""
    seen, stranger = rows_of((tmp_path / "out.csv").read_text())
    assert (seen["label"], seen["label_1"], seen["nearest_1"]) == ("NA", "NA", str(images[0]))
    assert (stranger["label"], float(stranger["familiarity"]) < 0.1) == ("unknown", True)


def test_mistakes_exit_with_two_and_overwrite_nothing(photos, using, tmp_path):
    (tmp_path / "mine.csv").write_text("my,own\n")
    for arguments, words in [
        ((*using, photos / "absent.jpg"), "absent.jpg does not exist"),
        ((*using, photos / "new", "--out", tmp_path / "mine.csv"), "not a table of predictions"),
        ((*using, "--save", photos), "is not a predictor"),
        ((photos / "new",), "Pass --support"),
        ((*using, photos / "new", "--nearest", 100_000_000), "--nearest is at most"),
    ]:
        result = handful("predict", *arguments)
        assert (result.returncode, result.stdout, words in result.stderr) == (2, "", True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["my,own\n"]


def test_with_no_model_an_encoder_serves_and_is_saved_for_a_machine_without_it(
    photos, encoder_folder, tmp_path
):
    encoder = shutil.copytree(encoder_folder, tmp_path / "encoder")
    flags = "--support", photos / "support", "--encoder", encoder, "--save", tmp_path / "saved"
    first = handful("predict", *flags, photos / "support")
    shutil.rmtree(encoder)
    code = f"""
import handful
predictor = handful.load_predictor({str(tmp_path / "saved")!r})
print(*(f"{{a.confidence:.4f}}" for a in predictor.explain({str(photos / "support")!r})))
assert not {{"transformers", "timm", "huggingface_hub", "tensorflow"}} & sys.modules.keys()
"""
    second = run(python_command(code))
    assert (first.returncode, second.returncode) == (0, 0), first.stderr + second.stderr
    assert second.stdout.split() == [row["confidence"] for row in rows_of(first.stdout)]


def test_evaluate_against_a_support_set_shows_recall_and_mistakes(photos, using, tmp_path):
    data = shutil.copytree(photos / "new", tmp_path / "data")
    (data / "NA" / "4.png").rename(data / "<b>é" / "misfiled.png")
    result = handful("evaluate", *using, data, "--json", "--report", tmp_path / "report.html")
    scores = json.loads(result.stdout)
    assert scores["accuracy"] == 18 / 19
    assert scores["ci95"] == pytest.approx(18 / 19 - 0.7536, abs=1e-4)  # Wilson's lower end.
    assert scores["recall"] == {"007": 1, "=1+1": 1, "<b>é": 5 / 6, "NA": 1}
    assert "94.74% (75.36% to 99.06%)" in (tmp_path / "report.html").read_text("utf-8")
    page = (tmp_path / "report.html").read_text()
    assert (page.count("data:image/jpeg"), "<b>é" in page) == (1, False)
    assert "<b>&lt;b&gt;é</b>, taken for NA" in page


def test_check_has_nothing_to_say_of_a_few_examples_a_class(tmp_path):
    data = write_class_folders(tmp_path / "few", 4, 5)
    for file in sorted((data / "class0").iterdir())[1:]:
        file.unlink()
    assert "No problems found" in handful("check", data).stdout


def test_check_reports_what_predict_would_warn_of_or_refuse(tmp_path):
    data = write_class_folders(tmp_path / "few", 3, 2)
    (data / "class2").rename(data / "no_label")
    Image.new("L", (16, 16)).save(data / "class0" / "black.png")
    told = handful_here("check", data).stdout
    assert ("Warnings: 2" in told, "No problems" in told) == (True, False)
    for file in (data / "class1").iterdir():
        file.write_bytes(b"")
    found = json.loads(handful_here("check", data, "--json").stdout)
    assert "'class1' has no readable image" in found["datasets"][0]["refusal"]
    assert ["no_label" in found["warnings"][0], "blank" in found["warnings"][1]] == [True, True]


def test_check_finds_what_is_wrong_and_nothing_else(tmp_path):
    data = write_class_folders(tmp_path / "data", 4, 20, side=128)
    assert "No problems found" in handful("check", data).stdout
    (data / "splits.json").write_text('{"train": ["class0", "class1"], "test": ["class2"]}')
    shutil.copy(data / "class0" / "0.png", data / "class0" / "again.png")
    shutil.copy(data / "class0" / "1.png", data / "class1" / "moved.png")
    Image.open(data / "class0" / "2.png").resize((96, 96)).save(
        data / "class2" / "x.jpg", quality=90
    )
    (data / "class3" / "0.png").write_bytes(b"")
    found = json.loads(handful("check", data, "--json").stdout)
    assert {kind: [group[1][-5:] for group in g] for kind, g in found["duplicates"].items()} == {
        "across splits": ["x.jpg"],
        "across classes": ["d.png"],
        "within a class": ["n.png"],
    }
    assert list(found["datasets"][0]["classes"].values()) == [21, 21, 21, 19]
    told = handful("check", data).stdout
    assert all(words in told for words in ("class3/0.png: it is empty", "data: class3 (19)"))
