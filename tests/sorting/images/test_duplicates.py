"""Which images are copies of one another, and which only look alike."""

import io

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from handful.sorting.images.copies import copies
from handful.sorting.images.duplicates import duplicates, thumbnail

SIDE = 128


def scene(seed):
    random = np.random.default_rng(seed)
    layers = (Image.fromarray(random.integers(40, 216, (n, n, 3), np.uint8)) for n in (4, 14))
    return Image.blend(*(own.resize((SIDE, SIDE), Image.Resampling.BICUBIC) for own in layers), 0.4)


def saved_again(image, quality=60):
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


def augmented(image, random):
    turned = image.rotate(random.uniform(-25, 25), Image.Resampling.BILINEAR)
    return turned.crop((*random.integers(0, 12, 2), *(SIDE - random.integers(0, 12, 2))))


def small(images):
    return np.stack(list(map(thumbnail, images)))


@pytest.mark.parametrize(
    "change",
    [saved_again, ImageOps.mirror, lambda image: image.rotate(90), lambda image: image.reduce(2)],
)
def test_one_picture_in_another_form_is_a_duplicate(change):
    images = [scene(0), scene(1), change(scene(0))]
    assert duplicates(small(images), SIDE).tolist() == [0, 1, 0]


def test_a_fixed_cameras_frames_differ_by_what_walks_by():
    frames = [scene(0) for _ in range(9)]
    for number, frame in enumerate(frames[1:]):
        x, colour = 12 * number + 5, ("brown", "orange")[number % 2]
        ImageDraw.Draw(frame).ellipse([x, 100 - x, x + 12, 108 - x], fill=colour)
    assert duplicates(small(frames), SIDE).tolist() == list(range(9))
    assert copies(small(frames), np.array([2, *[0, 1] * 4]), SIDE, None).tolist() == list(range(9))


def test_turned_and_cropped_copies_are_stood_for_by_one_image_each():
    random, images = np.random.default_rng(0), list(map(scene, range(6)))
    images += [augmented(images[number % 3], random) for number in range(30)]
    found = copies(small(images), np.array([0, 0, 0, 1, 1, 1, *[0] * 30]), SIDE, None)
    assert (len(set(found)), found[3:6].tolist()) == (6, [3, 4, 5])
    assert found[6:].tolist() == found[:3].tolist() * 10


@pytest.mark.slow
def test_copies_are_found_among_many_images_and_a_large_group_stays_whole():
    random = np.random.default_rng(0)
    images = random.integers(20, 236, (6000, 4, 4, 3)).repeat(8, 1).repeat(8, 2)
    images[5000:5200] = images[:200] + random.integers(-4, 5, (200, 32, 32, 3))
    images[5200:] = images[5200]
    expected = [*range(5000), *range(200), *[5200] * 800]
    assert duplicates(images.astype(np.uint8), SIDE).tolist() == expected
