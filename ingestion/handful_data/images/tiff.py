"""Reads TIFF and BigTIFF files: their channels, pages and colour spaces."""

from collections.abc import Callable
from dataclasses import replace
from typing import IO, Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import ExifTags, Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from handful_data.errors import StackError
from .colour import orientation_in
from .formats import RAW
from .rasters import CHANNEL_COLOURS, CHANNELS, Decoding, Raster

_COLOUR_SPACES = {
    PHOTOMETRIC.RGB: ("RGB", 3),
    PHOTOMETRIC.SEPARATED: ("CMYK", 4),
    PHOTOMETRIC.YCBCR: ("YCbCr", 3),
    PHOTOMETRIC.CIELAB: ("LAB", 3),
}
_SENSOR_VALUES = PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW
_RAW_TAGS = {ExifTags.Base.DNGVersion, ExifTags.Base.CFARepeatPatternDim}
_ALPHAS = EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA
_MOST_UNNAMED_CHANNELS = 3
_MOST_IN_MEMORY = 512 << 20  # A larger image is decoded to a temporary file.

# It logs each oddity of a file, which then either decodes or gets a message of ours.
tifffile.logger().disabled = True


def read_tiff(
    file: IO[bytes], decoding: Decoding, admit: Callable[[int, int, int], None]
) -> Raster:
    """`admit` is given the width, height and decoded bytes first, and may refuse them."""
    with _by_itself(file) as tiff:
        if not tiff.series:
            raise ValueError("it has no pages")
        if _is_raw(tiff):
            raise ValueError(RAW)
        # Smaller series are thumbnails and labels.
        main = max(tiff.series, key=lambda series: series.keyframe.imagewidth)
        alike = [s for s in tiff.series if (s.shape, s.dtype) == (main.shape, main.dtype)]
        page, axes = main.keyframe, "Q" + main.axes
        shape = dict(zip(axes, (len(alike), *main.shape), strict=True))
        admit(page.imagewidth, page.imagelength, main.nbytes * len(alike))
        out = "memmap" if main.nbytes > _MOST_IN_MEMORY else None
        parts = [series.asarray(out=out, maxworkers=1)[None] for series in alike]
        values = parts[0] if len(parts) == 1 else np.concatenate(parts)
        last = [axes.index(axis) for axis in "CYXS" if axis in shape]
        values = np.moveaxis(values, last, range(-len(last), 0))
        values = values.reshape(-1, *(shape.get(axis, 1) for axis in "CYXS"))
        return _raster(values, page, decoding, is_named=bool({"Z", "T"} & set(axes)))


def _by_itself(file: IO[bytes]) -> tifffile.TiffFile:
    """Its own pages. A microscope's file may describe a whole series, which others continue.

    tifffile would look for those in the working directory, and make up what it misses as zeros.
    """
    tiff = tifffile.TiffFile(file, name="image", _multifile=False, is_ndtiff=False)
    described = (series for series in tiff.series if series.kind in ("ome", "mmstack"))
    if all(page is not None for series in described for page in series.pages):
        return tiff
    tiff.close()
    file.seek(0)
    return tifffile.TiffFile(file, name="image", is_ndtiff=False, is_ome=False, is_mmstack=False)


def _is_raw(tiff: tifffile.TiffFile) -> bool:
    """Whether it has a sensor's values, whatever its name. Any picture in it is a thumbnail."""
    pages = [series.keyframe for series in tiff.series]
    return any(
        page.photometric in _SENSOR_VALUES or _RAW_TAGS & set(page.tags.keys()) for page in pages
    )


def _raster(values: NDArray[Any], page: Any, decoding: Decoding, is_named: bool) -> Raster:
    """`values` is [pages, channels, height, width, samples]. Named pages are depths or times."""
    mode, colours = _COLOUR_SPACES.get(page.photometric, ("L", 1))
    if page.compression == COMPRESSION.JPEG and mode == "YCbCr":
        mode = "RGB"  # Its decoder has converted it.
    kind = next(iter(page.extrasamples), None)
    has_alpha = kind in _ALPHAS and values.shape[4] == colours + 1 and mode in ("L", "RGB")
    if mode == "L" and not has_alpha:  # Further samples are channels too.
        values = np.moveaxis(values, 4, 2).reshape(len(values), -1, *values.shape[2:4], 1)
    else:
        values = values.reshape(-1, 1, *values.shape[2:])
    pages, channels = values.shape[:2]
    may_be_channels = channels == values.shape[4] == 1 and not is_named and decoding.page is None
    if may_be_channels and 1 < pages <= _MOST_UNNAMED_CHANNELS:
        decoding.say_once("Reading TIFF pages as channels. To read one page instead, give --page.")
        values = values.swapaxes(0, 1)
    elif pages > 1:
        values = _chosen(values, decoding)
    elif channels > len(CHANNEL_COLOURS) or (channels > 1 and decoding.page):
        values = _chosen(values.swapaxes(0, 1), decoding)
    if values.shape[1] > len(CHANNEL_COLOURS):
        raise ValueError(f"it has {channels} channels, and the limit is {len(CHANNEL_COLOURS)}")

    (exif := Image.Exif())[ExifTags.Base.Orientation] = orientation_in(
        page.tags.valueof("Orientation")
    )
    info = {"exif": exif.tobytes(), "icc_profile": page.tags.valueof("InterColorProfile")}
    if values.shape[1] > 1:
        return Raster(_brightness(np.moveaxis(values[0, ..., 0], 0, 2), page), CHANNELS, info=info)
    values = values[0, 0]
    if page.photometric == PHOTOMETRIC.PALETTE and page.bitspersample <= 8:
        palette = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        indices = values[..., :1].astype(np.uint8, copy=False)
        return Raster(indices, "P", palette=palette.astype(np.uint8).tobytes(), info=info)
    if mode not in ("L", "RGB") and values.dtype.itemsize == 2:  # Not brightness, so not stretched.
        values = (values >> 8).astype(np.uint8)
    raster = Raster(_brightness(values[..., :colours], page), mode, info=info)
    if not has_alpha:
        return raster
    return replace(raster, alpha=values[..., colours:], premultiplied=kind == _ALPHAS[0])


def _chosen(stack: NDArray[Any], decoding: Decoding) -> NDArray[Any]:
    """The stack with one page left."""
    if decoding.page == "max":
        return np.asarray(np.fmax.reduce(stack, keepdims=True))
    if decoding.page is None or decoding.page > len(stack):
        raise StackError(
            f"it is a stack of {len(stack)} pages. Choose one with --page 1 to {len(stack)}, or "
            "the brightest value of all with --page max"
        )
    return stack[decoding.page - 1 : decoding.page]


def _brightness(values: NDArray[Any], page: Any) -> NDArray[Any]:
    """Real values that grow with brightness, and fill a byte if they have fewer bits."""
    if values.dtype.kind == "c":
        return np.asarray(np.abs(values))
    bits = int(np.max(page.bitspersample))
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        values = values ^ values.dtype.type(2**bits - 1) if values.dtype.kind in "bu" else -values
    return values.astype(np.uint8) * np.uint8(255 // (2**bits - 1)) if bits < 8 else values
