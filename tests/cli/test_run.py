"""`python run.py`, from files to scores."""

import json
import os
import sys

import numpy as np
import pytest

from support import (
    HELPERS,
    ROOT,
    environment_with,
    handful_here,
    run,
    tiny,
    write_class_folders,
    write_config,
)

SUBMISSION = """
import os, time
import numpy as np

class MyMetaLearner:
    def meta_fit(self, generator):
        next(iter(generator.meta_train_pipeline))
        {meta_fit}
        return MyLearner()

class MyLearner:
    def save(self, folder):
        open(os.path.join(folder, "pid"), "w").write(str(os.getpid()))
    def load(self, folder):
        assert open(os.path.join(folder, "pid")).read() != str(os.getpid())
    def fit(self, support):
        return self
    def predict(self, queries):
        ((images,),) = list(queries)
        return {predict}
"""
SUBMISSION_2022 = """
import os, time
import numpy as np

class MyMetaLearner:
    def __init__(self, train_classes, total_classes, logger):
        pass
    def meta_fit(self, train, valid):
        {meta_fit}
        return MyLearner()

class MyLearner:
    def save(self, folder):
        pass
    def load(self, folder):
        pass
    def fit(self, support):
        return self
    def predict(self, queries):
        return {predict}
"""
BY_POSITION = "np.eye(5).repeat(19, axis=0)"


def run_py(out, *arguments, env=None):
    command = [sys.executable, ROOT / "run.py", "--out", out, *arguments]
    return run(command, cwd=out.parent, env=env or environment_with(HELPERS))


def run_here(out, *arguments):
    return handful_here("run", "--out", out, *arguments, cwd=out.parent, env=environment_with())


def submission(tmp_path, meta_fit="pass", predict=BY_POSITION, text=SUBMISSION):
    (tmp_path / "entry").mkdir(exist_ok=True)
    (tmp_path / "entry" / "model.py").write_text(text.format(meta_fit=meta_fit, predict=predict))
    return tmp_path / "entry"


def scores(out):
    return json.loads((out / "scores.json").read_text())


def assert_refused(result, out, status, words):
    assert result.returncode == status
    assert words in result.stderr
    assert result.stderr.count("error: ") == 1
    assert not (out / "scores.txt").exists()


@pytest.mark.slow
def test_the_embedded_dataset_runs_with_the_example_learner_and_a_convnet(tmp_path):
    config = (ROOT / "examples" / "edge_learner.json5").read_text()
    brief = '"max_steps": 12, "validation": {"episodes": 15, "checks": 1}, "time_limit"'
    (tmp_path / "plan.json5").write_text(config.replace('"time_limit"', brief))
    (tmp_path / "edge_learner.py").write_text((ROOT / "examples" / "edge_learner.py").read_text())
    out = tmp_path / "out"
    options = "--config", "plan.json5", "--time-limit", 200, "--episodes", 15
    result = run_py(out, *options, env=os.environ)  # With TensorFlow whole, as users have it.
    assert result.returncode == 0, result.stderr
    assert scores(out)["set1_score"] > 0.6
    assert "s left | edges" in result.stderr
    page = (out / "detailed_results.html").read_text()
    for name in ("edges", "convnet", "glm", "naive_bayes", "random_forest", "gbm", "wins"):
        assert name in result.stdout
        assert name in page
    training = json.loads((out / "model" / "training.json").read_text())
    assert all(row["accuracy"] for row in training["decisions"]["balanced"]["leaderboard"])
    assert all(learner["best_step"] > 0 for learner in training["learners"])


@pytest.mark.wall_clock
def test_our_submission_keeps_its_budget_and_its_workers_free_of_tensorflow(dataset, tmp_path):
    log, out = tmp_path / "log", tmp_path / "out"
    config = write_config(tmp_path, [tiny("one", log=str(log), noise=40, growth=0.99, sleep=0.02)])
    result = run_py(out, "--data", dataset, "--config", config, "--time-limit", 20, "--episodes", 5)
    assert result.returncode == 0, result.stderr
    assert scores(out)["Duration"] < 20
    assert scores(out)["set1_score"] > 0.9
    assert not np.loadtxt(log)[:, 5].any()
    options = "--mode", "balanced", "--episodes", 2, "--allow", "tiny_learners:Tiny"
    later = handful_here("evaluate", "--model", out / "model", dataset, *options)
    assert "Leaving out 24 classes" in later.stderr


