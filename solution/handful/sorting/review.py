"""The public `Review`: a whole pile's answers, with its counts, sorted folders and report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from handful.core.errors import HandfulError
from handful_data.files import Folder
from .cluster.means import HERE, Means
from .images.items import Item, decoded_as, file_item
from .images.labels import NO_CLASS
from .outputs import replacing
from .pile.shares import Count as Count
from .pile.sorted_folders import sort_into
from .pile.verdict import PRECISION, Demands, Verdict
from .predictor.answerer import Answerer
from .predictor.answers import Answers, Prediction, Question
from .predictor.heat import heat_map, painted
from .predictor.loading import AnyPath
from .reports.estimate import describe_verdict
from .reports.gallery import MARK, Shown, count_table, gallery_page
from .students.route import route_for

_NEAREST_SHOWN = 3


class Review:
    """The answers for a whole pile. `Predictor.review` makes one.

    Attributes:
        predictions: A `Prediction` for each image, in order.
        accepted: For each image, whether it is an example or its answer can be accepted unseen.
        estimate: The `Estimate` for this pile, from its audit if it has one. Its `warnings` say
            what is wrong with the pile too.
        more_checks: After an audit, about how many more would let many more answers be accepted.
            None if they would not.
    """

    def __init__(
        self,
        answerer: Answerer,
        items: Sequence[Item],
        question: Question,
        accept: float | None = None,
        may_miss: Mapping[Any, float] | None = None,
        means: Means = HERE,
        agreement: float | None = None,
    ) -> None:
        answerer, question = answerer.asked(question)
        rejecting = question.unknown, question.min_familiarity or 0.0
        demands = Demands(PRECISION if accept is None else accept, may_miss or {}, *rejecting)
        demands.check(answerer.classes.tolist())
        if answerer.has_examples:
            question = question._replace(nearest=max(question.nearest, _NEAREST_SHOWN))
        elif accept is not None or may_miss:
            raise HandfulError("Names alone cannot say what is to be trusted. Label some examples.")
        self._route = route_for(answerer, items, question, means, agreement)
        self._answerer = answerer = self._route.answerer
        self._items, self._classes = items, answerer.classes.tolist()
        self.predictions: list[Prediction] = []
        alone, keys = answerer.untaught(), list[str]()
        parts = list[Answers](), list[Answers]()
        for chunk in self._route.embed(items):
            own = answerer.answer(chunk.features) if chunk.features else None
            self.predictions += answerer.predictions(chunk, question, own)
            keys += (image.key_in(answerer.label_of) or image.digest for image in chunk.readable)
            if own:
                parts[0].append(own)
                parts[1].append(own if alone is answerer else alone.answer(chunk.features))
        answers, others = (Answers.joined(own, len(self._classes)) for own in parts)
        self._verdict = Verdict(answerer, keys, answers, others, demands)
        self.estimate, more = self._verdict.estimate, self._verdict.more_checks
        self.more_checks = more[0] if more else None
        self.accepted = np.array([p.error is None for p in self.predictions], bool)
        self.accepted[self.accepted.copy()] = self._verdict.accepted

    def __repr__(self) -> str:
        return f"<Review: {self.summary}>"

    @property
    def summary(self) -> str:
        """Any warnings, and then how many answers are accepted and what that rests on."""
        return "\n".join([*self.estimate.warnings, self._findings])

    @property
    def _findings(self) -> str:
        return describe_verdict(self._verdict, sum(p.error is not None for p in self.predictions))

    @property
    def counts(self) -> Mapping[Any, Count]:
        """The `Count` of each class among the readable images, and of those called unknown.

        Raises:
            HandfulError: The classes have names but no examples.
        """
        if not self._answerer.has_examples:
            raise HandfulError("Names alone cannot give corrected counts. Label some examples.")
        return self._verdict.counts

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
        counts = count_table(self.counts, self.estimate) if self._answerer.has_examples else None
        return gallery_page(self.summary, self._shown(), counts, errors, example)

    def _shown(self) -> list[Shown]:
        classes = set(self._classes).difference([NO_CLASS] * self._answerer.has_no_class)
        items = decoded_as(self._answerer.support.decoding, self._items)
        heat = cache(partial(heat_map, self._answerer))

        def mapped(item: Item, side: int) -> bytes:
            return painted(item, heat(item), side)

        picture = mapped if self._answerer.support.close else None
        return [
            Shown(
                item,
                p.label if p.label in classes else None,
                p.confidence,
                sure,
                p.nearest,
                p.novelty,
                picture,
            )
            for item, p, sure in zip(items, self.predictions, self.accepted.tolist(), strict=True)
            if p.error is None
        ]
