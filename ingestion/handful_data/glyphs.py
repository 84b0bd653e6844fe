"""The embedded dataset: distorted printed characters, drawn from Matplotlib's fonts."""

import zipfile
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from scipy import ndimage

from .errors import InputError

# Latin, Greek and Cyrillic letters and signs, less those that only size tells apart.
CHARACTERS = (
    "ABCDEFGHJKLMNOPQRSTUVWXYZabdefghijkmnqrty23456789"
    "ΓΔΘΛΞΠΣΦΨΩαβγδεζηλμξπρστω"
    "БДЖИЙЛЦЧШЩЪЫЭЮЯђљњћ"
    "&@#%?§¶£¥€ßÆÐÞØ"
    "±÷≠≤∞∫√"
)
_SIDE = 56
_FONTS = (
    "DejaVuSans",
    "DejaVuSans-Bold",
    "DejaVuSans-Oblique",
    "DejaVuSansMono",
    "DejaVuSansMono-BoldOblique",
    "DejaVuSerif",
    "DejaVuSerif-Bold",
    "STIXGeneral",
    "STIXGeneralBol",
)


def write_glyphs(path: Path, images_a_class: int = 20) -> None:
    """Write the dataset as a zip with a folder a class. It is the same every time."""
    fonts = _fonts()
    random = np.random.default_rng(0)
    with zipfile.ZipFile(path, "w") as archive:
        for character in CHARACTERS:
            for number in range(images_a_class):
                clean = _print(character, fonts[random.integers(len(fonts))])
                encoded = BytesIO()
                _distort(clean, random).save(encoded, "PNG", compress_level=0)
                # By code point, since some file systems cannot tell A from a.
                entry = zipfile.ZipInfo(f"U+{ord(character):04X}/{number}.png")
                archive.writestr(entry, encoded.getvalue())


def _fonts() -> list[ImageFont.FreeTypeFont]:
    spec = find_spec("matplotlib")
    if spec is None or spec.origin is None:
        raise InputError(
            "The embedded dataset needs Matplotlib's fonts: install it or pass --data."
        )
    folder = Path(spec.origin).parent / "mpl-data" / "fonts" / "ttf"
    return [ImageFont.truetype(folder / f"{name}.ttf", _SIDE * 0.68) for name in _FONTS]


def _print(character: str, font: ImageFont.FreeTypeFont) -> Image.Image:
    image = Image.new("L", (_SIDE, _SIDE))
    left, top, right, bottom = font.getbbox(character)
    corner = ((_SIDE - left - right) / 2, (_SIDE - top - bottom) / 2)
    ImageDraw.Draw(image).text(corner, character, font=font, fill=255)
    return image


def _distort(image: Image.Image, random: np.random.Generator) -> Image.Image:
    angle = random.uniform(-0.35, 0.35)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    stretch = np.diag(random.uniform(0.85, 1.25, 2))
    grid = np.tensordot(turn @ stretch, np.indices((_SIDE, _SIDE)) - _SIDE / 2, axes=1)
    shift = random.uniform(-4, 4, (2, 1, 1))
    wobble = ndimage.gaussian_filter(random.normal(0, 26, grid.shape), (0, 5, 5))
    blurred = image.filter(ImageFilter.GaussianBlur(random.uniform(0.3, 1.0)))
    ink = ndimage.map_coordinates(
        np.asarray(blurred) / 255, grid + _SIDE / 2 + shift + wobble, order=1
    )
    paper, pen = random.uniform(170, 255), random.uniform(0, 80)
    grey = paper + (pen - paper) * ink + random.normal(0, 10, ink.shape)
    return Image.fromarray(grey.clip(0, 255).astype(np.uint8))
