"""Reads frames as grids of patches, at a scale that suits the things to be found."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from statistics import median
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image

from handful.core.arrays import Pixels
from handful.core.devices import own_device
from handful.core.threads import lazy
from handful.methods.patches.centres import Grid
from handful.methods.patches.layout import MOST_ZOOM, Layout
from handful.model.member import Member
from handful.sorting.boxes.box import Boxed
from handful.sorting.images.items import Item
from handful_data.errors import UnreadableImageError
from handful_data.images.rasters import Decoding

if TYPE_CHECKING:
    from handful.methods.learners.patches import PatchEncoder

_LEAST_ACROSS = 1.5  # Patches, across a thing of the smallest class.
_MOST_FINER = 3  # Than a close look. The time grows with its square.
_MOST_PATCHES = 120_000
_AHEAD = 2


class Looked(NamedTuple):
    """An item with its grid, or with why it has none."""

    item: Item
    size: tuple[int, int] = (0, 0)
    grid: Grid | None = None
    error: str | None = None


@dataclass(frozen=True)
class Lens:
    """Sees every frame at one scale, so that a larger frame has more patches, in more tiles."""

    member: Member
    cell: float
    """How many of a frame's own pixels a patch spans."""
    decoding: Decoding = field(default_factory=Decoding)

    @classmethod
    def suiting(cls, member: Member, frames: Sequence[Boxed], decoding: Decoding) -> "Lens":
        view, sides = member.view, dict[object, list[float]]()
        usual = median(
            own.size[0] / Layout.of(*own.size, view.patch, view.patches).columns.length
            for own in frames
        )
        for box in (box for own in frames for box in own.boxes if not box.is_point):
            sides.setdefault(box.label, []).append(math.sqrt(box.width * box.height))
        wanted = min(map(median, sides.values()), default=math.inf) / _LEAST_ACROSS
        finest = max(usual / _MOST_FINER, view.patch / MOST_ZOOM)
        return cls(member, min(usual, max(wanted, finest)), decoding)

    def look(self, items: Iterable[Item]) -> Iterator[Looked]:
        """A thread reads the next frames meanwhile."""
        waiting = deque[Future[tuple[Looked, Pixels | None]]]()
        with ThreadPoolExecutor(1) as pool:
            for item in items:
                waiting.append(pool.submit(self._read, replace(item, decoding=self.decoding)))
                if len(waiting) > _AHEAD:
                    yield self._embedded(*waiting.popleft().result())
            yield from (self._embedded(*own.result()) for own in waiting)

    def _read(self, item: Item) -> tuple[Looked, Pixels | None]:
        try:
            size = item.size()
            columns, rows = (max(1, round(side / self.cell)) for side in size)
            if rows * columns > _MOST_PATCHES:
                most = _MOST_PATCHES * self.cell**2 / 1e6
                cause = (
                    f"{item.name} is too large for such small things: over {most:.0f} megapixels"
                )
                return Looked(item, size, error=cause), None
            width, height = (own * self.member.view.patch for own in (columns, rows))
            image = item.open(max(width, height)).resize((width, height), Image.Resampling.BICUBIC)
        except UnreadableImageError as error:
            return Looked(item, error=str(error)), None
        return Looked(item, size), np.asarray(image)

    def _embedded(self, read: Looked, pixels: Pixels | None) -> Looked:
        if pixels is None:
            return read
        return read._replace(grid=Grid.of(self._encoder.patches(pixels), pixels))

    @lazy
    def _encoder(self) -> "PatchEncoder":
        from handful.methods.learners.patches import PatchEncoder  # It imports torch.

        return PatchEncoder(self.member.rebuild(own_device().kind), self.member.view.patch)
