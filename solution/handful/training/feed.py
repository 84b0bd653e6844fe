"""The queue between a source of episodes and the learners that read it."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Self

from handful.core.episodes import Episode, Stream
from handful.core.errors import HandfulError

DEFAULT_BYTES = 128 << 20
_READ_AHEAD = 2
_JOIN_SECONDS = 0.5


class Feed:
    """A queue of episodes, bounded in bytes, that a thread fills once for several readers.

    The source is read only just ahead of the fastest reader. When the queue is full, slow readers
    skip the oldest episodes; in `lockstep` they hold the others back, and all see the same ones.
    """

    def __init__(
        self,
        name: str,
        stream: Stream,
        notify: Callable[[], None],
        lockstep: bool = False,
        limit: int = DEFAULT_BYTES,
    ) -> None:
        self._name, self._stream, self._notify = name, stream, notify
        self._lockstep, self._limit = lockstep, limit
        self._changed = threading.Condition()
        self._queue: deque[Episode] = deque()
        self._places: dict[str, int] = {}
        self._stalled: set[str] = set()
        self._produced = self._bytes = 0
        self._closed = False
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._produce, name=f"{name} feed", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._closed = True
            self._queue.clear()
            self._changed.notify_all()
        # A source that blocks for ever cannot be interrupted; its daemon thread is abandoned.
        self._thread.join(_JOIN_SECONDS)

    def subscribe(self, reader: str) -> None:
        with self._changed:
            self._places.setdefault(reader, 0)
            self._changed.notify_all()

    def unsubscribe(self, reader: str) -> None:
        with self._changed:
            self._places.pop(reader, None)
            self._changed.notify_all()

    def take(self, reader: str) -> Episode | None:
        """The reader's next episode, if there is one yet. Raises what the source raised."""
        with self._changed:
            oldest = self._produced - len(self._queue)
            place = max(self._places[reader], oldest)
            if place == self._produced:
                if self._error is not None:
                    raise self._error
                return None
            self._places[reader] = place + 1
            self._changed.notify_all()
            return self._queue[place - oldest]

    def stop_waiting_for(self, reader: str) -> None:
        """Let the others run ahead of a stalled reader, even in lockstep."""
        with self._changed:
            self._stalled.add(reader)
            self._changed.notify_all()

    def holds_back(self, reader: str) -> bool:
        """Whether the reader gets nothing more until a slower one has moved on."""
        with self._changed:
            return self._places.get(reader) == self._produced and not self._make_room()

    def _make_room(self) -> bool:
        slowest = min((at for r, at in self._places.items() if r not in self._stalled), default=0)
        while self._bytes >= self._limit:
            needed = slowest if self._lockstep else max(self._places.values(), default=0)
            if self._queue[0].id >= needed:
                return False
            self._bytes -= self._queue.popleft().nbytes
        return True

    def _wanted(self) -> bool:
        fastest = max(self._places.values(), default=-_READ_AHEAD)
        return self._produced < fastest + _READ_AHEAD and self._make_room()

    def _produce(self) -> None:
        episodes = self._endless()
        try:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._closed or self._wanted())
                    if self._closed:
                        return
                episode = replace(next(episodes), id=self._produced)
                with self._changed:
                    self._queue.append(episode)
                    self._produced += 1
                    self._bytes += episode.nbytes
                self._notify()
        except BaseException as error:
            self._error = error
            self._notify()

    def _endless(self) -> Iterator[Episode]:
        while True:
            empty = True
            for episode in self._stream():
                empty = False
                yield episode
            if empty:
                raise HandfulError(f"The {self._name} stream has no episodes.")
