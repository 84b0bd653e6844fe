"""Layouts, coresets and rarity, on arrays."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from handful.core.arrays import unit_rows
from handful.methods.learners.patches import summarise
from handful.methods.patches.background import Background, parts_of, plainest
from handful.methods.patches.coreset import Coreset
from handful.methods.patches.layout import ONE_TILE, Layout
from handful.model.novelty import Novelty

SIDES = st.integers(1, 20_000)


@given(SIDES, SIDES, st.sampled_from([256, 1024]))
def test_tiles_are_bounded_and_give_back_every_patch_in_its_place(width, height, usual):
    rows, columns = layout = Layout.of(width, height, 14, usual)
    assert rows.length * columns.length <= 16 * 1024
    assert rows.tile * columns.tile <= 1.25 * ONE_TILE
    grid = np.arange(rows.length * columns.length).reshape(rows.length, -1)
    np.testing.assert_array_equal(layout.cut(grid, 1).ravel()[layout.sources], grid)


@pytest.mark.parametrize(
    ("size", "grid", "tiles"),
    [
        ((500, 1260), (51, 20), 1),
        ((64, 64), (16, 16), 1),
        ((4000, 3000), (46, 61), 4),
        ((16_000, 256), (16, 1000), 28),
    ],
)
def test_a_frame_keeps_its_shape(size, grid, tiles):
    rows, columns = Layout.of(*size, 14, 1024)
    assert ((rows.length, columns.length), rows.tiles * columns.tiles) == (grid, tiles)


def coreset(seed, odd=None):
    """Of 400 patches of a few usual kinds. The 7th is of the `odd` one."""
    kinds, random = np.eye(16), np.random.default_rng(seed)
    patches = kinds[random.integers(4, size=400)] + random.normal(0, 0.03, (400, 16))
    patches[7] = patches[7] if odd is None else kinds[odd]
    tensor = torch.tensor(unit_rows(patches), dtype=torch.float32).view(1, 400, 1, 16)
    codes, steps, owners, pooled = (own[0].numpy() for own in summarise(tensor, tensor[:, :1]))
    return Coreset(codes.astype(np.int8), steps, owners.astype(np.uint8).reshape(20, 20), pooled)


def test_one_odd_patch_keeps_a_cluster_and_its_place_and_is_the_rarest():
    frame = Coreset.from_bytes(coreset(0, odd=9).to_bytes())
    own = frame.owners[0, 7]
    assert frame.counts[own] == 1
    np.testing.assert_allclose(frame.vectors[own], np.eye(16)[9], atol=0.01)
    examples = {str(seed): coreset(seed) for seed in range(1, 5)}
    background, features = Background.fit(examples, list(examples), {})
    assert background.rarity(frame, "new").argmax() == own
    assert background.features(frame, "new")[-1] > features[:, -1].max() + 1
    assert features.shape[1] == 1 + sum(width for width, _ in parts_of(frame))


def test_an_example_is_compared_with_neither_itself_nor_its_group():
    examples = {"a": coreset(1, 9), "b": coreset(2, 9), "c": coreset(3), "d": coreset(4)}
    apart, together = (
        Background.fit(examples, list(examples), groups)[0].rarity(examples["a"], "a").max()
        for groups in ({}, {"a": "burst", "b": "burst"})
    )
    assert apart == pytest.approx(together / 2, rel=0.05)


def test_the_plainest_class_is_found_wherever_it_stands():
    classes = [[coreset(10 * n + s, odd) for s in range(3)] for n, odd in enumerate([8, None, 9])]
    assert (plainest(classes), plainest(classes[1:])) == (1, 0)


@pytest.mark.parametrize(("good", "faults", "rate"), [(16, 0, 0.1), (30, 0, 0.25), (30, 3, 0.1)])
def test_false_alarms_are_as_asked_on_average(good, faults, rate):
    random, alarms = np.random.default_rng(0), []
    for _ in range(200):
        examples, new = random.normal(size=(good + faults, 9)), random.normal(size=(100, 9))
        examples[good:, 0] += 4
        columns = 1 * (np.arange(len(examples)) >= good)
        novelty = Novelty.fit(examples, columns, 0, np.arange(len(examples)), 4)
        scores = novelty.scores(new)
        familiarity = novelty.answer(scores, np.ones((100, 1)), rate)[1]
        np.testing.assert_array_equal(familiarity < rate, scores > novelty.threshold(rate))
        alarms.append(np.mean(familiarity < rate))
    assert np.mean(alarms) == pytest.approx(rate, abs=0.02)
