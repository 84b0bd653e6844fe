"""Reads images as users have them: paths, Pillow images, arrays, tensors and torch datasets."""

import itertools
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from handful_ingestion.data.datasets import read_dataset
from handful_ingestion.data.files import Files, Folder, open_files
from handful_ingestion.data.images import (
    decoding_threads,
    is_image,
    read_image,
    resize_smooth,
    to_bytes,
    to_rgb,
)
from handful_ingestion.errors import InputError, UnreadableImageError

from ..core.arrays import Pixels
from ..core.episodes import image_key
from ..core.errors import HandfulError

_CHUNK = 64
_CHANNELS = (1, 3, 4)
_OVERSHOOT = 0.15  # As from bicubic resizing. Normalised pixels go far lower.
_KEPT_SIDE = 448

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Picture:
    """An image that has a name, and is decoded only when it is opened."""

    name: str
    """Its path, or else its place among the images given."""
    open: Callable[[int], Image.Image]
    """Takes the side that it is bound for."""
    group: str | None = None
    """Where it comes from, such as a patient or a video, if a label table says so."""


class Decoded(NamedTuple):
    """What became of a picture: why it is unreadable, or else the hash of its pixels."""

    name: str
    error: str | None
    key: str


@contextmanager
def as_handful_error() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise HandfulError(str(error)) from error
    except PermissionError as error:
        raise HandfulError(f"Cannot open {error.filename}: {error.strerror}.") from error


def pictures(images: Any) -> Iterator[Picture]:
    """One image or many. A folder or a zip stands for every image in it."""
    for place, item in enumerate(_items(images)):
        yield from _pictures_of(item[0] if isinstance(item, tuple) else item, place)


def labelled(support: Any, labels: Iterable[Any] | None) -> tuple[list[Picture], list[Any]]:
    """The pictures and labels of a support set, in any form that `Model.fit` takes."""
    if labels is not None:
        found, given = list(pictures(support)), list(map(_plain, labels))
        if len(found) != len(given):
            raise HandfulError(f"There are {len(found)} images but {len(given)} labels.")
        return found, given
    if isinstance(support, str | os.PathLike):
        with as_handful_error():
            dataset = read_dataset(Path(support))
        pairs = [
            (replace(file_picture(dataset.files, f), group=dataset.groups.get(f)), c)
            for c, held in dataset.classes.items()
            for f in held
        ]
    elif isinstance(support, Mapping):
        pairs = [(one, _plain(c)) for c, held in support.items() for one in pictures(held)]
    else:
        pairs, names = [], getattr(support, "classes", None)  # As torchvision's datasets have.
        for place, item in enumerate(_items(support)):
            if not isinstance(item, tuple | list) or len(item) < 2:
                raise HandfulError("These images need labels: pass them too, one for each image.")
            label = _plain(item[1])
            label = names[label] if names is not None and isinstance(label, int) else label
            pairs += [(one, label) for one in _pictures_of(item[0], place)]
    return [picture for picture, _ in pairs], [label for _, label in pairs]


def read_chunks(images: Iterable[Picture], side: int) -> Iterator[tuple[list[Decoded], Pixels]]:
    """Some pictures at a time, with the readable ones' pixels. The next are decoded meanwhile."""

    def read(picture: Picture) -> tuple[Decoded, Pixels | None]:
        try:
            pixels = resize_smooth(picture.open(side), side)
        except UnreadableImageError as error:
            return Decoded(picture.name, str(error), ""), None
        return Decoded(picture.name, None, image_key(pixels).hex()), pixels

    remaining = iter(images)
    with ThreadPoolExecutor(decoding_threads()) as pool:
        ahead = pool.map(read, itertools.islice(remaining, _CHUNK))
        while ready := list(ahead):
            ahead = pool.map(read, itertools.islice(remaining, _CHUNK))
            for error in filter(None, (decoded.error for decoded, _ in ready)):
                log.warning("%s.", error.rstrip("."))
            good = np.array([pixels for _, pixels in ready if pixels is not None], np.uint8)
            yield [decoded for decoded, _ in ready], good.reshape(-1, side, side, 3)


def _items(images: Any) -> Iterable[Any]:
    if isinstance(images, str | os.PathLike | Image.Image):
        return [images]
    if hasattr(images, "shape"):
        is_tensor = hasattr(images, "detach")
        array = images if is_tensor else np.asarray(images)
        if not is_tensor and array.dtype.kind in "OUS":
            return list(array.ravel())
        shape = array.shape
        colour = len(shape) == 3 and (
            shape[2] in _CHANNELS or (is_tensor and shape[0] in _CHANNELS)
        )
        return [array] if len(shape) <= 2 or colour else array
    if isinstance(images, Iterable):
        return images
    if hasattr(images, "__getitem__") and hasattr(images, "__len__"):
        return (images[place] for place in range(len(images)))
    raise HandfulError(f"A {type(images).__name__} is neither an image nor a collection of them.")


def _pictures_of(item: Any, place: int) -> Iterable[Picture]:
    if isinstance(item, Picture):
        return [item]
    if isinstance(item, str | os.PathLike):
        return _pictures_at(Path(item))
    name = f"image {place}"
    image = item if isinstance(item, Image.Image) else _from_array(item, name)
    try:
        converted = _reduced(to_rgb(image))  # At once: the caller may close or reuse it.
    except Exception as error:  # Decoders raise many unrelated types on damaged files.
        return [Picture(name, partial(_refuse, f"Cannot read {name}: {error}"))]
    return [Picture(name, lambda _: converted)]


def _reduced(image: Image.Image) -> Image.Image:
    """Small enough to keep by the thousand, with twice the detail that any encoder is shown."""
    return image.reduce(max(1, min(image.size) // _KEPT_SIDE))


def _refuse(message: str, side: int) -> Image.Image:
    raise UnreadableImageError(message)


def _pictures_at(path: Path) -> Iterable[Picture]:
    if path.is_file() and path.suffix.lower() != ".zip":
        return [file_picture(Folder(path.parent), path.name)]
    with as_handful_error():
        files = open_files(path)
        names = [name for name in files.names if is_image(files, name)]
    if not names:
        raise HandfulError(f"{path} holds no images.")
    return (file_picture(files, name) for name in names)


def file_picture(files: Files, name: str) -> Picture:
    return Picture(str(files.path / name), lambda side: _reduced(read_image(files, name, side)))


def _from_array(item: Any, name: str) -> Image.Image:
    is_tensor = hasattr(item, "detach")
    if is_tensor:
        item = (item.float() if item.is_floating_point() else item).detach().cpu()
    array = np.asarray(item)
    if array.ndim == 3 and array.shape[0] in _CHANNELS:
        channels_first = is_tensor or array.shape[2] not in _CHANNELS
        array = np.moveaxis(array, 0, 2) if channels_first else array
    shaped = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in _CHANNELS)
    if not shaped or not array.size or array.dtype.kind not in "buif":
        raise HandfulError(f"{name} is no image: it has shape {array.shape}, of {array.dtype}.")
    if not (array.max() <= 65535 and array.min() >= -_OVERSHOOT * max(1, array.max())):
        raise HandfulError(
            f"{name} has values from {array.min():g} to {array.max():g}. Pass pixels as they "
            "are, 0 to 255 or 0 to 1, with no normalisation."
        )
    pixels = to_bytes(array)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def _plain(label: Any) -> Any:
    label = label.item() if hasattr(label, "item") else label
    if not isinstance(label, str | int | float) or label != label:
        raise HandfulError(f"A label must be a name or a number, not {label!r}.")
    return label
