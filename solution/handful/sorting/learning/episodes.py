"""Answers many episodes at once: each distinct image is embedded once, and heads run in batches."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from handful.core.arrays import Floats, Integers, Pixels
from handful.core.choices import Mode
from handful.methods.ensemble.image_sets import ImageSets
from handful.model.classifier import Classifier
from handful.model.model import MetaModel
from handful_data.sampler import Task

_IMAGES_A_BLOCK = 2000
_TASKS_A_BLOCK = 2000
_ENTRIES_A_BATCH = 300_000  # Of the tasks' Gram matrices: what stays in a cache.


def answer_tasks(
    model: MetaModel, tasks: Iterable[Task], mode: Mode
) -> Iterator[tuple[Task, Floats]]:
    """Each task, less its pixels, with its queries' probabilities."""
    model.winner(mode)
    places: dict[tuple[str, str], int] = {}
    images: list[Pixels] = []
    block: list[tuple[Task, Integers]] = []
    for task in tasks:
        keys = [(task.dataset, name) for name in task.files]
        for key, image in zip(keys, [*task.support_images, *task.query_images], strict=True):
            if places.setdefault(key, len(images)) == len(images):
                images.append(image.copy())
        bare = replace(task, support_images=np.empty(0), query_images=np.empty(0))
        block.append((bare, np.array([places[key] for key in keys])))
        if len(images) >= _IMAGES_A_BLOCK or len(block) == _TASKS_A_BLOCK:
            yield from _answer_block(model, block, np.stack(images), mode)
            places, images, block = {}, [], []
    if block:
        yield from _answer_block(model, block, np.stack(images), mode)


def _answer_block(
    model: MetaModel, block: list[tuple[Task, Integers]], pixels: Pixels, mode: Mode
) -> list[tuple[Task, Floats]]:
    images = ImageSets.whole(model.features(pixels), len(pixels)).cached()
    shapes: dict[tuple[int, ...], list[int]] = {}
    for place, (task, rows) in enumerate(block):
        shapes.setdefault((len(rows), *np.bincount(task.support_labels)), []).append(place)
    answers: dict[int, Floats] = {}
    for (size, *_), places in shapes.items():
        step = max(1, _ENTRIES_A_BATCH // size**2)
        for batch in (places[start : start + step] for start in range(0, len(places), step)):
            labels = np.stack([block[place][0].support_labels for place in batch])
            rows = np.stack([block[place][1] for place in batch])
            support, queries = map(images.at, np.hsplit(rows, [labels.shape[1]]))
            probabilities = Classifier(model, support, labels, mode).probabilities(queries)
            answers |= dict(zip(batch, probabilities, strict=True))
    return [(task, answers[place]) for place, (task, _) in enumerate(block)]
