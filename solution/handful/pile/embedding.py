"""Turns pictures into features, and computes only those that the feature cache lacks."""

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from ..core.arrays import Floats, Pixels, pack_tensors
from ..core.devices import own_device
from ..core.version import __version__
from ..ensemble.image_sets import Features
from ..inputs.blanks import BlankWatch, is_blank
from ..inputs.duplicates import THUMBNAIL, thumbnail
from ..inputs.images import Decoded, Picture, in_chunks, read_picture, report_unreadable
from ..learners.registry import is_built_in
from ..model.member import Member
from ..model.model import MetaModel
from .cache import DiskCache

_PIPELINE = 1  # Raise it with any change to how a file becomes pixels, or pixels features.
_LIBRARIES = "torch", "timm", "transformers", "pillow", "pillow-heif", "tifffile", "imagecodecs"
_MOST_REMEMBERED = 1024  # A longer stream would only flush the model's own cache in memory.


class Embedded(NamedTuple):
    """Some pictures in order, with the features and thumbnails of the readable ones."""

    images: list[Decoded]
    features: Features
    thumbnails: Pixels

    @property
    def readable(self) -> list[Decoded]:
        return [image for image in self.images if image.error is None]


@dataclass
class _Reading:
    """One picture on its way. It has `pixels` if its features were not in the cache."""

    image: Decoded
    pixels: Pixels | None = None
    source: bytes | None = None
    """What its entries in the cache are keyed by, if it may have any."""
    blank: bool = False
    thumbnail: bytes = b""
    rows: Sequence[Floats] = ()


def embed(
    model: MetaModel, members: Collection[str], images: Iterable[Picture], side: int
) -> Iterator[Embedded]:
    """Those members' features, a chunk at a time. Each chunk is cached before it is given."""
    with DiskCache() as store, BlankWatch() as blanks:
        embedder, seen = _Embedder(model, list(members), side, store), 0
        for chunk in in_chunks(embedder.read, images):
            seen += len(chunk)
            report_unreadable(one.image for one in chunk)
            good = [one for one in chunk if one.image.error is None]
            for one in good:
                blanks.see(one.image.name, one.pixels, one.blank)
            embedder.complete(good, remember=seen <= _MOST_REMEMBERED)
            columns = map(np.stack, zip(*(one.rows for one in good), strict=True))
            thumbnails = np.frombuffer(b"".join(one.thumbnail for one in good), np.uint8)
            yield Embedded(
                [one.image for one in chunk],
                dict(zip(members, columns, strict=False)),
                thumbnails.reshape(-1, THUMBNAIL, THUMBNAIL, 3),
            )


class _Embedder:
    """An image has one entry for its hash, blankness and thumbnail, and one for each member."""

    def __init__(self, model: MetaModel, members: list[str], side: int, store: DiskCache) -> None:
        self._model, self._members, self._side, self._store = model, members, side, store
        # Nothing shows when the code of a user's own learner changes.
        self._is_on = store.is_on and all(is_built_in(model.members[m].kind) for m in members)
        self._kinds = [b"image", *(_fingerprint(model.members[m]) for m in members if self._is_on)]

    def read(self, picture: Picture) -> _Reading:
        source = self._source_of(picture)
        if source and (known := self._recall(picture.name, source)):
            return known
        image, pixels = read_picture(picture, self._side)
        if pixels is None:
            return _Reading(image)
        if source is None and self._is_on:
            if known := self._recall(picture.name, source := _digest(image.key)):
                return known
        elif source != self._source_of(picture):  # The file changed while it was read.
            source = None
        small = thumbnail(Image.fromarray(pixels)).tobytes()
        return _Reading(image, pixels, source, is_blank(pixels), small)

    def complete(self, readings: Sequence[_Reading], remember: bool) -> None:
        """Give `rows` to the readings that lack them."""
        entries: dict[bytes, bytes] = {}
        if new := [(one, one.pixels) for one in readings if one.pixels is not None]:
            features = self._model.features(np.stack([pixels for _, pixels in new]), remember)
            for place, (one, _) in enumerate(new):
                one.rows = [features[name][place] for name in self._members]
                if one.source and not self._is_given(one.image):
                    facts = bytes.fromhex(one.image.key) + bytes([one.blank]) + one.thumbnail
                    values = facts, *(row.astype("<f4").tobytes() for row in one.rows)
                    entries |= dict(zip(self._keys(one.source), values, strict=True))
        self._store.put(entries)

    def _source_of(self, picture: Picture) -> bytes | None:
        content = picture.digest() if self._is_on else None
        how = picture.decoding.ranges, picture.decoding.page, picture.decoding.by_brightest
        # The suffix counts, since a camera's raw file is refused by it.
        return _digest(content, Path(picture.name).suffix, self._side, how) if content else None

    def _keys(self, source: bytes) -> list[bytes]:
        return [hashlib.sha256(source + kind).digest()[:16] for kind in self._kinds]

    def _recall(self, name: str, source: bytes) -> _Reading | None:
        if (values := self._store.get(self._keys(source))) is None:
            return None
        facts, rows = values[0], [np.frombuffer(value, "<f4") for value in values[1:]]
        image = Decoded(name, None, facts[:16].hex())
        known = _Reading(image, None, source, bool(facts[16]), facts[17:], rows)
        return None if self._is_given(image) else known

    def _is_given(self, image: Decoded) -> bool:
        """Features that came with a predictor may be another machine's, so they are kept apart."""
        return bytes.fromhex(image.key) in self._model.remembered


def _fingerprint(member: Member) -> bytes:
    """All that a member's features depend on, besides the pixels."""
    from ..encoders.execution import arithmetic  # It imports torch.

    numbers = arithmetic(member.settings.get("precision", "auto"), own_device().kind)
    metric = member.readout.metric
    whitening = metric and hashlib.sha256(pack_tensors(asdict(metric))).hexdigest()
    return _digest(
        member.kind, member.settings, member.blueprint, member.sha256, whitening, numbers
    )


def _digest(*facts: object) -> bytes:
    return hashlib.sha256(json.dumps([_versions(), facts], sort_keys=True).encode()).digest()


@cache
def _versions() -> dict[str, str]:
    versions = {"handful": f"{__version__}/{_PIPELINE}"}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
