"""Finding look-alikes among more images than can all be compared."""

import numpy as np

from handful.sorting.images.duplicates import look_alikes


def test_copies_are_found_among_many_images_and_a_large_group_stays_whole():
    random = np.random.default_rng(0)
    images = random.integers(20, 236, (6000, 4, 4, 3)).repeat(4, 1).repeat(4, 2)
    images[5000:5200] = images[:200] + random.integers(-8, 9, (200, 16, 16, 3))
    images[5200:] = 0
    expected = [[n, 5000 + n] for n in range(200)] + [list(range(5200, 6000))]
    assert look_alikes(list(images.astype(np.uint8))) == expected
