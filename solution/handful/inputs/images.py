"""Reads images as users have them: paths, Pillow images, arrays, tensors and torch datasets."""

import hashlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from io import BufferedIOBase
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from handful_ingestion.data.datasets import DatasetPath, read_dataset
from handful_ingestion.data.files import Files, Folder, open_files
from handful_ingestion.data.images.colour import to_rgb
from handful_ingestion.data.images.rasters import Decoding, Raster, Sample
from handful_ingestion.data.images.reading import (
    decoding_threads,
    fit_decoding,
    is_image,
    read_image,
    read_sample,
    resize_smooth,
)
from handful_ingestion.errors import InputError, UnreadableImageError
from handful_ingestion.terminal import printable_logger

from ..core.arrays import Pixels
from ..core.episodes import image_key
from ..core.errors import HandfulError
from .arrays import CHANNELS, array_of, deep_raster, reduced
from .blanks import BlankWatch, is_blank

_CHUNK = 64
T = TypeVar("T")

log = printable_logger(__name__)


@dataclass(frozen=True)
class Picture:
    """An image that has a name, and is decoded only when it is opened."""

    name: str
    """Its path, or else its place among the images given."""
    decode: Callable[[int, Decoding], Image.Image]
    sample: Callable[[Decoding], Sample | None] = lambda _: None
    """Its values, if it has more than 8 bits."""
    group: str | None = None
    """Where it comes from, such as a patient or a video, if a label table says so."""
    decoding: Decoding = field(default_factory=Decoding)
    file: tuple[Files, str] | None = None
    """The folder or zip that it is in, and its name there."""

    def digest(self) -> str | None:
        """The SHA-256 of its file, if it has one that can be read."""
        with suppress(OSError, InputError):
            if self.file is not None:
                with self.file[0].open(self.file[1]) as file:
                    return hashlib.file_digest(cast(BufferedIOBase, file), "sha256").hexdigest()
        return None

    def open(self, side: int) -> Image.Image:
        """In RGB, and at least as large as needed for that `side`."""
        return self.decode(side, self.decoding)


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
    for place, item in enumerate(items_of(images)):
        yield from _pictures_of(item[0] if isinstance(item, tuple) else item, place)


def labelled(support: Any, labels: Iterable[Any] | None) -> tuple[list[Picture], list[Any]]:
    """The pictures and labels of a support set, in any form that `Model.fit` takes."""
    if labels is not None:
        found, given = list(pictures(support)), list(map(plain_label, labels))
        if len(found) != len(given):
            raise HandfulError(f"There are {len(found)} images but {len(given)} labels.")
        return found, given
    if isinstance(support, str | os.PathLike):
        with as_handful_error():
            dataset = read_dataset(support)
        pairs = [
            (replace(file_picture(dataset.files, f), group=dataset.groups.get(f)), c)
            for c, held in dataset.classes.items()
            for f in held
        ]
    elif isinstance(support, Mapping):
        pairs = [(one, plain_label(c)) for c, held in support.items() for one in pictures(held)]
    else:
        pairs, names = [], getattr(support, "classes", None)  # As torchvision's datasets have.
        for place, item in enumerate(items_of(support)):
            if not isinstance(item, tuple | list) or len(item) < 2:
                raise HandfulError("These images need labels: pass them too, one for each image.")
            label = plain_label(item[1])
            label = names[label] if names is not None and isinstance(label, int) else label
            pairs += [(one, label) for one in _pictures_of(item[0], place)]
    return [picture for picture, _ in pairs], [label for _, label in pairs]


def decoding_for(examples: Sequence[Picture], given: Decoding) -> Decoding:
    """What was `given`, with ranges that suit the examples if it has none."""
    with as_handful_error():
        return fit_decoding(given, examples, lambda picture, decoding: picture.sample(decoding))


def decoded_as(decoding: Decoding, images: Iterable[Picture]) -> Iterator[Picture]:
    return (replace(image, decoding=decoding) for image in images)


