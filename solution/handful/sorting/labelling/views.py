"""The lists of images that a person can work through."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from handful.core.arrays import Floats, Integers
from handful.methods.ensemble.image_sets import Features
from handful.model.estimate import Estimate
from handful.sorting.pile.groups import look_alike_groups
from handful.sorting.pile.selection import choose
from handful.sorting.pile.suggestions import Columns, Shortlist, compared, opinions
from handful.sorting.predictor.answers import Answers, similarities
from .embedded import EmbeddedPile
from .guesses import Guesses
from .project.catalogue import Catalogue
from .project.marks import NONE, OPEN, Mark

ViewName = (
    Literal["groups", "next", "guesses", "doubtful", "unfamiliar", "suspects", "all", "unreadable"]
    | Literal["guessed", "marked", "like", "spot"]
)
ENOUGH_TO_GROUP = 128
_MOST_COMPARED, _MOST_COVERING = 1200, 400  # Choosing costs the square of their number.
_A_GROUP, _SUGGESTIONS, _GUESSES_A_CLASS, _MOST_ALIKE = 30, 40, 60, 500


class Section(NamedTuple):
    """Some images, in order."""

    images: list[int]
    guess: Mark | None = None
    """What they are all guessed to be, if they are listed surest first."""


@dataclass
class Views:
    """The lists for one moment. A method named as a view gives its sections."""

    catalogue: Catalogue
    marks: Mapping[int, Mark]
    pile: EmbeddedPile | None
    fitted: Guesses | None
    estimate: Estimate | None
    hidden: Collection[int]
    """Open images whose guesses must not be shown."""

    def __post_init__(self) -> None:
        self.pile = self.fitted.pile if self.fitted else self.pile

    @cached_property
    def open_images(self) -> list[int]:
        return sorted(self.catalogue.usable().difference(self.marks, self.hidden))

    def all(self) -> list[Section]:
        return [Section(sorted(self.catalogue.usable()))]

    def unreadable(self) -> list[Section]:
        return [Section(sorted(self.catalogue.unreadable.keys() - self.catalogue.gone))]

    def marked(self, mark: Mark) -> list[Section]:
        """The latest first."""
        images = [image for image, own in self.marks.items() if own == mark and image >= 0]
        return [Section(images[::-1])]

    def sample(self) -> list[Section]:
        """Something to look at until the pile has been embedded."""
        return [Section(_some(self.open_images, ENOUGH_TO_GROUP))]

    def groups(self) -> list[Section]:
        if not (images := _some(self._embedded(self.open_images), _MOST_COMPARED)):
            return []
        found = look_alike_groups(self._compared(images)["vectors"])
        return [Section([images[place] for place in group[:_A_GROUP]]) for group in found]

    def next(self) -> list[Section]:
        images, answers = np.array(self._embedded(self.open_images), int), None
        if self.fitted:
            images = self.fitted.images[self._open_rows]
            answers = Answers(*(own[self._open_rows] for own in self.fitted.answers))
        if not len(images):
            return []
        shortlist = Shortlist(_MOST_COMPARED)
        shortlist.add(opinions(answers, len(images), np.random.default_rng(0)) | {"ids": images})
        found, ways = shortlist.columns(), len(set(self.marks.values()))
        covering = self._compared(_some(self._embedded(self.marks), _MOST_COVERING))
        chosen = choose(found | self._compared(found["ids"]), covering, _SUGGESTIONS, ways)
        return [Section(found["ids"][chosen].tolist())]

    def guessed(self, mark: Mark) -> list[Section]:
        return [section for section in self._by_guess() if section.guess == mark]

    def guesses(self) -> list[Section]:
        sections = sorted(self._by_guess(), key=lambda section: section.guess == NONE)
        return [Section(images[:_GUESSES_A_CLASS], guess) for images, guess in sections]

    def doubtful(self) -> list[Section]:
        own = self.fitted and self.fitted.answers
        return [Section(self._ranked(-own.doubt, own.is_doubtful))] if own else []

    def unfamiliar(self) -> list[Section]:
        own = self.fitted and self.fitted.answers
        return [Section(self._ranked(own.familiarity, own.is_unfamiliar))] if own else []

    def suspects(self) -> list[Section]:
        return [Section(list(self._suspects))]

    def guess_for(self, image: int) -> tuple[Mark, float] | None:
        """With its probability. That of a label which looks wrong was made without it."""
        if not self.fitted or image in self.hidden:
            return None
        return self._suspects.get(image) or self.fitted.guess_for(image)

    def like(self, image: int) -> list[Section]:
        """The image itself, and then the open ones that are most like it."""
        others = (other for other in self.open_images if other != image)
        return [Section([image, *self.nearest(image, others, _MOST_ALIKE)])]

    def nearest(self, image: int, among: Iterable[int], count: int) -> list[int]:
        images = self._embedded(among)
        if not (self.pile and images and image in self.pile.rows):
            return []
        table, rows, shares = self.pile.table, self.pile.rows_of(images), self._shares
        own = table.features(self.pile.rows_of([image]))
        parts = table.map(lambda block: similarities(own, block, shares)[0], int(rows.max()) + 1)
        return [images[place] for place in np.argsort(-np.concatenate(parts)[rows])[:count]]

    def guess_counts(self) -> dict[Mark, int]:
        if not self.fitted:
            return {}
        counts = np.bincount(self.fitted.answers.classes[self._open_rows]).tolist()
        return dict(zip(self.fitted.marks, counts, strict=False))

    def _by_guess(self) -> list[Section]:
        if not self.fitted:
            return []
        confidence, classes = self.fitted.answers.confidence, self.fitted.answers.classes
        return [
            Section(self._ranked(-confidence, classes == number), mark)
            for number, mark in enumerate(self.fitted.marks)
        ]

    @cached_property
    def _open_rows(self) -> Integers:
        assert self.fitted is not None
        catalogue, images = self.catalogue, self.fitted.images
        shut = [-1, *self.marks, *self.hidden, *catalogue.gone, *catalogue.unreadable]
        return np.flatnonzero(np.isin(images, shut, invert=True, kind="table"))

    def _ranked(self, keys: Floats, wanted: np.ndarray) -> list[int]:
        """Open images that have a guess, lowest key first. Both arrays go by row."""
        assert self.fitted is not None
        rows = self._open_rows[wanted[self._open_rows]]
        return list(self.fitted.images[rows[keys[rows].argsort(kind="stable")]].tolist())

    def _embedded(self, images: Iterable[int]) -> list[int]:
        return [image for image in images if image in self.pile.rows] if self.pile else []

    @cached_property
    def _suspects(self) -> dict[int, tuple[Mark, float]]:
        """By id, if they still have the label that the estimate saw."""
        marks = {mark.taught: mark for mark in self.fitted.marks} if self.fitted else {}
        return {
            int(image): (marks[answer], chance)
            for image, label, answer, chance in (self.estimate.suspects if self.estimate else ())
            if self.marks.get(int(image), OPEN).taught == label and answer in marks
            if int(image) >= 0
        }

    @cached_property
    def _shares(self) -> Features:
        assert self.pile is not None
        if self.fitted:
            return self.fitted.shares
        return self.pile.model.prior_shares(self.pile.inherited.features)

    def _compared(self, images: Iterable[int]) -> Columns:
        assert self.pile is not None
        rows = self.pile.rows_of(images)
        return compared(self.pile.table.features(rows), self.pile.thumbnails(rows), self._shares)


def _some(images: list[int], most: int) -> list[int]:
    return [images[place] for place in np.random.default_rng(0).permutation(len(images))[:most]]
