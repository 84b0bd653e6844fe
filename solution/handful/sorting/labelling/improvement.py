"""Runs `tune` on the labels so far, in a process of its own, and then switches to its model."""

import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from handful.core.devices import detect_devices
from handful.core.errors import HandfulError
from handful.model.model import MetaModel
from handful.sorting.images.items import Item
from handful.sorting.learning.jobs import run_tune
from handful.sorting.learning.options import Options, Run
from handful.sorting.predictor.storage import read_predictor, save_predictor
from handful.training.backends.base import Died, Failed, Reply
from handful.training.backends.local import LocalBackend
from handful_data.images.rasters import Decoding
from .assistant import Assistant
from .embedded import EmbeddedPile
from .project.catalogue import Catalogue
from .project.notices import Notices

_POLL = 0.1


class TuningRequest(NamedTuple):
    """All that the other process needs. `data` is the rest of `run_tune`'s arguments."""

    options: Options
    out: Path
    data: tuple[Sequence[Item], Sequence[str], Sequence[Item], Decoding, MetaModel | None]


class TuningWorker:
    """Tunes, and saves the predictor. It keeps no run folder, so a kill leaves nothing behind."""

    def handle(self, request: TuningRequest) -> None:
        run = Run(request.options, None, False, time.monotonic())
        model, support, _ = run_tune(run, *request.data)
        save_predictor(model, support, "independent", request.out)


class Improvement:
    """One run, from its start until its model makes the guesses."""

    def __init__(
        self,
        request: TuningRequest,
        allow: Sequence[str],
        catalogue: Catalogue,
        assistant: Assistant,
        notices: Notices,
    ) -> None:
        self._request, self._allow, self._catalogue = request, allow, catalogue
        self._assistant, self._notices = assistant, notices
        self._began, self._cancelled = time.monotonic(), threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def progress(self) -> tuple[str, float] | None:
        """What it is doing, and the share of that which is done. None once it has ended."""
        assistant = self._assistant
        if not self._thread.is_alive():
            return None
        if (upcoming := assistant.upcoming) and assistant.pile:
            return "applying", min(1, len(upcoming.rows) / max(1, len(assistant.pile.rows)))
        limit = self._request.options.time_limit or 1
        return "tuning", min(0.99, int(time.monotonic() - self._began) / limit)

    def cancel(self) -> None:
        self._cancelled.set()
        self._thread.join()

    def _run(self) -> None:
        assistant, out = self._assistant, self._request.out
        try:
            if not self._tune():
                return
            model, support, _ = read_predictor(out, self._allow)
            assistant.upcoming = EmbeddedPile(model, support.only([]), self._catalogue)
            if self._wait_for(lambda: assistant.upcoming is None or bool(assistant.problem)):
                text = f"To start from it next time, add --predictor {out}."
                self._notices.add(f"The improved model now makes the guesses. {text}")
        except HandfulError as error:
            self._notices.add(f"Improving failed, and the guesses stay as they were. {error}")
        finally:
            assistant.upcoming = None

    def _tune(self) -> bool:
        """False if it was cancelled."""
        self._assistant.is_paused = True  # The time limit would go on the two sharing the cores.
        try:
            with LocalBackend() as backend:
                device = detect_devices()[0]
                worker = backend.start(f"{__name__}:TuningWorker", device, device.cores)
                backend.send(worker, self._request)
                while not self._cancelled.is_set():
                    event = backend.next_event(_POLL)
                    if isinstance(event, Failed):
                        raise HandfulError(event.summary)
                    if isinstance(event, Died):
                        raise HandfulError(f"Its process was lost: {event.cause}.")
                    if isinstance(event, Reply):
                        return True
                return False
        finally:
            self._assistant.is_paused = False

    def _wait_for(self, condition: Callable[[], bool]) -> bool:
        while not condition():
            if self._cancelled.wait(_POLL):
                return False
        return not self._assistant.problem
