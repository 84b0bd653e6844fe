"""The life cycle of 2022, inside the submission's process."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..data.splits import ClassSet
from ..errors import InputError
from .json_settings import read_generator_settings
from .messages import MetaTrain, UnlabelledTask
from .submission import announce_budget, base_sets, checked_learner, import_model
from .torch_generators import Logger, batch_generator, labelled_set, task_generator, to_tensor


def meta_train(phase: MetaTrain) -> Callable[[UnlabelledTask], Any]:
    """Returns what solves a test task: this edition tests in the same process."""
    model = import_model(phase.submission, 1)
    settings = read_generator_settings(phase.submission)
    # Validation is by dataset here, so a dataset's own valid classes are simply more classes.
    sets = [
        ClassSet(train.dataset, [*train.names, *valid.names])
        for train, valid in zip(*base_sets(phase), strict=True)
    ]
    sets = [sets[place] for place in np.random.RandomState(phase.seed).permutation(len(sets))]
    valid, train = sets[: settings.validation_datasets], sets[settings.validation_datasets :]
    if not train:
        raise InputError(
            f"config.json asks for {settings.validation_datasets} validation datasets, "
            f"which leaves none of the {len(sets)} for training."
        )
    side, total = phase.protocol.side, sum(len(classes.names) for classes in train)
    generator: Callable[[int], Any]
    if settings.batch_size is None:
        generator = task_generator("train", train, settings.train, side, phase.seed)
    else:
        generator = batch_generator(train, settings.batch_size, side, phase.seed)
    validation = task_generator("valid", valid, settings.valid, side, phase.seed) if valid else None
    train_classes = settings.train_ways if settings.batch_size is None else total
    announce_budget(phase)
    meta_learner = model.MyMetaLearner(train_classes, total, Logger(phase.logs_dir))
    checked_learner(meta_learner.meta_fit(generator, validation)).save(str(phase.model_dir))

    def solve(task: UnlabelledTask) -> Any:
        learner = model.MyLearner()
        learner.load(str(phase.model_dir))
        ways = len(task.original_labels)
        support = labelled_set(task.support_images, task.support_labels, task.original_labels)
        predictor = learner.fit((*support, ways, len(task.support_labels) // ways))
        return predictor.predict(to_tensor(task.query_images))

    return solve
