"""Shows the time left and each learner's step and score, on standard error."""

import shutil
import sys
import time
from collections.abc import Iterable

_SECONDS_BETWEEN = {True: 0.5, False: 10.0}  # On a terminal, and in a log.


class Progress:
    def __init__(self, shown: bool = True) -> None:
        self._shown = shown
        self._terminal = sys.stderr.isatty()
        self._next_at = 0.0

    def update(self, seconds_left: float, statuses: Iterable[str]) -> None:
        if time.monotonic() < self._next_at:
            return
        self._next_at = time.monotonic() + _SECONDS_BETWEEN[self._terminal]
        line = " | ".join([f"{seconds_left:4.0f} s left", *statuses])
        if self._terminal:
            self._write(f"\r\x1b[K{line[: shutil.get_terminal_size().columns - 1]}")
        else:
            self._write(f"{line}\n")

    def note(self, text: str) -> None:
        self.clear()
        self._write(f"{text}\n")

    def clear(self) -> None:
        if self._terminal:
            self._write("\r\x1b[K")

    def _write(self, text: str) -> None:
        if self._shown:
            print(text, end="", file=sys.stderr, flush=True)
