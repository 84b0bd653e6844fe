"""Converts the 2022 host's generators of torch tensors to episodes of NumPy arrays."""

import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from handful.core.arrays import Floats, Integers, Pixels
from handful.core.episodes import Episode, Source

Generator = Callable[[int], Iterable[Any]]

_ENDLESS = 10**9
_PREVIEW_TASKS = 20
_PREVIEW_IMAGES = 2000
_MOST_LOGGED_IMAGES = 128
_CLASSES_A_DATASET = 1 << 24


def to_pixels(images: Any) -> Pixels:
    """Convert [n, channels, h, w] floats in 0..1 to uint8 RGB. There may be 1 to 4 channels."""
    values = np.moveaxis(np.asarray(images, dtype=np.float32), 1, -1)
    if values.shape[-1] in (2, 4):
        values = 1 + (values[..., :-1] - 1) * values[..., -1:]  # Transparent is white.
    pixels = (values * 255 + 0.5).clip(0, 255).astype(np.uint8)
    return np.ascontiguousarray(np.broadcast_to(pixels, (*pixels.shape[:-1], 3)))


def support_set(support: Any) -> tuple[Pixels, Integers]:
    return to_pixels(support[0]), np.asarray(support[1])


@dataclass(frozen=True)
class _Preview:
    """The dataset to hold out and the task to log, as chosen from the first few tasks."""

    held_out_dataset: str | None
    smallest_task: Any


class TorchHost:
    """An adapter from the 2022 host's generators to a `Source`, and the `Monitor` for its logger.

    With no validation generator, a training dataset is held out, or a fifth of the classes if
    there is only one.
    """

    def __init__(self, train: Generator, valid: Generator | None, logger: Any) -> None:
        self._train, self._valid, self._logger = train, valid, logger
        # Two feeds read on two threads, and the host's batch iterators share their state.
        self._lock = threading.Lock()
        self._preview: _Preview | None = None

    def source(self) -> Source:
        train, valid = (lambda: self._episodes(False)), (lambda: self._episodes(True))
        return Source(train, valid, self, new_domains=True)

    def episode(self) -> Episode | None:
        task = self._preview and self._preview.smallest_task
        if self._logger is None or task is None or _size(task) > _MOST_LOGGED_IMAGES:
            return None
        return self._convert(task)

    def report(self, probabilities: Floats, loss: float) -> None:
        assert self._preview is not None
        task = self._preview.smallest_task
        unseen = self._valid is not None or self._preview.held_out_dataset is not None
        self._logger.log(task, probabilities, loss=loss, meta_train=not unseen)

    def _episodes(self, validation: bool) -> Iterator[Episode]:
        preview = self._look_ahead()
        generator = self._valid if validation and self._valid is not None else self._train
        # One long iterator: each call of a task generator starts again from its seed.
        items = iter(generator(_ENDLESS))
        while True:
            with self._lock:
                item = next(items, None)
            if item is None:
                return
            if self._valid is not None:
                yield self._convert(item)
            elif preview.held_out_dataset is not None:
                if (item.dataset == preview.held_out_dataset) == validation:
                    yield self._convert(item)
            else:
                episode = self._convert(item)
                number = episode.class_ids % _CLASSES_A_DATASET
                # Class 1 as well, so that five classes leave two for validation.
                kept = ((number % 5 == 0) | (number == 1)) == validation
                if kept.any():
                    yield _with_classes(episode, kept)

    def _look_ahead(self) -> _Preview:
        with self._lock:
            if self._preview is None:
                first_tasks = (self._valid or self._train)(_PREVIEW_TASKS)
                self._preview = _preview(first_tasks, hold_out=self._valid is None)
            return self._preview

    def _convert(self, item: Any) -> Episode:
        if not _is_task(item):
            return Episode.of_batch(to_pixels(item[0]), np.asarray(item[1]))
        # Original labels start again in each dataset.
        first = zlib.crc32(item.dataset.encode()) * _CLASSES_A_DATASET
        class_ids = np.asarray(item.original_class_idx, np.int64) + first
        sets = *support_set(item.support_set), *support_set(item.query_set)
        return Episode(*sets, class_ids, item.dataset)


def _preview(tasks: Iterable[Any], hold_out: bool) -> _Preview:
    highest_class: dict[str, int] = {}
    smallest: dict[str, Any] = {}
    images = 0
    for task in islice(tasks, _PREVIEW_TASKS):
        if not _is_task(task) or images > _PREVIEW_IMAGES:
            break
        images += _size(task)
        name = task.dataset
        highest_class[name] = max(highest_class.get(name, 0), *task.original_class_idx)
        smallest[name] = min(smallest.get(name, task), task, key=_size)
    # The dataset with the fewest classes is the least loss to training.
    chosen = min(highest_class, key=highest_class.__getitem__, default="")
    return _Preview(chosen if hold_out and len(smallest) > 1 else None, smallest.get(chosen))


def _is_task(item: Any) -> bool:
    return hasattr(item, "support_set")


def _size(task: Any) -> int:
    return len(task.support_set[1]) + len(task.query_set[1])


def _with_classes(episode: Episode, kept: Any) -> Episode:
    labels = np.cumsum(kept) - 1
    support, queries = kept[episode.support_labels], kept[episode.query_labels]
    return Episode(
        episode.support_images[support],
        labels[episode.support_labels[support]],
        episode.query_images[queries],
        labels[episode.query_labels[queries]],
        episode.class_ids[kept],
        episode.dataset,
    )
