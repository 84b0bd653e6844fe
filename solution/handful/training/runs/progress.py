"""Progress on standard error: redrawn in place on a terminal, and a line now and then in a log."""

import shutil
import sys
import threading
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, TypeVar

from tqdm import tqdm

from .events import Entry

T = TypeVar("T")

_LONG_SECONDS = 120
_SECONDS_TO_JUDGE = 3  # The pace.


def progress_bar(
    items: Iterable[T], total: int, shown: bool = True, title: str = ""
) -> Iterator[T]:
    """Yield `items` while a bar counts them as images. A job of under a second prints nothing."""
    return iter(_Bar(items, total=total, desc=title, unit=" images", delay=1, disable=not shown))


class PileProgress:
    """Counts a pile's images as they are done. A long run says early how long it will take."""

    def __init__(self, shown: bool = False, advice: str = "") -> None:
        self.shown, self._advice = shown, advice
        self._bar: _Bar | None = None
        self._total, self._title, self._early = 0, "", set[str]()
        self._since, self._pace = (0.0, 0.0), 0.0
        """The time and the count at which the pace was last judged, and its seconds an image."""
        self._is_foretold = self._is_under_way = False

    def expect(self, total: int, title: str = "") -> None:
        """Start anew, unless it has been counting the `early` images of this very job."""
        if (total, title) != (self._total, self._title) or self._is_under_way:
            self.close()
            self._total, self._title = total, title

    def count(self, names: Collection[str], early: bool = False) -> None:
        """Images that are read `early`, to teach, do not count again when their turn comes."""
        if not (self.shown and self._total):
            return
        new, now = sum(name not in self._early for name in names), time.monotonic()
        self._early.update(names if early else ())
        self._is_under_way |= not early
        if self._bar is None:  # Only now, since starting up says nothing of the pace.
            how: dict[str, Any] = {
                "initial": new,
                "desc": self._title,
                "unit": " images",
                "smoothing": 0.15,
            }
            self._bar, self._since = _Bar(total=self._total, delay=1, **how), (now, new)
            return
        self._bar.update(new)
        if (seconds := now - self._since[0]) >= _SECONDS_TO_JUDGE and self._bar.n > self._since[1]:
            pace = seconds / (self._bar.n - self._since[1])
            # One slow spell may be a start, or a lost node.
            self._foretell(min(pace, self._pace) * (self._total - self._bar.n))
            self._since, self._pace = (now, self._bar.n), pace

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar, self._total, self._early, self._is_under_way = None, 0, set(), False

    def _foretell(self, seconds: float) -> None:
        """A stage that has a title is not the whole job."""
        if (
            self._bar is not None
            and seconds > _LONG_SECONDS
            and not (self._is_foretold or self._title)
        ):
            span = (
                f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.1f} hours"
            )
            self._is_foretold = True
            self._bar.clear()
            _write(f"This will take about {span}. {self._advice}".rstrip() + "\n")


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
