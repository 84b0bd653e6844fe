"""The public `tune`, which `handful tune` also runs."""

import logging
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from handful_ingestion.data.images.rasters import Decoding

from ..core.arrays import Floats, Pixels
from ..core.deadline import Deadline
from ..core.episodes import image_key
from ..core.errors import HandfulError
from ..inputs.duplicates import thumbnails_of
from ..inputs.images import Picture, decoded_as, decoding_for, labelled, pictures
from ..inputs.own_classes import fingerprint, read_task
from ..model.model import MetaModel
from ..runs.budget import Budget
from ..runs.folder import RunFolder
from ..training.tuning import own_classes, starting_from, tune_model
from ..validation.folds import FoldedTask
from .decoding import Page, PixelRange, decoding_from
from .loading import AnyPath
from .meta_learner import MetaLearner, make_trainer
from .model import Model, load
from .predictor import Predictor
from .predictor_folder import save_predictor
from .support import Support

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
        support, labels, pixel_range, page: The examples and how to read them, as for `Model.fit`.
        unlabelled: More images of the same classes, in any form that `Predictor.predict` takes.
        model: A meta-trained `Model` to start from, or its folder. `allow` is as for `load`.
        time_limit: Seconds from this call to its result. None takes the preset's, which is 120.
        out: A folder in which the predictor is saved within the time limit, and the run is kept.
        resume: Go on with the unfinished run in `out`.
        preset, config, seed, backend, address, max_steps, latency_limit, verbose: As for
            `MetaLearner`, but the preset is "tune" unless another is given.

    Raises:
        HandfulError: An option or the examples are wrong, or no learner finished in time.
    """
    started = time.monotonic()
    if resume and out is None:
        raise HandfulError("resume needs out, the folder of the unfinished run.")
    options = MetaLearner(
        time_limit,
        preset=preset,
        config=config,
        seed=seed,
        backend=backend,
        address=address,
        max_steps=max_steps,
        latency_limit=latency_limit,
        verbose=verbose,
    )
    if not (model is None or isinstance(model, Model)):
        model = load(model, allow=allow)
    decoding = decoding_from(pixel_range, page)
    pile = [] if unlabelled is None else list(pictures(unlabelled))
    images, given = labelled(support, labels)
    how = model._model if model else None, Path(out) if out else None, resume, started
    tuned, examples, _ = run_tuning(options, images, given, pile, decoding, *how)
    if verbose:
        log.warning(tuned.history["decisions"]["independent"]["reason"])
    return Predictor(tuned, examples, "independent")


def run_tuning(
    options: MetaLearner,
    examples: Sequence[Picture],
    labels: Sequence[Any],
    pile: Sequence[Picture],
    decoding: Decoding,
    origin: MetaModel | None,
    out: Path | None,
    resume: bool,
    started: float,
) -> tuple[MetaModel, Support, Budget]:
    """Tune, and save the predictor to `out` if it is given. The budget counts from `started`."""
    trainer = make_trainer(options, "tune", out if resume else None)
    config, origins = starting_from(origin, trainer.config) if origin else (trainer.config, {})
    trainer = replace(trainer, config=config)
    decoding = decoding_for(examples, decoding)
    examples, pile = (list(decoded_as(decoding, images)) for images in (examples, pile))
    identity = {
        "data": fingerprint(examples, labels, pile),
        "model": origin and [member.sha256 for member in origin.members.values()],
        **trainer.describe(),
    }
    with RunFolder(out, identity, resume, "predictor") if out else nullcontext() as folder:
        total, used = options.time_limit or config.time_limit, folder.seconds_used if folder else 0
        if folder:
            total = folder.time_limit(options.time_limit, config.time_limit)
        budget = Budget(total, Deadline(started + total - used))
        restored = folder and folder.restored and folder.restored.validation
        task, images = restored or read_task(
            examples, labels, pile, options.seed, budget.gathering_end()
        )
        assert isinstance(task, FoldedTask)
        source = own_classes(task, images, (options.seed, round(1000 * used)))
        model, features = tune_model(trainer, origins, task, images, source, budget, folder)
        support = replace(_support(model, task, images, features), decoding=decoding)
        if out and folder:
            save_predictor(model, support, "independent", out, folder.writer.at_hand)
            folder.saved = True
    return model, support, budget


def _support(
    model: MetaModel, task: FoldedTask, images: Pixels, features: Mapping[str, Floats]
) -> Support:
    embedded = len(next(iter(features.values())))
    count = min(embedded, len(task.labels))
    keys = [image_key(image).hex() for image in images[:embedded]]
    tuned = any(prior.held_out is not None for prior in model.winner("independent").priors)
    return Support(
        side=images.shape[1],
        names=task.names[:count],
        labels=[task.classes[number] for number in task.labels[:count]],
        keys=keys[:count],
        features={name: own[:count] for name, own in features.items()},
        groups=task.groups[:count],
        thumbnails=thumbnails_of(images[:count]),
        folds=dict(zip(keys, task.folds[:count].tolist(), strict=False)) if tuned else {},
        pile={name: own[count:] for name, own in features.items() if embedded > count},
        pile_keys=keys[count:],
    )
