"""Validation episodes, scores, and the search over settings."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from handful.core.arrays import one_hot, softmax
from handful.core.choices import MODES
from handful.core.settings import Space
from handful.heads.readout import MetricSettings
from handful.validation.episodes import ROLES
from handful.validation.scores import score
from handful.validation.search import search
from handful.validation.validator import Validator
from validating import HEADS, channel, fixed_validation


@given(st.integers(5, 35), st.integers(40, 500), st.integers(0, 100))
def test_validation_episodes_are_sound_and_roles_are_apart(classes, size, seed):
    validation, images = fixed_validation(classes, size, seed)
    assert len({image.tobytes() for image in images}) == len(images) <= size
    for mode in MODES:
        ids, seen = [], []
        for role in ROLES:
            (batch,) = validation.batches[role, mode]
            labels = np.concatenate([batch.support_labels, batch.query_labels], axis=1)
            for rows, row_labels in zip(batch.rows, labels, strict=True):
                assert len(set(rows)) == len(rows)
                assert (
                    len(set(zip(validation.classes[rows], row_labels, strict=True))) == batch.ways
                )
            assert (np.diff(batch.query_labels) < 0).any()
            counts = one_hot(batch.query_labels, batch.ways).sum(axis=1)
            assert (np.ptp(counts) == 0) == (mode != "joint")
            ids += batch.ids
            seen += set(validation.classes[batch.rows].ravel())
        assert len(ids) == len(set(ids))
        assert validation.disjoint_classes == (len(seen) == len(set(seen)))


def test_calibration_finds_the_scale_that_made_the_labels():
    random = np.random.default_rng(0)
    logits = random.normal(size=(100, 100, 4))
    labels = (softmax(2 * logits).cumsum(-1) < random.random((100, 100, 1))).sum(-1)
    batch = SimpleNamespace(query_labels=labels, ways=4)
    assert score([batch], [logits / 50]).scale == pytest.approx(100, rel=0.06)
    assert score([batch], [0 * logits]).accuracy == 0.25


def test_the_metric_is_used_only_where_it_helps():
    validation, images = fixed_validation()
    random = np.random.default_rng(0)
    features = np.concatenate([channel(images, 0), random.normal(0, 300, (len(images), 1))], axis=1)
    space = Space(MetricSettings(), {"shrinkage": (0.1, 10)})
    validator = Validator(validation, HEADS, space, 0)
    untrained = validator.validate(features)
    validator.remember(features, validation.classes)
    assert validator.validate(features).score.accuracy > untrained.score.accuracy + 0.1
    validator.forget()
    validator.remember(features * np.r_[np.ones(16), 0], random.permutation(validation.classes))
    assert validator.validate(features).readout.metric is None


@given(st.integers(0, 1000), st.integers(1, 4))
def test_search_is_seeded_and_keeps_its_best(seed, dimensions):
    target, tried = np.random.default_rng(seed).random(dimensions), []

    def loss(point):
        tried.append(float(np.square(point - target).sum()))
        return tried[-1]

    found = search(loss, dimensions, seed)
    assert loss(found) == min(tried)
    assert (search(loss, dimensions, seed) == found).all()
    assert (search(loss, dimensions, seed, starts=[target]) == target).all()
