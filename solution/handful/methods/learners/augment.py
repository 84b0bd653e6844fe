"""Random changes to training images, and the test of whether a task's classes may be turned."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from handful.core.arrays import Floats, Pixels, gram_of
from .bank import ImageBank

_TEST_IMAGES, _TEST_IMAGES_A_CLASS = 36, 3
_FEWEST_PAIRS = 4
_MOST_AGREEMENT = 0.07


def has_no_up(bank: ImageBank, embed: Callable[[Pixels], Floats]) -> bool:
    """Whether a quarter turn leaves the bank's images as typical of their classes as they were.

    Turning a sign or a letter moves the features of its whole class the same way. Turning cells,
    which lie at every angle anyway, moves each one's differently. With no evidence, it is False.
    Mirroring cannot be tested so, because encoders are pretrained to ignore it.
    """
    images, class_ids = bank.sample(_TEST_IMAGES, _TEST_IMAGES_A_CLASS)
    distinct = list({image.tobytes(): place for place, image in enumerate(images)}.values())
    images, class_ids = images[distinct], class_ids[distinct]
    pairs = np.triu(class_ids[:, None] == class_ids, 1)
    if pairs.sum() < _FEWEST_PAIRS:
        return False
    moves = gram_of(embed(np.rot90(images, axes=(1, 2)).copy()) - embed(images))
    return bool(moves[pairs].mean() <= _MOST_AGREEMENT * moves.diagonal().mean())


def augment(pixels: Tensor, strength: float, flip: bool, quarter_turns: bool) -> Tensor:
    """A small random turn, zoom and shift. Colour is left alone: it may be what marks a class."""
    if not (strength or flip or quarter_turns):
        return pixels
    turn, zoom, right, down, coin = torch.rand(5, len(pixels), device=pixels.device) * 2 - 1
    angle, scale = 0.2 * strength * turn, 1 + strength * (0.13 * zoom - 0.08)
    if quarter_turns:
        angle = angle + torch.pi / 2 * torch.randint_like(angle, 4)
    cos, sin = scale * angle.cos(), scale * angle.sin()
    mirror = torch.where(coin < 0, -1.0, 1.0) if flip or quarter_turns else 1.0
    shift = 0.1 * strength
    affine = torch.stack([cos * mirror, -sin, shift * right, sin * mirror, cos, shift * down], 1)
    grid = functional.affine_grid(affine.view(-1, 2, 3), list(pixels.shape), align_corners=False)
    edge = 1 - 1 / pixels.shape[-1]  # This repeats the border, which Apple's GPU has no mode for.
    return functional.grid_sample(pixels, grid.clamp(-edge, edge), align_corners=False)


def padded_crop(pixels: Tensor, padding: float) -> Tensor:
    """A random crop of each image, after `padding` times its side is added in black all round."""
    side = pixels.shape[-1]
    if not (margin := round(padding * side)):
        return pixels
    corners = torch.randint(2 * margin + 1, (len(pixels), 2), device="cpu").tolist()
    pairs = zip(functional.pad(pixels, [margin] * 4), corners, strict=True)
    return torch.stack([image[:, y : y + side, x : x + side] for image, (y, x) in pairs])
