"""The coordinator's side of a pile on Ray: it sends items out, and gets results back in order."""

import itertools
import pickle
import queue
import threading
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import handful_data
from handful.core.errors import HandfulError
from handful.core.system import PACKAGE
from handful.model.stored_code import code_of
from handful.sorting.images.items import Item
from handful.training.backends.ray.link import Connect, Link, cluster_address
from handful_data.terminal import printable_logger
from .parcels import Parcel
from .tasks import Outcome, Shipment

T = TypeVar("T")
R = TypeVar("R")

_BATCHES_A_WORKER = 32  # In a window. Workers idle at its end, for half a batch each.
_FEWEST_BATCHES, _MOST_BATCHES = 64, 512
_MOST_IN_MEMORY = 256  # Items of a window that bring their pixels.
_START_SECONDS, _BATCH_SECONDS, _PROBE_SECONDS = 90.0, 600.0, 20.0

log = printable_logger(__name__)


@dataclass(frozen=True)
class Work(Generic[R]):
    """Something to do to a pile's items, a `batch` at a time."""

    key: Hashable
    """Equal for the same work, which then travels only once."""
    run: Callable[[Sequence[Item]], Sequence[R | None]]
    """It is pickled. It gives None for an item that it leaves to the coordinator."""
    batch: int
    kinds: Collection[str]
    """Of its learners, heads and stackers."""


@dataclass
class _Window:
    """Batches that were sent together, and their outcomes so far."""

    arriving: queue.SimpleQueue[tuple[int, bytes] | None] = field(default_factory=queue.SimpleQueue)
    arrived: dict[int, bytes] = field(default_factory=dict)
    is_open: bool = True


class Workers:
    """Ray's workers, for as long as a `with` block lasts. Ray starts in the background."""

    def __init__(self, address: str | None) -> None:
        address = cluster_address(address, ["pyarrow", "pandas"])
        if address:
            from handful.training.backends.ray.connection import head_for  # It needs the extra.

            try:
                head_for(address)
            except HandfulError as error:
                raise HandfulError(f"{error}.") from None
        self._count, self._lost, self._has_warned = 0, "", False
        self._settled, self._numbers = threading.Event(), itertools.count()
        self._windows: dict[int, _Window] = {}
        self._shipped: dict[Hashable, int] = {}
        self._link = Link(f"{__package__}.pipeline", self._on_message)
        modules = [str(PACKAGE), str(Path(handful_data.__file__).parent)]
        self._link.send(Connect(address, modules, self._link.folder, _PROBE_SECONDS))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._has_warned = True
        self._link.close()

    @property
    def window(self) -> int:
        """How many batches are sent together."""
        return min(max(_FEWEST_BATCHES, _BATCHES_A_WORKER * self._count), _MOST_BATCHES)

    def map(
        self, work: Work[R], things: Iterable[T], item_of: Callable[[T], Item | None]
    ) -> Iterator[tuple[T, R | None]]:
        """Each thing, in order, with the result for its item, which must be `identified`.

        That is None if it has no item, or if no worker could do it. The caller then does.
        """
        remaining = iter(things)
        ahead = self._send_window(work, remaining, item_of)
        while results := ahead:
            ahead = self._send_window(work, remaining, item_of)
            yield from results

    def _send_window(
        self, work: Work[R], things: Iterator[T], item_of: Callable[[T], Item | None]
    ) -> Iterator[tuple[T, R | None]] | None:
        pairs, in_memory = list[tuple[T, Item | None]](), 0
        for thing in itertools.islice(things, work.batch * self.window):
            pairs.append((thing, item := item_of(thing)))
            if (in_memory := in_memory + bool(item and not item.file)) == _MOST_IN_MEMORY:
                break
        items = [item for _, item in pairs if item]
        results = self._results(work, items) if items else iter(())
        return (
            ((thing, next(results) if item else None) for thing, item in pairs) if pairs else None
        )

    def _results(self, work: Work[R], items: Sequence[Item]) -> Iterator[R | None]:
        self._wait_for_start()
        size = min(work.batch, -(-len(items) // (2 * self._count or 1)))
        batches = [items[start : start + size] for start in range(0, len(items), size)]
        if work.key not in self._shipped:
            code = {kind: files for kind in work.kinds if (files := code_of(kind))}
            key = self._shipped[work.key] = next(self._numbers)
            self._link.send(("work", key, Shipment(pickle.dumps(work.run, 5), code)))
        window = self._windows[number := next(self._numbers)] = _Window()
        window.is_open = not self._lost
        self._link.send(("window", self._shipped[work.key], number, list(map(Parcel.of, batches))))
        outcomes = (
            self._outcome(window, n).results or [None] * len(b) for n, b in enumerate(batches)
        )
        return itertools.chain.from_iterable(outcomes)

    def _wait_for_start(self) -> None:
        if not self._settled.wait(_START_SECONDS):
            raise HandfulError(f"Ray did not start within {_START_SECONDS:.0f} s.")
        if self._lost and not self._shipped:
            raise HandfulError(f"{self._lost}.")

    def _outcome(self, window: _Window, batch: int) -> Outcome:
        while window.is_open and batch not in window.arrived:
            try:
                arrival = window.arriving.get(timeout=_BATCH_SECONDS)
            except queue.Empty:
                self._lose(f"Ray has answered nothing for {_BATCH_SECONDS:.0f} s")
                continue
            window.is_open = arrival is not None
            window.arrived.update([arrival] if arrival else [])
        if batch not in window.arrived:
            self._warn(self._lost)
            return Outcome()
        outcome: Outcome = pickle.loads(window.arrived.pop(batch))
        self._warn(outcome.failure and f"A node failed with {outcome.failure}")
        return outcome

    def _on_message(self, message: tuple[Any, ...]) -> None:
        match message:
            case "connected", count:
                self._count = count
                self._settled.set()
            case "outcome", window, batch, content:
                self._windows[window].arriving.put((batch, content))
            case "end", window, failure:
                self._warn(failure and f"Ray gave up some images: {failure}")
                self._windows.pop(window).arriving.put(None)
            case "lost", why:
                self._lose(why)

    def _lose(self, why: str) -> None:
        self._lost = self._lost or why
        self._settled.set()
        for window in list(self._windows.values()):
            window.arriving.put(None)

    def _warn(self, cause: str) -> None:
        if cause and not self._has_warned:
            self._has_warned = True
            log.warning("%s. This machine does what is left undone.", cause.rstrip("."))
