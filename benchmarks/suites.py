"""What each suite trains on, and the tasks that score it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from handful.sorting.learning.base_classes import image_side
from handful_data.datasets import read_dataset
from handful_data.images.reading import resize_smooth
from handful_data.sampler import Task, TaskSampler, TaskShape
from handful_data.splits import ClassSet
from handful_scoring.metrics import TaskResult

Run = tuple[tuple[str, ...], str]
"""The datasets of one model, and a dataset that it is scored on."""

Solver = Callable[[Iterable[Task]], Iterator[TaskResult]]

_EACH_ALONE = [((name,), name) for name in ("omniglot", "cifar100", "leaves", "plankton", "birds")]
_ACROSS = [(("omniglot", "plankton", "birds"), name) for name in ("cifar100", "leaves", "ucmerced")]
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
    all_runs: Sequence[Run]
    tasks: int
    shape: TaskShape
    normalized: bool = False
    family: str = ""
    """Only classes whose names start so are drawn."""

    def can_draw_from(self, classes: ClassSet) -> bool:
        """Whether every class has images for the queries and a shot."""
        return all(len(classes.dataset.classes[n]) > self.shape.queries for n in classes.names)

    def draw(self, classes: ClassSet, seed: int) -> Iterator[Task]:
        """The tasks that `handful evaluate` draws with that seed."""
        classes = ClassSet(classes.dataset, [n for n in classes.names if n.startswith(self.family)])
        sampler = TaskSampler("chosen", [classes], self.shape, image_side([classes]), resize_smooth)
        return sampler.take(self.tasks, seed)

    def runs(self, only: Collection[str] | None) -> list[Run]:
        return [run for run in self.all_runs if only is None or run[1] in only]


SUITES = {
    suite.name: suite
    for suite in (
        Suite("one-shot", _EACH_ALONE, 600, _ONE_SHOT),
        Suite("five-shot", _EACH_ALONE, 300, TaskShape.fixed(ways=5, shots=5, queries=15)),
        Suite("twenty-way", _EACH_ALONE, 150, TaskShape.fixed(ways=20, shots=1, queries=19)),
        Suite("one-alphabet", _EACH_ALONE[:1], 300, TaskShape.fixed(10, 1, 19), family="Korean."),
    )
}
NEW_DOMAINS = Suite("new-domains", _ACROSS, 100, TaskShape((2, 20), (1, 20), 20), normalized=True)
