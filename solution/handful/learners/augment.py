"""Resizing and augmentation of image batches, on whichever device holds them."""

import torch
from torch import Tensor
from torch.nn import functional


def resize(images: Tensor, side: int) -> Tensor:
    """[n, height, width, 3] bytes to [n, 3, side, side] floats in 0..1."""
    pixels = images.permute(0, 3, 1, 2).float() / 255
    if pixels.shape[-2:] == (side, side):
        return pixels
    return functional.interpolate(pixels, (side, side), mode="bicubic", antialias=True).clamp(0, 1)


def jitter(pixels: Tensor, strength: float, flip: bool) -> Tensor:
    """A small random turn, zoom and shift. Colour is left alone: it may be what marks a class."""
    if not (strength or flip):
        return pixels
    turn, zoom, right, down, coin = torch.rand(5, len(pixels), device=pixels.device) * 2 - 1
    angle, scale = 0.2 * strength * turn, 1 + strength * (0.13 * zoom - 0.08)
    cos, sin = scale * angle.cos(), scale * angle.sin()
    mirror = torch.where(coin < 0, -1.0, 1.0) if flip else 1.0
    shift = 0.1 * strength
    affine = torch.stack([cos * mirror, -sin, shift * right, sin * mirror, cos, shift * down], 1)
    grid = functional.affine_grid(affine.view(-1, 2, 3), list(pixels.shape), align_corners=False)
    return functional.grid_sample(pixels, grid, padding_mode="border", align_corners=False)
