"""The lists of images that a person can work through."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from ..core.arrays import Floats, Integers
from ..pile.groups import look_alike_groups
from ..pile.selection import Images, choose
from .assistant import Answers
from .catalogue import Catalogue
from .embedded import EmbeddedPile
from .table import NONE, Mark

ViewName = Literal[
    "groups",
    "next",
    "guesses",
    "guessed",
    "marked",
    "doubtful",
    "unfamiliar",
    "suspects",
    "like",
    "all",
    "unreadable",
    "spot",
]

ENOUGH_TO_GROUP = 128
_MOST_COMPARED, _MOST_COVERING = 1200, 400  # Choosing costs the square of their number.
_A_GROUP, _SUGGESTIONS, _GUESSES_A_CLASS, _MOST_ALIKE = 30, 40, 60, 500
_DOUBT, _UNFAMILIAR_SHARE, _SURE_OF_MISTAKE = 0.5, 0.1, 0.6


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
    answers: Answers | None
    hidden: Collection[int]
    """Open images whose guesses must not be shown."""

    def __post_init__(self) -> None:
        self.pile = self.answers.pile if self.answers else self.pile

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
        found = look_alike_groups(self._compared(images).vectors)
        return [Section([images[place] for place in group[:_A_GROUP]]) for group in found]

    def next(self) -> list[Section]:
        images, doubt = _some(self._embedded(self.open_images), _MOST_COMPARED), {}
        if self.answers:
            guesses, quarter = self.answers.guesses, _MOST_COMPARED // 4
            odd = (self._ranked(own)[:quarter] for own in (-guesses.doubt, guesses.typicality))
            images = list(dict.fromkeys([*next(odd), *next(odd), *images]))[:_MOST_COMPARED]
            doubt = dict(zip(self.answers.images.tolist(), guesses.doubt.tolist(), strict=True))
        if not images:
            return []
        covering = self._compared(_some(self._embedded(self.marks), _MOST_COVERING))
        doubts, ways = np.array([doubt.get(i, 1.0) for i in images]), len(set(self.marks.values()))
        chosen = choose(self._compared(images), covering, doubts, _SUGGESTIONS, ways)
        return [Section([images[place] for place in chosen])]

    def guessed(self, mark: Mark) -> list[Section]:
        return [section for section in self._by_guess() if section.guess == mark]

    def guesses(self) -> list[Section]:
        sections = sorted(self._by_guess(), key=lambda section: section.guess == NONE)
        return [Section(images[:_GUESSES_A_CLASS], guess) for images, guess in sections]

    def doubtful(self) -> list[Section]:
        if not self.answers:
            return []
        doubt = self.answers.guesses.doubt
        return [Section(self._ranked(-doubt, doubt > _DOUBT))]

    def unfamiliar(self) -> list[Section]:
        if not self.answers:
            return []
        count = max(_SUGGESTIONS, round(_UNFAMILIAR_SHARE * len(self.open_images)))
        return [Section(self._ranked(self.answers.guesses.typicality)[:count])]

    def suspects(self) -> list[Section]:
        if not self.answers:
            return []
        guesses, images = self.answers.guesses, self.answers.images
        odd = (guesses.agreement < guesses.confidence) & (guesses.confidence > _SURE_OF_MISTAKE)
        rows = np.flatnonzero(odd & np.isin(images, list(self.marks)) & (images >= 0))
        return [Section(images[rows[guesses.agreement[rows].argsort()]].tolist())]

    def like(self, image: int) -> list[Section]:
        """The image itself, and then the open ones that are most like it."""
        others = (other for other in self.open_images if other != image)
        return [Section([image, *self.nearest(image, others, _MOST_ALIKE)])]

    def nearest(self, image: int, among: Iterable[int], count: int) -> list[int]:
        images = self._embedded(among)
        if not (self.pile and images and image in self.pile.rows):
            return []
        table, rows = self.pile.table, self.pile.rows_of(images)
        vector = table.vectors(self.pile.rows_of([image])) * self._shares
        similarities = table.times(vector.T, int(rows.max()) + 1)[rows, 0]
        return [images[place] for place in np.argsort(-similarities)[:count]]

    def guess_counts(self) -> dict[Mark, int]:
        if not self.answers:
            return {}
        counts = np.bincount(self.answers.guesses.classes[self._open_rows]).tolist()
        return dict(zip(self.answers.marks, counts, strict=False))

    def _by_guess(self) -> list[Section]:
        if not self.answers:
            return []
        guesses = self.answers.guesses
        return [
            Section(self._ranked(-guesses.confidence, guesses.classes == number), mark)
            for number, mark in enumerate(self.answers.marks)
        ]

    @cached_property
    def _open_rows(self) -> Integers:
        assert self.answers is not None
        catalogue, images = self.catalogue, self.answers.images
        shut = [-1, *self.marks, *self.hidden, *catalogue.gone, *catalogue.unreadable]
        return np.flatnonzero(np.isin(images, shut, invert=True, kind="table"))

    def _ranked(self, keys: Floats, wanted: np.ndarray | None = None) -> list[int]:
        """Open images that have a guess, lowest key first. Both arrays go by row."""
        assert self.answers is not None
        rows = self._open_rows if wanted is None else self._open_rows[wanted[self._open_rows]]
        return list(self.answers.images[rows[keys[rows].argsort(kind="stable")]].tolist())

    def _embedded(self, images: Iterable[int]) -> list[int]:
        return [image for image in images if image in self.pile.rows] if self.pile else []

    @cached_property
    def _shares(self) -> Floats:
        assert self.pile is not None
        return self.answers.guesses.shares if self.answers else self.pile.prior_shares()

    def _compared(self, images: Iterable[int]) -> Images:
        assert self.pile is not None
        rows = self.pile.rows_of(images)
        vectors = self.pile.table.vectors(rows) * np.sqrt(self._shares)
        return Images(vectors, self.pile.thumbnails(rows))


def _some(images: list[int], most: int) -> list[int]:
    return [images[place] for place in np.random.default_rng(0).permutation(len(images))[:most]]
