"""The quick guesses behind the labelling page."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from handful.core.arrays import one_hot, unit_rows
from handful.heads.base import SupportSets
from handful.heads.ridge import Ridge
from handful.model.storage import load_model
from handful.pile.feature_table import FeatureTable
from handful.pile.groups import look_alike_groups
from handful.pile.guesses import UNLABELLED, guess_pile
from support import class_images


@given(st.lists(st.integers(1, 900), min_size=1, max_size=3), st.integers(0, 99))
def test_a_table_gives_its_rows_and_products_back_almost_exactly(chunks, seed):
    random, table = np.random.default_rng(seed), FeatureTable()
    whole = 5 + random.standard_normal((sum(chunks), 30), np.float32)
    for part in np.split(whole, np.cumsum(chunks)[:-1]):
        table.add({"one": part[:, :10], "other": part[:, 10:]})
    rows, matrix = random.permutation(len(whole))[:50], random.standard_normal((30, 4))
    assert np.abs(table.features(rows)["other"] - whole[rows, 10:]).max() < 0.04
    count = random.integers(1, len(whole) + 1)
    exact = table.vectors(np.arange(count)) @ matrix
    np.testing.assert_allclose(table.times(matrix, count), exact, atol=1e-3)


def test_leaving_out_gives_no_label_away():
    features, labels = np.random.default_rng(0).standard_normal((60, 500)), np.arange(60) % 3
    support = SupportSets((features @ features.T)[None], one_hot(labels, 3)[None])
    assert np.mean(Ridge().left_out(support)[0].argmax(axis=1) == labels) < 0.5


def test_among_thousands_of_labels_a_new_class_and_a_wrong_label_still_count(model_folder):
    model, table = load_model(model_folder, ["tiny_learners:Tiny"]), FeatureTable()
    truth = np.repeat([0, 1, 2], [1500, 1500, 20])
    images = np.concatenate([class_images(c, n, 20) for c, n in enumerate(np.bincount(truth))])
    table.add({name: model.features(images)[name] for name in model.winner("independent").members})
    labels = np.where(np.arange(len(truth)) % 10, truth, UNLABELLED)
    labels[3002:], labels[7] = UNLABELLED, 1
    guesses = guess_pile(model, table, labels, np.full(len(truth), np.nan), np.zeros(0, int))
    assert (guesses.classes == truth)[labels == UNLABELLED].all()
    assert np.nanargmin(guesses.agreement) == 7


@given(st.integers(1, 30), st.integers(0, 99))
def test_groups_hold_each_image_once_and_keep_distinct_classes_apart(size, seed):
    random = np.random.default_rng(seed)
    truth = random.integers(2, size=size)
    groups = look_alike_groups(unit_rows(np.eye(200)[truth] + 0.01 * random.random((size, 200))))
    assert sorted(np.concatenate(groups)) == list(range(size))
    assert all(len(set(truth[group])) == 1 for group in groups)
