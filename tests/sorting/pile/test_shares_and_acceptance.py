"""Counts and accepted answers, on simulated piles whose probabilities are exactly calibrated."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from handful.core.arrays import softmax
from handful.sorting.pile.acceptance import (
    accepted_at,
    least_chance,
    least_suspicious,
    unchecked_chances,
)
from handful.sorting.pile.audit import Audit, draw_audit, draws_in
from handful.sorting.pile.shares import count_classes
from handful.sorting.pile.strangers import belonging, strangers_in, warnings_about
from handful.sorting.predictor.answers import Answers

SEEDS = st.integers(0, 1000)
NONE = np.zeros(3, int)


def pile(seed, sizes, separation=2.0):
    """Gaussian classes, and their probabilities under an even prior."""
    truth = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(seed).normal(size=(len(truth), len(sizes)))
    return softmax(separation * (separation * np.eye(len(sizes))[truth] + noise)), truth


def audited(seed, answers, truth, size):
    """An audit, and which images it leaves."""
    guesses = {str(at): guess for at, guess in enumerate(answers.argmax(axis=1))}
    (weights,) = draws_in(draw_audit(guesses, len(truth), size, [], seed)).values()
    rows, whole = list(map(int, weights)), np.array([*weights.values()])
    audit = Audit(Answers(answers[rows], np.ones(size)), truth[rows], whole - 0.999, whole)
    return audit, ~np.isin(np.arange(len(truth)), rows)


def misled(seed, sizes):
    """Answers that take a third of the first class for the second, and are sure of it."""
    answers, truth = pile(seed, sizes, 3)
    answers[: sizes[0] // 3] = answers[: sizes[0] // 3, [1, 0, 2]]
    return answers, truth


@given(SEEDS)
def test_a_rare_class_is_not_credited_with_the_mistakes_on_a_common_one(seed):
    answers, _ = pile(seed, sizes := [2000, 400, 50])
    counts, plain = count_classes(answers, NONE, None), np.bincount(answers.argmax(axis=1))
    error = np.abs([count.images for count in counts] - np.array(sizes)).sum()
    assert error < 0.6 * np.abs(plain - sizes).sum()
    assert [count.interval for count in counts] == [(0, 1)] * 3


@given(SEEDS, st.lists(st.integers(2, 30), min_size=3, max_size=3))
def test_shares_add_up_and_lie_within_their_intervals(seed, sizes):
    answers, truth = pile(seed, sizes)
    audit, rest = audited(seed, answers, truth, 5)
    counts = count_classes(answers[rest], np.bincount(audit.truth, minlength=3), audit)
    assert sum(count.share for count in counts) == pytest.approx(1)
    assert sum(count.images for count in counts) == pytest.approx(sum(sizes))
    assert all(0 <= c.interval[0] <= c.share <= c.interval[1] <= 1 for c in counts)


def test_a_pile_of_examples_alone_is_counted_exactly():
    counts = count_classes(np.zeros((0, 3)), np.array([3, 1, 0]), None)
    assert [count.interval for count in counts] == [(0.75, 0.75), (0.25, 0.25), (0, 0)]


@pytest.mark.parametrize("sizes", [[300] * 3, [950, 30, 20]])
def test_an_audit_corrects_counts_that_are_surely_wrong(sizes):
    holds, errors = [], []
    for seed in range(60):
        answers, truth = misled(seed, sizes)
        audit, rest = audited(seed, answers, truth, 60)
        counts = count_classes(answers[rest], np.bincount(audit.truth, minlength=3), audit)
        shares = np.divide(sizes, sum(sizes))
        holds += (c.interval[0] <= x <= c.interval[1] for c, x in zip(counts, shares, strict=True))
        errors.append(abs(counts[0].share / shares[0] - 1))
    assert np.mean(holds) >= 0.93
    assert np.mean(errors) < 0.15  # A third, without it.


@given(SEEDS, st.lists(st.integers(1, 60), min_size=1, max_size=5), st.integers(1, 90))
def test_a_draw_has_as_many_images_as_were_asked_for_whatever_their_order(seed, sizes, count):
    guesses = {f"{own}-{n}": own for own, size in enumerate(sizes) for n in range(size)}
    drawn = draw_audit(
        guesses, 500, count, ["draw 2: 5 of 500 images, standing for 1.0", "?"], seed
    )
    assert list(draws_in(drawn)) == [(3, min(count, len(guesses)), 500)]
    assert len(drawn) == min(count, len(guesses))
    backwards = dict(reversed(guesses.items()))
    assert (
        draw_audit(backwards, 500, count, ["draw 2: 5 of 500 images, standing for 1.0"], seed)
        == drawn
    )


def test_a_rare_answer_is_drawn_more_often_and_weighs_less():
    answers, truth = pile(0, [980, 10, 10], 9)
    audits = [audited(seed, answers, truth, 60)[0] for seed in range(40)]
    assert min(np.sum(own.truth == 2) for own in audits) >= 5
    shares = [np.average(own.truth == 2, weights=own.whole_weights) for own in audits]
    assert np.mean(shares) == pytest.approx(0.01, abs=0.001)


@given(SEEDS, st.sampled_from([0.9, 0.95, 0.99]))
def test_unchecked_answers_are_accepted_with_room_for_error(seed, precision):
    answers, truth = pile(seed, [3000] * 3, 3)
    accepted = accepted_at(precision, answers.max(axis=1))
    errors = (answers.argmax(axis=1) != truth)[accepted].mean()
    assert 0.15 < errors / (1 - precision) < 1


def test_nothing_is_accepted_unchecked_in_a_pile_that_is_mostly_doubtful():
    assert not accepted_at(0.95, np.repeat([0.999, 0.6], [30, 70])).any()


def test_an_answer_that_only_the_pile_supports_is_less_sure():
    taught, alone = np.array([[0.999, 0.001]] * 2), np.array([[0.99, 0.01], [0.3, 0.7]])
    agreed, disputed = unchecked_chances(taught, alone, 50, False)
    assert disputed < 0.8 < 0.99 < agreed
    sure = np.array([[0.98, 0.02]])
    assert unchecked_chances(sure, sure, 50, True) < 0.97 < unchecked_chances(sure, sure, 50, False)


def test_sure_answers_do_not_carry_a_guess_with_them():
    assert accepted_at(0.9, np.array([0.4, *[1.0] * 99])).tolist() == [False, *[True] * 99]


def test_an_audit_accepts_what_it_has_shown_to_be_right_and_nothing_else():
    def accepted(answers, truth, seed):
        audit, rest = audited(seed, answers, truth, 150)
        return rest & (answers.max(axis=1) >= least_chance(0.95, audit.answers.confidence, audit))

    assert not any(accepted(*misled(seed, [500] * 3), seed).any() for seed in range(20))
    assert all(accepted(*pile(seed, [500] * 3, 4), seed).mean() > 0.6 for seed in range(20))


def test_images_of_no_class_show_as_a_surplus_of_unfamiliar_ones():
    own = np.random.default_rng(0).random(500)
    assert (belonging(own, own).mean() > 0.98, warnings_about(own)) == (True, [])
    mixed = np.append(own, own[:250] / 50)
    assert strangers_in(mixed) == pytest.approx(1 / 3, abs=0.07)
    assert belonging(mixed[500:], mixed).mean() < 0.2 < 0.8 < belonging(own, mixed).mean()
    assert warnings_about(mixed)[0].startswith("Part of this pile")
    assert warnings_about(mixed[400:])[0].startswith("This pile is unlike")


@pytest.mark.parametrize(("examples", "may_miss"), [(19, 0.05), (40, 0.2), (18, 0.05)])
def test_no_more_of_a_class_is_missed_than_was_allowed(examples, may_miss):
    draws = np.random.default_rng(0).random((2000, examples))
    missed = np.mean([least_suspicious(own, may_miss) for own in draws])
    assert may_miss - 1 / examples < missed < may_miss + 0.003
