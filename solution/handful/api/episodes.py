"""Answers many tasks at once: each distinct image is embedded once, and heads run in batches."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from handful_ingestion.tasks.sampler import Task

from ..core.arrays import Floats, Integers, Pixels, gram_of, one_hot
from ..core.blas import one_blas_thread
from ..core.choices import Mode
from ..heads.base import Tasks
from ..model.model import FreshOpinions, MetaModel

_IMAGES_A_BLOCK = 2000
_TASKS_A_BLOCK = 2000
_ENTRIES_A_BATCH = 300_000  # Of the tasks' Gram matrices: what stays in a cache.


def solve_tasks(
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
            yield from _solve_block(model, block, np.stack(images), mode)
            places, images, block = {}, [], []
    if block:
        yield from _solve_block(model, block, np.stack(images), mode)


def _solve_block(
    model: MetaModel, block: list[tuple[Task, Integers]], images: Pixels, mode: Mode
) -> list[tuple[Task, Floats]]:
    winner, features = model.winner(mode), model.features(images)
    pool = {name: features[name] for name in winner.members}
    shapes: dict[tuple[int, int, int], list[int]] = {}
    for place, (task, rows) in enumerate(block):
        shapes.setdefault((task.ways, len(task.support_labels), len(rows)), []).append(place)
    answers: dict[int, Floats] = {}
    with one_blas_thread():
        grams = {name: gram_of(rows) for name, rows in pool.items()}
        for (ways, _, size), places in shapes.items():
            step = max(1, _ENTRIES_A_BATCH // size**2)
            for batch in (places[start : start + step] for start in range(0, len(places), step)):
                rows = np.stack([block[place][1] for place in batch])
                labels = one_hot(
                    np.stack([block[place][0].support_labels for place in batch]), ways
                )
                tasks = {
                    name: Tasks(gram[rows[:, :, None], rows[:, None, :]], labels)
                    for name, gram in grams.items()
                }
                scores = winner.log_probabilities(FreshOpinions(tasks, model.readouts, mode), mode)
                answers |= dict(zip(batch, np.exp(scores), strict=True))
    return [(task, answers[place]) for place, (task, _) in enumerate(block)]
