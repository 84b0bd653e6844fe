"""Validation episodes on the synthetic classes, without a supervisor."""

import itertools

from handful.core.settings import Space
from handful.methods.heads import Ridge
from handful.methods.validation.images import ValidationImages
from support import episode_stream

HEADS = {"independent": Space(Ridge())}


def fixed_validation(classes=30, size=450, seed=0):
    pool = ValidationImages(size)
    for episode in itertools.takewhile(
        lambda _: not pool.complete, episode_stream(range(classes))()
    ):
        pool.add(episode)
    return pool.fix(30, seed)


def channel(images, number):
    return images[:, ::4, ::4, number].reshape(len(images), -1) - 128.0
