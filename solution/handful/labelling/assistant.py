"""The threads that embed the pile, guess its classes and estimate the accuracy."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from handful_ingestion.terminal import printable_logger

from ..core.arrays import Integers
from ..core.errors import HandfulError
from ..model.estimate import Estimate
from ..pile.guesses import UNLABELLED, Guesses, guess_pile
from .catalogue import Catalogue
from .embedded import EmbeddedPile
from .labels import Labels
from .table import SKIPPED, Mark

_PAUSE, _IDLE_SECONDS = 0.02, 0.5
_REST = 4  # While only new images wait, as a multiple of the time that guessing takes.
_QUIET_SECONDS = 1.5  # The estimate is slow, so it waits for a pause in the labelling.
_MOST_ESTIMATED = 300

log = printable_logger(__name__)


@dataclass(frozen=True)
class Answers:
    """The guesses that one revision of the labels gave."""

    pile: EmbeddedPile
    images: Integers
    """The id of each row of the `guesses`, or -1."""
    marks: Sequence[Mark]
    """What each of their classes stands for. "None of them" is guessed like any class."""
    guesses: Guesses

    def guess_for(self, image: int) -> tuple[Mark, float] | None:
        """With its probability."""
        if (row := self.pile.rows.get(image, len(self.images))) >= len(self.images):
            return None
        return self.marks[self.guesses.classes[row]], float(self.guesses.confidence[row])


class Assistant:
    """Keeps `pile`, `answers` and `estimate` up to date. Each is None until there is one."""

    def __init__(self, catalogue: Catalogue, labels: Labels) -> None:
        self._catalogue, self._labels = catalogue, labels
        self.pile: EmbeddedPile | None = None
        self.upcoming: EmbeddedPile | None = None
        """It takes the place of `pile` once it has caught up."""
        self.answers: Answers | None = None
        self.answered = -1, 0
        """The revision of the labels that `answers` follow, and how many images were embedded."""
        self.estimate: Estimate | None = None
        self.problem: str | None = None
        self.is_paused = False
        self._stop = threading.Event()

    @property
    def embedded(self) -> int:
        return len(self.pile.rows) if self.pile else 0

    def start(self, open_pile: Callable[[], EmbeddedPile]) -> None:
        def embed() -> None:
            self.pile = open_pile()
            self._keep_embedding()

        for job in (embed, self._keep_guessing, self._keep_estimating):
            threading.Thread(target=self._guarded, args=(job,), daemon=True).start()

    def stop(self) -> None:
        self._stop.set()

    def _guarded(self, job: Callable[[], None]) -> None:
        try:
            job()
        except Exception as error:  # Labelling goes on, whatever becomes of the guesses.
            cause = str(error) if isinstance(error, HandfulError) else repr(error)
            self.problem = f"Guessing has stopped, but your labels are still saved. {cause}"
            log.error(self.problem, exc_info=not isinstance(error, HandfulError))

    def _keep_embedding(self) -> None:
        while not self._stop.wait(_IDLE_SECONDS):
            assert self.pile is not None
            pile = self.upcoming or self.pile
            if not self.is_paused and (
                wanted := set(self._catalogue.usable().difference(pile.rows))
            ):
                for _ in pile.fill(self._in_order(pile, wanted)):
                    self._switch_if_ready()
            self._switch_if_ready()

    def _switch_if_ready(self) -> None:
        if (upcoming := self.upcoming) and self.pile:
            lacking = (
                self._catalogue.usable().intersection(self.pile.rows).difference(upcoming.rows)
            )
            if not lacking:
                self.pile, self.upcoming = upcoming, None

    def _in_order(self, pile: EmbeddedPile, wanted: set[int]) -> Iterator[int]:
        """Labelled images first, and the rest at random, so that any start is a fair sample."""
        revision, queue = -1, np.random.default_rng(0).permutation(sorted(wanted)).tolist()
        if self.pile and pile is not self.pile:
            queue.sort(key=self.pile.rows.__contains__)
        while wanted and pile is (self.upcoming or self.pile):
            if self.is_paused or self._stop.is_set():
                return
            if revision != self._labels.revision:
                revision = self._labels.revision
                queue += wanted & self._labels.marks.keys()
            if (image := queue.pop()) in wanted:
                wanted.remove(image)
                yield image

    def _keep_guessing(self) -> None:
        done: object = None
        rested_at = 0.0
        while not self._stop.wait(_PAUSE):
            if (pile := self.pile) is None:
                continue
            revision, began = self._labels.revision, time.monotonic()
            inputs = revision, len(pile.rows)
            is_due = revision != self.answered[0] or began > rested_at
            if is_due and (inputs != self.answered or pile is not done):
                self.answers, self.answered, done = self._guess(pile), inputs, pile
                rested_at = time.monotonic() + _REST * (time.monotonic() - began)

    def _guess(self, pile: EmbeddedPile) -> Answers | None:
        rows = pile.rows.copy()
        count, given = len(pile.inherited.keys) + len(rows), self._marks_by_row(pile, rows)
        numbers = {mark: number for number, mark in enumerate(sorted(set(given.values())))}
        if len(numbers) < 2:
            return None
        images, labels = np.full(count, -1), np.full(count, UNLABELLED)
        images[list(rows.values())] = list(rows)
        labels[list(given)] = [numbers[mark] for mark in given.values()]
        agreement = np.full(count, np.nan)
        if (last := self.answers) and last.pile is pile:
            agreement[: len(last.images)] = last.guesses.agreement
        seen = np.array([row for row in given if pile.keys[row] in pile.inherited.folds], int)
        guesses = guess_pile(pile.model, pile.table, labels, agreement, seen)
        return Answers(pile, images, list(numbers), guesses)

    def _marks_by_row(self, pile: EmbeddedPile, rows: Mapping[int, int]) -> dict[int, Mark]:
        marks = {rows[image]: mark for image, mark in self._labels.marks.items() if image in rows}
        overruled = {pile.keys[row] for row in marks} if pile.inherited.keys else set()
        for row, label in inherited_labels(pile, self._labels).items():
            if pile.keys[row] not in overruled:
                marks[row] = Mark(label)
        return {row: mark for row, mark in marks.items() if mark != SKIPPED}

    def _keep_estimating(self) -> None:
        done: object = None
        revision = -1
        while not self._stop.wait(_QUIET_SECONDS):
            is_quiet, revision = revision == self._labels.revision, self._labels.revision
            if is_quiet and (pile := self.pile):
                rows = pile.rows.copy()
                labels = {r: m.label for r, m in self._marks_by_row(pile, rows).items() if m.label}
                if (pile, labels) != done:
                    self.estimate, done = self._estimate(pile, rows, labels), (pile, labels)

    def _estimate(
        self, pile: EmbeddedPile, rows: Mapping[int, int], labels: Mapping[int, str]
    ) -> Estimate | None:
        order = np.random.default_rng(0).permutation(sorted(labels))
        labels = {row: labels[row] for row in order[:_MOST_ESTIMATED].tolist()}
        if len(set(labels.values())) < 2:
            return None
        with self._labels.lock:
            table = self._labels.rows
            groups = {r: table.group_of(i) for i, r in rows.items() if r in labels and i in table}
        groups |= dict(enumerate(pile.inherited.groups))
        support = pile.support(labels, [groups.get(row) for row in labels])
        return support.estimate(support.classifier(pile.model, "independent"))


def inherited_labels(pile: EmbeddedPile, labels: Labels) -> dict[int, str]:
    """By row, today's class of each inherited example that still has one."""
    heirs = {name: own.name for own in labels.classes for name in own.inherits}
    names = map(str, pile.inherited.labels)
    return {row: heirs[name] for row, name in enumerate(names) if name in heirs}
