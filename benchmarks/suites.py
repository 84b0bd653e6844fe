"""The suites of meta-learning: their datasets, and the tasks that score them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from handful.sorting.learning.base_classes import image_side
from handful_data.datasets import read_dataset
from handful_data.images.reading import resize_smooth
from handful_data.sampler import Task, TaskSampler, TaskShape
from handful_data.splits import ClassSet
from handful_scoring.metrics import TaskResult

Solver = Callable[[Iterable[Task]], Iterator[TaskResult]]

DATASETS = "omniglot", "cifar100", "leaves", "plankton", "birds"
_ONE_SHOT = TaskShape.fixed(ways=5, shots=1, queries=19)


def read_split(path: Path, split: str) -> ClassSet:
    dataset = read_dataset(path)
    return ClassSet(dataset, (dataset.declared_splits or {}).get(split, []))


def pool_of(classes: ClassSet) -> np.ndarray:
    """Every image of the classes, as tasks show it."""
    dataset, side = classes.dataset, image_side([classes])
    files = [file for name in classes.names for file in dataset.classes[name]]
    return np.stack([resize_smooth(dataset.image(file, side), side) for file in files])


@dataclass(frozen=True)
class Suite:
    name: str
    datasets: Sequence[str]
    tasks: int
    shape: TaskShape
    family: str = ""
    """Only classes whose names start so are drawn."""

    def draw(self, classes: ClassSet, seed: int) -> Iterator[Task]:
        """The tasks that `handful evaluate` draws with that seed."""
        classes = ClassSet(classes.dataset, [n for n in classes.names if n.startswith(self.family)])
        sampler = TaskSampler("chosen", [classes], self.shape, image_side([classes]), resize_smooth)
        return sampler.take(self.tasks, seed)


SUITES = {
    suite.name: suite
    for suite in (
        Suite("one-shot", DATASETS, 600, _ONE_SHOT),
        Suite("five-shot", DATASETS, 300, TaskShape.fixed(ways=5, shots=5, queries=15)),
        Suite("twenty-way", DATASETS, 150, TaskShape.fixed(ways=20, shots=1, queries=19)),
        Suite("one-alphabet", ["omniglot"], 300, TaskShape.fixed(10, 1, 19), family="Korean."),
    )
}