@pytest.mark.slow
def test_guessing_from_the_order_of_queries_scores_at_chance(dataset, tmp_path):
    out = tmp_path / "out"
    result = run_here(
        out, "--data", dataset, "--submission", submission(tmp_path), "--episodes", 60
    )
    assert result.returncode == 0, result.stderr
    assert scores(out)["set1_score"] == pytest.approx(0.2, abs=0.03)

    result = run_here(out, "--data", dataset, "--submission", out / "model" / "code_dir")
    assert "which this run would replace" in result.stderr

    # A second run that fails shows no stale score, and loses nothing.
    earlier = scores(out)
    broken = submission(tmp_path, meta_fit="raise KeyError('my mistake')")
    result = run_py(out, "--data", dataset, "--submission", broken)
    assert_refused(result, out, 1, "KeyError: 'my mistake'")
    assert 'model.py", line 8, in meta_fit' in result.stderr
    assert scores(out / "previous") == earlier


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"meta_fit": "time.sleep(3600)"}, "overran its time limit during meta-training"),
        (
            {"meta_fit": "os._exit(0) if os.fork() else time.sleep(3600)"},
            "ended with status 0 during meta-training",
        ),
        ({"predict": "time.sleep(3600)"}, "overran its time limit on test task 1"),
        ({"predict": "np.full((95, 5), np.nan)"}, "task 1: predict returned NaN"),
    ],
)
def test_a_broken_submission_fails_loudly(tmp_path, fault, words):
    """Every edition has the same driver, and that of 2022 starts no TensorFlow."""
    data, out = write_class_folders(tmp_path / "data", 15, 21), tmp_path / "out"
    limit = "--max_time" if "predict" in fault else "--time-limit"
    seconds = 1 if "overran" in words else 200
    options = "--submission", submission(tmp_path, text=SUBMISSION_2022, **fault), limit, seconds
    assert_refused(run_here(out, "--protocol", 2022, "--data", data, *options), out, 1, words)


@pytest.mark.exhaustive
@pytest.mark.slow
def test_labels_in_place_of_scores_are_refused_before_2022(dataset, tmp_path):
    out, entry = tmp_path / "out", submission(tmp_path, predict="np.zeros(95)")
    result = run_here(out, "--data", dataset, "--submission", entry)
    assert_refused(result, out, 1, "returned shape (95,), not (95, 5)")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--data", "absent"], "absent does not exist"),
        (["--data", "empty"], "holds no labelled images"),
        (["--data", "plan.json"], "neither a folder nor a readable zip"),
        (["--data", "few"], "has 3 classes, 0 of them with at least 20 images"),
        (["--config", "plan.json"], "Did you mean 'learners'?"),
        (["--preset", "fats"], "Did you mean 'fast'?"),
        (["--data", "few", "--submission", "empty"], "has no model.py"),
        (["--time-limit", "0"], "positive number of seconds"),
    ],
)
def test_a_mistake_gives_one_message_and_writes_nothing(tmp_path, options, words):
    (tmp_path / "empty").mkdir()
    (tmp_path / "plan.json").write_text('{"lerners": []}')
    write_class_folders(tmp_path / "few", 3, 2)
    result = run_here(tmp_path / "out", *options)
    assert_refused(result, tmp_path / "out", 2, words)
    assert "Traceback" not in result.stderr
    assert not (tmp_path / "out").exists()


def test_a_folder_that_is_not_a_run_is_never_overwritten(dataset, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    (out / "run.json").write_text("mine")
    assert_refused(run_py(out, "--data", dataset), out, 2, "is not one of our runs")
    assert [path.read_text() for path in out.iterdir()] == ["mine"]
