"""Whole frames of a plain surface, some with a small mark."""

import numpy as np
from PIL import Image, ImageDraw

import handful

MARKS = {"rust": (200, 60, 20), "mould": (30, 170, 60), "ink": (20, 30, 220)}
SIZE, RADII = (384, 288), {"rust": 20, "ink": 12}


def frame(seed, mark=None, size=(260, 250), at=None):
    """Its light varies far more than a mark changes it. `at` is in shares of the size."""
    random = np.random.default_rng(seed)
    light = random.uniform(110, 150, (3, 3, 1)) + random.normal(0, 2, 3)
    image = Image.fromarray(light.astype(np.uint8)).resize(size, Image.Resampling.BICUBIC)
    if mark:
        x, y = np.multiply(at or random.uniform(0.1, 0.9, 2), size)
        half = max(9, min(size) // 40)
        ImageDraw.Draw(image).rectangle((x - half, y - half, x + half, y + half), MARKS[mark])
    return image


def frames(first, count, mark=None, **looks):
    return [frame(seed, mark, **looks) for seed in range(first, first + count)]


def write_frames(folder, images, stem="frame"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, image in enumerate(images):
        image.save(folder / f"{stem}{number:02}.png", compress_level=1)
    return folder


def scene(seed, size=SIZE, count=5):
    """A frame with some discs, and their boxes."""
    random, image, boxes = np.random.default_rng(seed), frame(seed, size=size), []
    cells = [(x, y) for x in range(48, size[0], 96) for y in range(48, size[1], 96)]
    for number, cell in enumerate(random.permutation(cells)[:count]):
        label = list(RADII)[number % 2]
        (x, y), side = cell + random.integers(-18, 19, 2) - RADII[label], 2 * RADII[label]
        ImageDraw.Draw(image).ellipse((x, y, x + side, y + side), MARKS[label])
        boxes.append(handful.Box(int(x), int(y), side, side, label))
    return image, boxes
