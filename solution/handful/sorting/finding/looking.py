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
_STEPS = 4  # Of scale, to a factor of two.
_AHEAD = 2
_MOST_REMEMBERED = 200 << 20  # Bytes.


class Looked(NamedTuple):
    """An item with its grid, or with why it has none."""

    item: Item
    size: tuple[int, int] = (0, 0)
    grid: Grid | None = None
    error: str | None = None
    pixels: Pixels | None = None
    """At the size that the encoder sees."""


@dataclass(frozen=True)
class Lens:
    """Sees every frame at one scale, so that a larger frame has more patches, in more tiles."""

    member: Member
    cell: float
    """How many of a frame's own pixels a patch spans."""
    decoding: Decoding = field(default_factory=Decoding)
    memory: dict[str, Grid] | None = field(default=None, compare=False)
    """For those who fit again and again: the latest grids, by their frames' digests."""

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
        # In steps, so that one more mark seldom changes it.
        steps = math.ceil(_STEPS * math.log2(usual / min(usual, max(wanted, finest))) - 0.5)
        return cls(member, usual / 2 ** (steps / _STEPS), decoding)

    def look(self, items: Iterable[Item]) -> Iterator[Looked]:
        """A thread reads the next frames meanwhile."""
        waiting = deque[Future[Looked]]()
        with ThreadPoolExecutor(1) as pool:
            for item in items:
                waiting.append(pool.submit(self.read, item))
                if len(waiting) > _AHEAD:
                    yield self._embedded(waiting.popleft().result())
            yield from (self._embedded(own.result()) for own in waiting)

    def read(self, item: Item) -> Looked:
        """With its pixels, and no grid yet."""
        item = replace(item, decoding=self.decoding)
        try:
            size = item.size()
            columns, rows = (max(1, round(side / self.cell)) for side in size)
            if rows * columns > _MOST_PATCHES:
                most = _MOST_PATCHES * self.cell**2 / 1e6
                cause = (
                    f"{item.name} is too large for such small things: over {most:.0f} megapixels"
                )
                return Looked(item, size, error=cause)
            width, height = (own * self.member.view.patch for own in (columns, rows))
            image = item.open(max(width, height)).resize((width, height), Image.Resampling.BICUBIC)
        except UnreadableImageError as error:
            return Looked(item, error=str(error))
        return Looked(item, size, pixels=np.asarray(image))

    def _embedded(self, read: Looked) -> Looked:
        if (pixels := read.pixels) is None:
            return read
        if (memory := self.memory) is None:
            return read._replace(grid=Grid.of(self._encoder.patches(pixels), pixels))
        key = read.item.identified().digest
        memory[key] = grid = memory.pop(key, None) or Grid.of(self._encoder.patches(pixels), pixels)
        while sum(own.features.nbytes for own in memory.values()) > _MOST_REMEMBERED:
            del memory[next(iter(memory))]
        return read._replace(grid=grid)

    @lazy
    def _encoder(self) -> "PatchEncoder":
        from handful.methods.learners.patches import PatchEncoder  # It imports torch.

        return PatchEncoder(self.member.rebuild(own_device().kind), self.member.view.patch)
