"""The predictor's answers for a pile that is being labelled.

A full fit takes seconds. So each label is first followed by a *draft*: the same fit, to fewer
images and with the last calibration.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from handful.core.arrays import Floats, Integers
from handful.methods.ensemble.combiner import Calibration
from handful.methods.ensemble.image_sets import Features
from handful.model.calibration import prior_calibration
from handful.model.estimate import Estimate, Suspect, find_suspects
from handful.sorting.images.labels import NO_CLASS, teachable
from handful.sorting.labelling.project.labels import Labels
from handful.sorting.labelling.project.marks import NONE, SKIPPED, Mark, mark_for
from handful.sorting.pile.audit import draw_of
from handful.sorting.pile.verdict import Demands, Verdict
from handful.sorting.predictor.answerer import Answerer
from handful.sorting.predictor.answers import Answers
from handful.sorting.predictor.close_look import FEWEST_FRAMES
from handful.sorting.predictor.support import MOST_EXAMPLES, choose_examples
from handful.sorting.predictor.teaching import MOST_FITTED
from .embedded import EmbeddedPile

_DRAFT_EXAMPLES, _DRAFT_FITTED = 200, 600
_UNNAMED = 0.05  # The odds that an image is of a class which has no example yet.
_LATEST = 50  # Labels that a draft always has, so that a correction counts.


class Lessons(NamedTuple):
    """What the last full fit found out, which would take a draft too long."""

    is_misled: bool = False
    """Whether it did without the pile, which had done harm."""
    originals: Mapping[str, str] = {}
    """By the key of each example that is a copy, that of the one which stands for it."""
    sample: Collection[str] = ()
    """The keys of the pile's images that taught it, of which none is a copy."""


@dataclass(frozen=True)
class Guesses:
    """The answers that one revision of the labels gave, for each row of a pile."""

    pile: EmbeddedPile
    images: Integers
    """The id of each row, or -1."""
    marks: Sequence[Mark]
    """What each class stands for."""
    answers: Answers
    shares: Features
    calibrations: list[Calibration]
    accepted: np.ndarray
    """Whether each row's answer can be accepted unseen. A draft accepts none."""
    lessons: Lessons
    close: Answerer | None = None
    """The one that gave them, if it looks closely and so has heat maps."""

    def guess_for(self, image: int) -> tuple[Mark, float] | None:
        """With its probability."""
        if (row := self.pile.rows.get(image, len(self.images))) >= len(self.images):
            return None
        chances = self.answers.probabilities[row]
        return self.marks[chances.argmax()], float(chances.max())


class Findings(NamedTuple):
    """What a full fit says of the pile, as `predict --into` would."""

    estimate: Estimate
    """Its suspects are named by their ids, and include the labels that the fit left out."""
    worst: Mark | None
    guessed: int
    accepted: int
    """How many of the `guessed` images, which have no label, need not be looked at."""
    more_checks: int | None


