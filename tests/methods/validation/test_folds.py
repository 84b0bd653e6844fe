"""Dealing a support set into folds."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from handful.methods.validation.folds import NEVER, deal_folds, splits

class_sizes = st.lists(st.integers(1, 14), min_size=2, max_size=6)
seeds = st.integers(0, 10_000)


@given(class_sizes, st.integers(1, 30), seeds)
def test_groups_stay_whole_and_every_fold_leaves_every_class(sizes, count, seed):
    random, labels = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    groups = random.integers(count, size=len(labels))
    folds = deal_folds(labels, groups, random.random(len(labels)), 6)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    for fold, kept, held in splits(labels, folds):
        assert set(labels[kept]) == set(labels)
        assert list(held) == list(np.flatnonzero(folds == fold))


@given(class_sizes, seeds)
def test_lone_images_are_spread_evenly_whatever_their_order(sizes, seed):
    random, labels = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    keys, order = random.random(len(labels)), random.permutation(len(labels))
    folds = deal_folds(labels, np.arange(len(labels)), keys, 6)
    assert list(deal_folds(labels[order], order, keys[order], 6)) == list(folds[order])
    for label, size in enumerate(sizes):
        own = folds[labels == label]
        assert list(own) == [NEVER] if size == 1 else np.ptp(np.bincount(own, minlength=6)) <= 1
