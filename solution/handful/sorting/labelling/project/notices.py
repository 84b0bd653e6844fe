"""Messages about what happened in the background."""

import itertools
from typing import NamedTuple

from handful_data.terminal import printable_logger

log = printable_logger(__name__)


class Notice(NamedTuple):
    """A message that stays until it is dismissed."""

    text: str
    undo: int | None
    """The revision to take back, if what it tells of looks like a loss."""
    listed: int | None
    """The revision whose changes it tells of."""


class Notices:
    """The notices that nobody has dismissed, by number. Each is logged too."""

    def __init__(self) -> None:
        self.shown: dict[int, Notice] = {}
        self._numbers = itertools.count()

    def add(self, text: str, listed: int | None = None, is_loss: bool = False) -> None:
        log.warning("%s", text)
        notice = Notice(text, listed if is_loss else None, listed)
        self.shown = self.shown | {next(self._numbers): notice}

    def dismiss(self, number: int) -> None:
        self.shown = {own: notice for own, notice in self.shown.items() if own != number}