class Fit:
    """The predictor of the labels as they are now. Its `answerer` is None with too few classes.

    A draft takes over what the `last` guesses knew.
    """

    def __init__(
        self, pile: EmbeddedPile, labels: Labels, is_draft: bool, last: Guesses | None = None
    ) -> None:
        last = last if last and last.pile is pile else None
        self._lessons = last.lessons if last else Lessons()
        self._verdict: tuple[Verdict, Integers] | None = None
        self._pile, self._rows, self._is_draft = pile, pile.rows.copy(), is_draft
        self._labels = _labels_by_row(
            pile, inherited_labels(pile, labels), labels.marks, self._rows
        )
        self._rejected = pile.ruled_out(labels.rows.said)
        skipped = () if is_draft else (i for i, own in labels.marks.items() if own == SKIPPED)
        self._skipped = [self._rows[image] for image in skipped if image in self._rows]
        self.answerer: Answerer | None = None
        if not _are_enough(pile, self._labels):
            return
        self.answerer = self._draft(last) if is_draft else self._full(labels)

    def _draft(self, last: Guesses | None) -> Answerer:
        pile, lessons = self._pile, self._lessons
        label_of = {pile.keys[row]: label for row, label in self._labels.items()}
        copies = {k for k, own in lessons.originals.items() if label_of.get(k) == label_of.get(own)}
        rows = [row for row in self._labels if pile.keys[row] not in copies]
        chosen = self._chosen(rows, _DRAFT_EXAMPLES) + rows[-_LATEST:]
        support = pile.support({row: self._labels[row] for row in chosen}, {}).as_distinct()
        if not lessons.is_misled:
            support = pile.taught(support, label_of, _DRAFT_FITTED, self._rejected, lessons.sample)
        if len((answerer := Answerer(pile.model, support)).classes) > 1:
            prior = [prior_calibration((own := answerer.classifier).combiner, own.columns[0])]
            own.calibrations = last.calibrations if last and last.calibrations else prior
        return answerer

    def _full(self, labels: Labels) -> Answerer:
        pile, drawn = self._pile, self._finished_draws(labels)
        label_of = {pile.keys[row]: label for row, label in self._labels.items()}
        chosen = [*self._chosen(list(self._labels), MOST_EXAMPLES), *drawn.keys() & self._labels]
        groups: dict[int, str | None] = dict(enumerate(pile.inherited.groups))
        with labels.lock:
            ids = (image for image in self._rows if image in labels.rows)
            groups |= {self._rows[image]: labels.rows.group_of(image) for image in ids}
        support = pile.support({row: self._labels[row] for row in chosen}, groups)
        support = replace(support, drawn={pile.keys[row]: cell for row, cell in drawn.items()})
        support = pile.taught(support, label_of, MOST_FITTED, self._rejected)
        answerer = (taught := Answerer(pile.model, support)).unless_misled()
        answerer.label_of.update(label_of)  # Those too many to be fitted are no guesses either.
        pairs = support.originals.items()
        originals = {support.keys[row]: support.keys[own] for row, own in pairs if row != own}
        sample = support.pile.keys if support.pile else ()
        self._lessons = Lessons(answerer is not taught, originals, sample)
        return answerer

    def _chosen(self, rows: Sequence[int], most: int) -> list[int]:
        labels, keys = [self._labels[row] for row in rows], [self._pile.keys[row] for row in rows]
        return [rows[place] for place in choose_examples(labels, keys, most)]

    @staticmethod
    def held_out(pile: EmbeddedPile, marks: Mapping[int, Mark]) -> Estimate | None:
        """How these labels fare with a model, each in a fit that has not seen it."""
        labels = _labels_by_row(pile, {}, marks, pile.rows)
        if len(set(labels.values())) < 2:
            return None
        return Answerer(pile.model, pile.support(labels, {})).untaught().estimate()

    def guesses(self) -> Guesses | None:
        if (answerer := self.answerer) is None:
            return None
        images = np.full(len(self._pile.inherited.keys) + len(self._rows), -1)
        images[list(self._rows.values())] = list(self._rows)
        answers = self._answers(answerer, len(images))
        marks = {label: mark_for(label) for label in answerer.support.labels}
        order = [marks[label] for label in answerer.classes.tolist()]
        accepted = np.zeros(len(images), bool)
        if not self._is_draft:  # What may be accepted takes a cross-validation to say.
            rows = np.array([self._rows[i] for i in self._pile.shown() if i in self._rows], int)
            keys = [self._pile.keys[row] for row in rows]
            alone = self._answers(answerer.untaught(), len(images)).at(rows)
            demands = Demands(unknown=NO_CLASS if answerer.novelty else None)
            self._verdict = Verdict(answerer, keys, answers.at(rows), alone, demands), rows
            accepted[rows] = self._verdict[0].accepted
        if answerer.novelty:
            answers, order = _with_unknown(answers, order)
        accepted[self._rule_out(answers.probabilities, [own.taught for own in order])] = False
        accepted[self._skipped] = False
        calibrations = answerer.classifier.calibrations if len(answerer.classes) > 1 else []
        facts = answerer.column_shares, calibrations, accepted, self._lessons
        return Guesses(
            self._pile, images, order, answers, *facts, answerer if answerer.support.close else None
        )

    def _answers(self, answerer: Answerer, rows: int) -> Answers:
        answerer.answer(self._pile.table.features(np.arange(1)))  # It fits before threads share it.
        return Answers.joined(self._pile.table.map(answerer.answer, rows), len(answerer.classes))

    def _rule_out(self, probabilities: Floats, order: Sequence[str]) -> list[int]:
        """Zero the classes that an image is not of. Returns the rows whose answer was one."""
        keys, rejected, wrong = self._pile.keys, self._rejected, list[int]()
        for row, key in enumerate(keys[: len(probabilities)] if rejected else ()):
            if key not in rejected:
                continue
            allowed = [own not in rejected[key] for own in order]
            wrong += [row] * (not allowed[probabilities[row].argmax()])
            if any(allowed) and not all(allowed):
                left = (probabilities[row] + np.finfo(np.float32).tiny) * allowed
                probabilities[row] = left / min(1, left.sum() + _UNNAMED)
        return wrong

    def findings(self, guesses: Guesses) -> Findings:
        """Of a full fit, which has made those `guesses`."""
        assert self.answerer
        assert self._verdict
        (verdict, rows), classes = self._verdict, self.answerer.classes
        estimate, more = verdict.estimate, verdict.more_checks
        others = sorted(self._labels.keys() - map(int, self.answerer.support.names))
        labels = classes.searchsorted(np.array([self._labels[row] for row in others], str))
        answers = guesses.answers.probabilities[others, : len(classes)], classes.tolist()
        found = [*estimate.suspects, *find_suspects(list(map(str, others)), labels, *answers)]
        suspects: list[Suspect] = [
            (str(guesses.images[int(own[0])]), *own[1:])
            for own in sorted(found, key=lambda own: -own[3])
            if own[1] not in estimate.unrecognised
        ]
        rest = [row for row in rows if self._pile.keys[row] not in self.answerer.label_of]
        counts = len(rest), int(guesses.accepted[rest].sum())
        worst = {mark.taught: mark for mark in guesses.marks}.get(estimate.worst)
        estimate = replace(estimate, suspects=suspects)
        return Findings(estimate, worst, *counts, more[0] if more else None)

    def _finished_draws(self, labels: Labels) -> dict[int, str]:
        """By row, the cells of this pile's spot checks in which no image is still open."""
        shown, marks = self._pile.shown().intersection(self._rows), labels.marks
        drawn = {image: cell for image, cell in labels.rows.drawn.items() if image in shown}
        going_on = {draw_of(cell) for image, cell in drawn.items() if image not in marks}
        return {self._rows[i]: cell for i, cell in drawn.items() if draw_of(cell) not in going_on}


