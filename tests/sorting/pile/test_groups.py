"""Groups of look-alikes."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from handful.core.arrays import unit_rows
from handful.sorting.pile.groups import look_alike_groups


@given(st.integers(1, 30), st.integers(0, 99))
def test_groups_hold_each_image_once_and_keep_distinct_classes_apart(size, seed):
    random = np.random.default_rng(seed)
    truth = random.integers(2, size=size)
    groups = look_alike_groups(unit_rows(np.eye(200)[truth] + 0.01 * random.random((size, 200))))
    assert sorted(np.concatenate(groups)) == list(range(size))
    assert all(len(set(truth[group])) == 1 for group in groups)
