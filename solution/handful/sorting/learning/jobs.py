"""`fit` and `tune`, from users' files to the saved result."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from handful.core.arrays import Floats, Pixels
from handful.core.choices import Look
from handful.core.episodes import image_key
from handful.core.errors import HandfulError
from handful.methods.validation.folds import FoldedTask
from handful.model.model import MetaModel
from handful.model.storage import save_model
from handful.sorting.images.duplicates import duplicates, thumbnails_of
from handful.sorting.images.items import Item, decoded_as, decoding_for
from handful.sorting.images.labels import NO_CLASS, has_no_class
from handful.sorting.predictor.storage import save_predictor
from handful.sorting.predictor.support import PileSample, Support
from handful.training.runs.budget import Budget
from handful.training.tuning import tune_model
from handful_data.datasets import DatasetPath
from handful_data.images.rasters import Decoding
from handful_data.layouts import read_datasets
from .base_classes import base_classes, datasets_fingerprint
from .first_look import first_look, given_by
from .options import Run
from .own_classes import count_unread, read_task, task_fingerprint

log = logging.getLogger(__name__)


def run_fit(
    run: Run, data: Sequence[DatasetPath], decoding: Decoding, teacher: MetaModel | None = None
) -> tuple[MetaModel, Budget]:
    """With a `teacher`, only the students train, and the classes are split as they were for it."""
    trainer, datasets = run.trainer("default"), read_datasets(data, decoding)
    identity: dict[str, Any] = {"data": datasets_fingerprint(datasets)}
    split_seed, teachers = trainer.seed, None
    if teacher:
        specs = (
            replace(s, spare=None, standby=False) for s in trainer.config.learners if s.is_student
        )
        if not (students := tuple(specs)):
            raise HandfulError('Distilling a model needs a learner of the kind "student".')
        trainer = replace(trainer, config=replace(trainer.config, learners=students))
        split_seed = teacher.history.get("split_seed", teacher.history.get("seed", split_seed))
        teachers = {name: teacher.members[name] for name in teacher.alone.members}
        identity["model"] = [member.sha256 for member in teachers.values()]
    source, splits = base_classes(datasets, split_seed)
    with run.open(trainer, identity, "model") as (budget, folder, attempt):
        model = trainer.meta_fit(source(attempt), budget, folder, teachers)
        model.history["split_seed"] = split_seed
        pairs = zip(datasets, splits, strict=True)
        model.history["datasets"] = [{"name": data.name, "splits": own} for data, own in pairs]
        if run.out and folder:
            save_model(model, run.out, folder.writer.at_hand)
    _warn_of_shortfall(model)
    return model, budget


def run_tune(
    run: Run,
    examples: Sequence[Item],
    labels: Sequence[Any],
    pile: Sequence[Item],
    decoding: Decoding,
    origin: MetaModel | None,
    look: Look = "auto",
) -> tuple[MetaModel, Support, Budget]:
    trainer, origins = run.trainer_from("tune", origin)
    decoding = decoding_for(examples, decoding)
    examples, pile = (list(decoded_as(decoding, items)) for items in (examples, pile))
    identity = {
        "data": task_fingerprint(examples, labels, pile),
        "model": origin and [member.sha256 for member in origin.members.values()],
    }
    with run.open(trainer, identity, "predictor") as (budget, folder, attempt):
        found = first_look(trainer.config, origin, examples, labels, look, budget)
        if found and found.support.normal is not None:
            if run.out:
                save_predictor(*found, "auto", run.out)
            return *found, budget
        if found and pile:
            log.warning("The unlabelled images are left to predict, which learns from its pile.")
            pile = []
        restored = folder and folder.restored and folder.restored.validation
        deadline = budget.gathering_end()
        task, images = restored or read_task(examples, labels, pile, trainer.seed, deadline)
        assert isinstance(task, FoldedTask)
        seed = trainer.seed, attempt
        unread = count_unread(task) if deadline.passed and len(images) == len(task.labels) else 0
        images = images[: len(task.labels)] if found else images
        how = seed, budget, folder, unread, found and given_by(found, task)
        model, features = tune_model(trainer, origins, task, images, *how)
        if has_no_class(labels):
            task = replace(task, classes=[NO_CLASS if c == NO_CLASS else c for c in task.classes])
        drawn = {item.identified().digest: item.drawn for item in examples if item.drawn}
        support = replace(
            _support(model, task, images, features),
            close=found and found.support.close,
            decoding=decoding,
            drawn=drawn,
        )
        if run.out and folder:
            save_predictor(model, support, "auto", run.out, folder.writer.at_hand)
    _warn_of_shortfall(model)
    return model, support, budget


def _warn_of_shortfall(model: MetaModel) -> None:
    """Even when progress is not shown."""
    if warning := model.history["shortfall"]:
        log.warning("warning: %s", warning)


def _support(
    model: MetaModel, task: FoldedTask, images: Pixels, features: Mapping[str, Floats]
) -> Support:
    embedded = len(next(iter(features.values())))
    count = min(embedded, len(task.labels))
    keys = task.digests[:embedded] or [image_key(image).hex() for image in images[:embedded]]
    thumbnails = thumbnails_of(images[:embedded])
    # Aligning images, which finds more copies, could outlast the time limit.
    rows = np.flatnonzero(duplicates(thumbnails, images.shape[1]) == np.arange(embedded))
    places = rows[rows >= count].tolist()
    pile = PileSample([keys[at] for at in places], {n: x[places] for n, x in features.items()})
    tuned = any(prior.held_out is not None for prior in model.winner("independent").priors)
    return Support(
        side=images.shape[1],
        names=task.names[:count],
        labels=[task.classes[number] for number in task.labels[:count]],
        keys=keys[:count],
        features={name: own[:count] for name, own in features.items()},
        groups=task.groups[:count],
        thumbnails=thumbnails[:count],
        folds=dict(zip(keys, task.folds[:count].tolist(), strict=False)) if tuned else {},
        pile=pile if pile.keys else None,
    )
