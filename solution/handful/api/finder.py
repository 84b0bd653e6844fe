"""The public `Finder`."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from handful.sorting.boxes.box import Box
from handful.sorting.cluster.means import means_on
from handful.sorting.finding.detector import Detector, Expectation
from handful.sorting.finding.searching import search
from handful.sorting.finding.storage import read_detector, save_detector
from handful.sorting.images.items import items_of
from handful.sorting.predictor.loading import AnyPath
from handful.sorting.predictor.storage import holding

_ANY_SIDE = 1 << 16  # Images in memory are kept whole, since small things need their pixels.


@dataclass(frozen=True)
class Finds:
    """What was found in one frame.

    Attributes:
        image: Its path, or else its place among the images given.
        boxes: A `Box` for each thing, surest first.
        counts: How many there are of each class.
        error: Why the frame could not be searched, if so. It then has no counts.
    """

    image: str
    boxes: Sequence[Box]
    counts: Mapping[Any, int]
    error: str | None = None


class Finder:
    """Finds and names the kinds of thing that were marked in a few frames.

    `Model.fit_finder`, `tune_finder` and `load_finder` make one.
    """

    def __init__(self, detector: Detector) -> None:
        self._detector = detector

    @property
    def classes_(self) -> list[Any]:
        """The classes, sorted."""
        return list(self._detector.classes)

    @property
    def expected(self) -> Mapping[Any, Expectation]:
        """For each class, the `marks`, `precision` and `recall` on held-out marked frames."""
        return self._detector.expected

    def __repr__(self) -> str:
        return f"<Finder of {len(self.classes_)} classes from {self._detector.frames} frames>"

    def find(
        self, images: Any, *, backend: str = "local", address: str | None = None
    ) -> Iterator[Finds]:
        """Yield the `Finds` of each frame, in order, as the frames are read.

        Args:
            images, backend, address: As for `Predictor.predict`, whose errors it raises too.
        """
        with means_on(backend, address) as means:
            for frame, error in search(self._detector, items_of(images, _ANY_SIDE), means):
                counts = {} if error else self._detector.count(frame.boxes)
                yield Finds(frame.item.name, frame.boxes, counts, error)

    def save(self, path: AnyPath) -> None:
        """Write the finder to the folder `path`. It loads without the frames or a network.

        Raises:
            HandfulError: The folder holds something other than a finder, or cannot be written.
        """
        with holding(folder := Path(path), "finder"):
            save_detector(self._detector, folder)


def load_finder(path: AnyPath, *, allow: Collection[str] = ()) -> Finder:
    """Return the `Finder` that `Finder.save` or `handful find --save` wrote to the folder `path`.

    Args:
        allow: As for `load`.

    Raises:
        HandfulError: The folder is no finder, or is damaged.
    """
    return Finder(read_detector(Path(path), [allow] if isinstance(allow, str) else list(allow)))
