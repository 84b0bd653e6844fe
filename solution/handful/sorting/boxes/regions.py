"""Classifies the boxes that another program found, each as an image of its own."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from handful.core.errors import HandfulError
from handful.sorting.images.crops import Crop
from handful.sorting.images.items import Item, as_handful_error
from handful.sorting.images.labels import plain_label
from handful.sorting.predictor.answers import Prediction, Question
from handful.sorting.students.route import Route
from handful_data.images.rasters import Decoding
from handful_data.terminal import printable_logger
from handful_data.text import counted
from .box import Box, Boxed
from .listed import ListedBox
from .placing import Placed, named, place
from .reading import open_boxes, report_failures

Answered = Mapping[ListedBox, Prediction]

log = printable_logger(__name__)


class Regions:
    """A detector's boxes, in the `images` or else in those beside its file.

    One bad box among thousands is named and gets no answer, and the others go on.

    Attributes:
        file: What the detector wrote.
        images: Those that were found, with their sound boxes.
        crops: An item for each of those boxes.
    """

    def __init__(self, source: Any, images: Sequence[Item], decoding: Decoding) -> None:
        with as_handful_error():
            self.file, known = open_boxes(source, images, with_classes=False)
            self.file = self.file._replace(has_points=False)  # There would be nothing to look at.
            self.images, faults = place(self.file, known, decoding, only_those=bool(images))
        self.crops = {
            listed: crop_of(image.item, box)
            for image in self.images
            for listed, box in image.boxes.items()
        }
        has_boxes = any(image.boxes for image in self.file.images)
        if faults and not (self.crops if has_boxes else self.images):
            raise HandfulError(named(faults))
        for line in named(faults).splitlines():
            log.warning("No answer for %s", line)
        report_failures(self.file)
        seen = {image.item.name for image in self.images}
        others = [item.name for item in images if item.name not in seen]
        if len(others) > sum(bool(image.failure) for image in self.file.images):
            text = "%s has no result for %s, such as %s."
            log.warning(text, self.file.where, counted(len(others), "given image"), others[0])

    @property
    def pile(self) -> list[Item]:
        """The crops that may teach and are counted: not those that their detector doubts."""
        least = self.file.least_confidence
        return [item for listed, item in self.crops.items() if not listed.box.confidence < least]

    def cut_out(self, examples: Sequence[Item]) -> list[Item]:
        """An example that is a whole frame of the detector's stands for its surest box.

        It may be a copy of that frame, under the same name.
        """
        frames, cut = defaultdict[str, list[Placed]](list), list(examples)
        for image in self.images:
            frames[os.path.basename(image.item.name)].append(image)
        for at, example in enumerate(examples):
            for item, _, boxes in frames[os.path.basename(example.name)]:
                sure = [b for b in boxes.values() if not b.confidence < self.file.least_confidence]
                has_best = len(sure) == 1 or (sure and all(b.confidence >= 0 for b in sure))
                if has_best and item.identified().digest == example.identified().digest:
                    cut[at] = crop_of(example, max(sure, key=lambda box: box.confidence))
        if count := sum(new is not old for new, old in zip(cut, examples, strict=True)):
            text = "Learning from the detector's surest box in %d of the %d examples."
            log.warning(text, count, len(examples))
        return cut

    def answered(self, route: Route, question: Question) -> Answered:
        """By the `route` for its `pile`. An unreadable box is absent."""
        pairs = zip(self.crops, route.explain(self.crops.values(), question), strict=True)
        return {listed: answer for listed, answer in pairs if answer.error is None}

    def classified(self, answers: Answered) -> list[Boxed]:
        """Each image, with those of its boxes that have an answer."""
        return [
            Boxed(item, size, [with_answer(b, answers[k]) for k, b in own.items() if k in answers])
            for item, size, own in self.images
        ]


def with_answer(box: Box, answer: Prediction) -> Box:
    return replace(box, label=answer.label, confidence=answer.confidence)


def crop_of(item: Item, box: Box) -> Item:
    """For a box that lies within the image."""
    x, y = int(box.x + min(box.width / 2, 0.5)), int(box.y + min(box.height / 2, 0.5))
    right, bottom = round(box.x + box.width), round(box.y + box.height)
    return item.cropped(Crop(x, y, max(1, right - x), max(1, bottom - y)))


def labelled_crops(frames: Sequence[Boxed]) -> list[tuple[Item, Any]]:
    """Each box that has a class, as an example of it."""
    boxes = [(item, box) for item, _, own in frames for box in own]
    if point := next((item for item, box in boxes if box.is_point), None):
        raise HandfulError(
            f"{point.name} has a point, and only a box can be cut out as an example."
        )
    pairs = [(crop_of(x, box), plain_label(box.label)) for x, box in boxes if box.label is not None]
    if not pairs:
        raise HandfulError("No box has a class, so none can be an example.")
    if left := len(boxes) - len(pairs):
        log.warning("Left out of the examples, having no class: %s.", counted(left, "box", "boxes"))
    return pairs
