"""Reads items for the members that need more than a square: a close look, and the outline."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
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

if TYPE_CHECKING:
    from handful.methods.learners.patches import PatchEncoder


@dataclass
class Frame:
    """One item on its way. It has `pixels` until its coreset has been computed."""

    size: tuple[int, int] = 1, 1
    key: bytes | None = None
    """Of its entry in the cache, if it may have one."""
    pixels: Pixels | None = None
    coreset: Coreset | None = None


def read_frame(item: Item, view: View) -> Pixels:
    """At the size of its `Layout`."""
    size = (axis.length * view.patch for axis in Layout.of(*item.size(), view.patch, view.patches))
    height, width = size
    return np.asarray(item.open(CLOSE_SIDE).resize((width, height), Image.Resampling.BICUBIC))


class FrameReader:
    """The cache holds coresets, which depend on no example. So a new label costs no reading."""

    def __init__(
        self,
        model: MetaModel,
        members: Collection[str],
        store: DiskCache,
        key_of: Callable[[Item], bytes | None],
    ) -> None:
        self._model, self._store, self._key_of = model, store, key_of
        self.members = [name for name in members if not model.members[name].view.is_square]

    def read(self, item: Item) -> Frame:
        frame = Frame(item.size()) if OUTLINE in self.members else Frame()
        if PATCHES in self.members:
            frame.key = self._key_of(item)
            if frame.key and (found := self._store.get([frame.key])[0]):
                frame.coreset = Coreset.from_bytes(found)
            else:
                frame.pixels = read_frame(item, self._model.members[PATCHES].view)
                if item.identified() != item:  # The file changed while it was read.
                    frame.key = None
        return frame

    def complete(self, frames: Sequence[Frame]) -> None:
        """Compute their coresets."""
        new = [(frame, frame.pixels) for frame in frames if frame.pixels is not None]
        coresets = self._encoder.coresets([pixels for _, pixels in new]) if new else []
        for (frame, _), coreset in zip(new, coresets, strict=True):
            frame.coreset, frame.pixels = coreset, None
        pairs = zip(new, coresets, strict=True)
        self._store.put({frame.key: own.to_bytes() for (frame, _), own in pairs if frame.key})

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
