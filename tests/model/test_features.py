"""Features are computed once, and cached."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from handful.core.episodes import image_key
from handful.core.threads import one_blas_thread
from handful.methods.learners.base import Setup
from handful.model.member import build_learner
from handful.model.model import FeatureCache
from networks import saved
from support import class_images
from tiny_learners import Tiny

IMAGES = class_images(0)


def test_the_cache_keeps_the_latest_images_within_its_bytes_and_changes_no_answer(monkeypatch):
    member = saved("tiny_learners:Tiny", {}, build_learner("tiny_learners:Tiny", {}, Setup()))
    keys, embedded, embed = list(map(image_key, IMAGES)), [], Tiny.embed
    whole = FeatureCache("one", member).features(IMAGES, keys, True)
    monkeypatch.setattr(Tiny, "embed", lambda self, x: embedded.append(len(x)) or embed(self, x))
    small = FeatureCache("one", member, limit=5 * whole[0].nbytes)
    for part in (slice(0, 20), slice(15, 20), slice(10, 20)):
        np.testing.assert_array_equal(small.features(IMAGES[part], keys[part], True), whole[part])
    assert embedded == [20, 5]


def test_threads_that_share_a_cache_get_their_own_answers(monkeypatch):
    member = saved("tiny_learners:Tiny", {}, build_learner("tiny_learners:Tiny", {}, Setup()))
    keys, embed = list(map(image_key, IMAGES)), Tiny.embed
    whole = FeatureCache("one", member).features(IMAGES, keys, True)
    monkeypatch.setattr(Tiny, "embed", lambda self, x: time.sleep(0.002) or embed(self, x))
    small = FeatureCache("one", member, limit=4 * whole[0].nbytes)
    parts = [slice(start, start + 6) for start in np.random.default_rng(0).integers(0, 14, 200)]
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda part: small.features(IMAGES[part], keys[part], True), parts)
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
