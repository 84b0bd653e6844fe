"""`handful fit`, `evaluate` and `leaderboard`."""

import json
import shutil
from html import escape

import pytest

from support import handful_here, python_command, run, tiny, write_class_folders, write_config

ALLOW = "--allow", "tiny_learners:Tiny"


def fit(folder, *data, backend="inline"):
    learners = [tiny("red", channels=[0]), tiny("blue", channels=[2])]
    config = write_config(folder, learners, max_steps=2, stackers=["mean"])
    flags = "--out", folder / "model", "--config", config, "--backend", backend
    result = handful_here("fit", *data, *flags)
    assert result.returncode == 0, result.stderr
    return result


@pytest.fixture(scope="module")
def model(dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    fit(folder, dataset, backend="local")
    return folder / "model"


@pytest.mark.parametrize("mode", ["independent", "joint", "balanced"])
def test_evaluate_scores_only_the_classes_that_fit_set_aside(dataset, model, mode):
    shape = "--ways", "2-20", "--shots", "1-20", "--queries", 5, "--episodes", 20
    result = handful_here(
        "evaluate", "--model", model, dataset, *shape, "--mode", mode, "--json", *ALLOW
    )
    found = json.loads(result.stdout)
    assert found.keys() == {"accuracy", "normalized_accuracy", "ci95", "episodes", "recall"}
    assert len(found["recall"]) == 6
    assert found["accuracy"] > 0.9
    assert found["episodes"] == 20
    assert "Leaving out 24 classes" in result.stderr


def test_the_leaderboard_says_why_the_winner_won(model):
    table = handful_here("leaderboard", model, "--mode", "joint").stdout
    assert all(word in table for word in ("joint mode", "Selection score", "red", "mean", "wins"))


def test_the_leaderboard_as_json_has_the_table_s_figures_and_where_the_time_went(model):
    found = json.loads(handful_here("leaderboard", model, "--json").stdout)
    table = handful_here("leaderboard", model).stdout
    assert (found["mode"], found["reason"] in table) == ("independent", True)
    for row in found["candidates"]:
        assert f"{row['accuracy']:.2%} ± {100 * row['ci95']:4.1f}" in table
        assert (row["verdict"] == "winner") == (row["name"] == found["winner"])
    for learner in found["learners"]:
        spent = learner["spent"]
        assert min(spent.values()) > 0
        assert spent["training"] + spent["validating"] < learner["seconds"] < sum(spent.values())


def test_fit_writes_its_report_even_into_the_model_s_folder(dataset, tmp_path):
    page = tmp_path / "model" / "report.html"
    found = json.loads(fit(tmp_path, dataset, "--report", page, "--json").stdout)
    text = page.read_text()
    assert all(part in text for part in (escape(found["reason"]), "Learning curves", "Validating"))
    handful_here("leaderboard", tmp_path / "model", "--report", tmp_path / "again.html")
    assert (tmp_path / "again.html").read_text() == text


def test_mistakes_exit_with_two(dataset, model):
    for arguments, words in [
        (("evaluate", "--model", dataset, dataset), "is not a saved model"),
        (("evaluate", "--model", model, dataset), "--allow tiny_learners:Tiny"),
        (("evaluate", "--model", model, dataset, "--ways", 7, *ALLOW), "has 6 test classes"),
        (("evaluate", "--model", model, dataset, "--ways", "9-2"), "a range such as 2-20"),
        (("evaluate", "--support", dataset, dataset, "--shots", 5), "fixed support set"),
        (("bundle", "scoring", "--time-limit", 60), "applies only to the submission"),
        (("fit", dataset, "--out", dataset), "exists and is not a model"),
    ]:
        result = handful_here(*arguments)
        assert (result.returncode, result.stdout) == (2, "")
        assert words in result.stderr
        assert "Traceback" not in result.stderr


def test_with_several_datasets_one_is_held_out_and_all_valid_classes_validate(dataset, tmp_path):
    small = write_class_folders(tmp_path / "small", 15, 4)
    assert "Validating on small" in fit(tmp_path, dataset, small).stderr
    training = json.loads((tmp_path / "model" / "training.json").read_text())
    assert "of 16 classes from 2 datasets" in training["validation"]


@pytest.mark.slow
def test_a_dataset_of_tiny_classes_does_not_shrink_the_others_validation(dataset, tmp_path):
    sparse = write_class_folders(tmp_path / "sparse", 40, 2)
    told = fit(tmp_path, sparse, dataset).stderr
    assert "Validating on 24 others, with 5 ways and up to 4 shots" in told


def test_a_few_small_classes_are_enough_and_the_adaptation_is_told(tmp_path):
    told = fit(tmp_path, write_class_folders(tmp_path / "few", 6, 3)).stderr
    assert "none is kept for testing. To recognise these very classes, use `handful tune`" in told
    assert "Training on 3 classes, in episodes of 3 ways with 3 images each" in told
    result = handful_here(
        "fit", write_class_folders(tmp_path / "two", 2, 3), "--out", tmp_path / "m"
    )
    assert (result.returncode, "handful tune" in result.stderr) == (2, True)


def test_declared_splits_are_used(dataset, model, tmp_path):
    copy = shutil.copytree(dataset, tmp_path / "copy")
    (copy / "splits.json").write_text(json.dumps({"test": ["class0", "class1"]}))
    assert "has 2 test classes" in handful_here("evaluate", "--model", model, copy, *ALLOW).stderr


def test_heavy_libraries_are_imported_only_when_needed():
    code = """
import handful.cli.main
assert "numpy" not in sys.modules
for name in list(sys.modules):
    if name.startswith("handful"):
        del sys.modules[name]
import handful_ingestion.cli, handful_scoring.cli
assert "handful" not in sys.modules
import handful.hosts.metadl, handful.cli.commands.meta.fit, handful.cli.commands.meta.evaluate
assert not {"tensorflow", "torch", "sklearn"} & sys.modules.keys()
"""
    result = run(python_command(code))
    assert result.returncode == 0, result.stderr
