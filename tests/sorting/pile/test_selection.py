import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from handful.sorting.pile.selection import choose
from handful.sorting.pile.suggestions import Shortlist

SEEDS = st.integers(0, 1000)


def among(pile, labelled, doubt, count):
    pile, labelled = (
        dict(zip(("vectors", "thumbnails"), x, strict=True)) for x in (pile, labelled)
    )
    return choose(pile | {"doubt": doubt}, labelled, count)


def clusters(seed, sizes):
    random, classes = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    vectors = random.normal(size=(len(sizes), 64))[classes] + random.normal(
        0, 0.5, (len(classes), 64)
    )
    return vectors.astype(np.float32), classes


def chosen(vectors, count, labelled=(), doubt=None):
    doubt = np.ones(len(vectors)) if doubt is None else doubt
    noise = np.random.default_rng(0).integers(0, 256, (len(vectors), 32, 32, 3), np.uint8)
    rows = list(labelled)
    return among((vectors, noise), (vectors[rows], noise[rows]), doubt, count)


@given(SEEDS)
def test_rare_classes_are_met_as_soon_as_common_ones(seed):
    vectors, classes = clusters(seed, [60, 40, 20, 10, 6, 6])
    assert len(set(classes[chosen(vectors, 8)])) == 6


@given(SEEDS)
def test_a_class_with_no_example_comes_first(seed):
    vectors, classes = clusters(seed, [30, 30, 30, 10])
    assert classes[chosen(vectors, 1, labelled=[0, 1, 30, 31, 60, 61])].tolist() == [3]


@given(SEEDS)
def test_doubt_draws_the_choice(seed):
    vectors, classes = clusters(seed, [30, 30, 30])
    picks = chosen(vectors, 6, labelled=[0, 30, 60], doubt=1.0 * (classes == 1))
    assert (classes[picks] == 1).sum() >= 4


@given(SEEDS)
def test_no_image_is_offered_twice_or_once_labelled(seed):
    vectors = clusters(seed, [5, 5, 5])[0]
    picks = np.array(chosen(np.concatenate([vectors, vectors + 0.01]), 99, labelled=[0, 1]))
    assert sorted(picks % 15) == list(range(2, 15))


def test_frames_of_a_fixed_camera_are_told_apart_by_what_walks_by():
    random, (vectors, _) = np.random.default_rng(0), clusters(0, [1, 1, 1, 1])
    frames = np.repeat(random.integers(0, 200, (1, 32, 32, 3), np.uint8), 4, axis=0)
    frames[range(3), range(3), 0] += 55  # Something small walks by.
    frames[3] = frames[2]
    assert len(among((vectors, frames), (vectors[:0], frames[:0]), np.ones(4), 4)) == 3


@given(SEEDS, st.integers(1, 40))
def test_a_shortlist_keeps_the_best_of_each_score_in_bounded_memory(seed, chunk):
    scores = np.random.default_rng(seed).random((3, 300))
    shortlist = Shortlist(16)
    for start in range(0, 300, chunk):
        rows = np.arange(300)[start : start + chunk]
        columns = zip(("luck", "doubt", "strangeness"), scores[:, rows], strict=True)
        shortlist.add({"row": rows, **dict(columns)})
        assert sum(len(part["row"]) for part in shortlist._parts) <= 24
    kept = shortlist.columns()["row"].tolist()
    assert (len(kept), kept) == (16, sorted(kept))
    assert {*np.argsort(-scores[0])[:8], *np.argsort(-scores[1:])[:, :4].ravel()} <= set(kept)


def test_a_copy_that_was_saved_again_is_known_though_its_features_moved():
    random, (vectors, _) = np.random.default_rng(0), clusters(0, [1, 1, 1, 1])
    faint = np.repeat(random.integers(100, 120, (2, 32, 32, 3), np.uint8), 2, axis=0)
    faint += random.integers(0, 3, faint.shape, np.uint8)
    picks = among((vectors, faint), (vectors[:0], faint[:0]), np.ones(4), 4)
    assert sorted(pick // 2 for pick in picks) == [0, 1]
