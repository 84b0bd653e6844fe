"""A support set solved once answers as its heads do."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from handful.core.arrays import gram_of, one_hot, softmax, unit_rows
from handful.ensemble.combiner import Combiner, Expectation
from handful.heads import HEADS
from handful.heads.base import Tasks
from handful.heads.readout import Readout
from handful.model.calibration import make_judge
from handful.model.classifier import solve
from handful.model.model import FreshOpinions

INDEPENDENT = [head() for head in HEADS.values() if "independent" in head.modes]
SIZES = st.lists(st.integers(1, 6), min_size=2, max_size=5)


def setting(kind, head, sizes, seed):
    random, labels = np.random.default_rng(seed), np.arange(len(sizes)).repeat(sizes)
    features = {name: unit_rows(random.normal(1, 1, (len(labels) + 7, 9))) for name in "ab"}
    readouts = dict.fromkeys("ab", Readout(None, {"independent": head}, {"independent": 3.0}))
    state = {"weights": random.random(6 if kind == "glm" else 2), "bias": np.zeros(1)}
    joined_head = head if kind == "joined" else None
    combiner = Combiner(kind, ("a", "b"), state, joined_head, 2.0, (Expectation(1, 0, 0.3),))
    support, queries = (
        {n: f[part] for n, f in features.items()} for part in (np.s_[:-7], np.s_[-7:])
    )
    return combiner, readouts, support, queries, labels


CASES = st.builds(
    setting,
    st.sampled_from(["joined", "greedy", "glm"]),
    st.sampled_from(INDEPENDENT),
    SIZES,
    st.integers(0, 99),
)


@given(CASES)
def test_the_solution_gives_what_the_heads_give(case):
    combiner, readouts, support, queries, labels = case
    targets = one_hot(labels, labels.max() + 1)
    tasks = {
        n: Tasks(gram_of(np.vstack([support[n], queries[n]]))[None], targets[None]) for n in "ab"
    }
    direct = combiner.log_probabilities(
        FreshOpinions(tasks, readouts, "independent"), "independent"
    )
    solved = solve(combiner, readouts, support, targets).logits(queries)
    np.testing.assert_allclose(softmax(solved), np.exp(direct[0]), atol=1e-5)


@given(CASES)
def test_confidence_ignores_the_order_of_the_support_and_follows_its_labels(case):
    combiner, readouts, support, queries, labels = case
    backwards = {name: rows[::-1] for name, rows in support.items()}
    first = make_judge(combiner, readouts, support, labels)
    second = make_judge(combiner, readouts, backwards, labels.max() - labels[::-1])
    mirrored = second.probabilities(queries)[:, ::-1]
    np.testing.assert_allclose(first.probabilities(queries), mirrored, atol=1e-5)
    np.testing.assert_allclose(first.familiarity(queries), second.familiarity(queries), atol=1e-5)
