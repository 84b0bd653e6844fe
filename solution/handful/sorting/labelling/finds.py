"""The finds that the viewer offers on a frame, learnt from the marks on the other frames."""

import threading
from collections.abc import Callable
from dataclasses import replace

from handful.core.errors import HandfulError
from handful.model.model import MetaModel
from handful.sorting.boxes.box import Box, Boxed
from handful.sorting.finding.detector import Detector
from handful.sorting.finding.fitting import UNNAMED, fit_detector, lens_for
from handful.sorting.finding.looking import Lens
from handful.sorting.images.items import Item
from handful_data.errors import UnreadableImageError
from handful_data.images.rasters import Decoding
from handful_data.tables.marked import Marked, things_among
from .project.catalogue import Catalogue
from .project.labels import Labels
from .project.marks import NONE

_MOST_MARKED, _MOST_EMPTY = 24, 6  # The latest frames. Each correction fits them all again.

_Teachers = list[tuple[Item, tuple[Marked, ...]]]


class Finds:
    """A frame's own marks never teach its finds, since half of its things may be unmarked yet."""

    def __init__(
        self,
        catalogue: Catalogue,
        labels: Labels,
        open_model: Callable[[], MetaModel],
        decoding: Decoding,
    ) -> None:
        self._catalogue, self._labels = catalogue, labels
        self._open_model, self._decoding = open_model, decoding
        self._lock = threading.Lock()
        self._last: tuple[_Teachers, Detector] | None = None

    def on(self, image: int) -> list[tuple[Marked, float]]:
        """Each with its confidence, surest first."""
        with self._lock:
            if not (teachers := self._teachers(image)):
                return []
            if not self._last or self._last[0] != teachers:
                self._last = teachers, self._fit(teachers)
            (((_, (width, height), boxes), _),) = self._last[1].find([self._catalogue.items[image]])
        names = {box.label for _, own in teachers for box in own}
        return [
            (
                _in_shares(box, width, height, box.label != UNNAMED or UNNAMED in names),
                box.confidence,
            )
            for box in boxes
        ]

    def _teachers(self, image: int) -> _Teachers:
        catalogue, marked, empty = self._catalogue, _Teachers(), _Teachers()
        usable, checksum = catalogue.usable(), catalogue.checksum(image)
        for other, own in self._labels.rows.said.items():
            is_marked = own.boxes or own.mark == NONE
            if is_marked and other in usable and catalogue.checksum(other) != checksum:
                things = things_among(own.boxes)
                (marked if things else empty).append((catalogue.items[other], things))
        return marked[-_MOST_MARKED:] + empty[-_MOST_EMPTY:] if marked else []

    def _fit(self, teachers: _Teachers) -> Detector:
        frames = [_in_pixels(replace(item, decoding=self._decoding), own) for item, own in teachers]
        lens: Lens = replace(lens_for(self._open_model(), frames, self._decoding), memory={})
        if self._last and self._last[1].lens.cell == lens.cell:
            lens = self._last[1].lens
        return fit_detector(lens, frames).detector


def _in_pixels(item: Item, marks: tuple[Marked, ...]) -> Boxed:
    try:
        across, down = size = item.size()
    except UnreadableImageError as error:
        raise HandfulError(str(error)) from error
    boxes = [Box(x * across, y * down, w * across, h * down, c or None) for x, y, w, h, c in marks]
    return Boxed(item, size, boxes)


def _in_shares(box: Box, width: int, height: int, is_named: bool) -> Marked:
    place = box.x / width, box.y / height, box.width / width, box.height / height
    return Marked(*place, box.label if is_named else "").rounded()
