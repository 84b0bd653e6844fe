"""Reads items for the members that need more than a square: a close look, and the outline."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from handful.core.arrays import Floats, Pixels
from handful.methods.patches.background import Background
from handful.methods.patches.coreset import Coreset
from handful.methods.patches.layout import Layout
from handful.methods.patches.outline import outline_of
from handful.model.looks import OUTLINE, PATCHES
from handful.model.member import CLOSE_SIDE, View
from handful.model.model import MetaModel
from handful.sorting.images.items import Item
from .cache import DiskCache
from .fingerprints import digest, fingerprint, key_of

if TYPE_CHECKING:
    from handful.methods.learners.patches import PatchEncoder

_CORESETS = 1  # Change it whenever pixels become another coreset.


@dataclass
class Frame:
    """One item on its way. It has `pixels` until its coreset has been computed."""

    size: tuple[int, int] = 1, 1
    key: bytes | None = None
    """Of the entry that the cache lacks for it."""
    pixels: Pixels | None = None
    coreset: Coreset | None = None


def read_frame(item: Item, view: View) -> Pixels:
    """At the size of its `Layout`."""
    size = (axis.length * view.patch for axis in Layout.of(*item.size(), view.patch, view.patches))
    height, width = size
    return np.asarray(item.open(CLOSE_SIDE).resize((width, height), Image.Resampling.BICUBIC))


class FrameReader:
    """The cache holds coresets, which depend on no example. So a new label costs no reading."""

    def __init__(self, model: MetaModel, members: Collection[str], store: DiskCache) -> None:
        self._model, self._store, self._kind = model, store, ""
        self.members = [name for name in members if not model.members[name].view.is_square]
        if store.is_on and PATCHES in members:
            member = model.members[PATCHES]
            self._kind = digest(fingerprint(member).hex(), asdict(member.view), _CORESETS).hex()

    def look_up(self, item: Item) -> Frame:
        if (key := key_of(item, self._kind)) and (found := self._store.get([key])[0]):
            return Frame(coreset=Coreset.from_bytes(found))
        return Frame(key=key)

    def lacks(self, frame: Frame) -> bool:
        return PATCHES in self.members and frame.coreset is None

    def decode(self, item: Item, frame: Frame) -> Frame:
        if OUTLINE in self.members:
            frame.size = item.size()
        if self.lacks(frame):
            frame.pixels = read_frame(item, self._model.members[PATCHES].view)
            if frame.key and item.identified() != item:  # The file changed while it was read.
                frame.key = None
        return frame

    def complete(self, frames: Sequence[Frame]) -> None:
        """Compute the coresets that they lack, and cache what is new."""
        new = [(frame, frame.pixels) for frame in frames if frame.pixels is not None]
        coresets = self._encoder.coresets([pixels for _, pixels in new]) if new else []
        for (frame, _), coreset in zip(new, coresets, strict=True):
            frame.coreset, frame.pixels = coreset, None
        self._store.put(
            {own.key: own.coreset.to_bytes() for own in frames if own.key and own.coreset}
        )

    def rows(self, frame: Frame, key: str, background: Background | None) -> dict[str, Floats]:
        """Each member's features. A close look has none until there is a `background`."""
        rows = {OUTLINE: outline_of(*frame.size)} if OUTLINE in self.members else {}
        if frame.coreset and background:
            rows[PATCHES] = background.features(frame.coreset, key)
        return rows

    @cached_property
    def _encoder(self) -> "PatchEncoder":
        from handful.methods.learners.patches import PatchEncoder  # It imports torch.

        return PatchEncoder(self._model.learner(PATCHES), self._model.members[PATCHES].view.patch)
