"""The threads that follow what happens on the disk: to the pile, the table and their folder."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

from handful.core.errors import HandfulError
from handful_data.errors import InputError
from handful_data.text import counted
from .project.catalogue import Catalogue
from .project.keeper import Keeper
from .project.labels import Labels
from .project.notices import Notices

PileStatus = Literal["ok", "absent", "empty", "unreadable"]
_WATCH_SECONDS, _KEEP_SECONDS = 0.5, 0.2
_KEPT_AT_ONCE, _KEPT_WHILE_BUSY = 64, 2


class Watcher:
    """Keeps the catalogue and the labels in step with the files."""

    def __init__(
        self,
        catalogue: Catalogue,
        labels: Labels,
        notices: Notices,
        keeper: Keeper,
        is_busy: Callable[[], bool],
    ) -> None:
        self._catalogue, self._labels, self._notices = catalogue, labels, notices
        self._keeper, self._stop = keeper, threading.Event()
        self._is_busy = is_busy
        self._looking, self._last_error = threading.Lock(), ""
        self.pile_version = 0
        """It grows whenever images come or go."""

    @contextmanager
    def running(self) -> Iterator[None]:
        """It ends once each label has its copy, since the card may be taken out next."""
        jobs = self._keep_watching, self._keep_copying
        threads = [threading.Thread(target=job, daemon=True) for job in jobs]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._stop.set()
            threads[1].join()
            self._keeper.keep(self._keeper.waiting())
            self._labels.pin()

    def look(self) -> None:
        """List the pile again at once."""
        catalogue, labels = self._catalogue, self._labels
        with self._looking:
            if not labels.path.parent.is_dir():  # Every path is out of date, as `Labels` says.
                return
            listing, pile = catalogue.list_again(), catalogue.pile - catalogue.gone
            left = pile.difference(listing.present)
            readable = left.difference(catalogue.unreadable)
            replaced = sum(catalogue.id_of(item.name) in readable for item in listing.new)
            with labels.lock:
                if left:
                    labels.pin()
                catalogue.update(listing)
                self.pile_version += pile != catalogue.pile - catalogue.gone
        if replaced:
            self._notices.add(
                f"Other images have taken the place of {counted(replaced, 'file')} of the pile. "
                "Labels stay with the images that they were given to, and go on teaching."
            )

    def status(self) -> tuple[PileStatus, str | None]:
        """Whether the pile has anything to label, and if not, why."""
        catalogue = self._catalogue
        if not catalogue.pile.isdisjoint(catalogue.listed()):
            return "ok", None
        names = list(map(os.fspath, catalogue.sources))
        if absent := [name for name in names if not os.path.exists(name)]:
            text = "is not there any more. Has a card been ejected? Your labels are safe."
            return "absent", f"{absent[0]} {text}"
        if files := catalogue.pile - catalogue.gone:
            reason = catalogue.unreadable.get(min(files), "")
            return "unreadable", f"No file of the pile can be read as an image. {reason}."
        return "empty", f"There is no image in {', '.join(names)} any more. Your labels are safe."

    def _keep_watching(self) -> None:
        while not self._stop.wait(_WATCH_SECONDS):
            try:
                if self._catalogue.has_changed():
                    self.look()
            except (HandfulError, InputError) as error:
                if str(error) != self._last_error:
                    self._notices.add(f"New and moved images cannot be seen. {error}")
                self._last_error = str(error)
            self._labels.watch()

    def _keep_copying(self) -> None:
        keeper, labels, done = self._keeper, self._labels, None
        for image in filter(self._catalogue.usable().__contains__, labels.rows.said):
            if not self._stop.is_set():
                self._catalogue.checksum(image)
        labels.pin()
        seen, waiting = None, list[int]()
        while not self._stop.wait(_KEEP_SECONDS):
            if seen != (now := (labels.revision, self.pile_version)):
                seen, waiting = now, keeper.waiting()
            # The thousands of rows of an old table must not slow the labelling.
            is_slow = len(waiting) > _KEPT_AT_ONCE and self._is_busy()
            keeper.keep(waiting[: (count := _KEPT_WHILE_BUSY if is_slow else _KEPT_AT_ONCE)])
            del waiting[:count]
            if done != now and not waiting and keeper.find_retagged(_KEPT_AT_ONCE):
                done = now
