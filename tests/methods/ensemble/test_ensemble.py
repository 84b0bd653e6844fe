"""Ensembles, stackers and selection."""

from dataclasses import replace
from itertools import product

import lightgbm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import GaussianNB

from handful.core.arrays import log_softmax, one_hot, unit_rows
from handful.core.settings import Space
from handful.methods.ensemble import trees
from handful.methods.ensemble.combiner import ENSEMBLES, Combiner
from handful.methods.ensemble.fitted import FittedCombiner
from handful.methods.ensemble.fitting import EnsembleJob, cross_validate, fit_combiner
from handful.methods.ensemble.image_sets import ImageSets
from handful.methods.ensemble.joining import task_factors
from handful.methods.ensemble.outputs import ValidationOutputs
from handful.methods.ensemble.selection import Candidate, Rules, assess, decide
from handful.methods.ensemble.stackers import STACKERS, pair_rows
from handful.methods.heads import KernelRidge, Ridge
from handful.methods.heads.base import SupportSets
from handful.methods.heads.readout import Readout
from handful.methods.validation.scores import to_table
from handful.methods.validation.validator import Validator
from validating import HEADS, channel, fixed_validation


@pytest.fixture(scope="module")
def outputs():
    validation, images = fixed_validation()
    validator = Validator(validation, HEADS, None, 0)
    results = {name: validator.validate(channel(images, n)) for n, name in enumerate("ab")}
    tables = {name: validator.logit_tables(result) for name, result in results.items()}
    return ValidationOutputs(
        validation, tables, {name: result.features for name, result in results.items()}
    )


@pytest.fixture(scope="module", params=ENSEMBLES)
def combiner(request, outputs):
    return fit_combiner(
        EnsembleJob(request.param, ("a", "b"), "independent", Space(Ridge()), 0), outputs
    )


@given(st.integers(0, 1000), st.sampled_from([2, 5, 20]))
def test_an_ensemble_fitted_on_five_ways_serves_any_and_follows_the_labels(combiner, seed, ways):
    random = np.random.default_rng(seed)
    labels = np.tile(np.arange(ways), 5)
    centres, noise = random.normal(size=(2, ways, 30)), random.normal(0, 0.3, (2, len(labels), 30))
    images = ImageSets.whole(
        dict(zip("ab", unit_rows(centres[:, labels] + noise), strict=True)), len(labels)
    )
    support, queries = map(images.at, np.hsplit(images.rows, [2 * ways]))
    readouts = dict.fromkeys("ab", Readout(None, {"independent": Ridge()}, {"independent": 6}))

    def answer(names):
        known = names[labels[None, : 2 * ways]]
        return FittedCombiner(combiner, readouts, support, known, "independent").logits(queries)[0]

    plain, names = answer(np.arange(ways)), random.permutation(ways)
    assert (plain.argmax(axis=1) == labels[2 * ways :]).all()
    np.testing.assert_allclose(answer(names)[:, names], plain, atol=1e-4)


def test_logit_tables_join_on_episode_ids_not_on_order(outputs, combiner):
    backwards = {
        name: {mode: dict(reversed(table.items())) for mode, table in tables.items()}
        for name, tables in outputs.tables.items()
    }
    shuffled = ValidationOutputs(outputs.validation, backwards, outputs.features)
    single = assess(Combiner("single", ("a",)), shuffled, "independent")
    found = assess(combiner, shuffled, "independent").accuracy
    assert found == assess(combiner, outputs, "independent").accuracy > single.accuracy + 0.05


def with_logits(outputs, logits_of):
    """`outputs` with other tables: `logits_of(member, role, batch)` is [E, Q, N]."""
    tables = {name: {"independent": {}} for name in "ab"}
    for name, role in product("ab", ("stack", "select")):
        batches = outputs.validation.batches[role, "independent"]
        logits = [logits_of(name, role, batch) for batch in batches]
        tables[name]["independent"] |= to_table(batches, logits)
    return replace(outputs, tables=tables)


def expert_in(roles):
    """Each member is always right in its role, and always wrong in the other."""

    def logits_of(name, role, batch):
        labels = (batch.query_labels + (roles[name] != role)) % batch.ways
        return log_softmax(3 * one_hot(labels, batch.ways))

    return logits_of


def test_a_single_learner_is_scored_on_the_stacking_episodes_too(outputs):
    split = with_logits(outputs, expert_in({"a": "stack", "b": "select"}))
    for name in "ab":
        found = assess(Combiner("single", (name,)), split, "independent")
        assert found.accuracy == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("kind", ["greedy", "glm", "gbm"])
def test_an_ensemble_gets_no_credit_for_the_episodes_that_it_was_fitted_to(outputs, kind):
    split = with_logits(outputs, expert_in({"a": "stack", "b": "select"}))
    job = EnsembleJob(kind, ("a", "b"), "independent", Space(Ridge()), 0)
    assert assess(fit_combiner(job, split), split, "independent").accuracy > 0.45
    assert cross_validate(job, split).accuracy < 0.05


def test_joining_does_not_try_every_weighting_with_a_transductive_head(outputs):
    fits = []

    class Counted(KernelRidge):
        def fit(self, support, mode):
            fits.append(mode)
            return super().fit(support, mode)

    found = cross_validate(
        EnsembleJob("joined", ("a", "b"), "balanced", Space(Counted()), 0), outputs
    )
    single = assess(Combiner("single", ("a",)), outputs, "independent")
    assert found.accuracy > single.accuracy + 0.05
    # In each fold, once for its scale and once for its score.
    assert len(fits) == 4 * len(outputs.validation.batches["stack", "balanced"])


