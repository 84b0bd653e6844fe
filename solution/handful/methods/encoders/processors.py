"""Finds what a transformers model takes for pixels, by trying its own processor on flat colours."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from transformers import AutoImageProcessor

from handful.core.errors import HandfulError
from .hub import input_statistics, processor_file

_PROBES = (0, 0, 0), (255, 255, 255), (40, 120, 220), (200, 30, 90)
_SIDE, _TOLERANCE = 64, 0.01


def inputs_of(encoder: str) -> dict[str, Any]:
    """The `mean`, `std` and any `bgr` for its blueprint. A model that needs more is refused."""
    stated = input_statistics(encoder)
    if (file := processor_file(encoder)) is None:
        return stated
    seen, colours = _processed(file.parent), np.array(_PROBES) / 255
    if seen.shape == colours.shape and (seen[1] != seen[0]).all():
        for order, values in (({}, seen), ({"bgr": True}, seen[:, ::-1])):
            std = 1 / (values[1] - values[0])
            measured = {"mean": (-values[0] * std).round(6).tolist(), "std": std.round(6).tolist()}
            for own in (stated, measured):
                if np.abs(values * own["std"] + own["mean"] - colours).max() < _TOLERANCE:
                    return own | order
    raise HandfulError(
        f"The processor of {encoder} does more to pixels than scale each colour, which is all "
        "that Handful can do. Choose another encoder."
    )


def _processed(folder: Path) -> NDArray[Any]:
    """[probes, channels]."""
    options = {"local_files_only": True, "trust_remote_code": False}
    processor = AutoImageProcessor.from_pretrained(folder, **options)
    images = [Image.new("RGB", (_SIDE, _SIDE), colour) for colour in _PROBES]
    values = np.asarray(processor(images, return_tensors="pt")["pixel_values"], float)
    # Patches, as NaFlex models take, have their channels last.
    return values[:, 0, :3] if values.ndim == 3 else np.median(values, axis=(-2, -1))
