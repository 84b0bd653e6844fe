"""Counts and accepted answers, on simulated piles whose probabilities are exactly calibrated."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from handful.core.arrays import softmax
from handful.sorting.pile.acceptance import accepted_at, chances
from handful.sorting.pile.shares import count_classes

SEEDS = st.integers(0, 1000)
NONE = np.zeros(3, int)


def pile(seed, sizes, separation=2.0):
    """Gaussian classes, and their probabilities under an even prior."""
    truth = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(seed).normal(size=(len(truth), len(sizes)))
    return softmax(separation * (separation * np.eye(len(sizes))[truth] + noise)), truth


@given(SEEDS)
def test_a_rare_class_is_not_credited_with_the_mistakes_on_a_common_one(seed):
    sizes = [2000, 400, 50]
    answers, _ = pile(seed, sizes)
    together = softmax(np.log(answers * sizes))
    counts, plain = count_classes(answers, together, NONE), np.bincount(answers.argmax(axis=1))
    error = np.abs([count.images for count in counts] - np.array(sizes)).sum()
    assert error < 0.3 * np.abs(plain - sizes).sum()
    for count, size in zip(counts, sizes, strict=True):
        assert count.interval[0] <= size / sum(sizes) <= count.interval[1]


@given(SEEDS, st.lists(st.integers(0, 30), min_size=3, max_size=3).filter(any))
def test_shares_add_up_and_lie_within_their_intervals(seed, sizes):
    counts = count_classes(pile(seed, sizes)[0], pile(seed + 1, sizes)[0], np.array([2, 0, 1]))
    assert sum(count.share for count in counts) == pytest.approx(1)
    assert sum(count.images for count in counts) == pytest.approx(sum(sizes) + 3)
    assert all(0 <= c.interval[0] <= c.share <= c.interval[1] <= 1 for c in counts)


def test_a_pile_of_examples_alone_is_counted_exactly():
    nothing = np.zeros((0, 3))
    counts = count_classes(nothing, nothing, np.array([3, 1, 0]))
    assert [count.interval for count in counts] == [(0.75, 0.75), (0.25, 0.25), (0, 0)]


@given(SEEDS, st.sampled_from([0.9, 0.95, 0.99]))
def test_accepted_answers_reach_the_precision_and_little_more(seed, precision):
    answers, truth = pile(seed, [3000] * 3)
    labels = answers.argmax(axis=1)
    accepted = accepted_at(precision, chances(answers, labels))
    assert precision - 0.01 < (labels == truth)[accepted].mean() < precision + 0.03


def test_sure_answers_do_not_carry_a_guess_with_them():
    assert accepted_at(0.9, np.array([0.4, *[1.0] * 99])).tolist() == [False, *[True] * 99]
