"""Runs a submission under the 2020 and 2021 editions, which hand it `tf.data` pipelines."""

import itertools
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from handful_data.images.reading import resize_aligned
from handful_data.sampler import Task, TaskSampler, TaskShape
from handful_data.splits import ClassSet
from .gin_settings import StreamSettings, parse_gin, read_stream_settings
from .messages import LoadRequest, TrainRequest, UnlabelledTask
from .organisers import DatasetSpec
from .submission import announce_budget, base_sets, checked_learner, import_model

_NOT_CODE = shutil.ignore_patterns("__pycache__", ".git", ".venv")

# TensorFlow only carries pixels here, and would otherwise reserve nearly all GPU memory.
for _gpu in tf.config.list_physical_devices("GPU"):
    tf.config.experimental.set_memory_growth(_gpu, True)


def meta_train(request: TrainRequest) -> None:
    model = import_model(request.submission, len(sys.path))
    settings = read_stream_settings(request.submission, request.protocol)
    train, valid = base_sets(request)
    generator = DataGenerator(train, valid, settings, request.seed)
    arguments = {}
    if request.protocol.name == "2021" and settings.mode == "batch":
        arguments["nbr_classes"] = sum(len(classes.names) for classes in train)
    announce_budget(request)
    learner = checked_learner(model.MyMetaLearner(**arguments).meta_fit(generator))
    if request.protocol.name == "2021":
        learner.save(str(request.model_dir))
    shutil.copytree(request.submission, request.model_dir / "code_dir", ignore=_NOT_CODE)
    if request.protocol.name == "2020":
        learner.save(str(request.model_dir))


def load(request: LoadRequest) -> Callable[[UnlabelledTask], Any]:
    """Import a saved submission, and return the function that predicts a test task."""
    code = request.model_dir / "code_dir"
    model = import_model(code, len(sys.path))
    parse_gin(code / "model.gin")
    learner = model.MyLearner()

    def predict(task: UnlabelledTask) -> Any:
        learner.load(str(request.model_dir))
        predictor = learner.fit(support_dataset(task.support_images, task.support_labels))
        return predictor.predict(query_dataset(task.query_images))

    return predict


class DataGenerator:
    """The argument of `meta_fit`. Each pipeline is endless and yields (payload, source id)."""

    def __init__(
        self,
        train: Sequence[ClassSet],
        valid: Sequence[ClassSet],
        settings: StreamSettings,
        seed: int,
    ) -> None:
        self.mode, self.pool = settings.mode, settings.pool
        self.episode_config = list(settings.episode_config)
        self.valid_episode_config = list(settings.valid_episode_config)
        train_classes = sum(len(classes.names) for classes in train)
        if settings.mode == "batch":
            self.image_size_batch, self.batch_size = settings.batch_config
            self.meta_train_pipeline = _batches(train, self.image_size_batch, self.batch_size, seed)
        else:
            self.meta_train_pipeline = _episodes("train", train, self.episode_config, 0, (seed, 0))
        self.meta_valid_pipeline = _episodes(
            "valid", valid, self.valid_episode_config, train_classes, (seed, 1)
        )
        self.meta_test_pipeline = None
        self.dataset_spec = DatasetSpec(train, valid)


def support_dataset(images: NDArray[Any], labels: NDArray[Any]) -> tf.data.Dataset:
    order = np.argsort(labels, kind="stable")
    return tf.data.Dataset.from_tensors((_scale(images[order]), labels[order].astype(np.int32)))


def query_dataset(images: NDArray[Any]) -> tf.data.Dataset:
    return tf.data.Dataset.from_tensors((_scale(images),))


def _scale(images: Any) -> tf.Tensor:
    return tf.cast(images, tf.float32) / 127.5 - 1.0


def _episodes(
    split: str, sets: Sequence[ClassSet], config: list[int], first_id: int, seed: tuple[int, int]
) -> tf.data.Dataset:
    side, ways, shots, queries = config
    sampler = TaskSampler(split, sets, TaskShape.fixed(ways, shots, queries), side, resize_aligned)
    iterators = itertools.count()

    def by_class(task: Task, images: NDArray[Any], labels: NDArray[Any]) -> tuple[Any, ...]:
        order = np.argsort(labels, kind="stable")
        return images[order], labels[order], task.class_ids[labels[order]] + first_id

    def generate() -> Iterator[tuple[Any, ...]]:
        for task in sampler.stream((*seed, next(iterators))):
            support = by_class(task, task.support_images, task.support_labels)
            yield support, by_class(task, task.query_images, task.query_labels)

    def signature(rows: int) -> tuple[tf.TensorSpec, ...]:
        ids = tf.TensorSpec([rows], tf.int32)
        return tf.TensorSpec([rows, side, side, 3], tf.float32), ids, ids

    def element(support: Any, query: Any) -> tuple[Any, ...]:
        return (_scale(support[0]), *support[1:], _scale(query[0]), *query[1:]), tf.constant(0)

    signatures = signature(ways * shots), signature(ways * queries)
    return tf.data.Dataset.from_generator(generate, output_signature=signatures).map(element)


def _batches(sets: Sequence[ClassSet], side: int, size: int, seed: int) -> tf.data.Dataset:
    sampler = TaskSampler("train", sets, TaskShape.fixed(1, 1, 0), side, resize_aligned)
    epochs = itertools.count()
    signature = tf.TensorSpec([side, side, 3], tf.float32), tf.TensorSpec([], tf.int32)
    examples = tf.data.Dataset.from_generator(
        lambda: sampler.epoch((seed, 0, next(epochs))), output_signature=signature
    )
    return examples.batch(size).repeat().map(lambda x, y: ((_scale(x), y), tf.constant(0)))
