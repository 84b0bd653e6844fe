"""The page's side of an audit: images drawn at random, which a person labels blind.

The table records the draw, so it outlasts restarts and renames, and `predict` reads it too.
"""

from collections.abc import Iterable
from typing import NamedTuple

from handful.core.errors import HandfulError
from handful.sorting.pile.audit import draw_audit, draw_of
from .guessing.guesses import Guesses
from .project.catalogue import Catalogue
from .project.labels import Labels
from .project.marks import SKIPPED

USUAL_SIZE = 60


class SpotCheck(NamedTuple):
    """The latest draw from this pile."""

    images: list[int]
    waiting: set[int]
    """Those that are open. Their guesses are shown nowhere."""
    skipped: int

    @classmethod
    def of(cls, catalogue: Catalogue, labels: Labels) -> "SpotCheck":
        marks, listed = labels.marks, catalogue.listed()
        drawn = {image: cell for image, cell in labels.rows.drawn.items() if image in listed}
        latest = max(filter(None, map(draw_of, drawn.values())), default=None)
        images = [image for image, cell in drawn.items() if latest and draw_of(cell) == latest]
        skipped = sum(marks.get(image) == SKIPPED for image in images)
        return cls(images, set(images).difference(marks), skipped)


def start(labels: Labels, guesses: Guesses | None, open_images: Iterable[int], size: int) -> None:
    if guesses is None:
        raise HandfulError("There are no guesses to check. Label images of two classes first.")
    pile, shown = guesses.pile, guesses.pile.shown()
    if not shown <= set(guesses.images.tolist()):
        raise HandfulError("A spot check is drawn from the whole pile, which is still being read.")
    images = {pile.keys[pile.rows[image]]: image for image in open_images if image in shown}
    answers = guesses.answers.classes
    classes = {key: int(answers[pile.rows[image]]) for key, image in images.items()}
    count = len({pile.keys[pile.rows[image]] for image in shown})
    if not (cells := draw_audit(classes, count, size, labels.rows.drawn.values())):
        raise HandfulError("No guess is left to check.")
    labels.draw({images[key]: cell for key, cell in cells.items()})
