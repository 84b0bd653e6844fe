"""Deadlines on the monotonic clock."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

Clock = Callable[[], float]

T = TypeVar("T")


@dataclass(frozen=True)
class Deadline:
    """A moment on this process's clock. It is sent to other processes as seconds left."""

    at: float
    clock: Clock = time.monotonic

    @classmethod
    def after(cls, seconds: float, clock: Clock = time.monotonic) -> "Deadline":
        return cls(clock() + seconds, clock)

    @property
    def left(self) -> float:
        return max(0.0, self.at - self.clock())

    @property
    def passed(self) -> bool:
        return self.left == 0

    def earlier(self, seconds: float) -> "Deadline":
        return Deadline(self.at - seconds, self.clock)


def in_time(
    chunks: Iterable[T], total: int, deadline: Deadline | None, size: Callable[[Any], int] = len
) -> Iterator[T]:
    """Raises `TimeoutError` once the pace shows that chunks of that `total` size will be late."""
    had, done = deadline.left if deadline else 0.0, 0
    for chunk in chunks:
        done += size(chunk)
        if deadline and done < total and (had - deadline.left) * total / done >= had:
            raise TimeoutError
        yield chunk
