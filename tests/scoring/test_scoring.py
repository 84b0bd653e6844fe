import json
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, balanced_accuracy_score, precision_recall_fscore_support

from handful_scoring.metrics import TaskResult, estimate
from support import ROOT, run


@given(st.integers(0, 1000), st.integers(2, 9))
def test_metrics_agree_with_scikit_learn(seed, ways):
    random = np.random.default_rng(seed)
    labels = np.r_[np.arange(ways), random.integers(ways, size=30)]
    predicted = random.integers(ways, size=len(labels))
    task = TaskResult("data", ways, 1, labels, predicted)
    assert task.accuracy == pytest.approx(accuracy_score(labels, predicted))
    expected = balanced_accuracy_score(labels, predicted, adjusted=True)
    assert task.normalized_accuracy == pytest.approx(expected)
    macro = precision_recall_fscore_support(labels, predicted, average="macro", zero_division=0)
    assert (task.macro_precision, task.macro_recall, task.macro_f1_score) == pytest.approx(
        macro[:3]
    )


def test_metrics_of_a_worked_case():
    task = TaskResult("data", 2, 1, np.array([0, 0, 0, 1]), np.array([0, 0, 1, 1]))
    found = task.accuracy, task.macro_recall, task.macro_precision, task.macro_f1_score
    assert found == pytest.approx((3 / 4, (2 / 3 + 1) / 2, (1 + 1 / 2) / 2, (4 / 5 + 2 / 3) / 2))
    assert task.normalized_accuracy == pytest.approx(2 / 3)


def test_the_interval_is_students():
    found = estimate([0.5, 0.7, 0.9])
    assert (found.mean, found.ci95) == pytest.approx((0.7, 4.302653 * 0.2 / 3**0.5))


@pytest.fixture
def results(tmp_path):
    (tmp_path / "predictions").mkdir()
    (tmp_path / "predictions" / "task_1.predict").write_text("0.9 0.1\n0.2 0.8\n")
    (tmp_path / "predictions" / "task_2.predict").write_text("0.9 0.1\n0.7 0.3\n")
    task = {"dataset": "<script>x</script>", "ways": 2, "shots": 1, "labels": [0, 1]}
    (tmp_path / "labels.json").write_text(json.dumps({"version": 1, "tasks": [task, task]}))
    (tmp_path / "run.json").write_text(json.dumps({"version": 1, "meta_train_seconds": 12}))
    return tmp_path


def score(folder):
    script = ROOT / "scoring" / "scoring.py"
    return run([sys.executable, script, "--results", folder, "--out", folder / "out"])


def test_a_worked_case_gives_all_three_files(results):
    assert score(results).returncode == 0
    text = (results / "out" / "scores.txt").read_text()
    assert text == "set1_score: 0.750000\nconf_int: 3.177\nDuration: 12.000000\n"
    assert json.loads((results / "out" / "scores.json").read_text())["set1_score"] == 0.75
    page = (results / "out" / "detailed_results.html").read_text()
    assert "75.00%" in page
    assert "&lt;script&gt;" in page
    assert "<script>" not in page


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("0\n1\n", "has shape (2, 1)"),
        ("nan 0\n0 1\n", "holds NaN"),
        ("", "has shape"),
        ("a b", "Cannot"),
    ],
)
def test_bad_predictions_are_named_and_give_no_score(results, text, words):
    (results / "predictions" / "task_2.predict").write_text(text)
    result = score(results)
    assert result.returncode == 2
    assert words in result.stderr
    assert "task_2.predict" in result.stderr
    assert not (results / "out").exists()
