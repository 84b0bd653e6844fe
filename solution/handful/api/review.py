"""The public `Review`: a whole pile's answers, with its counts, sorted folders and report."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from handful_ingestion.data.files import Folder

from ..core.arrays import Floats, Integers
from ..core.choices import Mode
from ..core.errors import HandfulError
from ..inputs.images import Picture, decoded_as, file_picture
from ..pile.acceptance import accepted_at, chances
from ..pile.shares import Count as Count
from ..pile.shares import count_classes
from ..pile.sorted_folders import DOUBTFUL, UNKNOWN, check_destination, folder_names, sort_files
from ..reports.gallery import MARK, Shown, gallery_page
from .answers import Answerer, Group, Prediction, Question
from .loading import AnyPath
from .locks import locked
from .outputs import replacing

_NEAREST_SHOWN = 3
_LEAST_FAMILIARITY = 0.01  # Probabilities compare classes, and say nothing of an image of none.


class Review:
    """The answers for a whole pile. `Predictor.review` makes one.

    Attributes:
        predictions: A `Prediction` for each image, in order. An example has its own label.
        accepted: For each image, whether its answer can be accepted unseen.
    """

    def __init__(
        self,
        answerer: Answerer,
        images: Iterable[Picture],
        question: Question,
        accept: float | None,
    ) -> None:
        if accept is not None and not (isinstance(accept, Real) and 0 < accept < 1):
            raise HandfulError(f"accept is a share between 0 and 1, such as 0.95, not {accept!r}.")
        answerer.check(question)
        can_judge = answerer.has_examples and "independent" in answerer.model.winners
        if accept is not None and not can_judge:
            raise HandfulError("Names alone cannot say what is to be trusted. Label some examples.")
        if can_judge:
            question = question._replace(nearest=max(question.nearest, _NEAREST_SHOWN))
        self._answerer, self._accept = answerer, accept
        self._pictures: list[Picture] = []
        self.predictions: list[Prediction] = []
        self._classes = {label: n for n, label in enumerate(answerer.classes.tolist())}
        self._alone: Floats | None = None
        self._together: Floats | None = None
        if can_judge:
            self._alone, self._together = self._answer_both_ways(images, question)
        else:
            for group in self._groups(images):
                self._answer(group, question)
        self.accepted = self._accepted()

    def __repr__(self) -> str:
        return f"<Review: {self.summary}>"

    @property
    def summary(self) -> str:
        """How many answers are accepted, and how many are left to check."""
        unreadable = sum(p.error is not None for p in self.predictions)
        readable, accepted = len(self.predictions) - unreadable, int(self.accepted.sum())
        how = f"can be accepted unseen, with about {100 * (self._accept or 0):g}% of them right"
        how = how if self._accept else "are likelier right than wrong"
        left = readable - accepted
        text = f"{accepted:,} of {readable:,} answers {how}. {left:,} are left to check."
        return text + f" Unreadable: {unreadable:,}." * bool(unreadable)

    @property
    def counts(self) -> Mapping[Any, Count]:
        """Each class's `Count`, among the readable images that were not called unknown.

        Raises:
            HandfulError: The classes have names but no examples.
        """
        if self._alone is None or self._together is None:
            raise HandfulError("Names alone cannot give corrected counts. Label some examples.")
        guessed = self._guessed()
        examples = [self._classes[p.label] for p in self.predictions if p.is_example]
        labelled = np.bincount(np.array(examples, int), minlength=len(self._classes))
        counts = count_classes(self._alone[guessed], self._together[guessed], labelled)
        return dict(zip(self._classes, counts, strict=True))

    def sort_into(self, folder: AnyPath, *, link: bool = False) -> None:
        """Copy the images into a subfolder for each class. Originals are never changed.

        Answers that are not accepted go to `_doubtful/<class>/`, and unknown images to `_unknown/`.
        Sorting again moves the copies whose answer has changed.

        Args:
            folder: It may hold other files, which are left alone.
            link: Make symbolic links instead of copies.

        Raises:
            HandfulError: An image is no file or lies within `folder`, or that cannot be written.
        """
        into, names = Path(folder), folder_names(self._answerer.classes.tolist())
        placed = [
            (one.picture, f"{DOUBTFUL}/" * (not one.is_accepted) + names[one.label])
            if one.label is not None
            else (one.picture, UNKNOWN)
            for one in self._shown()
        ]
        sort_into(into, placed, link)

    def save_report(self, path: AnyPath) -> None:
        """Write one HTML page with the counts, the doubtful images and a gallery for each class.

        Raises:
            HandfulError: `path` holds another file, or cannot be written.
        """
        with replacing(Path(path), MARK, "one of our reports") as page:
            page.write_text(self._page(), "utf-8", "backslashreplace")

    def _page(self) -> str:
        support = self._answerer.support
        rows = {name: row for row, name in enumerate(support.names)}

        def example(name: str) -> tuple[Picture, Any]:
            picture = replace(file_picture(Folder(Path()), name), decoding=support.decoding)
            if not Folder(Path()).has(name) and support.thumbnails is not None:
                small = Image.fromarray(support.thumbnails[rows[name]])
                picture = Picture(os.fspath(name), lambda *_: small)
            return picture, support.labels[rows[name]]

        errors = [p.error for p in self.predictions if p.error is not None]
        counts = None if self._alone is None else self.counts
        return gallery_page(self.summary, self._shown(), counts, errors, example)

    def _shown(self) -> list[Shown]:
        pictures = decoded_as(self._answerer.support.decoding, self._pictures)
        return [
            Shown(
                picture,
                p.label if p.label in self._classes else None,
                p.confidence,
                sure,
                p.nearest,
            )
            for picture, p, sure in zip(
                pictures, self.predictions, self.accepted.tolist(), strict=True
            )
            if p.error is None
        ]

    def _groups(self, images: Iterable[Picture]) -> Iterator[Group]:
        def noted(picture: Picture) -> Picture:
            self._pictures.append(picture)
            return picture

        return self._answerer.groups(map(noted, images), together=True)

    def _answer(self, group: Group, question: Question) -> Floats:
        """Add the group's predictions, and return their probabilities."""
        label_of, answers = self._answerer.label_of, self._answerer.predictions(group, question)
        own = [
            replace(answer, label=label_of[image.key], confidence=1.0)
            if answer.is_example
            else answer
            for image, answer in zip(group.images, answers, strict=True)
        ]
        self.predictions += own
        return np.array([answer.probabilities for answer in own])

    def _answer_both_ways(
        self, images: Iterable[Picture], question: Question
    ) -> tuple[Floats, Floats]:
        """Each image's probabilities when judged alone, and when judged with the others."""
        answerer, nothing = self._answerer, np.zeros((0, len(self._classes)))
        modes: dict[Mode, list[Floats]] = {"independent": [nothing], answerer.together: [nothing]}
        for group in self._groups(images):
            answered = self._answer(group, question)
            readable = [image.error is None for image in group.images]
            for mode, parts in modes.items():
                parts.append(answered.copy())
                if mode != answerer.mode and group.features:
                    parts[-1][readable] = answerer.probabilities(group.features, mode)
        return np.concatenate(modes["independent"]), np.concatenate(modes[answerer.together])

    def _guessed(self) -> Integers:
        """The places of the images that were given a class by the model."""
        return np.flatnonzero(
            [p.label in self._classes and not p.is_example for p in self.predictions]
        )

    def _accepted(self) -> NDArray[np.bool_]:
        accepted, guessed = (
            np.array([p.is_example for p in self.predictions], bool),
            self._guessed(),
        )
        answers = [self.predictions[place] for place in guessed]
        confidence = np.array([p.confidence for p in answers])
        if self._alone is None:
            accepted[guessed] = confidence >= 0.5
            return accepted
        # Only `independent` mode's probabilities are calibrated on the examples.
        chance = chances(
            self._alone[guessed], np.array([self._classes[p.label] for p in answers], int)
        )
        if self._accept is None:
            accepted[guessed] = np.maximum(confidence, chance) >= 0.5
        else:
            chance *= np.array([p.familiarity >= _LEAST_FAMILIARITY for p in answers], bool)
            accepted[guessed] = accepted_at(self._accept, chance)
        return accepted


def sort_into(folder: Path, placed: Sequence[tuple[Picture, str]], link: bool) -> None:
    """Put each picture into the subfolder that is named beside it."""
    check_destination(folder, (picture.name for picture, _ in placed))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder):
            sort_files(folder, placed, link)
    except OSError as error:
        raise HandfulError(f"Cannot sort into {folder}: {error.strerror or error}.") from error
