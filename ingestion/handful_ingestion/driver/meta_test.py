"""Draws the test tasks, has the submission predict them, and writes its predictions."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from handful_data.datasets import Dataset
from handful_data.sampler import Task, TaskSampler
from handful_data.splits import ClassSet, split_classes
from handful_ingestion.editions.messages import UnlabelledTask
from handful_ingestion.editions.protocols import Protocol
from handful_ingestion.errors import SubmissionError
from .process import SubmissionProcess

SECONDS_A_TASK = 1000.0
_REPORT_EVERY = 10.0

log = logging.getLogger(__name__)

Splits = list[tuple[Dataset, Mapping[str, Sequence[str]]]]


def split_datasets(datasets: Sequence[Dataset], protocol: Protocol, seed: int) -> Splits:
    ways = 5 if protocol.uses_tensorflow else protocol.shape.ways[0]
    return [(d, split_classes(d, seed, ways, protocol.shape.images_a_class)) for d in datasets]


@dataclass(frozen=True)
class MetaTestTasks:
    """The seeded test tasks of a run. Equal data, seed and count give equal tasks."""

    protocol: Protocol
    sampler: TaskSampler
    count: int
    seed: int

    @classmethod
    def from_splits(
        cls, splits: Splits, protocol: Protocol, episodes: int, seed: int, split: str = "test"
    ) -> "MetaTestTasks":
        sets = [ClassSet(dataset, classes[split]) for dataset, classes in splits]
        sampler = TaskSampler(split, sets, protocol.shape, protocol.side, protocol.resize)
        sampler.warn_of_small_classes()
        datasets = 1 if protocol.uses_tensorflow else sum(bool(s.names) for s in sets)
        return cls(protocol, sampler, episodes * datasets, seed)

    def tasks(self) -> Iterator[Task]:
        return self.sampler.take(self.count, self.seed)

    def run(
        self, process: SubmissionProcess, folder: Path, seconds_a_task: float
    ) -> list[dict[str, Any]]:
        """Write the submission's `task_<i>.predict` files. Returns each task's `ground_truth`."""
        truths = []
        reported = time.monotonic()
        for number, task in enumerate(self.tasks(), start=1):
            unlabelled = UnlabelledTask(
                task.support_images, task.support_labels, task.original_labels, task.query_images
            )
            answer = process.ask(unlabelled, seconds_a_task, f"on test task {number}")
            np.savetxt(folder / f"task_{number}.predict", answer, self._check(answer, task, number))
            truths.append(ground_truth(task))
            if time.monotonic() - reported > _REPORT_EVERY:
                log.info("Meta-test: %d of %d tasks", number, self.count)
                reported = time.monotonic()
        return truths

    def _check(self, answer: NDArray[Any], task: Task, number: int) -> str:
        """Refuse an unusable answer, and return the `savetxt` format that the edition uses."""
        expected = (len(task.query_labels), task.ways)
        if np.isnan(answer).any():
            raise SubmissionError(f"Test task {number}: predict returned NaN.")
        if answer.shape == expected:
            return "%.17g" if self.protocol.uses_tensorflow else "%f"
        if self.protocol.uses_tensorflow or answer.shape != expected[:1]:
            raise SubmissionError(
                f"Test task {number}: predict returned shape {answer.shape}, "
                f"not {expected}: a row of class scores for each query."
            )
        if not np.isin(answer, range(task.ways)).all():
            raise SubmissionError(
                f"Test task {number}: predict returned labels other than 0 to {task.ways - 1}."
            )
        return "%d"


def ground_truth(task: Task) -> dict[str, Any]:
    labels = task.query_labels.tolist()
    return {"dataset": task.dataset, "ways": task.ways, "shots": task.shots, "labels": labels}