def read_chunks(images: Iterable[Picture], side: int) -> Iterator[tuple[list[Decoded], Pixels]]:
    """Some pictures at a time, with the readable ones' pixels."""
    with BlankWatch() as blanks:
        for ready in in_chunks(partial(read_picture, side=side), images):
            report_unreadable(decoded for decoded, _ in ready)
            for decoded, pixels in ready:
                if pixels is not None:
                    blanks.see(decoded.name, pixels, is_blank(pixels))
            good = np.array([pixels for _, pixels in ready if pixels is not None], np.uint8)
            yield [decoded for decoded, _ in ready], good.reshape(-1, side, side, 3)


def in_chunks(read: Callable[[Picture], T], images: Iterable[Picture]) -> Iterator[list[T]]:
    """What `read` makes of some pictures at a time. Threads read the next ones meanwhile."""
    remaining = iter(images)
    with ThreadPoolExecutor(decoding_threads()) as pool:
        ahead = pool.map(read, itertools.islice(remaining, _CHUNK))
        while ready := list(ahead):
            ahead = pool.map(read, itertools.islice(remaining, _CHUNK))
            yield ready


def read_picture(picture: Picture, side: int) -> tuple[Decoded, Pixels | None]:
    try:
        pixels = resize_smooth(picture.open(side), side)
    except UnreadableImageError as error:
        return Decoded(picture.name, str(error), ""), None
    return Decoded(picture.name, None, image_key(pixels).hex()), pixels


def report_unreadable(images: Iterable[Decoded]) -> None:
    for image in images:
        if image.error is not None:
            log.warning("%s.", image.error.rstrip("."))


def items_of(images: Any) -> Iterable[Any]:
    if isinstance(images, str | os.PathLike | Image.Image):
        return [images]
    if hasattr(images, "shape"):
        is_tensor = hasattr(images, "detach")
        array = images if is_tensor else np.asarray(images)
        if not is_tensor and array.dtype.kind in "OUS":
            return list(array.ravel())
        shape = array.shape
        colour = len(shape) == 3 and (shape[2] in CHANNELS or (is_tensor and shape[0] in CHANNELS))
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
        return pictures_at(DatasetPath.of(item))
    name = f"image {place}"
    image = item if isinstance(item, Image.Image) else array_of(item, name)
    try:
        kept = _kept(image)  # At once: the caller may close or reuse it.
    except Exception as error:  # Decoders raise many unrelated types on damaged files.
        return [Picture(name, partial(_refuse, f"Cannot read {name}: {error}"))]
    if isinstance(kept, Raster):
        return [Picture(name, lambda _, how: to_rgb(kept.to_image(how)), lambda _: kept.sample())]
    return [Picture(name, lambda *_: kept)]


def _kept(image: Image.Image | NDArray[Any]) -> Image.Image | Raster:
    if isinstance(image, Image.Image):
        is_deep = image.mode[0] in "IF"
        return deep_raster(np.asarray(image), image.info) if is_deep else reduced(to_rgb(image))
    return _kept(Image.fromarray(image)) if image.dtype == np.uint8 else deep_raster(image)


def _refuse(message: str, *_: object) -> Image.Image:
    raise UnreadableImageError(message)


def pictures_at(given: DatasetPath, may_be_empty: bool = False) -> Iterable[Picture]:
    path = Path(given)
    if os.path.isfile(path) and path.suffix.lower() != ".zip":
        return [file_picture(Folder(path.parent), path.name)]
    with as_handful_error():
        files = open_files(path, given.encoding)
        names = [name for name in files.names if is_image(files, name)]
    if not (names or may_be_empty):
        raise HandfulError(f"{path} holds no images.")
    return (file_picture(files, name) for name in names)


def file_picture(files: Files, name: str) -> Picture:
    def decode(side: int, decoding: Decoding) -> Image.Image:
        return reduced(read_image(files, name, side, decoding))

    sample = partial(read_sample, files, name)
    return Picture(str(files.path / name), decode, sample, file=(files, name))


def plain_label(label: Any) -> Any:
    label = label.item() if hasattr(label, "item") else label
    if not isinstance(label, str | int | float) or label != label:
        raise HandfulError(f"A label must be a name or a number, not {label!r}.")
    return label
