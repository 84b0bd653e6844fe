"""The public `MetaLearner`, which `handful fit` also runs."""

import math
import os
import time
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any

from handful_ingestion.data.datasets import DatasetPath
from handful_ingestion.data.images.rasters import Decoding
from handful_ingestion.data.layouts import read_datasets

from ..config.hyperparameters import Config, parse_config, preset_path, read_config
from ..core.choices import BACKENDS, MODES
from ..core.deadline import Deadline
from ..core.errors import HandfulError
from ..core.plugins import is_own
from ..core.settings import one_of
from ..inputs.base_classes import base_classes, fingerprint
from ..inputs.images import as_handful_error
from ..learners.registry import is_built_in
from ..model.model import MetaModel
from ..model.storage import save_model
from ..runs.budget import Budget
from ..runs.folder import RunFolder, stored_settings
from ..training.meta_learner import MetaTrainer
from .decoding import Page, PixelRange, decoding_from
from .loading import AnyPath
from .model import Model


@dataclass(frozen=True)
class MetaLearner:
    """Trains several learners on base classes within a time limit, and keeps the best ensemble.

    Attributes:
        time_limit: Seconds from the start of `meta_fit` to its result. None takes the preset's.
        preset: The name of a built-in hyperparameter file, such as "fast". None is "default".
        config: The path of a hyperparameter file, instead of a preset.
        seed: Decides the class split, the episodes and the initial weights.
        backend: Where learners run: "local" processes, "inline" in this one, or on "ray".
        address: The Ray cluster to join, as HOST:PORT.
        max_steps: The most episodes for each learner, which makes a run repeat exactly.
        latency_limit: The most milliseconds that the model may take to embed an image.
        verbose: Whether to show progress on standard error.
    """

    time_limit: float | None = None
    _: KW_ONLY
    preset: str | None = None
    config: AnyPath | None = None
    seed: int = 0
    backend: str = "local"
    address: str | None = None
    max_steps: int | None = None
    latency_limit: float | None = None
    verbose: bool = True

    def meta_fit(
        self,
        data: AnyPath | Sequence[AnyPath],
        *,
        out: AnyPath | None = None,
        resume: bool = False,
        pixel_range: PixelRange | None = None,
        page: Page | None = None,
    ) -> Model:
        """Train on base classes, and return the `Model`.

        Args:
            data: The path of a dataset (a folder, zip or label table), or a list of them.
            out: A folder in which the model is saved within the time limit, and the run is kept.
            resume: Go on with the unfinished run in `out`.
            pixel_range, page: How to read deep images and stacks, as for `Model.fit`.

        Raises:
            HandfulError: An option or the data is wrong, or no learner was scored in time.
        """
        if resume and out is None:
            raise HandfulError("resume needs out, the folder of the unfinished run.")
        paths = [data] if isinstance(data, str | os.PathLike) else list(data)
        if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
            raise HandfulError("meta_fit takes the path of a dataset, or a list of them.")
        places, decoding = list(map(DatasetPath.of, paths)), decoding_from(pixel_range, page)
        with as_handful_error():
            return Model(fit(self, places, decoding, Path(out) if out else None, resume)[0])


def fit(
    options: MetaLearner,
    data: Sequence[DatasetPath],
    decoding: Decoding,
    out: Path | None,
    resume: bool,
    started: float | None = None,
) -> tuple[MetaModel, Budget]:
    """Train, and save to `out` if it is given. The budget counts from `started`, or from now."""
    started = started or time.monotonic()
    trainer = make_trainer(options, "default", out if resume else None)
    config = trainer.config
    datasets = read_datasets(data, decoding)
    source, splits = base_classes(datasets, options.seed)

    def train(total: float, used: float, folder: RunFolder | None) -> tuple[MetaModel, Budget]:
        budget = Budget(total, Deadline(started + total - used))
        model = trainer.meta_fit(source(round(1000 * used)), budget, folder)
        model.history["datasets"] = [
            {"name": dataset.name, "splits": own}
            for dataset, own in zip(datasets, splits, strict=True)
        ]
        return model, budget

    if out is None:
        return train(options.time_limit or config.time_limit, 0, None)
    with RunFolder(out, {"data": fingerprint(datasets), **trainer.describe()}, resume) as folder:
        total = folder.time_limit(options.time_limit, config.time_limit)
        model, budget = train(total, folder.seconds_used, folder)
        save_model(model, out, folder.writer.at_hand)
        folder.saved = True
    return model, budget


def _check(options: MetaLearner) -> None:
    for name in ("time_limit", "latency_limit"):
        value = getattr(options, name)
        if value is not None and not (isinstance(value, int | float) and 0 < value < math.inf):
            raise HandfulError(f"{name} must be a positive number, not {value!r}.")
    if (steps := options.max_steps) is not None and not (isinstance(steps, int) and steps >= 0):
        raise HandfulError(f"max_steps must be a whole number, not {steps!r}.")
    if not (isinstance(options.seed, int) and 0 <= options.seed < 2**32):
        raise HandfulError(f"seed must be a whole number below 2^32, not {options.seed!r}.")
    if options.preset and options.config:
        raise HandfulError("Give a preset or a config, not both.")
    one_of(options.backend, BACKENDS, "back end")
    if options.address is not None and options.backend != "ray":
        raise HandfulError("An address is a Ray cluster's, so it needs the back end ray.")


def make_trainer(options: MetaLearner, preset: str, resumed: Path | None = None) -> MetaTrainer:
    """Check the options, and read their hyperparameter file or else that `preset`."""
    _check(options)
    config = read_config(options.config or preset_path(options.preset or preset))
    if resumed and not options.config and (stored := stored_settings(resumed)):
        config = _as_it_began(config, stored)
    if options.max_steps is not None:
        config = replace(config, max_steps=options.max_steps)
    if options.latency_limit is not None:
        config = replace(config, latency_limit=options.latency_limit / 1000)
    how = options.seed, options.backend, options.verbose, options.address
    return MetaTrainer(config, MODES, *how)


def _as_it_began(preset: Config, stored: dict[str, Any]) -> Config:
    """A preset may have changed since a run began. Its learners' names stay, but for spare ones."""
    now = [(spec.name, spec.kind) for spec in preset.learners if not spec.spare]
    then = [one for one in stored["learners"] if not (one["spare"] and is_built_in(one["kind"]))]
    if now != [(one["name"], one["kind"]) for one in then]:
        return preset
    kinds = [*(head["kind"] for head in stored["heads"].values()), *stored["stackers"]]
    if any(map(is_own, kinds)):  # No preset has one, and parsing would import it.
        return preset
    flags = {"time_limit": preset.time_limit, "max_steps": None, "latency_limit": None}
    return parse_config(stored | flags, preset_path("default").parent)
