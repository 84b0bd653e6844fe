"""The public `distil`, which `handful distil` also runs."""

import time
from collections.abc import Collection
from pathlib import Path
from typing import Any

from handful.model.storage import MANIFEST
from handful.sorting.images.items import as_handful_error
from handful.sorting.learning.jobs import run_fit
from handful.sorting.learning.options import Options, Run
from handful.sorting.learning.student_job import run_distil
from handful.sorting.predictor.loading import AnyPath
from handful_data.images.rasters import Decoding
from .meta_learner import dataset_paths
from .model import Model, load, load_predictor
from .predictor import Predictor


def distil(
    teacher: Predictor | Model | AnyPath,
    images: Any,
    *,
    time_limit: float | None = None,
    out: AnyPath | None = None,
    resume: bool = False,
    preset: str | None = None,
    config: AnyPath | None = None,
    seed: int = 0,
    backend: str = "local",
    address: str | None = None,
    max_steps: int | None = None,
    allow: Collection[str] = (),
    verbose: bool = True,
) -> Any:
    """Teach one small, quick student within a time limit, and return it.

    A `Predictor` gives a `Predictor`, whose `distillation` says how often it agrees with its
    teacher, how fast it is, and its size. A `Model` gives a `Model` of one member.

    Args:
        teacher: A `Predictor` or a `Model`, or its folder. `allow` is as for `load`.
        images: A pile, in any form that `Predictor.predict` takes. Include the teacher's examples
            if they were given in memory, or their files have moved. For a model, the paths of
            its base classes, as for `MetaLearner.meta_fit`.
        time_limit: Seconds from this call to its result. None takes 300.
        out, resume, preset, config, seed, backend, address, max_steps, verbose: As for `tune`, but
            the preset is "student", or for a model "default", unless another is given.

    Raises:
        HandfulError: The pile is too small, the teacher has a `normal` class, pretrained weights
            cannot be had, or no student finished in time.
    """
    started = time.monotonic()
    where: dict[str, Any] = {"backend": backend, "address": address, "verbose": verbose}
    options = Options(
        time_limit, preset=preset, config=config, seed=seed, max_steps=max_steps, **where
    )
    run = Run(options, Path(out) if out else None, resume, started)
    if not isinstance(teacher, Predictor | Model):
        run.check_apart_from(folder := Path(teacher))
        teacher = (load if (folder / MANIFEST).is_file() else load_predictor)(folder, allow=allow)
    if isinstance(teacher, Model):
        with as_handful_error():
            return Model(run_fit(run, dataset_paths(images), Decoding(), teacher._model)[0])
    return Predictor(run_distil(run, teacher._answerer, list(teacher._items(images)))[0])
