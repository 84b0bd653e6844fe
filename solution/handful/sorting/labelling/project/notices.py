"""Messages about what happened in the background."""

import itertools
from typing import NamedTuple

from handful_data.terminal import printable_logger

log = printable_logger(__name__)


class Notice(NamedTuple):
    """A message that stays until it is dismissed."""

    text: str
    undo: int | None
    """The revision that would take back what it tells of."""


class Notices:
    """The notices that nobody has dismissed, by number. Each is logged too."""

    def __init__(self) -> None:
        self.shown: dict[int, Notice] = {}
        self._numbers = itertools.count()

    def add(self, text: str, undo: int | None = None) -> None:
        log.warning(text)
        self.shown = self.shown | {next(self._numbers): Notice(text, undo)}

    def dismiss(self, number: int) -> None:
        self.shown = {own: notice for own, notice in self.shown.items() if own != number}
