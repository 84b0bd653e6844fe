"""Progress on standard error: redrawn in place on a terminal, and a line now and then in a log."""

import shutil
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, TypeVar

from tqdm import tqdm

from .events import Entry

T = TypeVar("T")


def progress_bar(items: Iterable[T], total: int, shown: bool = True) -> Iterator[T]:
    """Yield `items` while a bar counts them as images. A job of under a second prints nothing."""
    return iter(_Bar(items, total=total, unit=" images", delay=1, disable=not shown))


class TrainingProgress:
    """An event log's listener that prints notes, the time left and each learner's best score."""

    def __init__(self) -> None:
        self._learners: dict[str, Entry] = {}
        self._bar: _Bar | None = None

    def show(self, entry: Entry) -> None:
        if "text" in entry:
            if self._bar is not None:
                self._bar.clear()
            _write(f"{entry['text']}\n")
        if "learner" in entry and not entry.get("standby"):
            known = self._learners.setdefault(entry["learner"], {})
            known |= entry
            if entry["event"] == "promotion":
                known["best"] = entry["accuracy"]
        if entry["event"] == "tick":
            statuses = (_status(name, known) for name, known in self._learners.items())
            line = " | ".join([f"{entry['seconds_left']:4.0f} s left", *statuses])
            if self._bar is None:
                self._bar = _Bar(desc=line, bar_format="{desc}")
            self._bar.set_description_str(line, refresh=False)
            self._bar.update(0)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


class _Bar(tqdm):  # type: ignore[type-arg]
    """A tqdm bar that suits logs too, and leaves the process as it found it."""

    monitor_interval = 0  # No monitor thread.
    _lock = threading.RLock()  # The default lock would fix multiprocessing's start method.

    def __init__(self, items: Iterable[Any] | None = None, **options: Any) -> None:
        stream = SimpleNamespace(write=_write_line, encoding=getattr(sys.stderr, "encoding", ""))
        options |= {"mininterval": 10, "ncols": None if "bar_format" in options else 0}
        with suppress(AttributeError, ValueError):  # Standard error is missing or closed.
            if sys.stderr.isatty():
                stream.write = _write
                options |= {"mininterval": 0.25, "ncols": shutil.get_terminal_size().columns - 1}
        super().__init__(items, file=stream, leave=False, position=0, miniters=0, **options)


def _write_line(redrawn: str) -> None:
    if line := redrawn.strip("\r").rstrip():
        _write(f"{line}\n")


def _write(text: str) -> None:
    with suppress(AttributeError, OSError, ValueError):  # A full or closed stream ends no run.
        sys.stderr.write(text)
        sys.stderr.flush()


def _status(name: str, known: Entry) -> str:
    if "best" in known:
        score = "" if known["best"] is None else f": {known['best']:.1%}"
        return f"{name} step {known['step']}{score}"
    words = {"worker": "starting", "finish": "out"}
    return f"{name} {words.get(known['event'], 'scoring')}"
