"""The public `tune` and `tune_finder`, which `handful tune` also runs."""

import logging
import time
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from handful.core.choices import LOOKS
from handful.core.settings import one_of
from handful.model.member import CLOSE_SIDE
from handful.model.model import MetaModel
from handful.sorting.boxes.marking import with_marks
from handful.sorting.boxes.reading import read_boxes
from handful.sorting.images.decoding import Page, PixelRange, decoding_from
from handful.sorting.images.items import items_of
from handful.sorting.images.labels import labelled
from handful.sorting.learning.finder_job import run_tune_finder
from handful.sorting.learning.jobs import run_tune
from handful.sorting.learning.options import Options, Run
from handful.sorting.predictor.answerer import Answerer
from handful.sorting.predictor.loading import AnyPath
from .finder import Finder
from .model import Model, load
from .predictor import Predictor

log = logging.getLogger(__name__)


def tune(
    support: Any,
    labels: Iterable[Any] | None = None,
    *,
    unlabelled: Any = None,
    boxes: Any = None,
    model: Model | AnyPath | None = None,
    time_limit: float | None = None,
    out: AnyPath | None = None,
    resume: bool = False,
    look: str = "auto",
    pixel_range: PixelRange | None = None,
    page: Page | None = None,
    preset: str | None = None,
    config: AnyPath | None = None,
    seed: int = 0,
    backend: str = "local",
    address: str | None = None,
    max_steps: int | None = None,
    latency_limit: float | None = None,
    allow: Collection[str] = (),
    verbose: bool = True,
) -> Predictor:
    """Fine-tune on your own few examples within a time limit, and return their `Predictor`.

    Args:
        support, labels, boxes, look, pixel_range, page: The examples and how to see them, as for
            `Model.fit`. With a normal class there is nothing to train, and it returns early.
        unlabelled: More images of the same classes, in any form that `Predictor.predict` takes.
        model: A meta-trained `Model` to start from, or its folder. `allow` is as for `load`.
        time_limit: Seconds from this call to its result. None takes 120, or more on a slow CPU.
        out: A folder in which the predictor is saved within the time limit, and the run is kept.
        resume: Go on with the unfinished run in `out`.
        preset, config, seed, backend, address, max_steps, latency_limit, verbose: As for
            `MetaLearner`, but the preset is "tune" unless another is given.

    Raises:
        HandfulError: An option or the examples are wrong, pretrained weights cannot be had, or no
            learner finished in time.
    """
    started = time.monotonic()
    how: dict[str, Any] = {"preset": preset, "config": config, "seed": seed, "verbose": verbose}
    how |= {"backend": backend, "address": address}
    options = Options(time_limit, max_steps=max_steps, latency_limit=latency_limit, **how)
    origin, decoding = _origin(model, allow), decoding_from(pixel_range, page)
    pile = [] if unlabelled is None else list(items_of(unlabelled))
    run = Run(options, Path(out) if out else None, resume, started)
    seen = one_of(look, LOOKS, "look")
    images, given = labelled(support, labels, CLOSE_SIDE * (seen != "whole"))
    images = with_marks(images, boxes, decoding, seen)
    tuned, examples, _ = run_tune(run, images, given, pile, decoding, origin, seen)
    if verbose and examples.normal is None:
        log.warning(tuned.history["decisions"]["independent"]["reason"])
    return Predictor(Answerer(tuned, examples, "auto"))


def tune_finder(
    boxes: Any,
    *,
    model: Model | AnyPath | None = None,
    time_limit: float | None = None,
    out: AnyPath | None = None,
    resume: bool = False,
    pixel_range: PixelRange | None = None,
    page: Page | None = None,
    allow: Collection[str] = (),
    **options: Any,
) -> Finder:
    """Train a `Finder` on a few marked frames within a time limit, and return it.

    Args:
        boxes, pixel_range, page: As for `Model.fit_finder`.
        model, time_limit, out, resume, allow: As for `tune`, but the usual time limit is 60 s.
        options: `preset`, `config`, `seed`, `backend`, `address`, `max_steps` and `verbose`, as
            for `tune`. The preset is "finder" unless another is given.

    Raises:
        HandfulError: As for `tune` and `Model.fit_finder`.
    """
    run = Run(Options(time_limit, **options), Path(out) if out else None, resume, time.monotonic())
    frames = read_boxes(boxes, (), decoding := decoding_from(pixel_range, page))
    return Finder(run_tune_finder(run, frames, decoding, _origin(model, allow))[0])


def _origin(model: Model | AnyPath | None, allow: Collection[str]) -> MetaModel | None:
    if model is None:
        return None
    return (model if isinstance(model, Model) else load(model, allow=allow))._model
