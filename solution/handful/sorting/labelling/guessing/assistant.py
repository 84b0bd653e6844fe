"""The threads that embed the pile, guess its classes and estimate the accuracy."""

import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from handful.core.errors import HandfulError
from handful.sorting.cluster.workers import Workers
from handful.sorting.labelling.project.catalogue import Catalogue
from handful.sorting.labelling.project.labels import Labels
from handful_data.terminal import printable_logger
from .embedded import EmbeddedPile
from .guesses import Findings, Fit, Guesses
from .lookout import Lookout

_PAUSE, _IDLE_SECONDS = 0.02, 0.5
_REST = 4  # While only new images wait, as a multiple of the time that guessing takes.
_QUIET_SECONDS = 0.6  # The full fit is slow, so it waits for a pause in the labelling.

log = printable_logger(__name__)


class Inputs(NamedTuple):
    """All that guesses depend on."""

    revision: int
    embedded: int
    gone: int
    pile: EmbeddedPile | None


class Assistant:
    """Keeps `pile`, `guesses` and `findings` up to date. Each is None until there is one."""

    def __init__(self, catalogue: Catalogue, labels: Labels, lookout: Lookout) -> None:
        self._catalogue, self._labels, self._lookout = catalogue, labels, lookout
        self.pile: EmbeddedPile | None = None
        self.upcoming: EmbeddedPile | None = None
        """It takes the place of `pile` once it has caught up."""
        self.guesses: Guesses | None = None
        self.answered = self.settled = Inputs(-1, 0, 0, None)
        """What the `guesses` follow, and what they last followed as a full fit with findings."""
        self._lock = threading.Lock()
        self.findings: Findings | None = None
        self.problem: str | None = None
        self.is_paused = False
        self._looked_at = -1
        self._stop = threading.Event()

    @property
    def embedded(self) -> int:
        return len(self.pile.rows) if self.pile else 0

    @property
    def inputs(self) -> Inputs:
        return Inputs(self._labels.revision, self.embedded, len(self._catalogue.gone), self.pile)

    @property
    def is_changing_look(self) -> bool:
        """Whether the pile is being read anew, or the latest labels may yet call for that."""
        is_due = self.upcoming is not None or self._looked_at != self._labels.revision
        return is_due and not self.is_paused

    def is_busy(self) -> bool:
        """Whether it is reading the pile, or its guesses have yet to settle."""
        inputs = self.inputs
        is_done = self.settled == inputs and inputs.embedded >= len(self._catalogue.usable())
        return not (is_done or self.problem)

    def start(self, open_pile: Callable[[], EmbeddedPile], workers: Workers | None) -> None:
        def embed() -> None:
            self.pile = open_pile()
            self._keep_embedding(workers)

        for job in (embed, self._keep_drafting, self._keep_settling):
            threading.Thread(target=self._guarded, args=(job,), daemon=True).start()

    def full_guesses(self) -> Guesses | None:
        """Those of a full fit to the labels as they are now, which it may have to make."""
        with self._lock:
            inputs, guesses = self.inputs, self.guesses
        if inputs.pile is None or self.problem or self.settled == inputs:
            return guesses
        return Fit(inputs.pile, self._labels, is_draft=False).guesses()

    def stop(self) -> None:
        self._stop.set()

    def _guarded(self, job: Callable[[], None]) -> None:
        try:
            job()
        except Exception as error:  # Labelling goes on, whatever becomes of the guesses.
            cause = str(error) if isinstance(error, HandfulError) else repr(error)
            self.problem = f"Guessing has stopped, but your labels are still saved. {cause}"
            log.error(self.problem, exc_info=not isinstance(error, HandfulError))

    def _keep_embedding(self, workers: Workers | None) -> None:
        while not self._stop.wait(_IDLE_SECONDS):
            assert self.pile is not None
            self._look_again()
            pile = self.upcoming or self.pile
            if not self.is_paused and (
                wanted := set(self._catalogue.usable().difference(pile.rows))
            ):
                for _ in pile.fill(self._in_order(pile, wanted), workers):
                    if workers:  # They are thousands of images ahead, and a label must not wait.
                        list(pile.fill(pile.lacking(self._labels.marks.keys() - pile.rows.keys())))
                    self._switch_if_ready()
                    self._look_again()
            self._switch_if_ready()

    def _look_again(self) -> None:
        if self.pile and not (self.upcoming or self.is_paused):
            revision, new = self._labels.revision, self._lookout.better_than(self.pile)
            if new and self.guesses is None:  # There is nothing to lose meanwhile.
                self.pile = new
            elif new:
                self.upcoming = self.upcoming or new
            self._looked_at = revision

    def _switch_if_ready(self) -> None:
        if (upcoming := self.upcoming) and self.pile:
            shown = self._catalogue.usable().intersection(self.pile.rows)
            if shown.issubset(upcoming.rows):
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

    def _keep_drafting(self) -> None:
        for inputs, pile in self._when_due(lambda: self.answered):
            guesses = Fit(pile, self._labels, is_draft=True, last=self.guesses).guesses()
            with self._lock:
                self.guesses, self.answered = guesses, inputs

    def _keep_settling(self) -> None:
        for inputs, pile in self._when_due(lambda: self.settled):
            is_early = self.answered.revision != inputs.revision or self._stop.wait(_QUIET_SECONDS)
            if is_early or self._labels.revision != inputs.revision:
                continue
            fit = Fit(pile, self._labels, is_draft=False)
            guesses = fit.guesses()
            with self._lock:
                if self.answered == inputs == self.inputs:
                    self.guesses = guesses
                else:
                    inputs = inputs._replace(embedded=-1)  # The draft stands, so it is due again.
            if inputs.revision == self._labels.revision:
                self.findings, self.settled = fit.findings(guesses) if guesses else None, inputs

    def _is_read(self, inputs: Inputs) -> bool:
        """Rows outlast their images, so their number alone does not say."""
        usable = self._catalogue.usable()
        is_enough = inputs.embedded >= len(usable)
        return bool(is_enough and inputs.pile and inputs.pile.rows.keys() >= usable)

    def _when_due(self, done: Callable[[], Inputs]) -> Iterator[tuple[Inputs, EmbeddedPile]]:
        """Yields after each new label, and after a rest if only the images are new."""
        rested_at = 0.0
        while not self._stop.wait(_PAUSE):
            inputs, began = self.inputs, time.monotonic()
            if not inputs.pile or inputs == done():
                continue
            if inputs.revision != done().revision or began > rested_at or self._is_read(inputs):
                yield inputs, inputs.pile
                rested_at = time.monotonic() + _REST * (time.monotonic() - began)
