"""The options that `fit` and `tune` share, and the run that they set up."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from handful.core.choices import MODES
from handful.core.deadline import Deadline
from handful.core.errors import HandfulError
from handful.core.plugins import is_own
from handful.methods.learners.registry import is_built_in
from handful.model.config.hyperparameters import Config, parse_config, preset_path, read_config
from handful.model.model import MetaModel
from handful.sorting.cluster.means import check_backend
from handful.sorting.predictor.loading import AnyPath
from handful.training.meta_learner import MetaTrainer
from handful.training.runs.budget import Budget
from handful.training.runs.default_time import for_this_machine
from handful.training.runs.folder import RunFolder, stored_settings
from handful.training.tuning import starting_from
from handful.training.worker.messages import Role


@dataclass(frozen=True)
class Options:
    """How to train, as the public `MetaLearner` describes it."""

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


class Run(NamedTuple):
    """Where a run is kept and saved, if anywhere, and when its budget began."""

    options: Options
    out: Path | None
    resume: bool
    started: float

    def trainer(self, preset: str) -> MetaTrainer:
        """Check the options, and read their hyperparameter file or else that `preset`."""
        if self.resume and self.out is None:
            raise HandfulError("resume needs out, the folder of the unfinished run.")
        _check(options := self.options)
        preset = options.preset or preset
        config = read_config(options.config or preset_path(preset))
        if preset in ("tune", "finder") and not (options.config or options.time_limit):
            config = replace(config, time_limit=for_this_machine(config.time_limit))
        if self.resume and self.out and (stored := stored_settings(self.out)):
            config = config if options.config else _as_it_began(config, stored)
            config = config.with_defaults_of(stored)
        if options.max_steps is not None:
            config = replace(config, max_steps=options.max_steps)
        if options.latency_limit is not None:
            config = replace(config, latency_limit=options.latency_limit / 1000)
        how = options.seed, options.backend, options.verbose, options.address
        return MetaTrainer(config, MODES, *how)

    def check_apart_from(self, teacher: Path) -> None:
        if self.out and self.out.resolve() == teacher.resolve():
            raise HandfulError(f"The student would take the place of {teacher}. Choose another.")

    def trainer_from(
        self, preset: str, origin: MetaModel | None
    ) -> tuple[MetaTrainer, dict[str, Role]]:
        """As `trainer`, with the learners and roles that start from any meta-trained `origin`."""
        trainer = self.trainer(preset)
        config, roles = starting_from(origin, trainer.config) if origin else (trainer.config, {})
        return replace(trainer, config=config), roles

    @contextmanager
    def open(
        self, trainer: MetaTrainer, data: Mapping[str, Any], kind: str
    ) -> Iterator[tuple[Budget, RunFolder | None, int]]:
        """Yields the budget, the folder, and a number that differs each time that it is resumed.

        A resumed run must have the same `data`. The caller saves a result of that `kind`.
        """
        identity, given = {**data, **trainer.describe()}, self.options.time_limit
        folder = RunFolder(self.out, identity, self.resume, kind) if self.out else nullcontext()
        with folder as kept:
            total, used = given or trainer.config.time_limit, 0.0
            if kept:
                total, used = kept.time_limit(given, trainer.config.time_limit), kept.seconds_used
            yield Budget(total, Deadline(self.started + total - used)), kept, round(1000 * used)
            if kept:
                kept.saved = True


def _check(options: Options) -> None:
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
    check_backend(options.backend, options.address)


def _as_it_began(preset: Config, stored: dict[str, Any]) -> Config:
    """A preset may have changed since a run began. It keeps its learners, but for spare ones."""
    now = {(spec.name, spec.kind, spec.standby) for spec in preset.learners}
    then = [one for one in stored["learners"] if not (one["spare"] and is_built_in(one["kind"]))]
    if not now >= {(one["name"], one["kind"], one["standby"]) for one in then}:
        return preset
    kinds = [*(head["kind"] for head in stored["heads"].values()), *stored["stackers"]]
    if any(map(is_own, kinds)):  # No preset has one, and parsing would import it.
        return preset
    flags = {"time_limit": preset.time_limit, "max_steps": None, "latency_limit": None}
    return parse_config(stored | flags, preset_path("default").parent)