def test_a_pair_s_lead_is_over_the_best_other_class_also_in_a_tie():
    logits = np.array([[[-1.0, -3, -20], [-2, -2, -5]]])
    np.testing.assert_allclose(pair_rows(logits)[:, 2], [2, -2, -11, 0, 0, -3])


@pytest.mark.slow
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
    found = bayes.log_odds(bayes.fit(rows, targets, 0), new, np)
    np.testing.assert_allclose(found, expected[:, 1] - expected[:, 0], atol=1e-4)


def test_a_task_favours_the_member_that_fits_its_support_set():
    random = np.random.default_rng(0)

    def factors(shots):
        labels = np.repeat(np.arange(5), shots)
        useful = random.normal(size=(5, 30))[labels] + random.normal(0, 0.5, (len(labels), 30))
        views = [unit_rows(useful), unit_rows(random.normal(size=useful.shape))]
        return task_factors(
            [SupportSets((v @ v.T)[None], one_hot(labels, 5)[None]) for v in views]
        )[:, 0]

    useful, useless = factors(shots=5)
    assert useful > 10 * useless
    useful, useless = factors(shots=1)
    assert useful == pytest.approx(useless, rel=0.2)


SECONDS = {"a": 3, "b": 1, "c": 2}


def decision(*entries, **rules):
    candidates = [
        Candidate(Combiner(kind, tuple(members)), float(np.mean(scores)), np.array(scores))
        for kind, members, scores in entries
    ]
    return decide(candidates, {}, Rules(SECONDS, 0.002, **rules))


def winner(*entries):
    return decision(*entries).winner


def test_an_ensemble_needs_a_gain_that_holds_across_classes():
    single = "single", "a", [0.8] * 4
    assert winner(single, ("mean", "ab", [0.81, 0.82, 0.81, 0.82])).kind == "mean"
    assert winner(single, ("mean", "ab", [0.95, 0.75, 0.78, 0.78])).kind == "single"
    assert winner(single, ("mean", "ab", [0.801] * 4)).kind == "single"


def test_a_tie_goes_to_the_cheaper():
    assert winner(("single", "a", [0.8005] * 2), ("single", "b", [0.8] * 2)).members == ("b",)
    ensembles = ("mean", "abc", [0.9005] * 2), ("gbm", "bc", [0.9] * 2)
    assert winner(("single", "a", [0.8] * 2), *ensembles).kind == "gbm"


def test_a_cheap_candidate_that_loses_is_told_whom_it_is_behind():
    """It is tied with the winner, but the winner is tied with a third, and it is not."""
    ensembles = [("gbm", "abc", 0.903), ("mean", "ac", 0.9015), ("greedy", "bc", 0.9008)]
    found = decision(("single", "a", [0.8] * 2), *((k, m, [s] * 2) for k, m, s in ensembles))
    assert [row["verdict"] for row in found.leaderboard] == [
        "tied with mean, and dearer",
        "winner",
        "0.22 points behind gbm",
        "best single learner",
    ]
    assert "(+10.15 points on a, margin 0.20), and it is cheaper than gbm" in found.reason


@given(st.integers(0, 10_000), st.sampled_from([0.001, 0.004, 0.03]))
def test_every_verdict_agrees_with_the_figures_beside_it(seed, spread):
    random = np.random.default_rng(seed)
    entries = [("single", name, 0.8) for name in "abc"]
    entries += [(kind, random.choice(["ab", "bc", "ac", "abc"]), 0.803) for kind in ENSEMBLES]
    found = decision(*((k, m, random.normal(mean, spread, 5)) for k, m, mean in entries))
    rows = {row["name"]: row for row in found.leaderboard}
    assert rows[found.winner.name]["verdict"] == "winner"
    for row in rows.values():
        verdict, words = row["verdict"], row["verdict"].replace(",", "").split()
        if row["gain"] is not None:
            assert verdict.startswith("short") == (row["gain"] <= row["margin"])
        if "behind" in words:
            lag = rows[words[-1]]["accuracy"] - row["accuracy"]
            assert float(words[0]) == pytest.approx(100 * lag, abs=0.0051)
        if "tied" in words:
            other = rows[words[2]]
            assert abs(row["accuracy"] - other["accuracy"]) < 0.002
            assert row["seconds_an_image"] >= other["seconds_an_image"]
            assert ("dearer" in words) == (row["seconds_an_image"] > other["seconds_an_image"])


def test_single_learners_are_ranked_over_all_modes_and_the_verdicts_say_so():
    singles = ("single", "a", [0.96] * 2), ("single", "b", [0.961] * 2)
    found = decision(*singles, overall={"a": 0.92, "b": 0.9})
    verdicts = [row["verdict"] for row in found.leaderboard]
    assert verdicts == ["2.00 points behind a over all modes", "winner"]
    assert found.reason.endswith("it is the most accurate single learner over all modes.")


def test_a_leaderboard_s_interval_is_students_over_classes():
    (row,) = decision(("single", "a", [0.5, 0.7, 0.9])).leaderboard
    assert row["ci95"] == pytest.approx(4.302653 * 0.2 / 3**0.5)
