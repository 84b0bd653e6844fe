"""The predictor's answers for a pile that is being labelled.

A full fit takes seconds. So each label is first followed by a *draft*: the same fit, to fewer
images and with the last calibration.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from handful.core.arrays import Floats, Integers
from handful.methods.ensemble.combiner import Calibration
from handful.methods.ensemble.image_sets import Features
from handful.model.calibration import prior_calibration
from handful.model.estimate import Estimate, Suspect, find_suspects
from handful.sorting.images.labels import teachable
from handful.sorting.pile.verdict import Demands, Verdict
from handful.sorting.predictor.answers import Answerer, Answers
from handful.sorting.predictor.support import MOST_EXAMPLES, choose_examples
from handful.sorting.predictor.teaching import MOST_FITTED
from .embedded import EmbeddedPile
from .project.labels import Labels
from .project.marks import NONE, Mark, mark_for

_DRAFT_EXAMPLES, _DRAFT_FITTED = 200, 600
_UNNAMED = 0.05  # The odds that an image is of a class which has no example yet.
_LATEST = 50  # Labels that a draft always has, so that a correction counts.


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
    """Whether each row's answer can be accepted unseen."""

    def guess_for(self, image: int) -> tuple[Mark, float] | None:
        """With its probability."""
        if (row := self.pile.rows.get(image, len(self.images))) >= len(self.images):
            return None
        chances = self.answers.probabilities[row]
        return self.marks[chances.argmax()], float(chances.max())


class Fit:
    """The predictor of the labels as they are now. Its `answerer` is None under two classes."""

    def __init__(self, pile: EmbeddedPile, labels: Labels, is_draft: bool) -> None:
        self._pile, self._rows, self._is_draft = pile, pile.rows.copy(), is_draft
        self._labels = _labels_by_row(
            pile, inherited_labels(pile, labels), labels.marks, self._rows
        )
        self._rejected = {
            self._rows[image]: said.rejected
            for image, said in labels.rows.said.items()
            if said.rejected and image in self._rows
        }
        self.answerer: Answerer | None = None
        if len(set(self._labels.values())) < 2:
            return
        rows, keys = list(self._labels), [pile.keys[row] for row in self._labels]
        most = _DRAFT_EXAMPLES if is_draft else MOST_EXAMPLES
        places = choose_examples(list(self._labels.values()), keys, most)
        chosen = [rows[place] for place in places] + rows[-_LATEST:] * is_draft
        groups: dict[int, str | None] = dict(enumerate(pile.inherited.groups))
        with labels.lock:
            ids = () if is_draft else (image for image in self._rows if image in labels.rows)
            groups |= {self._rows[image]: labels.rows.group_of(image) for image in ids}
        support = pile.support({row: self._labels[row] for row in chosen}, groups)
        support = pile.taught(support, set(keys), _DRAFT_FITTED if is_draft else MOST_FITTED)
        answerer = Answerer(pile.model, support)
        self.answerer = answerer if is_draft else answerer.unless_misled()

    @staticmethod
    def held_out(pile: EmbeddedPile, marks: Mapping[int, Mark]) -> Estimate | None:
        """How these labels fare with a model, each in a fit that has not seen it."""
        labels = _labels_by_row(pile, {}, marks, pile.rows)
        if len(set(labels.values())) < 2:
            return None
        return Answerer(pile.model, pile.support(labels, {})).untaught().estimate()

    def draft(self, last: Guesses | None) -> Guesses | None:
        if self.answerer:
            own = self.answerer.classifier
            prior = [prior_calibration(own.combiner, own.columns[0])]
            own.calibrations = last.calibrations if last and last.pile is self._pile else prior
        return self.guesses()

    def guesses(self) -> Guesses | None:
        if (answerer := self.answerer) is None:
            return None
        images = np.full(len(self._pile.inherited.keys) + len(self._rows), -1)
        images[list(self._rows.values())] = list(self._rows)
        answerer.answer(self._pile.table.features(np.arange(1)))  # It fits before threads share it.
        parts = self._pile.table.map(answerer.answer, len(images))
        answers = Answers.joined(parts, len(answerer.classes))
        marks = {label: mark_for(label) for label in answerer.support.labels}
        order = [marks[label] for label in answerer.classes.tolist()]
        second_tries = self._rule_out(answers.probabilities, order)
        accepted = np.zeros(len(images), bool)
        if not self._is_draft:  # What may be accepted takes a cross-validation to say.
            rows = np.array([self._rows[i] for i in self._pile.shown() if i in self._rows], int)
            keys = [self._pile.keys[row] for row in rows]
            accepted[rows] = Verdict(answerer, keys, answers.at(rows), Demands()).accepted
        accepted[second_tries] = False
        facts = answerer.column_shares, answerer.classifier.calibrations, accepted
        return Guesses(self._pile, images, order, answers, *facts)

    def _rule_out(self, probabilities: Floats, order: Sequence[Mark]) -> list[int]:
        """Zero the classes that an image is not of. Returns the rows whose answer was one."""
        keys, wrong = self._pile.keys, list[int]()
        rejected = {keys[row]: marks for row, marks in self._rejected.items()}
        for row, key in enumerate(keys[: len(probabilities)] if rejected else ()):
            allowed = [own not in rejected.get(key, ()) for own in order]
            wrong += [row] * (not allowed[probabilities[row].argmax()])
            if any(allowed) and not all(allowed):
                left = (probabilities[row] + np.finfo(np.float32).tiny) * allowed
                probabilities[row] = left / min(1, left.sum() + _UNNAMED)
        return wrong

    def estimate(self, guesses: Guesses) -> Estimate:
        """Its suspects are named by their ids, and include the labels that the fit left out."""
        assert self.answerer is not None
        estimate, classes = self.answerer.estimate(), self.answerer.classes
        others = sorted(self._labels.keys() - map(int, self.answerer.support.names))
        labels = classes.searchsorted(np.array([self._labels[row] for row in others], str))
        answers = guesses.answers.probabilities[others], classes.tolist()
        found = [*estimate.suspects, *find_suspects(list(map(str, others)), labels, *answers)]
        suspects: list[Suspect] = [(str(guesses.images[int(own[0])]), *own[1:]) for own in found]
        return replace(estimate, suspects=sorted(suspects, key=lambda own: -own[3]))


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
    given = ((rows[image], mark.taught) for image, mark in marks.items() if image in rows)
    pairs = [*inherited.items(), *(pair for pair in given if pair[1])]
    return dict(teachable({pile.keys[row]: (row, label) for row, label in pairs}.values()))
