"""Validation episodes, scores, and the search over settings."""

import itertools
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from handful import HandfulError, Head
from handful.core.arrays import one_hot, softmax
from handful.core.choices import MODES
from handful.core.settings import Space
from handful.methods.heads.readout import MetricSettings, project
from handful.methods.validation.episodes import ROLES
from handful.methods.validation.images import ValidationImages
from handful.methods.validation.scores import score
from handful.methods.validation.search import search
from handful.methods.validation.validator import Validator
from support import episode_stream
from validating import HEADS, channel, fixed_validation


@given(st.integers(5, 35), st.integers(40, 500), st.integers(0, 100))
def test_validation_episodes_are_sound_and_roles_are_apart(classes, size, seed):
    validation, images = fixed_validation(classes, size, seed)
    assert len({image.tobytes() for image in images}) == len(images) <= size
    for mode in MODES:
        ids, seen_classes, seen_rows = [], [], []
        for role in ROLES:
            batches = validation.batches[role, mode]
            for batch in batches:
                labels = np.concatenate([batch.support_labels, batch.query_labels], axis=1)
                for rows, row_labels in zip(batch.rows, labels, strict=True):
                    assert len(set(rows)) == len(rows)
                    pairs = set(zip(validation.classes[rows], row_labels, strict=True))
                    assert len(pairs) == batch.ways
                assert (np.diff(batch.query_labels) < 0).any()
                counts = one_hot(batch.query_labels, batch.ways).sum(axis=1)
                assert (np.ptp(counts) == 0) == (mode != "joint")
                ids += batch.ids
            rows = np.unique(np.concatenate([batch.rows.ravel() for batch in batches]))
            seen_rows += list(rows)
            seen_classes += set(validation.classes[rows])
        assert len(ids) == len(set(ids))
        assert validation.disjoint_classes == (len(seen_classes) == len(set(seen_classes)))
        assert len(seen_rows) == len(set(seen_rows))


def test_roles_share_images_only_if_a_class_has_too_few_and_then_it_is_said():
    assert "disjoint images of the same classes" in fixed_validation(5, 30)[0].describe()
    assert "shared images" in fixed_validation(5, 29)[0].describe()


def test_validation_has_tasks_of_many_ways_and_of_classes_that_look_alike():
    """Classes come in families of five, which share a colour."""
    pool, colours = ValidationImages(400), np.array([[0, 0, 1], [0, 1, 0], [1, 0, 0], [1, 1, 1]])
    for episode in itertools.islice(episode_stream(range(20))(), 80):
        tints = colours[episode.image_classes // 5, None, None]
        tinted = (episode.images // 4 + 190 * tints).astype(np.uint8)
        pool.add(replace(episode, support_images=tinted[:5], query_images=tinted[5:]))
    validation, images = pool.fix(60, 0)
    families = (images[:, 0, 0] >= 190) @ [1, 2, 4]
    for role in ROLES:
        plain, alike, wide = validation.batches[role, "independent"]
        assert (plain.ways, alike.ways, wide.ways) == (5, 5, 20)
        assert (np.ptp(families[alike.rows], axis=1) == 0).all()
        assert (np.ptp(families[plain.rows], axis=1) > 0).mean() > 0.8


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


def test_the_valid_classes_teach_the_metric_that_ships_but_not_the_one_that_is_scored():
    """Images vary along one column in all classes, and along another in the valid ones alone."""
    validation, images = fixed_validation()
    noise = np.random.default_rng(0).normal(0, (300, 100), (len(images), 2))
    features = np.concatenate([channel(images, 0), noise], axis=1)
    validator = Validator(validation, HEADS, Space(MetricSettings(shrinkage=0.1)), 0)
    validator.remember(features * np.r_[np.ones(17), 0], validation.classes)
    result = validator.validate(features)
    shipped = project(features, result.readout.metric)
    assert shipped[:, -1].std() < 0.5 * result.features[:, -1].std()


@pytest.mark.parametrize(
    ("spoil", "words"), [(lambda x: x[..., 1:], "gave shape"), (lambda x: x * np.nan, "gave NaN")]
)
def test_a_head_that_gives_unusable_logits_is_named(spoil, words):
    class Faulty(Head):
        def fit(self, support, mode):
            return lambda queries: spoil(queries.to_support @ support.labels)

    validation, images = fixed_validation()
    with pytest.raises(HandfulError, match=f":Faulty {words}"):
        Validator(validation, {"independent": Space(Faulty())}, None, 0).validate(
            channel(images, 0)
        )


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
