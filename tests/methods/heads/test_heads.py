"""Each head, on synthetic clusters of features."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import orth
from scipy.optimize import linprog
from sklearn.linear_model import Ridge as SklearnRidge

from handful.core.arrays import one_hot, softmax, unit_rows
from handful.methods.heads import HEADS
from handful.methods.heads.base import split_gram
from handful.methods.heads.readout import MetricSettings, fit_metrics
from handful.methods.heads.transport import balance

HEAD_MODES = [(head(), mode) for head in HEADS.values() for mode in head.modes]
HEAD_MODES += [(HEADS["ridge"](prototypes=1.5), "independent")]
HEAD_MODES += [(HEADS["kernel_ridge"](locality=1.5), "balanced")]
every_head = pytest.mark.parametrize(
    ("head", "mode"), HEAD_MODES, ids=lambda x: getattr(x, "kind", x)
)
seeds = st.integers(0, 10_000)
ragged_shots = st.lists(st.integers(1, 4), min_size=2, max_size=7)


def clusters(seed, shots, queries, noise=0.5):
    """Support features and labels, then query features and labels."""
    random = np.random.default_rng(seed)
    centres = random.normal(size=(len(shots), 40))
    parts = []
    for counts in (shots, queries):
        labels = random.permutation(np.repeat(np.arange(len(shots)), counts))
        parts += [unit_rows(centres[labels] + random.normal(0, noise, (len(labels), 40))), labels]
    return parts


def logits(head, mode, support, labels, queries):
    features = np.concatenate([support, queries])
    support, queries = split_gram(
        (features @ features.T)[None], one_hot(labels, labels.max() + 1)[None]
    )
    return head.fit(support, mode)(queries)[0]


@every_head
@given(seeds, ragged_shots)
def test_clear_clusters_are_classified(head, mode, seed, shots):
    *task, truth = clusters(seed, shots, 5, noise=0.2)
    assert (logits(head, mode, *task).argmax(axis=1) == truth).all()


@every_head
@given(seeds, ragged_shots)
def test_columns_follow_the_labels_and_order_does_not_matter(head, mode, seed, shots):
    support, labels, queries, _ = clusters(seed, shots, 4, noise=1.5)
    random = np.random.default_rng(seed)
    names, rows, asked = (random.permutation(len(x)) for x in (shots, support, queries))
    shuffled = logits(head, mode, support[rows], names[labels][rows], queries[asked])
    plain = logits(head, mode, support, labels, queries)
    np.testing.assert_allclose(shuffled[:, names], plain[asked], atol=1e-5)


@pytest.mark.parametrize("head", [head for head, mode in HEAD_MODES if mode == "independent"])
@given(seeds, ragged_shots)
def test_in_independent_mode_other_queries_do_not_matter(head, seed, shots):
    support, labels, queries, _ = clusters(seed, shots, 3)
    together = logits(head, "independent", support, labels, queries)
    alone = logits(head, "independent", support, labels, queries[:1])
    np.testing.assert_allclose(alone, together[:1], atol=1e-9)


@every_head
def test_identical_images_give_finite_scores(head, mode):
    same = unit_rows(np.ones((6, 8)))
    assert np.isfinite(logits(head, mode, same[:2], np.arange(2), same[2:])).all()


@every_head
def test_a_batch_of_tasks_gives_what_each_gives_alone(head, mode):
    tasks = [clusters(seed, [2, 2, 2], 4, noise=1.5)[:3] for seed in range(3)]
    features = np.stack([np.concatenate([support, queries]) for support, _, queries in tasks])
    support, queries = split_gram(
        features @ features.mT, np.stack([one_hot(task[1], 3) for task in tasks])
    )
    alone = [logits(head, mode, *task) for task in tasks]
    np.testing.assert_allclose(head.fit(support, mode)(queries), alone, atol=1e-6)


def test_prototypes_give_the_distance_to_each_class_mean():
    support, labels, queries, _ = clusters(0, [1, 4, 2], 4)
    means = np.stack([support[labels == label].mean(axis=0) for label in range(3)])
    spread = np.square(support - means.mean(axis=0)).sum(axis=1).mean()
    expected = -np.square(queries[:, None] - means).sum(axis=2) / 2 / spread
    found = logits(HEADS["prototypes"](), "independent", support, labels, queries)
    np.testing.assert_allclose(found - found[:, :1], expected - expected[:, :1], atol=1e-9)


def test_ridge_agrees_with_scikit_learn():
    support, labels, queries, _ = clusters(0, [3, 3, 3], 4)
    spread = np.square(support - support.mean(axis=0)).sum(axis=1).mean()
    expected = SklearnRidge(alpha=0.1 * spread).fit(support, one_hot(labels, 3)).predict(queries)
    found = logits(HEADS["ridge"](regularization=0.1), "independent", support, labels, queries)
    np.testing.assert_allclose(found + 1 / 3, expected, atol=1e-9)


def test_lda_agrees_with_its_textbook_form():
    support, labels, queries, _ = clusters(0, [4, 4, 4], 4)
    means = np.stack([support[labels == label].mean(axis=0) for label in range(3)])
    spread = np.square(support - support.mean(axis=0)).sum(axis=1).mean()
    residuals = support - means[labels]
    precision = np.linalg.inv(residuals.T @ residuals + 0.3 * spread * np.eye(40))
    expected = queries @ precision @ means.T - np.diag(means @ precision @ means.T) / 2
    found = logits(HEADS["lda"](shrinkage=0.3), "independent", support, labels, queries)
    # A head's scale is free, and so is a constant added to a query's row.
    found, expected = (x - x.mean(axis=1, keepdims=True) for x in (found, expected))
    np.testing.assert_allclose(found / found.std(), expected / expected.std(), atol=1e-9)


@pytest.mark.parametrize(
    ("kind", "mode", "queries"),
    [
        ("soft_kmeans", "joint", [30, 12, 5, 2, 1]),
        ("soft_kmeans", "joint", [40, 0, 0, 0, 0]),
        ("soft_kmeans", "balanced", 10),
        ("kernel_ridge", "balanced", 10),
    ],
)
def test_refining_with_the_queries_beats_prototypes(kind, mode, queries):
    def accuracy(head):
        tasks = [clusters(seed, [1] * 5, queries, noise=1.3) for seed in range(30)]
        return np.mean([logits(head, mode, *task).argmax(1) == truth for *task, truth in tasks])

    assert accuracy(HEADS[kind]()) > accuracy(HEADS["prototypes"]()) + 0.03


@given(seeds, ragged_shots)
def test_mct_agrees_with_its_form_on_features(seed, shots):
    support, labels, queries, _ = clusters(seed, shots, 4, noise=1.5)
    confidence = np.zeros((len(queries), len(shots)))
    for _ in range(11):
        prototypes = unit_rows(one_hot(labels, len(shots)).T @ support + confidence.T @ queries)
        confidence = softmax(-np.square(queries[:, None] - prototypes).sum(axis=2))
    found = logits(HEADS["mct"](), "joint", support, labels, queries)
    np.testing.assert_allclose(softmax(found), confidence, atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_exact_transport_agrees_with_a_linear_programme_on_features(seed):
    support, labels, queries, _ = clusters(seed, [1, 3, 2], 5, noise=2.5)
    found = logits(HEADS["exact_transport"](), "balanced", support, labels, queries)
    support, queries = (unit_rows(x - x.mean(axis=0)) for x in (support, queries))
    margins = np.vstack([np.kron(np.eye(15), np.ones(3)), np.kron(np.ones(15), np.eye(3))])

    def plan(prototypes):
        costs = 1 - queries @ unit_rows(prototypes).T
        return linprog(costs.ravel(), A_eq=margins, b_eq=[1] * 15 + [5] * 3).x.reshape(15, 3)

    sums, sizes = one_hot(labels, 3).T @ support, np.bincount(labels)[:, None]
    prototypes = sums / sizes
    for _ in range(20):
        prototypes += 0.2 * ((sums + plan(prototypes).T @ queries) / (sizes + 5) - prototypes)
    expected = plan(prototypes) + queries @ unit_rows(prototypes).T / 2
    np.testing.assert_allclose(found, expected, atol=1e-6)


@given(seeds, st.sampled_from([3, 60]), st.sampled_from([2, 9]))
def test_emphasis_stretches_the_span_of_the_whitened_class_means(seed, classes, shots):
    base, labels, others, _ = clusters(seed, [shots] * classes, 1)
    metrics = fit_metrics(base, labels)
    plain, emphasised = (metrics(MetricSettings(emphasis=value)) for value in (0.0, 0.6))
    whitening = np.eye(40) + plain.directions.T * (plain.factors - 1) @ plain.directions
    means = np.stack([base[labels == label].mean(axis=0) for label in range(classes)])
    axes = orth(((means - plain.centre) @ whitening).T, rcond=1e-4)
    expected = unit_rows((others - plain.centre) @ whitening @ (np.eye(40) + 0.6 * axes @ axes.T))
    found = emphasised.apply(others)
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=1e-3)


def test_features_of_one_class_give_a_metric_with_nothing_to_emphasise():
    base, labels, others, _ = clusters(0, [8], 4)
    metrics = fit_metrics(base.astype(np.float32), labels)
    plain, emphasised = (metrics(MetricSettings(emphasis=x)).apply(others) for x in (0.0, 0.6))
    np.testing.assert_allclose(emphasised, plain, atol=1e-5)


def test_with_many_ways_the_balanced_head_s_soft_labels_do_not_fade():
    def accuracy(**settings):
        head = HEADS["kernel_ridge"](**settings)
        tasks = [clusters(seed, [1] * 40, 10, noise=1.0) for seed in range(3)]
        return np.mean(
            [logits(head, "balanced", *task).argmax(1) == truth for *task, truth in tasks]
        )

    assert accuracy() > accuracy(growth=0.0) + 0.05


def test_transport_evens_out_the_classes():
    leaning = np.random.default_rng(0).normal(size=(1, 30, 3)) + np.array([3, 0, 0])
    np.testing.assert_allclose(balance(leaning).sum(axis=1), [[10, 10, 10]], atol=0.01)


@pytest.mark.parametrize("rows", [12, 90])
def test_the_metric_whitens_by_the_shrunk_within_class_covariance(rows):
    random = np.random.default_rng(0)
    classes = np.arange(rows) % 3 * 7
    base = random.normal(size=(rows, 20)) * np.geomspace(5, 0.2, 20) + classes[:, None]
    residuals = base - np.stack([base[classes == c].mean(axis=0) for c in classes])
    values, vectors = np.linalg.eigh(residuals.T @ residuals)
    new = random.normal(size=(6, 20))
    expected = unit_rows((new - base.mean(axis=0)) @ vectors / np.sqrt(values + 2 * values.mean()))
    found = fit_metrics(base, classes)(MetricSettings(shrinkage=2)).apply(new)
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=1e-4)


def test_there_is_no_metric_without_two_images_of_a_class():
    assert fit_metrics(np.eye(3), np.arange(3)) is None


def weak_clusters(seed, shots, queries, strays=0):
    """Classes that overlap along a few shared directions, as on images new to an encoder.

    Strays belong to no class, and have the label -1.
    """
    random, ways = np.random.default_rng(seed), len(shots)
    shared, centres = random.normal(size=(6, 80)), random.normal(size=(ways + 5, 80))
    parts = []
    for counts in ([*shots, *[0] * 5], [*np.broadcast_to(queries, ways), *[strays // 5] * 5]):
        labels = np.repeat(np.arange(ways + 5), counts)
        noise = (
            random.normal(0, 2.2, (len(labels), 80)) + random.normal(size=(len(labels), 6)) @ shared
        )
        parts += [unit_rows(centres[labels] + noise + 2), np.where(labels < ways, labels, -1)]
    return parts


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ways", "queries", "strays", "least_gain"),
    [
        pytest.param(20, 25, 0, 0.03, id="even"),
        pytest.param(100, 8, 0, 0, id="100 classes"),
        pytest.param(2, 200, 0, 0, id="2 classes"),
        pytest.param(10, np.geomspace(100, 10, 10).astype(int), 0, 0, id="long-tailed"),
        pytest.param(10, [50] * 5 + [0] * 5, 0, 0, id="partial"),
        pytest.param(10, [200] + [0] * 9, 0, -0.02, id="one class"),
        pytest.param(10, 30, 150, 0, id="polluted"),
        pytest.param(10, 1, 0, 0, id="ten images"),
    ],
)
def test_self_training_is_safe_on_any_pile(ways, queries, strays, least_gain):
    gains = []
    for seed in range(5):
        *task, truth = weak_clusters(seed, [5] * ways, queries, strays)
        alone, joint = (
            (logits(HEADS[kind](), "joint", *task).argmax(axis=1) == truth)[truth >= 0].mean()
            for kind in ("ridge", "self_training")
        )
        gains.append(joint - alone)
    assert np.mean(gains) >= least_gain


@pytest.mark.parametrize("kind", ["ridge", "self_training"])
def test_one_large_class_does_not_starve_the_small_ones(kind):
    def small_classes_recall(large):
        *task, truth = weak_clusters(0, [large] + [5] * 7, 60)
        return (logits(HEADS[kind](), "joint", *task).argmax(axis=1) == truth)[truth > 0].mean()

    assert small_classes_recall(300) > small_classes_recall(5) - 0.05


@given(seeds, ragged_shots)
def test_ridge_adds_its_share_of_the_prototypes_logits(seed, shots):
    task = clusters(seed, shots, 3)[:3]
    heads = HEADS["ridge"](prototypes=2), HEADS["ridge"](), HEADS["prototypes"]()
    both, ridge, prototypes = (logits(head, "independent", *task) for head in heads)
    np.testing.assert_allclose(both, ridge + 2 * prototypes, atol=1e-9)
