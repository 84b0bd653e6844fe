"""The public `Review`: a whole pile's answers, with its counts, sorted folders and report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from handful.core.arrays import Floats
from handful.core.errors import HandfulError
from handful.training.runs.progress import progress_bar
from handful_data.files import Folder
from .features.embedding import Embedded
from .images.items import Item, decoded_as, file_item
from .images.labels import NO_CLASS
from .outputs import replacing
from .pile.acceptance import accepted_at, chances
from .pile.shares import Count as Count
from .pile.shares import count_classes
from .pile.sorted_folders import sort_into
from .predictor.answers import Answerer, Prediction, Question
from .predictor.loading import AnyPath
from .reports.gallery import MARK, Shown, gallery_page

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
        items: Sequence[Item],
        question: Question,
        accept: float | None,
        verbose: bool = False,
    ) -> None:
        if accept is not None and not (isinstance(accept, Real) and 0 < accept < 1):
            raise HandfulError(f"accept is a share between 0 and 1, such as 0.95, not {accept!r}.")
        answerer.check(question)
        if accept is not None and not answerer.has_examples:
            raise HandfulError("Names alone cannot say what is to be trusted. Label some examples.")
        ways: list[Answerer] = []
        if answerer.has_examples:
            question = question._replace(nearest=max(question.nearest, _NEAREST_SHOWN))
            ways = [answerer.untaught(), answerer.taught_by(items, verbose)]
            answerer = ways[1] if answerer.mode == "joint" else answerer
        self._answerer, self._accept, self._items = answerer, accept, items
        self._classes = {label: n for n, label in enumerate(answerer.classes.tolist())}
        self.predictions: list[Prediction] = []
        parts: list[list[Floats]] = [[np.zeros((0, len(self._classes)))] for _ in ways]
        for chunk in answerer.embed(progress_bar(items, len(items), verbose), *ways):
            self._add(chunk, question)
            for way, own in zip(ways, parts, strict=True) if chunk.features else ():
                own.append(way.answer(chunk.features).probabilities)
        readable = [p for p in self.predictions if p.error is None]
        self._ways = [np.concatenate(own)[list(map(self._is_guess, readable))] for own in parts]
        """The guesses' probabilities from the examples alone, and with this pile's help."""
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
        if not self._ways:
            raise HandfulError("Names alone cannot give corrected counts. Label some examples.")
        examples = [self._classes[p.label] for p in self.predictions if p.is_example]
        labelled = np.bincount(np.array(examples, int), minlength=len(self._classes))
        counts = count_classes(self._ways[0], self._ways[1], labelled)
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
        answers = [(x.item, x.label, x.is_accepted or x.label is None) for x in self._shown()]
        sort_into(Path(folder), answers, self._classes, link)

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

        def example(name: str) -> tuple[Item, Any]:
            item = replace(file_item(Folder(Path()), name), decoding=support.decoding)
            if not Folder(Path()).has(name):
                item = Item(name, pixels=Image.fromarray(support.thumbnails[rows[name]]))
            return item, support.labels[rows[name]]

        errors = [p.error for p in self.predictions if p.error is not None]
        counts = self.counts if self._ways else None
        return gallery_page(self.summary, self._shown(), counts, errors, example)

    def _shown(self) -> list[Shown]:
        classes = self._classes.keys() - [NO_CLASS] * self._answerer.has_no_class
        items = decoded_as(self._answerer.support.decoding, self._items)
        return [
            Shown(item, p.label if p.label in classes else None, p.confidence, sure, p.nearest)
            for item, p, sure in zip(items, self.predictions, self.accepted.tolist(), strict=True)
            if p.error is None
        ]

    def _add(self, chunk: Embedded, question: Question) -> None:
        label_of, answers = self._answerer.label_of, self._answerer.predictions(chunk, question)
        self.predictions += (
            replace(answer, label=label_of[key], confidence=1.0)
            if (key := image.key_in(label_of))
            else answer
            for image, answer in zip(chunk.images, answers, strict=True)
        )

    def _is_guess(self, answer: Prediction) -> bool:
        return answer.label in self._classes and not answer.is_example

    def _accepted(self) -> NDArray[np.bool_]:
        accepted = np.array([p.is_example for p in self.predictions], bool)
        guessed = np.flatnonzero(list(map(self._is_guess, self.predictions)))
        answers = [self.predictions[place] for place in guessed]
        if self._accept is None:
            accepted[guessed] = [p.confidence >= 0.5 for p in answers]
        else:  # A pile can lead the classifier astray, so the examples alone must agree.
            given = np.array([self._classes[p.label] for p in answers], int)
            chance = chances(self._ways[0], given)
            chance *= np.array([p.familiarity >= _LEAST_FAMILIARITY for p in answers], bool)
            accepted[guessed] = accepted_at(self._accept, chance)
        return accepted
