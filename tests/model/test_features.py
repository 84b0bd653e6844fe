"""Work that is done once: cached features, and trunks that members share."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

from handful.core.blas import one_blas_thread
from handful.core.episodes import image_key
from handful.learners.base import Setup
from handful.model.features import Embedder, LazyFeatures, embedders_for
from handful.model.member import build_learner
from networks import QUICK, save_encoder, saved, train
from support import class_images
from tiny_learners import Tiny

IMAGES = class_images(0)


@pytest.fixture
def blocks_run():
    """The images that have passed through any transformer block."""
    counts = []

    def count(module, inputs, _):
        if type(module).__name__ == "_Block":
            counts.append(len(inputs[0]))

    with torch.nn.modules.module.register_module_forward_hook(count):
        yield counts


@pytest.mark.parametrize(
    ("change", "teams", "blocks"),
    [
        ({}, [("frozen", "tuned")], 4),
        ({"trainable_stages": 2}, [("frozen", "tuned")], 5),
        ({"trainable_stages": 3}, [("frozen", "tuned")], 6),
        ({"layers": [-3, -1]}, [("frozen", "tuned")], 6),
        ({"resolution": 16}, [("frozen", "tuned")], 6),
        ({}, [("frozen", "tuned"), ("tuned",)], 6),
    ],
)
def test_a_trunk_is_shared_as_far_as_it_is_the_same_and_changes_no_answer(
    tmp_path, blocks_run, change, teams, blocks
):
    base, members = QUICK | {"encoder": save_encoder("dinov2", tmp_path)}, {}
    for name, own in {
        "frozen": {"trainable_stages": 0},
        "tuned": {"trainable_stages": 1} | change,
    }.items():
        learner = build_learner("pretrained", base | own, Setup())
        train(learner, 2)
        members[name] = saved("pretrained", base | own, learner)
    apart = {
        n: dict(LazyFeatures(embedders_for({n: m}, []), IMAGES, True))[n]
        for n, m in members.items()
    }
    blocks_run.clear()
    together = dict(LazyFeatures(embedders_for(members, teams), IMAGES, True))
    assert sum(blocks_run) == blocks * len(IMAGES)
    for name in members:
        np.testing.assert_array_equal(together[name], apart[name])


def test_the_cache_keeps_the_latest_images_within_its_bytes_and_changes_no_answer(monkeypatch):
    member = saved("tiny_learners:Tiny", {}, build_learner("tiny_learners:Tiny", {}, Setup()))
    keys, embedded, embed = list(map(image_key, IMAGES)), [], Tiny.embed
    whole = Embedder({"one": member})(IMAGES, keys, True)["one"]
    monkeypatch.setattr(Tiny, "embed", lambda self, x: embedded.append(len(x)) or embed(self, x))
    small = Embedder({"one": member}, limit=5 * whole[0].nbytes)
    for part in (slice(0, 20), slice(15, 20), slice(10, 20)):
        np.testing.assert_array_equal(small(IMAGES[part], keys[part], True)["one"], whole[part])
    assert embedded == [20, 5]


def test_threads_that_share_a_cache_get_their_own_answers(monkeypatch):
    member = saved("tiny_learners:Tiny", {}, build_learner("tiny_learners:Tiny", {}, Setup()))
    keys, embed = list(map(image_key, IMAGES)), Tiny.embed
    whole = Embedder({"one": member})(IMAGES, keys, True)["one"]
    monkeypatch.setattr(Tiny, "embed", lambda self, x: time.sleep(0.002) or embed(self, x))
    small = Embedder({"one": member}, limit=4 * whole[0].nbytes)
    parts = [slice(start, start + 6) for start in np.random.default_rng(0).integers(0, 14, 200)]
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda part: small(IMAGES[part], keys[part], True)["one"], parts)
        for part, answer in zip(parts, answers, strict=True):
            np.testing.assert_array_equal(answer, whole[part])


def test_overlapping_callers_leave_blas_as_it_was():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if "numpy" in pool["filepath"]}

    with threadpool_limits(3, "blas"):
        first, second = one_blas_thread(), one_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert threads() == {1}
        second.__exit__(None, None, None)
        assert threads() == {3}
