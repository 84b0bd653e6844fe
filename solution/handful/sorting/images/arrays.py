"""Reads images that are already in memory: Pillow images, arrays and tensors."""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from handful.core.errors import HandfulError
from handful_data.images.colour import to_rgb
from handful_data.images.contrast import OVERSHOOT
from handful_data.images.rasters import Raster

CHANNELS = (1, 3, 4)
_KEPT_SIDE = 448


def reduced(image: Image.Image, side: int) -> Image.Image:
    """Small enough to keep by the thousand, with twice the detail of a view of that `side`."""
    return image.reduce(_factor(image.size, side))


def kept(image: Image.Image | NDArray[Any], side: int) -> tuple[Image.Image | Raster, str]:
    """A copy that is `reduced`, and the digest of all its pixels.

    A deep image keeps its values, until a range has been chosen for them.
    """
    info = {}
    if isinstance(image, np.ndarray) and image.dtype == np.uint8:
        image = Image.fromarray(image)
    if isinstance(image, Image.Image):
        if image.mode[0] not in "IF":
            return reduced(colours := to_rgb(image), side), _digest(np.asarray(colours))
        info = image.info
    values = np.atleast_3d(np.asarray(image))
    factor = _factor(values.shape[:2], side)
    height, width = (length // factor for length in values.shape[:2])
    blocks = values[: height * factor, : width * factor].reshape(height, factor, width, factor, -1)
    return Raster.of(blocks.mean(axis=(1, 3)).astype(values.dtype), info), _digest(values)


def _factor(size: tuple[int, ...], side: int) -> int:
    return max(1, min(size) // kept_side(side))


def kept_side(side: int) -> int:
    """The least that an image's shorter side is `reduced` to."""
    return max(_KEPT_SIDE, 2 * side)


def _digest(values: NDArray[Any]) -> str:
    digest = hashlib.sha256(np.ascontiguousarray(values).data)
    digest.update(repr((values.shape, values.dtype.str)).encode())
    return digest.hexdigest()


def array_of(item: Any, name: str) -> NDArray[Any]:
    """[height, width] or [height, width, 3 or 4], from an array or a tensor."""
    is_tensor = hasattr(item, "detach")
    if is_tensor:
        item = (item.float() if item.is_floating_point() else item).detach().cpu()
    array = np.asarray(item)
    if array.ndim == 3 and array.shape[0] in CHANNELS:
        channels_first = is_tensor or array.shape[2] not in CHANNELS
        array = np.moveaxis(array, 0, 2) if channels_first else array
    shaped = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in CHANNELS)
    if not shaped or not array.size or array.dtype.kind not in "buif":
        raise HandfulError(f"{name} is no image: it has shape {array.shape}, of {array.dtype}.")
    array = array[..., 0] if array.shape[2:] == (1,) else array
    # A measurement may be negative, but colour is so only after a network's normalisation.
    if array.ndim == 3 and array.min() < -OVERSHOOT * max(1, array.max()):
        raise HandfulError(
            f"{name} has values from {array.min():g} to {array.max():g}. Pass pixels as they "
            "are, 0 to 255 or 0 to 1, with no normalisation."
        )
    return array * np.uint8(255) if array.dtype == bool else array
