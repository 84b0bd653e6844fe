"""The event log of a run. The progress display and the report are both drawn from it."""

from collections.abc import Callable, Iterable
from typing import Any

Entry = dict[str, Any]
"""JSON data with `second` and `event`. One with `text` is news for the user."""


class Journal:
    def __init__(
        self, elapsed: Callable[[], float], listeners: Iterable[Callable[[Entry], None]] = ()
    ) -> None:
        self._elapsed = elapsed
        self.listeners = list(listeners)
        self.events: list[Entry] = []

    def record(self, event: str, **facts: Any) -> None:
        entry = {"second": round(self._elapsed(), 3), "event": event, **facts}
        self.events.append(entry)
        for listener in self.listeners:
            listener(entry)
