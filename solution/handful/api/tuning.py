"""The public `tune`, which `handful tune` also runs."""

import logging
import time
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from handful.core.choices import LOOKS
from handful.core.settings import one_of
from handful.model.member import CLOSE_SIDE
from handful.sorting.images.decoding import Page, PixelRange, decoding_from
from handful.sorting.images.items import items_of
from handful.sorting.images.labels import labelled
from handful.sorting.learning.jobs import run_tune
from handful.sorting.learning.options import Options, Run
from handful.sorting.predictor.answers import Answerer
from handful.sorting.predictor.loading import AnyPath
from .model import Model, load
from .predictor import Predictor

log = logging.getLogger(__name__)


def tune(
    support: Any,
    labels: Iterable[Any] | None = None,
    *,
    unlabelled: Any = None,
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
        support, labels, look, pixel_range, page: The examples and how to see them, as for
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
    if not (model is None or isinstance(model, Model)):
        model = load(model, allow=allow)
    decoding = decoding_from(pixel_range, page)
    pile = [] if unlabelled is None else list(items_of(unlabelled))
    run = Run(options, Path(out) if out else None, resume, started)
    origin = model._model if model else None
    seen = one_of(look, LOOKS, "look")
    given = labelled(support, labels, CLOSE_SIDE * (seen != "whole"))
    tuned, examples, _ = run_tune(run, *given, pile, decoding, origin, seen)
    if verbose and examples.normal is None:
        log.warning(tuned.history["decisions"]["independent"]["reason"])
    return Predictor(Answerer(tuned, examples, "auto"))