def _are_enough(pile: EmbeddedPile, labels: Mapping[int, str]) -> bool:
    if (close := pile.inherited.close) and close.has_normal and labels:
        normal = close.normal({pile.keys[row]: label for row, label in labels.items()})
        return list(labels.values()).count(normal) >= FEWEST_FRAMES
    return len(set(labels.values())) > 1


def _with_unknown(answers: Answers, order: list[Mark]) -> tuple[Answers, list[Mark]]:
    """Beside a normal class, what no example shows is guessed to be none of them."""
    rows = np.pad(answers.probabilities, [(0, 0), (0, NONE not in order)])
    order = [*order, *[NONE] * (NONE not in order)]
    rows[:, order.index(NONE)] += 1 - rows.sum(axis=1)
    return answers._replace(probabilities=rows), order


def inherited_labels(pile: EmbeddedPile, labels: Labels) -> dict[int, str]:
    """By row, today's label of each inherited example that still has one."""
    heirs = {Mark(name): own.name for own in labels.classes for name in own.inherits}
    heirs[NONE] = NONE.taught
    marks = map(mark_for, pile.inherited.labels)
    return {row: heirs[mark] for row, mark in enumerate(marks) if mark in heirs}


def _labels_by_row(
    pile: EmbeddedPile,
    inherited: Mapping[int, str],
    marks: Mapping[int, Mark],
    rows: Mapping[int, int],
) -> dict[int, str]:
    """Of copies, only the latest."""
    pairs = [*inherited.items()]
    pairs += [(rows[i], c) for i, own in marks.items() if i in rows and (c := own[0] or own.taught)]
    return dict(teachable({pile.keys[row]: (row, label) for row, label in pairs}.values()))
