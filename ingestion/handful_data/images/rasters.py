"""Decoded images as arrays, and the settings that make 8-bit pictures of them."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from handful_data.terminal import printable_logger
from .contrast import PixelRange, own_range, range_by_brightest, sample_of, shared_range, to_bytes

CHANNELS = "channels"
"""The mode of planes that are not the parts of one colour, such as a microscope's stains."""
CHANNEL_COLOURS = np.array(
    [(1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 0), (0, 1, 1), (1, 0, 1), (1, 1, 1)], np.uint8
)
_STRIP_PIXELS = 1_000_000

log = printable_logger(__name__)


class Sample(NamedTuple):
    """Some of a deep image's values, [pixels, channels], and its mode."""

    values: NDArray[Any]
    mode: str


@dataclass(frozen=True)
class Decoding:
    """How deep images and stacks are read. Images that are compared must share one."""

    ranges: Sequence[PixelRange] = ()
    """One for all channels, or one for each. With none, each deep image gets its own."""
    page: int | Literal["max"] | None = None
    """The page of a stack to read, from 1, or the brightest value of all its pages."""
    by_brightest: bool = False
    """With no `ranges`, take white from each image's brightest pixel, or 16 bits for colour."""
    _said: set[str] = field(default_factory=set, compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "ranges", tuple(self.ranges))  # So that it can be a key.

    def fitted(self, samples: Iterable[Sample | None]) -> Self:
        """With ranges that suit these images, unless it has some. An 8-bit image is None."""
        if self.ranges or self.by_brightest or not (deep := list(filter(None, samples))):
            return self
        values = [sample.values for sample in deep]
        # One stain may be a hundred times as bright as another.
        apart = {(s.mode, s.values.shape[1]) for s in deep} == {(CHANNELS, values[0].shape[1])}
        planes = zip(*(own.T for own in values), strict=True) if apart else [values]
        return replace(self, ranges=tuple(map(shared_range, planes)))

    def say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            log.warning(text)


@dataclass(frozen=True)
class Raster:
    """An image's values, [height, width, channels], as its file stores them."""

    values: NDArray[Any]
    mode: str
    """`CHANNELS`, or one of Pillow's modes that have no alpha."""
    alpha: NDArray[Any] | None = None
    """[height, width, 1]."""
    premultiplied: bool = False
    palette: bytes | None = None
    info: dict[str, Any] = field(default_factory=dict)
    """The EXIF data and ICC profile, under Pillow's keys."""

    @classmethod
    def of(cls, array: NDArray[Any], info: dict[Any, Any] | None = None) -> Self:
        """From grey or RGB values, either of which may be followed by alpha."""
        array = np.atleast_3d(array)
        colours = 1 if array.shape[2] <= 2 else 3
        alpha = array[..., colours:] if array.shape[2] > colours else None
        return cls(array[..., :colours], "L" if colours == 1 else "RGB", alpha, info=info or {})

    @property
    def size(self) -> tuple[int, int]:
        return self.values.shape[1], self.values.shape[0]

    def sample(self) -> Sample | None:
        """None if it has only 8 bits."""
        return None if self.values.dtype == np.uint8 else Sample(sample_of(self.values), self.mode)

    def to_image(self, decoding: Decoding, most_pixels: float = math.inf) -> Image.Image:
        """8 bits a channel, reduced to about `most_pixels` if it has more."""
        ranges = self._ranges(decoding)
        opaque = () if self.alpha is None else [range_by_brightest(sample_of(self.alpha))]

        def strip(top: int, bottom: int) -> Image.Image:
            values, mode = self.values[top:bottom], self.mode
            values = to_bytes(values, ranges) if ranges else values
            if mode == CHANNELS:
                tinted = values[..., None] * CHANNEL_COLOURS[: values.shape[2]]
                values, mode = tinted.max(axis=2), "RGB"
            if self.alpha is not None:
                values = np.dstack([values, to_bytes(self.alpha[top:bottom], opaque)])
                mode += "a" if self.premultiplied else "A"
            image = Image.frombytes(mode, (self.size[0], bottom - top), values.tobytes())
            if self.palette:
                image.putpalette(self.palette)
            return image.convert(mode.upper()) if self.premultiplied else image

        return join_strips(self.size, strip, most_pixels, self.info)

    def _ranges(self, decoding: Decoding) -> Sequence[PixelRange]:
        if (sample := self.sample()) is None:
            return ()
        if decoding.ranges:
            return decoding.ranges
        if decoding.by_brightest:
            return [range_by_brightest(self.values)]
        own = own_range(sample.values)
        if own not in ((0, 1), (0, 255)):
            decoding.say_once(
                "Some images have more than 8 bits and the examples do not, so each is scaled on "
                "its own. To scale them alike, give --pixel-range."
            )
        return [own]


def join_strips(
    size: tuple[int, int],
    strip: Callable[[int, int], Image.Image],
    most_pixels: float,
    info: dict[Any, Any],
) -> Image.Image:
    """Builds an image from the rows that `strip` gives, so a huge one is never copied whole."""
    width, height = size
    factor = max(1, int(math.sqrt(width * height / most_pixels)))
    factors = [min(factor, math.ceil(length / 1000)) for length in size]  # Spare a thin side.
    rows, whole = factors[1] * max(1, _STRIP_PIXELS // (width * factors[1])), None
    for top in range(0, height, rows):
        part = strip(top, min(height, top + rows))
        if part.mode in ("1", "P", "PA") or "transparency" in part.info:
            part = part.convert("RGBA" if part.has_transparency_data else "RGB")
        part = part.reduce((factors[0], factors[1]))
        whole = whole or Image.new(part.mode, (part.width, math.ceil(height / factors[1])))
        whole.paste(part, (0, top // factors[1]))
    if whole is None:
        raise ValueError("it has no pixels")
    whole.info = {key: value for key, value in info.items() if key != "transparency"}
    return whole
