"""A model fitted to support sets, on random features."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from handful.core.arrays import unit_rows
from handful.core.choices import MODES
from handful.methods.ensemble.combiner import Calibration, Combiner
from handful.methods.ensemble.image_sets import ImageSets
from handful.methods.heads import HEADS
from handful.methods.heads.readout import Readout
from handful.model.classifier import Classifier
from handful.model.member import Member
from handful.model.model import MetaModel

TASKS = 3


def make_case(kind, head_and_mode, sizes, seed):
    """A model and its mode, a table of features, and several tasks that draw on it."""
    random, (head, mode) = np.random.default_rng(seed), head_and_mode
    readout = Readout(None, {mode: head}, {mode: 3.0})
    members = dict.fromkeys("ab", Member("convnet", {}, {}, b"", readout))
    state = {"weights": random.random(6 if kind == "glm" else 2), "bias": np.zeros(1)}
    joined_head = head if kind == "joined" else None
    combiner = Combiner(kind, ("a", "b"), state, joined_head, 2.0, (Calibration(1, 0, 0.3),))
    features = {name: unit_rows(random.normal(1, 1, (50, 9))) for name in "ab"}
    labels = random.permuted(np.tile(np.arange(len(sizes)).repeat(sizes), (TASKS, 1)), axis=1)
    rows = random.permuted(np.tile(np.arange(50), (TASKS, 1)), axis=1)
    images = ImageSets.whole(features, 50)
    support, queries = images.at(rows[:, : sum(sizes)]), images.at(rows[:, -2 * len(sizes) :])
    return MetaModel(members, {mode: combiner}, {}), mode, support, labels, queries


def cases(modes):
    heads = [(head(), mode) for head in HEADS.values() for mode in head.modes if mode in modes]
    sizes = st.lists(st.integers(1, 6), min_size=2, max_size=5)
    kinds = st.sampled_from(["joined", "greedy", "glm"])
    return st.builds(make_case, kinds, st.sampled_from(heads), sizes, st.integers(0, 99))


def on_its_own(sets, task):
    rows = sets.rows[task]
    return ImageSets.whole({name: own[rows] for name, own in sets.features.items()}, len(rows))


@given(cases(MODES))
def test_tasks_answered_together_get_what_each_gets_alone(case):
    model, mode, support, labels, queries = case
    together = Classifier(model, support, labels, mode).probabilities(queries)
    for task in range(TASKS):
        alone = Classifier(model, on_its_own(support, task), labels[None, task], mode)
        found = alone.probabilities(on_its_own(queries, task))
        np.testing.assert_allclose(found[0], together[task], atol=1e-5)


@given(cases(["independent"]))
def test_confidence_ignores_the_order_of_the_support_and_follows_its_labels(case):
    model, mode, support, labels, queries = case
    first = Classifier(model, support, labels, mode)
    second = Classifier(model, support.at(support.rows[:, ::-1]), 9 - labels[:, ::-1], mode)
    mirrored = second.probabilities(queries)[..., ::-1]
    np.testing.assert_allclose(first.probabilities(queries), mirrored, atol=1e-5)
    np.testing.assert_allclose(first.familiarity(queries), second.familiarity(queries), atol=1e-5)
