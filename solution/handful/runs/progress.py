"""Shows the time left and each learner's step and score, on standard error."""

import shutil
import sys
import time
from contextlib import suppress

from .events import Entry

_SECONDS_BETWEEN = {True: 0.25, False: 10.0}  # On a terminal, and in a log.


class StatusLine:
    """Rewritten in place on a terminal, and repeated now and then elsewhere."""

    def __init__(self, shown: bool = True) -> None:
        self._shown = shown
        self._terminal = sys.stderr.isatty()
        self._next_at = 0.0

    def update(self, line: str) -> None:
        if time.monotonic() < self._next_at:
            return
        self._next_at = time.monotonic() + _SECONDS_BETWEEN[self._terminal]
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
            with suppress(OSError):  # A full disk or a closed pipe must not end the run.
                print(text, end="", file=sys.stderr, flush=True)


class Progress(StatusLine):
    def __init__(self, shown: bool = True) -> None:
        super().__init__(shown)
        self._learners: dict[str, Entry] = {}

    def show(self, entry: Entry) -> None:
        if "text" in entry:
            self.note(entry["text"])
        if "learner" in entry and not entry.get("standby"):
            known = self._learners.setdefault(entry["learner"], {})
            known |= entry
            if entry["event"] == "promotion":
                known["best"] = entry["accuracy"]
        if entry["event"] == "tick":
            statuses = (_status(name, known) for name, known in self._learners.items())
            self.update(" | ".join([f"{entry['seconds_left']:4.0f} s left", *statuses]))


def _status(name: str, known: Entry) -> str:
    if "best" in known:
        return f"{name} step {known['step']}: {known['best']:.1%}"
    words = {"worker": "starting", "finish": "out"}
    return f"{name} {words.get(known['event'], 'scoring')}"
