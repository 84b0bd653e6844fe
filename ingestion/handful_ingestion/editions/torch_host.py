"""Runs a submission under the 2022 edition, which hands it generators of torch tensors."""

import csv
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from handful_data.errors import InputError
from handful_data.images.reading import resize_smooth
from handful_data.sampler import TaskSampler, TaskShape
from handful_data.splits import ClassSet
from .json_settings import read_generator_settings
from .messages import TrainRequest, UnlabelledTask
from .submission import announce_budget, base_sets, checked_learner, import_model

LabelledSet = tuple[torch.Tensor, torch.Tensor, torch.Tensor]
"""Images, labels, and the labels that those classes have in their dataset."""


def meta_train(request: TrainRequest) -> Callable[[UnlabelledTask], Any]:
    """Meta-train, and return the function that predicts a test task in this same process."""
    model = import_model(request.submission, 1)
    settings = read_generator_settings(request.submission)
    # Validation is by dataset here, so a dataset's own valid classes are simply more classes.
    sets = [
        ClassSet(train.dataset, [*train.names, *valid.names])
        for train, valid in zip(*base_sets(request), strict=True)
    ]
    sets = [sets[place] for place in np.random.RandomState(request.seed).permutation(len(sets))]
    valid, train = sets[: settings.validation_datasets], sets[settings.validation_datasets :]
    if not train:
        raise InputError(
            f"config.json asks for {settings.validation_datasets} validation datasets, "
            f"which leaves none of the {len(sets)} for training."
        )
    side, total = request.protocol.side, sum(len(classes.names) for classes in train)
    generator: Callable[[int], Any]
    if settings.batch_size is None:
        generator = _task_generator("train", train, settings.train, side, request.seed)
    else:
        generator = _batch_generator(train, settings.batch_size, side, request.seed)
    validation = (
        _task_generator("valid", valid, settings.valid, side, request.seed) if valid else None
    )
    train_classes = settings.train_ways if settings.batch_size is None else total
    announce_budget(request)
    meta_learner = model.MyMetaLearner(train_classes, total, Logger(request.logs_dir))
    checked_learner(meta_learner.meta_fit(generator, validation)).save(str(request.model_dir))

    def predict(task: UnlabelledTask) -> Any:
        learner = model.MyLearner()
        learner.load(str(request.model_dir))
        ways = len(task.original_labels)
        support = _labelled(task.support_images, task.support_labels, task.original_labels)
        predictor = learner.fit((*support, ways, len(task.support_labels) // ways))
        return predictor.predict(_to_tensor(task.query_images))

    return predict


@dataclass
class TorchTask:
    """A few-shot task, with the attributes that the organisers' task class has."""

    num_ways: int
    num_shots: int
    support_set: LabelledSet
    query_set: LabelledSet
    original_class_idx: NDArray[np.int64]
    dataset: str


def _to_tensor(images: NDArray[Any]) -> torch.Tensor:
    return torch.from_numpy(images).permute(0, 3, 1, 2).contiguous().float() / 255


def _labelled(images: NDArray[Any], labels: NDArray[Any], originals: NDArray[Any]) -> LabelledSet:
    return _to_tensor(images), torch.tensor(labels), torch.tensor(originals[labels])


def _task_generator(
    split: str, sets: Sequence[ClassSet], shape: TaskShape, side: int, seed: int
) -> Callable[[int], Iterator[TorchTask]]:
    sampler = TaskSampler(split, sets, shape, side, resize_smooth)

    def generate(count: int) -> Iterator[TorchTask]:
        # Every call starts from the seed again, as the organisers' does.
        for task in itertools.islice(sampler.stream(seed), count):
            yield TorchTask(
                task.ways,
                task.shots,
                _labelled(task.support_images, task.support_labels, task.original_labels),
                _labelled(task.query_images, task.query_labels, task.original_labels),
                task.original_labels,
                task.dataset,
            )

    return generate


def _batch_generator(
    sets: Sequence[ClassSet], size: int, side: int, seed: int
) -> Callable[[int], Iterator[list[torch.Tensor]]]:
    sampler = TaskSampler("train", sets, TaskShape.fixed(1, 1, 0), side, resize_smooth)

    def endless() -> Iterator[list[torch.Tensor]]:
        for number in itertools.count():
            epoch = sampler.epoch((seed, number))
            while batch := list(itertools.islice(epoch, size)):
                images, labels = zip(*batch, strict=True)
                yield [_to_tensor(np.stack(images)), torch.tensor(labels)]

    batches = endless()
    return lambda count: itertools.islice(batches, count)


class Logger:
    """The logger that a submission is given. Each call appends a row to a CSV file."""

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
