"""The generators and the logger that the 2022 protocol hands to a submission."""

import csv
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..data.images import resize_smooth
from ..data.splits import ClassSet
from ..tasks.sampler import TaskSampler
from ..tasks.sampling import TaskShape

LabelledSet = tuple[torch.Tensor, torch.Tensor, torch.Tensor]
"""Images, labels, and the labels that those classes have in their dataset."""


@dataclass
class TorchTask:
    num_ways: int
    num_shots: int
    support_set: LabelledSet
    query_set: LabelledSet
    original_class_idx: NDArray[np.int64]
    dataset: str


def to_tensor(images: NDArray[Any]) -> torch.Tensor:
    return torch.from_numpy(images).permute(0, 3, 1, 2).contiguous().float() / 255


def labelled_set(
    images: NDArray[Any], labels: NDArray[Any], originals: NDArray[Any]
) -> LabelledSet:
    return to_tensor(images), torch.tensor(labels), torch.tensor(originals[labels])


def task_generator(
    split: str, sets: Sequence[ClassSet], shape: TaskShape, side: int, seed: int
) -> Callable[[int], Iterator[TorchTask]]:
    sampler = TaskSampler(split, sets, shape, side, resize_smooth)

    def generate(count: int) -> Iterator[TorchTask]:
        # Every call starts from the seed again, as the organisers' does.
        for task in itertools.islice(sampler.stream(seed), count):
            yield TorchTask(
                task.ways,
                task.shots,
                labelled_set(task.support_images, task.support_labels, task.original_labels),
                labelled_set(task.query_images, task.query_labels, task.original_labels),
                task.original_labels,
                task.dataset,
            )

    return generate


def batch_generator(
    sets: Sequence[ClassSet], size: int, side: int, seed: int
) -> Callable[[int], Iterator[list[torch.Tensor]]]:
    sampler = TaskSampler("train", sets, TaskShape.fixed(1, 1, 0), side, resize_smooth)

    def endless() -> Iterator[list[torch.Tensor]]:
        for number in itertools.count():
            epoch = sampler.epoch((seed, number))
            while batch := list(itertools.islice(epoch, size)):
                images, labels = zip(*batch, strict=True)
                yield [to_tensor(np.stack(images)), torch.tensor(labels)]

    batches = endless()
    return lambda count: itertools.islice(batches, count)


class Logger:
    """Appends a row to `meta_train.csv` or `meta_validation.csv` for each call."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def log(
        self,
        data: Any,
        predictions: NDArray[Any],
        loss: float | None = None,
        meta_train: bool = True,
    ) -> None:
        is_task = isinstance(data, TorchTask)
        truth = (data.query_set if is_task else data)[1].cpu().numpy()
        predicted = predictions.argmax(axis=1) if predictions.ndim == 2 else predictions
        shape = [data.num_ways, data.num_shots] if is_task else ["", ""]
        path = self._folder / ("meta_train.csv" if meta_train else "meta_validation.csv")
        rows = [] if path.exists() else [["ways", "shots", "accuracy", "loss"]]
        row = [*shape, np.mean(predicted == truth), "" if loss is None else float(loss)]
        with path.open("a", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([*rows, row])
