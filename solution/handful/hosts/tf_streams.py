"""Converts a 2020 or 2021 host's `tf.data` objects to arrays, without importing TensorFlow."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from handful.core.arrays import Integers, Pixels
from handful.core.episodes import Episode


def to_pixels(images: Any) -> Pixels:
    """Convert [n, side, side, 3] floats in -1..1 to uint8."""
    scaled = np.asarray(images, dtype=np.float32) * 127.5
    scaled += 128  # Truncation then rounds.
    return scaled.clip(0, 255, out=scaled).astype(np.uint8)


def episodes(pipeline: Iterable[Any]) -> Iterator[Episode]:
    for payload, _ in pipeline:
        if len(payload) == 2:  # Batch mode.
            yield Episode.of_batch(to_pixels(payload[0]), np.asarray(payload[1]))
        else:
            support, labels, ids, queries, query_labels, _ = map(np.asarray, payload)
            class_ids = ids[np.unique(labels, return_index=True)[1]]
            yield Episode(to_pixels(support), labels, to_pixels(queries), query_labels, class_ids)


def support_set(dataset: Iterable[Any]) -> tuple[Pixels, Integers]:
    images, labels = zip(*dataset, strict=True)
    return to_pixels(np.concatenate(images)), np.concatenate(labels)


def query_set(dataset: Iterable[Any]) -> Pixels:
    batches = [batch[0] if isinstance(batch, tuple) else batch for batch in dataset]
    return to_pixels(np.concatenate(batches))
