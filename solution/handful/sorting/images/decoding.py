"""The options that say how files are read."""

import math
from dataclasses import replace
from numbers import Integral
from typing import Any, Literal

from handful.core.errors import HandfulError
from handful_data.datasets import DatasetPath as DatasetPath
from handful_data.images.rasters import Decoding

PixelRange = tuple[float, float]
Page = int | Literal["max"]


def decoding_from(pixel_range: Any, page: Any, earlier: Decoding | None = None) -> Decoding:
    """An option that is None stays as it was `earlier`."""
    decoding = earlier or Decoding()
    if pixel_range is not None:
        try:
            black, white = map(float, pixel_range)
        except (TypeError, ValueError):
            black = white = math.nan
        if not -math.inf < black < white < math.inf:
            raise HandfulError(
                f"A pixel range is the value of black and then a higher one, not {pixel_range!r}."
            )
        decoding = replace(decoding, ranges=((black, white),))
    if page is not None:
        if page != "max" and not (isinstance(page, Integral) and int(page) >= 1):
            raise HandfulError(f"A page is a number from 1, or max, not {page!r}.")
        decoding = replace(decoding, page="max" if page == "max" else int(page))
    return decoding
