"""What a student is to learn: a teacher's answers on a sample of a pile, and its examples."""

import itertools
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from handful.core.arrays import Floats, Pixels
from handful.core.deadline import Deadline
from handful.core.errors import HandfulError
from handful.methods.ensemble.image_sets import Features, ImageSets
from handful.methods.validation.folds import NEVER, TUNING_FOLDS, FoldedTask, taking_turns
from handful.sorting.cluster.means import Means
from handful.sorting.images.items import Item, decoded_as
from handful.sorting.images.reading import in_chunks, read_item
from handful.sorting.predictor.answerer import Answerer, similarities
from handful.sorting.predictor.sources import sources_of
from handful.sorting.predictor.support import Lesson, PileSample, Support
from handful.sorting.predictor.teaching import MOST_FITTED, identified, in_order, sample_of

CHOOSING, TESTING, EXAMPLES = HELD_OUT = 0, 1, 2
"""The folds that no student trains on. One chooses among the students, and one tests the choice."""
_HELD_OUT_EVERY = 8
_MOST_SIDE = 128  # A student sees fewer pixels still, and large files then decode faster.
_FEWEST_IMAGES, _FEWEST_A_CLASS = 40, 4
_LEAST_PROBABILITY = 1e-9

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Syllabus:
    """A student's support set, but for its features, and the images that are to give those."""

    support: Support
    pile: PileSample
    items: Sequence[Item]
    """Of the examples, and then of the pile."""

    @classmethod
    def of(
        cls, teacher: Answerer, pile: Sequence[Item], means: Means, end: Deadline | None
    ) -> "Syllabus":
        """From as much of the pile as can teach, or as the teacher answers by the `end`."""
        pile, most = (
            list(identified(pile, means.progress.shown)),
            max(teacher.room, MOST_FITTED // 2),
        )
        waiting = {item.digest: item for item in in_order(pile, teacher.label_of, most)}
        least = max(_FEWEST_IMAGES, _FEWEST_A_CLASS * len(teacher.classes))
        _check_count(len(waiting), least, "the pile has")
        means.progress.expect(min(most, len(waiting)), "Asking the teacher")
        read = teacher.sample(waiting.values(), most, means, end)
        means.progress.close()
        sample = sample_of(teacher.support, read.keys, read.features, read.thumbnails)
        cause = "the time limit let the teacher answer" if end and end.passed else "the pile has"
        _check_count(len(sample.keys) if sample else 0, least, cause)
        if sample is None or not waiting.keys() >= set(read.keys):
            raise HandfulError("The pile changed while it was read.")
        teacher = teacher.knowing(read).for_pile([waiting[key] for key in read.keys])
        return cls._taught(teacher, sample, [waiting[key] for key in sample.keys], pile)

    @classmethod
    def _taught(
        cls, teacher: Answerer, sample: PileSample, items: Sequence[Item], pile: Sequence[Item]
    ) -> "Syllabus":
        classifier, own = teacher.classifier, teacher.support.only(teacher.support.rows_in_use)
        logits = np.log(teacher.answer(sample.features).probabilities + _LEAST_PROBABILITY)
        sources, folds = sources_of(own, pile), classifier.dealt(TUNING_FOLDS).copy()
        stand_ins = _stand_ins(teacher, own, sample.features, logits, sources)
        folds[list(stand_ins)] = NEVER  # The teacher chose them, so they cannot test anything.
        without = classifier.logits_without(folds, ImageSets.whole(sample.features))
        lesson = np.stack([logits, *(without.get(fold, logits) for fold in range(TUNING_FOLDS))])
        sources |= {row: items[place] for row, place in stand_ins.items()}
        rows = sorted(sources)
        rows = [rows[at] for at in taking_turns(classifier.columns[0, rows])]
        support = replace(
            own.only(rows),
            side=min(own.side, _MOST_SIDE),
            folds={own.keys[row]: int(folds[row]) for row in rows},
            drawn={} if stand_ins else own.drawn,
            class_names=None,
            close=None,
        )
        rest = np.setdiff1d(np.arange(len(items)), list(stand_ins.values()))
        taught = Lesson(teacher.classes.tolist(), lesson[:, rest].astype(np.float32))
        unlabelled = PileSample([sample.keys[place] for place in rest], {}, lesson=taught)
        return cls(
            support, unlabelled, [*map(sources.__getitem__, rows), *(items[at] for at in rest)]
        )

    @property
    def logits(self) -> Floats:
        """The teacher's, for the pile."""
        assert self.pile.lesson is not None
        return np.asarray(self.pile.lesson.logits[0])

    def task(self) -> FoldedTask:
        """With the teacher's labels for the pile."""
        classes, examples = sorted(self.support.classes), len(self.support.keys)
        labels = np.append(
            np.searchsorted(classes, self.support.labels), self.logits.argmax(axis=1)
        )
        turns = np.arange(len(self.pile.keys)) % _HELD_OUT_EVERY
        folds = np.append([EXAMPLES] * examples, np.where(turns <= TESTING, turns, NEVER))
        names, digests = [item.name for item in self.items], [*self.support.keys, *self.pile.keys]
        size = len(names), (examples, len(self.pile.keys))
        return FoldedTask(names, classes, labels, [None] * len(names), folds, *size, digests)

    def pixels(self) -> Pixels:
        side, rows = self.support.side, []
        chunks = in_chunks(
            partial(read_item, side=side), decoded_as(self.support.decoding, self.items)
        )
        for seen, views in itertools.chain.from_iterable(chunks):
            if not views:
                raise HandfulError(f"{seen.error}.")
            rows.append(views[side])
        return np.stack(rows)

    def learnt(self, features: Features, places: np.ndarray) -> Support:
        """With a student's features of all the images, of which only some of the pile's teach."""
        examples, lesson = len(self.support.keys), self.pile.lesson
        assert lesson is not None
        pile = PileSample(
            [self.pile.keys[place] for place in places],
            {name: own[examples + places] for name, own in features.items()},
            lesson=replace(lesson, logits=lesson.logits[:, places]),
        )
        own = {name: rows[:examples] for name, rows in features.items()}
        return replace(self.support, features=own, pile=pile)


def _check_count(count: int, least: int, cause: str) -> None:
    if count < least:
        raise HandfulError(
            f"A student needs at least {least} different images besides the examples, "
            f"and {cause} {count or 'too few'}."
        )


def _stand_ins(
    teacher: Answerer, examples: Support, pile: Features, logits: Floats, found: dict[int, Item]
) -> dict[int, int]:
    """By row, for examples whose images are gone, the place of the likest in the pile."""
    lost, chosen = [row for row in range(len(examples.keys)) if row not in found], dict[int, int]()
    if not lost:
        return chosen
    alike = similarities(examples.only(lost).features, pile, teacher.column_shares)
    labels = teacher.classes[logits.argmax(axis=1)]
    for row, own in zip(lost, alike, strict=True):
        places = np.setdiff1d(np.flatnonzero(labels == examples.labels[row]), list(chosen.values()))
        if len(places) and len(chosen) < len(labels) // 2:
            chosen[row] = int(places[own[places].argmax()])
    remedy = "Name their files among the images."
    if absent := examples.classes - {examples.labels[row] for row in (*found, *chosen)}:
        raise HandfulError(
            f"The examples of {min(absent)} are not where they were, and the pile has nothing like "
            f"them. {remedy}"
        )
    log.warning(
        "%d of the %d examples are not where they were. Images of the pile stand in for them, but "
        "cannot estimate the student's accuracy. %s",
        *(len(lost), len(examples.keys), remedy),
    )
    return chosen
