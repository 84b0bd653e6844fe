"""A pile's features in memory."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from handful.sorting.features.feature_table import FeatureTable


@given(st.lists(st.integers(1, 900), min_size=1, max_size=3), st.integers(0, 99))
def test_a_table_gives_its_rows_back_almost_exactly(chunks, seed):
    random, table = np.random.default_rng(seed), FeatureTable()
    whole = 5 + random.standard_normal((sum(chunks), 30), np.float32)
    for part in np.split(whole, np.cumsum(chunks)[:-1]):
        table.add({"one": part[:, :10], "other": part[:, 10:]})
    rows, count = random.permutation(len(whole))[:50], random.integers(1, len(whole) + 1)
    np.testing.assert_allclose(table.features(rows)["other"], whole[rows, 10:], atol=2e-4)
    blocks = table.map(lambda block: block["one"], count)
    np.testing.assert_array_equal(np.vstack(blocks), table.features(np.arange(count))["one"])
