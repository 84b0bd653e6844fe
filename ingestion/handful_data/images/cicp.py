"""Converts colours that are described by the code points of ITU-T H.273, as in HEIC and AVIF."""

import re
import struct
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ImageFilter

_D65 = 0.3127, 0.3290
_SRGB = (0.64, 0.33), (0.30, 0.60), (0.15, 0.06)
# The chromaticities of red, green and blue. Other codes are sRGB's, or close to it.
_PRIMARIES = {
    9: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),  # BT.2020
    12: ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060)),  # Display P3
}
_LINEAR, _PQ, _HLG = 8, 16, 18
_PQ_WHITE, _HLG_WHITE = 0.58, 0.75  # The signal of white paper, by ITU-R BT.2408.
_STEPS = 52  # Every fifth of 256 levels.


def nclx_in(header: bytes) -> dict[str, int] | None:
    """From the first bytes of an AVIF file, as pillow-heif reports it. Pillow does not."""
    if found := re.search(b"colrnclx(.{4})", header, re.DOTALL):
        primaries, transfer = struct.unpack(">HH", found[1])
        return {"color_primaries": primaries, "transfer_characteristics": transfer}
    return None


def cicp_to_srgb(nclx: Any) -> ImageFilter.Color3DLUT | None:
    """None if the colours are sRGB already. What is brighter than white paper is cut off."""
    return _table(nclx["color_primaries"], nclx["transfer_characteristics"]) if nclx else None


@lru_cache(4)
def _table(primaries: int, transfer: int) -> ImageFilter.Color3DLUT | None:
    if primaries not in _PRIMARIES and transfer not in (_LINEAR, _PQ, _HLG):
        return None
    levels = _light(np.linspace(0, 1, _STEPS), transfer)
    colours = np.stack(np.meshgrid(levels, levels, levels, indexing="ij")[::-1], axis=-1)
    matrix = np.linalg.solve(_to_xyz(_SRGB), _to_xyz(_PRIMARIES.get(primaries, _SRGB)))
    light = (colours @ matrix.T).clip(0, 1)
    signal = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return ImageFilter.Color3DLUT(_STEPS, signal.astype(np.float32))


def _light(signal: NDArray[Any], transfer: int) -> NDArray[Any]:
    """With white at 1. The usual curves of video count as sRGB's, as they do in browsers."""
    if transfer == _PQ:
        return np.asarray(_pq(signal) / _pq(np.array(_PQ_WHITE)))
    if transfer == _HLG:
        return np.asarray((_hlg(signal) / _hlg(np.array(_HLG_WHITE))) ** 1.2)
    if transfer == _LINEAR:
        return signal
    return np.asarray(
        np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    )


def _pq(signal: NDArray[Any]) -> NDArray[Any]:
    root = signal ** (1 / 78.84375)
    share = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
    return np.asarray(share ** (1 / 0.1593017578125))


def _hlg(signal: NDArray[Any]) -> NDArray[Any]:
    bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return np.asarray(np.where(signal <= 0.5, signal**2 / 3, bright))


def _to_xyz(primaries: tuple[tuple[float, float], ...]) -> NDArray[Any]:
    columns = np.array([(x / y, 1, (1 - x - y) / y) for x, y in (*primaries, _D65)]).T
    return np.asarray(columns[:, :3] * np.linalg.solve(columns[:, :3], columns[:, 3]))
