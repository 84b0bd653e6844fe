"""Whether a task's images may be turned, and turning them."""

import numpy as np
import pytest
import torch

from handful.core.arrays import unit_rows
from handful.core.episodes import Episode
from handful.methods.learners.augment import augment, has_no_up
from handful.methods.learners.bank import ImageBank
from support import class_images


def found_in(change, shots=6):
    random = np.random.default_rng(0)
    images = [change(image, random) for c in range(12) for image in class_images(c, shots, 20)]
    bank = ImageBank(random, 1 << 20)
    bank.add(Episode.of_batch(np.stack(images), np.arange(12).repeat(shots)))
    return has_no_up(bank, lambda batch: unit_rows(batch.reshape(len(batch), -1) - 128.0))


def facing_either_way(image, random):
    return image[:, :: random.choice([-1, 1])]


def at_any_angle(image, random):
    return np.rot90(facing_either_way(image, random), random.integers(4))


def test_only_classes_that_lie_at_any_angle_may_be_turned():
    assert (found_in(facing_either_way), found_in(at_any_angle)) == (False, True)


def test_one_example_a_class_is_no_evidence():
    assert found_in(at_any_angle, shots=1) is False


@pytest.mark.parametrize(("mirror", "turns", "views"), [(0, 0, 1), (1, 0, 2), (0, 1, 8)])
def test_only_the_allowed_views_are_made(mirror, turns, views):
    pixels = torch.arange(16.0).view(1, 1, 4, 4).expand(200, 3, 4, 4)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        changed = augment(pixels, 0, mirror, turns)
    assert len(changed.round().unique(dim=0)) == views
