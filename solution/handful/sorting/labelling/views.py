"""The lists of images that a person can work through."""

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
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
from handful.sorting.predictor.answerer import similarities
from handful.sorting.predictor.answers import Answers
from .guessing.embedded import EmbeddedPile
from .guessing.guesses import Guesses
from .project.catalogue import Catalogue
from .project.labels import Labels
from .project.marks import NONE, NOTHING, OPEN, Mark, Said

ViewName = (
    Literal["groups", "next", "guesses", "doubtful", "unfamiliar", "suspects", "all", "unreadable"]
    | Literal["guessed", "marked", "like", "spot", "elsewhere"]
)
ENOUGH_TO_GROUP = 128
_MOST_COMPARED, _MOST_COVERING = 1200, 400  # Choosing costs the square of their number.
_A_GROUP, _SUGGESTIONS, _GUESSES_A_CLASS, _MOST_ALIKE = 30, 40, 60, 500


class Section(NamedTuple):
    """Some images, in order."""

    images: list[int]
    guess: Mark | None = None
    """What they are all guessed to be, if they are listed surest first."""
    mark: Mark | None = None
    """What they are all labelled, if they are listed by class."""


@dataclass
class Views:
    """The lists for one moment. A method named as a view gives its sections.

    They hold only the catalogue's `listed` images, and only the first of any copies.
    """

    catalogue: Catalogue
    labels: Labels
    pile: EmbeddedPile | None
    fitted: Guesses | None
    estimate: Estimate | None
    hidden: Collection[int]
    """Open images whose guesses must not be shown."""

    def __post_init__(self) -> None:
        self.pile = self.fitted.pile if self.fitted else self.pile
        self.said: Mapping[int, Said] = self.labels.rows.said
        self.marks: Mapping[int, Mark] = self.labels.marks
        """Both with the copies of the images that have rows."""
        self._shown, self._copies = self.catalogue.listed(), dict[int, int]()
        self._repeats: set[int] = set()
        if groups := self.catalogue.copies():
            self._join_copies(groups)

    @cached_property
    def open_images(self) -> list[int]:
        return sorted(self._shown.difference(self.marks, self.hidden))

    @cached_property
    def marks_here(self) -> Mapping[int, Mark]:
        if self._shown.issuperset(self.marks):
            return self.marks
        return {image: mark for image, mark in self.marks.items() if image in self._shown}

    def copies_of(self, image: int) -> int:
        """How many other files of the pile have its bytes."""
        return self._copies.get(image, 0)

    def all(self) -> list[Section]:
        return [Section(sorted(self._shown))]

    def elsewhere(self) -> list[Section]:
        """The labelled images of other piles. In each class, those that look wrong come first."""
        usable, listed = self.catalogue.usable(), self.catalogue.listed()
        classes = *(Mark(own.name) for own in self.labels.classes), NONE
        found = {mark: list[int]() for mark in classes}
        others = usable - listed if len(usable) > len(listed) else ()
        for image, mark in self.labels.marks.items() if others else ():
            if image in others and mark in found:
                found[mark].append(image)
        return [
            Section(sorted(images, key=self.is_suspect)[::-1], mark=mark)
            for mark, images in found.items()
        ]

    def unreadable(self) -> list[Section]:
        return [Section(sorted(self.catalogue.unreadable.keys() - self.catalogue.gone))]

    def marked(self, mark: Mark) -> list[Section]:
        """The latest first."""
        return [Section([image for image, own in self.marks_here.items() if own == mark][::-1])]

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
        return [Section(images[:_GUESSES_A_CLASS], guess) for images, guess, _ in sections]

    def doubtful(self) -> list[Section]:
        own = self.fitted and self.fitted.answers
        return [Section(self._ranked(-own.doubt, own.is_doubtful))] if own else []

    def unfamiliar(self) -> list[Section]:
        own = self.fitted and self.fitted.answers
        return [Section(self._ranked(own.familiarity, own.is_unfamiliar))] if own else []

    def suspects(self) -> list[Section]:
        return [Section([image for image in self._suspects if image in self._shown])]

    def is_suspect(self, image: int) -> bool:
        return image in self._suspects

    def is_accepted(self, image: int) -> bool:
        """Whether it is open, and its guess can be accepted unseen."""
        if not (self.fitted and self.guess_for(image)) or image in self.marks:
            return False
        return bool(self.fitted.accepted[self.fitted.pile.rows[image]])

    def guess_for(self, image: int) -> tuple[Mark, float] | None:
        """With its probability. That of a label which looks wrong was made without it."""
        if not self.fitted or image in self.hidden:
            return None
        guess = self._suspects.get(image) or self.fitted.guess_for(image)
        return guess if guess and guess[0] not in self.said.get(image, NOTHING).rejected else None

    def like(self, images: Sequence[int]) -> list[Section]:
        """The images themselves, and then the open ones that are most like them."""
        asked = dict.fromkeys(images)
        others = (other for other in self.open_images if other not in asked)
        return [Section([*asked, *self.nearest(images, others, _MOST_ALIKE)])]

    def nearest(self, to: Iterable[int], among: Iterable[int], count: int) -> list[int]:
        images, subjects = self._embedded(among), self._embedded(to)
        if not (self.pile and images and subjects):
            return []
        table, rows, shares = self.pile.table, self.pile.rows_of(images), self._shares
        features = table.features(self.pile.rows_of(subjects))
        own = {name: part.mean(axis=0, keepdims=True) for name, part in features.items()}
        parts = table.map(lambda block: similarities(own, block, shares)[0], int(rows.max()) + 1)
        return [images[place] for place in np.argsort(-np.concatenate(parts)[rows])[:count]]

    def guess_counts(self) -> dict[Mark, int]:
        if not self.fitted:
            return {}
        counts = np.bincount(self.fitted.answers.classes[self._guessed_rows]).tolist()
        return dict(zip(self.fitted.marks, counts, strict=False))

    def _by_guess(self) -> list[Section]:
        if not self.fitted:
            return []
        confidence, classes = self.fitted.answers.confidence, np.full(len(self.fitted.images), -1)
        classes[self._guessed_rows] = self.fitted.answers.classes[self._guessed_rows]
        return [
            Section(self._ranked(-confidence, classes == number), mark)
            for number, mark in enumerate(self.fitted.marks)
        ]

    @cached_property
    def _open_rows(self) -> Integers:
        assert self.fitted is not None
        is_open = self.catalogue.is_listed().copy()
        others = itertools.chain(self.marks, self.hidden, self._repeats)
        is_open[np.fromiter(others, int).clip(-1, len(is_open) - 1)] = False
        return np.flatnonzero(is_open[self.fitted.images])

    @cached_property
    def _guessed_rows(self) -> Integers:
        """Less those whose guess has been ruled out since it was made."""
        assert self.fitted is not None
        stale = [i for i, own in self.said.items() if own.rejected and not self.guess_for(i)]
        return self._open_rows[np.isin(self.fitted.images[self._open_rows], stale, invert=True)]

    def _join_copies(self, groups: Iterable[Sequence[int]]) -> None:
        said, listed, repeats = dict[int, Said](), self._shown, self._repeats
        for group in groups:
            if spoken := [image for image in group if image in self.said]:
                said |= {image: self.said[spoken[-1]] for image in group if image not in spoken}
            here = sorted(
                filter(listed.__contains__, group), key=lambda i: i not in self.catalogue.pile
            )
            self._copies |= dict.fromkeys(here, len(here) - 1)
            mark_of = {image: said.get(image, self.said.get(image, NOTHING)).mark for image in here}
            # Copies whose rows disagree are all shown, so that the mistake can be seen.
            repeats.update(image for image in here[1:] if mark_of[image] == mark_of[here[0]])
        self._shown = listed - repeats
        self.said = {**said, **self.said}
        self.marks = {image: own.mark for image, own in self.said.items() if own.mark != OPEN}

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
            for said in [self.said.get(int(image), NOTHING)]
            if not said.is_confirmed and marks[answer] not in said.rejected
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
