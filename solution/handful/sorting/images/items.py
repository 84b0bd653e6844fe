"""Items, and how they are made from paths, Pillow images, arrays, tensors and torch datasets."""

import hashlib
import io
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
from PIL import Image

from handful.core.errors import HandfulError
from handful.methods.patches.salience import Place
from handful_data.datasets import DatasetPath
from handful_data.errors import InputError, UnreadableImageError
from handful_data.files import Files, Folder, natural_order, open_files
from handful_data.images.colour import to_rgb
from handful_data.images.formats import why_unsupported
from handful_data.images.rasters import Decoding, Raster, Sample
from handful_data.images.reading import fit_decoding, read_header, read_image, read_sample
from handful_data.listing import left_out, list_files
from handful_data.terminal import printable_logger
from .arrays import CHANNELS, array_of, kept, reduced
from .crops import Crop, frame_digest, frame_image

log = printable_logger(__name__)


@dataclass(frozen=True)
class Item:
    """An image as plain data, which can be pickled. A file is read only when it is opened."""

    name: str
    """Where it was last seen: its path, or else its place among the images given."""
    file: tuple[Files, str] | None = field(default=None, compare=False, repr=False)
    """The folder or zip that it is in, and its name there."""
    digest: str = ""
    """The SHA-256 of its source, by which it is known. A file has it once it is `identified`."""
    pixels: Image.Image | Raster | None = field(default=None, compare=False, repr=False)
    """If it was given in memory."""
    error: str | None = None
    """Why it has neither a file nor pixels."""
    group: str | None = None
    """Where it comes from, such as a patient or a video, if a label table says so."""
    drawn: str = ""
    """How it was drawn for an audit, if a label table says so."""
    decoding: Decoding = field(default_factory=Decoding)
    """Its page, and its range if it has more than 8 bits."""
    given_size: tuple[int, int] = field(default=(0, 0), compare=False)
    """Its width and height before its `pixels` were reduced."""
    crop: Crop | None = None
    """The part of its file that it is, if it is not the whole."""
    marks: tuple[Place, ...] = ()
    """Where its class shows, if it is an example."""

    def cropped(self, crop: Crop) -> "Item":
        """A part of it, which is known by the whole's content and its place."""
        name, digest = f"{self.name}{crop}", crop.digest(self.digest)
        part = replace(self, name=name, digest=digest, drawn="", marks=())
        if self.file is not None:
            return replace(part, crop=crop)
        whole = self.open()
        pixels = crop.of(whole, whole.width / self.size()[0])
        return replace(part, pixels=pixels, given_size=(crop.width, crop.height))

    def size(self) -> tuple[int, int]:
        """Its own width and height, upright."""
        if self.crop is not None:
            return self.crop.width, self.crop.height
        if self.file is not None:
            return read_header(*self.file, self.decoding)[:2]
        return self.given_size if all(self.given_size) else self.open().size

    def identified(self) -> "Item":
        """With the digest that its file has now, which is empty if that cannot be read."""
        if self.file is None or why_unsupported(*self.file):  # A video would be read for nothing.
            return self
        if self.crop is not None:
            return replace(self, digest=self.crop.digest(frame_digest(*self.file)))
        digest = ""
        with suppress(OSError, InputError), self.file[0].open(self.file[1]) as file:
            digest = hashlib.file_digest(cast(io.BufferedIOBase, file), "sha256").hexdigest()
        return replace(self, digest=digest)

    def open(self, side: int | None = None) -> Image.Image:
        """In RGB: at its full size, or else no smaller than a view of that `side` needs."""
        if self.file is not None:
            if self.crop is None:
                image = read_image(*self.file, side, self.decoding)
            else:
                image = self.crop.of(frame_image(*self.file, self.decoding))
            return reduced(image, side) if side else image
        if isinstance(self.pixels, Raster):
            return to_rgb(self.pixels.to_image(self.decoding))
        if self.pixels is None:
            raise UnreadableImageError(self.error)
        return self.pixels

    def sample(self, decoding: Decoding) -> Sample | None:
        """Its values, if it has more than 8 bits."""
        if self.file is not None:
            return read_sample(*self.file, decoding)
        return self.pixels.sample() if isinstance(self.pixels, Raster) else None

    def jpeg(self, side: int) -> bytes:
        """To show, in the colours that a model sees, and at most `side` pixels wide and high."""
        image = self.open(side).copy()
        image.thumbnail((side, side))
        image.save(content := io.BytesIO(), "JPEG", quality=88)
        return content.getvalue()


@contextmanager
def as_handful_error() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise HandfulError(str(error)) from error
    except PermissionError as error:
        raise HandfulError(f"Cannot open {error.filename}: {error.strerror}.") from error


def items_of(images: Any, side: int = 0) -> Iterator[Item]:
    """One image or many. A folder or a zip stands for every image in it.

    Those in memory are copied, at a size that serves views up to `side` and any usual one.
    """
    for place, image in enumerate(each_of(images)):
        yield from items_in(image[0] if isinstance(image, tuple) else image, place, side)


def each_of(images: Any) -> Iterable[Any]:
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


def items_in(source: Any, place: int, side: int) -> Iterable[Item]:
    if isinstance(source, Item):
        return [source]
    if isinstance(source, str | os.PathLike):
        return items_at(DatasetPath.of(source))
    name = f"image {place}"
    image = source if isinstance(source, Image.Image) else array_of(source, name)
    try:
        pixels, digest = kept(image, side)  # At once: the caller may close or reuse it.
    except Exception as error:  # Decoders raise many unrelated types on damaged files.
        return [Item(name, error=f"Cannot read {name}: {error}")]
    size = image.size if isinstance(image, Image.Image) else (image.shape[1], image.shape[0])
    return [Item(name, digest=digest, pixels=pixels, given_size=size)]


def items_at(given: DatasetPath, again: bool = False) -> Iterable[Item]:
    """Videos and the like are among them, as unreadable. Listed `again`, it may hold nothing."""
    path = Path(given)
    if os.path.isfile(path) and path.suffix.lower() != ".zip":
        return [file_item(Folder(path.parent), path.name)]
    with as_handful_error():
        files = open_files(path, given.encoding)
        listing = list_files(files)
    for note in () if again else left_out(files, listing._replace(unsupported=[])):
        log.warning(note)
    names = sorted([*listing.images, *listing.unsupported], key=natural_order)
    if not (names or again):
        raise HandfulError(f"{path} holds no images.")
    return (file_item(files, name) for name in names)


def file_item(files: Files, name: str, group: str | None = None, drawn: str = "") -> Item:
    return Item(str(files.path / name), (files, name), group=group, drawn=drawn)


def decoding_for(examples: Sequence[Item], given: Decoding) -> Decoding:
    """What was `given`, with ranges that suit the examples if it has none."""
    with as_handful_error():
        return fit_decoding(given, examples, Item.sample)


def decoded_as(decoding: Decoding, items: Iterable[Item]) -> Iterator[Item]:
    return (replace(item, decoding=decoding) for item in items)
