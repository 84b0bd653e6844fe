"""A student learns from a model, or under a latency limit from the other learners of its run."""

import re

import numpy as np

import handful
from handful.core.episodes import Episode
from handful.methods.learners.base import Setup
from handful.model.member import build_learner
from support import (
    class_images,
    handful_here,
    leaderboard_of,
    meta_fit,
    tiny,
    write_config,
)

SETTINGS = {"encoder": "convnet", "resolution": 16, "trainable_stages": "all", "augment": 0}
SETTINGS |= {"learning_rate": 3e-3, "batches_an_episode": 1, "precision": "fp32"}
STUDENT = {"name": "student", "kind": "student", "spare": 1, "settings": SETTINGS}


def test_a_student_comes_to_find_alike_what_its_teacher_does():
    """The teacher sees only red, and the labels say nothing."""
    images = np.concatenate([class_images(number, 12) for number in range(8)])
    episode = Episode.of_batch(images, np.zeros(len(images), int))

    def red(own):
        return own[..., 0].reshape(len(own), -1) / 255

    def agreement(imitation):
        student = build_learner("student", SETTINGS | {"imitation": imitation}, Setup())
        student.learn_from(lambda own: {"red": red(own)})
        for step in range(80):
            student.train(episode, step / 80)
        grams = (np.corrcoef(own - own.mean(0)) for own in (student.embed(images), red(images)))
        return np.corrcoef(*(own[np.triu_indices(len(images), 1)] for own in grams))[0, 1]

    assert agreement(2) > max(0.7, agreement(0) + 0.1)


def test_a_model_is_distilled_into_one_member(model_folder, dataset, tmp_path):
    config = write_config(tmp_path, [tiny("unused"), STUDENT])
    flags = "--allow=tiny_learners:Tiny", "--backend=inline", "--max-steps=6", "--config", config
    result = handful_here("distil", model_folder, dataset, "--out", tmp_path / "small", *flags)
    assert re.search(r"The student has \d+ MB and takes \d+ ms", result.stdout), result.stderr
    small = handful.load(tmp_path / "small")
    assert list(small._model.members) == ["student"]
    predictor = small.fit({label: class_images(label, 3, noise=10) for label in (70, 71)})
    assert predictor.predict(class_images(71, 4, noise=10)[3]).tolist() == [71]
    write_config(tmp_path, [tiny("unused")])
    refused = handful_here("distil", model_folder, dataset, "--out", tmp_path / "other", *flags)
    assert 'a learner of the kind "student"' in refused.stderr


def test_a_student_runs_last_and_only_if_the_ensemble_is_too_slow(tmp_path):
    """It is the spare learner that takes the three over the limit."""
    kind = {"kind": "tiny_learners:FrozenTiny", "metric": None}
    slow = [tiny(f"c{n}", channels=[n], seconds_an_image=0.002) | kind for n in range(3)]
    slow[2] |= {"spare": 1, "settings": {"channels": [2], "seconds_an_image": 0.006}}
    validation = {"images": 100, "episodes": 10, "checks": 1}

    def fit(limit):
        keys = {"latency_limit": limit, "max_steps": None, "stackers": ["mean"]}
        return meta_fit(
            tmp_path, [*slow, STUDENT], None, 14, "inline", cores=1, validation=validation, **keys
        )

    model = fit(7)
    events = [
        (e["event"], e["learner"]) for e in model.events if e["event"] in ("worker", "finish")
    ]
    assert events[-2:] == [("worker", "student"), ("finish", "student")]
    assert leaderboard_of(model)["student"]["accuracy"] > 0.3
    assert leaderboard_of(fit(1000))["student"]["verdict"] == "was not needed"
