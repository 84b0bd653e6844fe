"""A predictor's estimate of its own accuracy."""

import json

import numpy as np
import pytest

import handful
from support import class_images, handful_here, write_class_folders

TINY = "tiny_learners:Tiny"


@pytest.fixture(scope="module")
def model(model_folder):
    return handful.load(model_folder, allow=TINY)


@pytest.mark.slow
def test_the_interval_holds_the_accuracy_on_new_images(model):
    held, errors = [], []
    for draw in range(40):
        images = np.stack([class_images(1000 + 8 * draw + c, 45, noise=55) for c in range(8)])
        few, new = map(np.concatenate, (images[:, :5], images[:, 5:]))
        predictor = model.fit(few, np.arange(8).repeat(5), mode="independent")
        truth, estimate = (
            np.mean(predictor.predict(new) == np.arange(8).repeat(40)),
            predictor.estimate(),
        )
        held.append(estimate.interval[0] <= truth <= estimate.interval[1])
        errors.append(estimate.accuracy - truth)
        assert estimate.ci95 < 0.25
    assert np.mean(held) >= 0.9
    assert abs(np.mean(errors)) < 0.03


def test_near_duplicates_do_not_vouch_for_each_other(model):
    images, labels = class_images(0, 40), np.arange(4).repeat(10)  # The labels mean nothing.
    estimate = model.fit(np.concatenate([images, images ^ 1]), np.tile(labels, 2)).estimate()
    assert estimate.accuracy < 0.45


def test_it_names_the_confused_pair_and_what_it_could_not_test(model):
    twins = class_images(1, 16, noise=20)
    support = {"a": twins[:8], "b": twins[8:], "c": class_images(2, 3, 20), "d": class_images(3, 1)}
    estimate = model.fit(support).estimate()
    assert {pair for pair in estimate.confusions if pair[0] != pair[1]} == {("a", "b"), ("b", "a")}
    assert (estimate.recall["c"], "d" in estimate.recall) == (1, False)
    assert estimate.unrecognised == {"a": ["b"]}
    assert estimate.warnings[-2:] == [
        "With only 19 examples to test on, this is rough.",
        "It leaves out 1 of the classes, which have too few examples.",
    ]


def test_evaluate_needs_only_the_support_set(tmp_path, model_folder):
    flags = "evaluate", "--model", model_folder, "--allow", TINY, "--support"
    few = write_class_folders(tmp_path / "few", 3, 8)
    assert "new images like the examples: 100%." in handful_here(*flags, few).stdout
    lone = write_class_folders(tmp_path / "lone", 3, 1)
    found = json.loads(handful_here(*flags, lone, "--json", "--report", tmp_path / "p.html").stdout)
    assert (found["accuracy"], found["ci95"], found["recall"]) == (None, None, {})
    assert "too little to tell" in (tmp_path / "p.html").read_text()
