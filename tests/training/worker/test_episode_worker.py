"""What a learner that trains on fewer pixels learns its metric from."""

import numpy as np
import pytest

from handful.core.arrays import unit_rows
from handful.methods.heads.readout import MetricSettings, fit_metrics
from handful.methods.learners.network import NetworkLearner
from handful.methods.validation.validator import Validator
from handful.training.worker.metric_pass import FROM_STEPS, with_last_steps
from support import learners_of, meta_fit

SETTINGS = {"resolution": 32, "training_resolution": 16, "batches_an_episode": 1}
SETTINGS |= {"warmup_episodes": 2, "batch_size": 20, "precision": "fp32"}


@pytest.mark.parametrize(("seconds_an_image", "has_time"), [(0.01, True), (0.05, False)])
def test_the_metric_is_learnt_at_full_resolution_if_there_is_time(
    tmp_path, clock, monkeypatch, seconds_an_image, has_time
):
    clock.times_inline_workers()
    pixels_of, validate, sides, used = NetworkLearner._pixels, Validator.validate, [], []

    def timed(learner, images, side=None):
        clock.sleep(len(images) * (0.04 if side else seconds_an_image))
        sides.extend([side or learner.resolution] * len(images))
        return pixels_of(learner, images, side)

    def noting(validator, features):
        used.append(len((validator.remembered() or [()])[0]))
        return validate(validator, features)

    monkeypatch.setattr(NetworkLearner, "_pixels", timed)
    monkeypatch.setattr(Validator, "validate", noting)
    learner = {"name": "net", "kind": "convnet", "settings": SETTINGS}
    keys = {"max_steps": None, "validation": {"images": 100, "episodes": 6, "checks": 1}}
    model = meta_fit(tmp_path, [learner], None, 50, "inline", cores=1, clock=clock, **keys)
    after_training = sides[::-1].index(16) - 100
    assert (after_training >= 280) == has_time
    assert used[-1] == (
        after_training + min(FROM_STEPS, sides.count(16)) if has_time else sides.count(16)
    )
    assert learners_of(model)["net"]["outcome"] == "used its time"
    assert clock.elapsed < 50


def test_the_metric_learns_what_augmentation_changes_but_not_what_resolution_does():
    random, class_ids = np.random.default_rng(0), np.arange(300) % 10
    centres = np.pad(random.normal(size=(10, 8)), [(0, 0), (2, 0)])
    full, small = centres[class_ids] + random.normal(0, 0.05, (2, 300, 10))
    small[:, 0] += random.normal(0, 0.5, 300)  # Augmentation.
    small[:, 1] += 1  # Resolution.
    both = with_last_steps((full, class_ids), (unit_rows(small), class_ids))
    metric = fit_metrics(*both)(MetricSettings(shrinkage=1))
    augmentation, resolution = 1 + (metric.factors - 1) @ metric.directions[:, :2] ** 2
    assert augmentation < 0.5 < 0.9 < resolution
    np.testing.assert_allclose(metric.centre, unit_rows(full).mean(axis=0), atol=1e-5)
