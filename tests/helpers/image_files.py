"""Images as the bytes of files, and back."""

import io
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pillow_heif
import tifffile

from handful_data.files import Folder
from handful_data.images.reading import read_image


def encoded(image, form="PNG", **options):
    if form == "HEIF":
        pillow_heif.register_heif_opener()
    image.save(raw := io.BytesIO(), form, **options)
    return raw.getvalue()


def tiff(values, **options):
    tifffile.imwrite(raw := io.BytesIO(), values, **options)
    return raw.getvalue()


def decoded(raw, side=None, decoding=None):
    with TemporaryDirectory() as folder:
        Path(folder, "image").write_bytes(raw)
        return read_image(Folder(Path(folder)), "image", side, decoding)


def distance(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()
