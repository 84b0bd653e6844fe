"""Weighing the parts of an encoder's features by a support set."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from handful.core.arrays import unit_rows
from handful.methods.ensemble.image_sets import ImageSets, Part
from handful.methods.ensemble.weighing import Prior, weigh

PARTS = [Prior(Part("member", start, start + 30), 1.0) for start in (0, 30)]


def support_set(seed, shots, telling):
    """Only one of the two parts says anything of the classes."""
    random, labels = np.random.default_rng(seed), np.arange(5).repeat(shots)
    parts = random.normal(size=(2, len(labels), 30))
    parts[telling] += random.normal(size=(5, 30))[labels]
    features = {"member": np.hstack(unit_rows(parts)), "tuned": np.eye(5)[labels]}
    return ImageSets.whole(features, len(labels)), labels[None]


@given(st.integers(0, 10_000), st.sampled_from([5, 8, 90]), st.integers(0, 1))
def test_the_part_that_tells_the_classes_apart_gets_most_weight(seed, shots, telling):
    assert weigh(PARTS, *support_set(seed, shots, telling))[telling, 0] > 0.7


def test_one_example_a_class_leaves_the_prior():
    priors = [PARTS[0]._replace(weight=3.0), PARTS[1]]
    np.testing.assert_allclose(weigh(priors, *support_set(0, 1, 1))[:, 0], [0.75, 0.25])


def test_a_member_that_has_seen_the_labels_gets_only_its_own_share():
    support, labels = support_set(0, 5, 0)
    priors = [*PARTS, Prior(Part("tuned"), 0.2, held_out=(0,))]
    variances = [prior.part.of(support.features).var(axis=0).sum() for prior in priors]
    shares = weigh(priors, support, labels)[:, 0] * variances
    np.testing.assert_allclose(shares[2] / shares.sum(), 0.2)
