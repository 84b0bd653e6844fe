"""Runs `tune` on the labels so far, in a process of its own, and keeps the better model."""

import math
import re
import shutil
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from handful.core.choices import Look
from handful.core.devices import detect_devices
from handful.core.errors import HandfulError
from handful.model.model import MetaModel
from handful.sorting.images.items import Item
from handful.sorting.learning.jobs import run_tune
from handful.sorting.learning.options import Options, Run
from handful.sorting.predictor.storage import save_predictor
from handful.training.backends.base import Died, Failed, Reply
from handful.training.backends.local import LocalBackend
from handful_data.images.rasters import Decoding
from handful_data.terminal import printable_logger
from handful_data.text import counted
from .guessing.assistant import Assistant
from .guessing.embedded import EmbeddedPile
from .guessing.guesses import Fit
from .models import Models
from .project.labels import Labels
from .project.notices import Notices
from .project.settings import Comparison

_POLL = 0.1

log = printable_logger(__name__)


class TuningRequest(NamedTuple):
    """All that the other process needs. `data` is the rest of `run_tune`'s arguments."""

    options: Options
    out: Path
    data: tuple[Sequence[Item], Sequence[str], Sequence[Item], Decoding, MetaModel | None, Look]


class TuningWorker:
    """Tunes, and saves the predictor. It keeps no run folder, so a kill leaves nothing behind."""

    def handle(self, request: TuningRequest) -> None:
        run = Run(request.options, None, False, time.monotonic())
        model, support, _ = run_tune(run, *request.data)
        save_predictor(model, support, "auto", request.out)


class _CancelledError(Exception):
    pass


class Improver:
    """Changes the model that makes the guesses, by one job at a time."""

    def __init__(
        self, models: Models, labels: Labels, assistant: Assistant, notices: Notices
    ) -> None:
        self._models, self._labels = models, labels
        self._assistant, self._notices = assistant, notices
        self._thread, self._cancelled = threading.Thread(), threading.Event()
        self._stage, self._began, self._seconds, self._share = "", 0.0, 1.0, 0.0
        self.scratch = models.folder.with_name(f".{models.folder.name}.new")
        """Where a model waits until it is known not to replace a better one."""

    def progress(self) -> tuple[str, float] | None:
        """What it is doing, and the share of that which is done. None once it has ended."""
        assistant, stage = self._assistant, self._stage
        if not self._thread.is_alive():
            return None
        if (upcoming := assistant.upcoming) and assistant.pile:
            return stage, min(1, len(upcoming.rows) / max(1, len(assistant.pile.rows)))
        if stage == "tuning":
            return stage, min(0.99, int(time.monotonic() - self._began) / self._seconds)
        return stage, self._share

    def improve(self, request: TuningRequest) -> None:
        self._start("tuning", lambda: self._improve(request), "Improving")
        self._seconds = request.options.time_limit or 1

    def switch(self, to_improved: bool) -> None:
        def job() -> None:
            self._use(models.open_improved() if to_improved else models.open_first())
            models.remember(to_improved, models.comparison)

        models = self._models
        if not models.has_improved:
            raise HandfulError("There is no improved model yet.")
        if to_improved != models.uses_improved:
            self._start("switching", job, "Changing the model")

    def cancel(self) -> None:
        self._cancelled.set()
        if self._thread.is_alive():
            self._thread.join()

    def _start(self, stage: str, job: Callable[[], None], what: str) -> None:
        def run() -> None:
            try:
                job()
            except _CancelledError:
                pass
            except Exception as error:  # Labelling goes on with the model that it has.
                log.error("%s", error, exc_info=not isinstance(error, HandfulError))
                self._notices.add(
                    f"{what} failed, so the guesses stay as they were: {_cause(error)}."
                )
            finally:
                self._assistant.upcoming = None
                shutil.rmtree(self.scratch, ignore_errors=True)

        with self._labels.lock:
            if self._thread.is_alive():
                raise HandfulError("The model is already being changed.")
            if self._assistant.pile is None:
                raise HandfulError("The model has not been loaded yet.")
            self._stage, self._began, self._share = stage, time.monotonic(), 0.0
            self._cancelled.clear()
            self._thread = threading.Thread(target=run, daemon=True)
            self._thread.start()

    def _improve(self, request: TuningRequest) -> None:
        models, current = self._models, self._assistant.pile
        assert current is not None
        self._tune(request)
        self._stage, new = "comparing", models.open_improved(request.out)
        piles = [new, current, *([models.open_first()] if models.uses_improved else [])]
        scores, tested = self._scores(piles)
        is_better = scores[0] > scores[1]
        comparison = Comparison(scores[-1], scores[0], tested) if tested else None
        if is_better or not models.uses_improved:
            models.keep(request.out)
            models.remember(models.uses_improved, comparison)
        figures = "There are too few labels to hold any out"
        if tested:
            figures = (
                f"On {counted(tested, 'held-out label')} the new model scores {scores[0]:.0%}, "
                f"and the one before it {scores[1]:.0%}"
            )
        if not is_better:
            self._notices.add(f"{figures}, so the guesses stay as they were.")
            return
        self._stage = "applying"
        self._use(new)
        models.remember(True, comparison)
        self._notices.add(f"The improved model now makes the guesses. {figures}.")

    def _scores(self, piles: Sequence[EmbeddedPile]) -> tuple[list[float], int]:
        """Each model's on the same labels, and how many of those could be held out."""
        marks = {image: mark for image, mark in self._labels.marks.items() if mark.taught}
        for place, pile in enumerate(piles):
            if pile is not self._assistant.pile:  # Its own thread fills that one.
                for _ in pile.fill(pile.lacking(marks)):
                    self._share = (place + len(pile.rows) / len(marks)) / len(piles)
                    self._check()
        shared = {i: mark for i, mark in marks.items() if all(i in own.rows for own in piles)}
        estimates = [Fit.held_out(pile, shared) for pile in piles]
        if not all(own and not math.isnan(own.accuracy) for own in estimates):
            return [0.0] * len(piles), 0
        found = list(filter(None, estimates))
        scores = [sum(own.recall.values()) / len(own.recall) for own in found]
        return scores, min(sum(own.confusions.values()) for own in found)

    def _tune(self, request: TuningRequest) -> None:
        shutil.rmtree(request.out, ignore_errors=True)
        self._assistant.is_paused = True  # The time limit would go on the two sharing the cores.
        try:
            with LocalBackend() as backend:
                device = detect_devices()[0]
                worker = backend.start(f"{__name__}:TuningWorker", device, device.cores)
                backend.send(worker, request)
                while not isinstance(event := backend.next_event(_POLL), Reply):
                    self._check()
                    if isinstance(event, Failed):
                        if event.details != event.summary:
                            log.error("%s", event.details)
                        raise HandfulError(event.summary)
                    if isinstance(event, Died):
                        raise HandfulError(f"Its process was lost ({event.cause}).")
        finally:
            self._assistant.is_paused = False

    def _use(self, pile: EmbeddedPile) -> None:
        assistant = self._assistant
        assistant.upcoming = pile
        while assistant.pile is not pile:
            if assistant.problem:
                raise HandfulError("Guessing has stopped.")
            self._check(_POLL)

    def _check(self, seconds: float = 0) -> None:
        if self._cancelled.wait(seconds):
            raise _CancelledError


def _cause(error: Exception) -> str:
    """Its first sentence, to end another. The terminal has the whole of it."""
    text = re.split(r"[.:]?\n|\. |\.$", str(error).strip())[0] or type(error).__name__
    return text[0].lower() + text[1:] if re.match("[A-Z][a-z]*( |$)", text) else text
