"""Panels, stackers and selection."""

import itertools
from types import SimpleNamespace

import lightgbm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import GaussianNB

from handful.core.arrays import log_softmax, one_hot, softmax, unit_rows
from handful.core.choices import MODES
from handful.core.settings import Space
from handful.ensemble import trees
from handful.ensemble.combiner import ENSEMBLES, Combiner
from handful.ensemble.fitting import EnsembleJob, fit_combiner
from handful.ensemble.joining import task_factors
from handful.ensemble.outputs import ValidationOutputs
from handful.ensemble.selection import Candidate, assess, decide
from handful.ensemble.stackers import STACKERS
from handful.heads import Ridge
from handful.heads.base import Tasks
from handful.heads.metric import MetricSettings
from handful.validation.episodes import ROLES
from handful.validation.images import ValidationImages
from handful.validation.scores import score
from handful.validation.search import search
from handful.validation.validator import Validator
from support import episode_stream

HEADS = {"independent": Space(Ridge())}


def fixed_validation(classes=30, size=450, seed=0):
    pool = ValidationImages(size)
    for episode in itertools.takewhile(
        lambda _: not pool.complete, episode_stream(range(classes))()
    ):
        pool.add(episode)
    return pool.fix(30, seed)


def channel(images, number):
    return images[:, ::4, ::4, number].reshape(len(images), -1) - 128.0


@pytest.fixture(scope="module")
def outputs():
    validation, images = fixed_validation()
    validator = Validator(validation, HEADS, None, 0)
    verdicts = {name: validator.validate(channel(images, n)) for n, name in enumerate("ab")}
    tables = {name: validator.logit_tables(verdict) for name, verdict in verdicts.items()}
    return ValidationOutputs(
        validation, tables, {name: verdict.features for name, verdict in verdicts.items()}
    )


@pytest.fixture(scope="module", params=ENSEMBLES)
def combiner(request, outputs):
    return fit_combiner(
        EnsembleJob(request.param, ("a", "b"), "independent", Space(Ridge()), 0), outputs
    )


@given(st.integers(5, 35), st.integers(40, 500), st.integers(0, 100))
def test_panel_episodes_are_sound_and_roles_are_apart(classes, size, seed):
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


@given(st.integers(0, 1000), st.sampled_from([2, 5, 20]))
def test_an_ensemble_fitted_on_five_ways_serves_any_and_follows_the_labels(combiner, seed, ways):
    random = np.random.default_rng(seed)
    labels = np.tile(np.arange(ways), 5)
    views = {}
    for member in "ab":
        features = random.normal(size=(ways, 30))[labels] + random.normal(0, 0.3, (len(labels), 30))
        views[member] = unit_rows(features) @ unit_rows(features).T

    def answer(names):
        def tasks(member):
            return Tasks(views[member][None], one_hot(names[labels[: 2 * ways]], ways)[None])

        def scores(member):
            return log_softmax(6 * Ridge().logits(tasks(member), "independent"))

        opinions = SimpleNamespace(tasks=tasks, scores=scores)
        return combiner.log_probabilities(opinions, "independent")[0]

    plain, names = answer(np.arange(ways)), random.permutation(ways)
    assert (plain.argmax(axis=1) == labels[2 * ways :]).all()
    np.testing.assert_allclose(answer(names)[:, names], plain, atol=1e-4)


def test_score_tables_join_on_episode_ids_not_on_order(outputs, combiner):
    backwards = {
        name: {mode: dict(reversed(table.items())) for mode, table in tables.items()}
        for name, tables in outputs.tables.items()
    }
    shuffled = ValidationOutputs(outputs.validation, backwards, outputs.features)
    single = assess(Combiner("single", ("a",)), shuffled, "independent")
    found = assess(combiner, shuffled, "independent").accuracy
    assert found == assess(combiner, outputs, "independent").accuracy > single.accuracy + 0.05


def test_stored_arrays_reproduce_the_libraries():
    random = np.random.default_rng(0)
    rows, new = random.normal(size=(2, 600, 4)).astype(np.float32)
    targets = (rows[:, 0] * rows[:, 1] + rows[:, 2] > 0).astype(float)
    forest = RandomForestClassifier(5, max_depth=trees.MAX_DEPTH, random_state=0).fit(rows, targets)
    np.testing.assert_allclose(
        trees.sum_of_trees(trees.from_forest(forest), new), forest.predict_proba(new)[:, 1]
    )
    settings = {"objective": "binary", "max_depth": trees.MAX_DEPTH, "verbosity": -1}
    booster = lightgbm.train(settings, lightgbm.Dataset(rows, targets), 10)
    np.testing.assert_allclose(
        trees.sum_of_trees(trees.from_booster(booster), new), booster.predict(new, raw_score=True)
    )
    bayes = STACKERS["naive_bayes"]
    expected = GaussianNB(var_smoothing=1e-3).fit(rows, targets).predict_log_proba(new)
    found = bayes.log_odds(bayes.fit(rows, targets, 0), new)
    np.testing.assert_allclose(found, expected[:, 1] - expected[:, 0], atol=1e-4)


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


def test_a_task_favours_the_member_that_fits_its_support_set():
    random = np.random.default_rng(0)

    def factors(shots):
        labels = np.repeat(np.arange(5), shots)
        useful = random.normal(size=(5, 30))[labels] + random.normal(0, 0.5, (len(labels), 30))
        views = [unit_rows(useful), unit_rows(random.normal(size=useful.shape))]
        return task_factors([Tasks((v @ v.T)[None], one_hot(labels, 5)[None]) for v in views])[:, 0]

    useful, useless = factors(shots=5)
    assert useful > 10 * useless
    useful, useless = factors(shots=1)
    assert useful == pytest.approx(useless, rel=0.2)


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


def winner(*entries):
    candidates = [
        Candidate(Combiner(kind, tuple(members)), float(np.mean(scores)), np.array(scores))
        for kind, members, scores in entries
    ]
    return decide(candidates, {}, {"a": 3, "b": 1, "c": 2}, 0.002).winner


def test_an_ensemble_needs_a_gain_that_holds_across_classes():
    single = "single", "a", [0.8] * 4
    assert winner(single, ("mean", "ab", [0.81, 0.82, 0.81, 0.82])).kind == "mean"
    assert winner(single, ("mean", "ab", [0.95, 0.75, 0.78, 0.78])).kind == "single"
    assert winner(single, ("mean", "ab", [0.801] * 4)).kind == "single"


def test_a_tie_goes_to_the_cheaper():
    assert winner(("single", "a", [0.8005] * 2), ("single", "b", [0.8] * 2)).members == ("b",)
    ensembles = ("mean", "abc", [0.9005] * 2), ("gbm", "bc", [0.9] * 2)
    assert winner(("single", "a", [0.8] * 2), *ensembles).kind == "gbm"
