"""Makes any 8-bit image upright sRGB with no transparency."""

import io
import struct
from contextlib import suppress
from functools import lru_cache
from typing import cast

from PIL import ExifTags, Image, ImageCms

from .cicp import cicp_to_srgb

EXIF_ERRORS = SyntaxError, TypeError, ValueError, struct.error
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_LIGHT = 192  # A drawing with nothing darker would hardly show on white.
_PROFILED_MODES = {"L": "L", "LA": "L", "CMYK": "CMYK"}


def to_rgb(image: Image.Image) -> Image.Image:
    image.load()
    # `exif_transpose` also writes the tags anew, and fails on any that has the wrong type.
    with suppress(*EXIF_ERRORS):
        if (
            turn := _TURNS.get(orientation_in(image.getexif().get(ExifTags.Base.Orientation)))
        ) is not None:
            image = image.transpose(turn)
    alpha = None
    if image.has_transparency_data:
        image = image if image.mode in ("LA", "RGBA") else image.convert("RGBA")
        alpha = image.getchannel("A")
    mode, profile = _PROFILED_MODES.get(image.mode, "RGB"), image.info.get("icc_profile")
    if isinstance(profile, bytes) and (transform := _to_srgb(profile, mode)):
        colours = transform.apply(image.convert(mode))
    elif table := cicp_to_srgb(image.info.get("nclx_profile")):
        colours = image.convert("RGB").filter(table)
    else:
        colours = image.convert("RGB")
    colours.info = {}  # All that it said has been applied.
    return colours if alpha is None else _on_background(colours, alpha)


def orientation_in(value: object) -> int:
    """What an orientation tag says, in whatever type it was stored."""
    if isinstance(value, tuple | bytes) and value:
        value = value[0]
    with suppress(TypeError, ValueError, OverflowError):
        return number if (number := int(cast(float, value))) in _TURNS else 1
    return 1


@lru_cache(8)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None if the profile is sRGB already, is damaged, or is for another mode."""
    with suppress(ImageCms.PyCMSError, OSError):
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if not ImageCms.getProfileDescription(source).startswith("sRGB"):
            srgb, shared = ImageCms.createProfile("sRGB"), ImageCms.Flags.NOCACHE  # Among threads.
            return ImageCms.buildTransform(source, srgb, mode, "RGB", flags=shared)
    return None


def _on_background(colours: Image.Image, alpha: Image.Image) -> Image.Image:
    """On white, or on black if it would not show on white."""
    least, most = alpha.getextrema()
    if most == 0 and colours.getcolors(1) is None:
        return colours  # Some programs leave an alpha channel at zero, and mean nothing by it.
    on_white = Image.composite(colours, Image.new("RGB", colours.size, "white"), alpha)
    if least == most or any(on_white.convert("L").histogram()[:_LIGHT]):
        return on_white
    return Image.composite(colours, Image.new("RGB", colours.size), alpha)
