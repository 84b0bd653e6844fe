"""What `predict` says of a pile with and without an audit, and when it must not be sure."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import handful
from support import class_images, handful_here

TINY = "tiny_learners:Tiny"
SIZES = {"a": 150, "b": 40, "c": 10}


def write(folder, images, prefix=""):
    folder.mkdir(exist_ok=True, parents=True)
    for number, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{prefix}{number}.png")


@pytest.fixture
def command(model_folder, tmp_path):
    """Runs in a folder with `few/`, and a `pile/` whose images are named for their class."""
    for class_id, (name, size) in enumerate(SIZES.items(), 900):
        images = class_images(class_id, 5 + size, noise=25)
        write(tmp_path / "few" / name, images[:5])
        write(tmp_path / "pile", images[5:], name)

    def command(*arguments, status=0):
        model = () if "--predictor" in arguments else ("--model", model_folder)
        result = handful_here(*arguments, *model, "--allow", TINY, cwd=tmp_path)
        assert result.returncode == status, result.stderr
        return result

    return command


@pytest.fixture
def model(model_folder):
    return handful.load(model_folder, allow=[TINY])


def fill_in(table, leave=0):
    with table.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    for row in [row for row in rows if not row["label"]][leave:]:
        row["label"] = Path(row["path"]).name[0]
    with table.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return rows


def review(command, *support, pile="pile"):
    support = support or ("--support", "labels.csv")
    return json.loads(command("predict", pile, *support, "--counts", "--json").stdout)


@pytest.fixture
def audited(command, tmp_path):
    command("suggest", "pile", "--support=few", "--audit=80", "--out=labels.csv")
    return fill_in(tmp_path / "labels.csv")


def test_without_an_audit_figures_are_called_estimates_and_have_no_interval(command):
    for arguments in (["predict", "pile", "--counts"], ["evaluate"]):
        result = command(*arguments, "--support=few")
        said = result.stdout + result.stderr
        assert ("95% interval" in said, "--audit" in said) == (False, True)
        assert said.index("Mean recall") < said.index("accuracy")


def test_once_it_is_labelled_everything_rests_on_the_audit(command, audited):
    drawn = [row for row in audited if row["reason"] == "audit"]
    assert (len(drawn), {row["guess"] for row in drawn}, len(audited)) == (80, {""}, 95)
    found = review(command)
    assert (found["estimate"]["checks"], found["warnings"]) == (80, [])
    for count in found["counts"]:
        low, high = count["interval"]
        assert low <= SIZES[count["label"]] / 200 <= high < low + 0.15
    assert "95% interval" in command("predict", "pile", "--support=labels.csv", "--counts").stdout
    assert "audit of 80" in command("evaluate", "--support=labels.csv").stdout


def test_it_survives_renames_more_labels_and_saving(command, audited, tmp_path):
    command("suggest", "pile", "--support=labels.csv", "--out=labels.csv", "--count=5")
    command("suggest", "pile", "--support=labels.csv", "--out=labels.csv", "--audit=20")
    fill_in(tmp_path / "labels.csv")
    command("predict", "--support=labels.csv", "--save=saved")
    shutil.move(tmp_path / "pile", tmp_path / "moved")
    assert review(command, "--predictor", "saved", pile="moved")["estimate"]["checks"] == 100
    shutil.move(tmp_path / "moved", tmp_path / "pile")
    for row in audited[-30:]:
        (old := tmp_path / row["path"]).rename(old.with_stem(f"{old.stem} again"))
    assert review(command)["estimate"]["checks"] == 100


def test_it_says_nothing_of_another_pile_or_of_one_that_has_grown(command, audited, tmp_path):
    write(tmp_path / "next", class_images(900, 400, noise=25)[200:])
    shutil.copytree(tmp_path / "next", tmp_path / "pile" / "next")
    for pile in ("next", "pile"):
        found = review(command, pile=pile)
        assert (found["estimate"]["checks"], "another pile" in found["warnings"][0]) == (0, True)


def test_it_is_not_used_while_the_hard_ones_may_be_unanswered(command, tmp_path):
    command("suggest", "pile", "--support=few", "--audit=40", "--out=labels.csv")
    fill_in(tmp_path / "labels.csv", leave=9)
    found = review(command)
    assert (found["estimate"]["checks"], "9 of them" in found["warnings"][0]) == (0, True)


def test_a_small_audit_says_how_many_more_checks_it_takes(command, model, tmp_path):
    predictor, pile = model.fit(tmp_path / "few"), tmp_path / "pile"

    def check(count):
        drawn = [one.image for one in predictor.suggest(pile, audit=count)]
        found = predictor.add(drawn, [Path(one).name[0] for one in drawn]).review(pile)
        return found.more_checks, found.accepted.sum() - found.estimate.checks

    more, accepted = check(15)
    assert (accepted, more <= 60) == (0, True)
    assert check(more + 5)[1] > 50


def test_a_pile_unlike_the_examples_is_announced_and_gets_no_figure(command, tmp_path):
    write(tmp_path / "other", class_images(77, 40, noise=25))
    assert "unlike the examples" in command("predict", "other", "--support=few").stderr
    found = review(command, "--support=few", pile="other")
    assert "unlike the examples" in found["warnings"][0]
    assert (found["accepted"], found["estimate"]["accuracy"]) == (0, None)
    assert max(found["counts"], key=lambda count: count["share"])["label"] == "unknown"


def test_images_of_no_class_are_not_accepted_and_are_counted(command, tmp_path):
    write(tmp_path / "pile", class_images(77, 60, noise=25), "x")
    images = review(command, "--support=few")["images"]
    accepted = [Path(one["path"]).name[0] for one in images if one["accepted"]]
    assert (len(accepted) > 100, accepted.count("x") <= 3) == (True, True)
    counts = {
        x["label"]: x["images"] for x in review(command, "--support=few", "--unknown")["counts"]
    }
    assert (counts["unknown"] >= 55, round(sum(counts.values()))) == (True, 260)


def test_a_class_that_is_not_recognised_stops_the_one_it_is_taken_for(model):
    good, other = class_images(900, 150, noise=25), class_images(901, 150, noise=25)
    predictor = model.fit({"good": good[:50], "faulty": good[50:53], "other": other[:20]})
    found = predictor.review([*good[53:], *other[20:]], accept=0.6)
    estimate = found.estimate
    assert (estimate.worst, estimate.unrecognised) == ("faulty", {"faulty": ["good"]})
    assert estimate.mean_recall < estimate.accuracy - 0.05
    assert not [own for own in estimate.suspects if own[1] == "faulty"]
    assert found.summary.startswith("Not being recognised: faulty")
    assert "good" not in {p.label for p in np.array(found.predictions)[found.accepted]}
    assert found.accepted[-40:].all()


def test_a_share_that_may_be_missed_needs_enough_examples(command):
    def accepted(*may_miss):
        found = review(command, "--support=few", "--may-miss", *may_miss)
        return {one["label"] for one in found["images"] if one["accepted"]}, found["warnings"]

    classes, warnings = accepted("c", "0.05")
    assert (classes <= {"c"}, "takes 19 examples" in warnings[-1]) == (True, True)
    assert accepted("c", "0.2")[0] >= {"a", "b"}
    for wrong, cause in (
        (["d", "0.1"], "no class 'd'"),
        (["c", "5"], "between"),
        (["c", "x"], "share"),
    ):
        assert (
            cause
            in command("predict", "pile", "--support=few", "--may-miss", *wrong, status=2).stderr
        )


def test_an_example_keeps_its_label_however_odd(model):
    ours, theirs = class_images(900, 21, noise=15), class_images(901, 20, noise=15)
    predictor = model.fit({"ours": ours[:20], "theirs": [*theirs, ours[20]]})
    (answer,) = predictor.explain([ours[20]], unknown="?", min_familiarity=0.99)
    assert (answer.label, answer.confidence, answer.probabilities.argmax()) == ("theirs", 1, 1)
