"""Reads a hyperparameter file, and checks all of it before anything starts."""

import json
import math
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import chardet
import json5
from pydantic import Field

from handful.core.choices import MODES, Mode
from handful.core.devices import Needs
from handful.core.errors import HandfulError
from handful.core.plugins import import_class, is_own
from handful.core.settings import Settings, Space, nearest, one_of, parse_settings, parse_space
from handful.methods.ensemble.combiner import ENSEMBLES
from handful.methods.ensemble.stackers import Stacker
from handful.methods.heads import dump_head, kind_of, parse_head
from handful.methods.heads.base import Head
from handful.methods.heads.readout import MetricSettings
from handful.methods.learners.base import Learner
from handful.methods.learners.registry import STUDENT, is_built_in, learner_class, settings_class

_PRESETS = Path(__file__).with_name("presets")
_ENCODINGS = "ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252"
_DEFAULT_HEADS: dict[str, dict[str, Any]] = {
    "independent": {"kind": "ridge", "prototypes": 1.5},
    "joint": {"kind": "self_training"},
    "balanced": {"kind": "kernel_ridge", "locality": 1.5},
}


class ValidationSettings(Settings):
    """The file's `validation` object."""

    images: int | None = Field(default=None, ge=4)
    episodes: int = Field(default=100, ge=4)
    checks: int = Field(default=6, ge=1)
    patience: int = Field(default=3, ge=1)
    margin: float = Field(default=0.002, ge=0, le=1)


class _File(Settings):
    version: Literal[1] = 1
    time_limit: float = Field(default=300, gt=0)
    max_steps: int | None = Field(default=None, ge=0)
    latency_limit: float | None = Field(default=None, gt=0)
    task_time_limit: float | None = Field(default=None, ge=10)
    learners: list[Any] = Field(min_length=1)
    pin: str | None = None
    heads: dict[str, Any] = {}
    stackers: list[str] = list(ENSEMBLES)
    validation: dict[str, Any] = {}


class _Entry(Settings):
    name: str = Field(min_length=1)
    kind: str
    share: float = Field(default=1, gt=0)
    standby: bool = False
    spare: float | None = Field(default=None, gt=0)
    needs: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    new_domains: dict[str, Any] = {}
    metric: dict[str, Any] | None = {"shrinkage": {"min": 0.3, "max": 30}}


@dataclass(frozen=True)
class LearnerSpec:
    """One learner of a hyperparameter file, checked."""

    name: str
    kind: str
    settings: dict[str, Any]
    """Checked, with every default filled in, so that a later change of defaults alters nothing."""
    metric: Space[MetricSettings] | None = None
    share: float = 1.0
    standby: bool = False
    needs: Needs = field(default_factory=Needs)
    spare: float | None = None
    """If given, it waits for the frozen learners to finish, and then needs so many seconds."""
    new_domains: dict[str, Any] = field(default_factory=dict)
    """The settings that differ if tasks will come from domains that training does not show."""

    @property
    def waits(self) -> bool:
        """Whether it runs only when it is called in."""
        return self.standby or self.spare is not None

    @property
    def is_student(self) -> bool:
        """Whether it learns from other learners, or from a model."""
        return self.kind == STUDENT

    @property
    def pretrained(self) -> str | None:
        """The pretrained encoder of a built-in learner, if it has one."""
        encoder = self.settings["encoder"] if is_built_in(self.kind) else "convnet"
        return None if encoder == "convnet" else encoder

    @property
    def frozen(self) -> bool:
        """Whether training leaves its features as they are."""
        if is_built_in(self.kind):
            return bool(self.settings["trainable_stages"] == 0)
        return learner_class(self.kind).frozen


@dataclass(frozen=True)
class Config:
    """A hyperparameter file, checked and with its defaults filled in."""

    time_limit: float
    max_steps: int | None
    learners: tuple[LearnerSpec, ...]
    heads: Mapping[Mode, Space[Head]]
    stackers: tuple[str, ...]
    validation: ValidationSettings
    latency_limit: float = math.inf
    """Seconds an image, on one core or one GPU."""
    task_time_limit: float | None = None
    """Under the 2022 host, the seconds in which to fine-tune on each test task."""

    @property
    def kinds(self) -> set[str]:
        """Of all its learners, heads and stackers."""
        heads = (kind_of(head.fixed) for head in self.heads.values())
        return {*(spec.kind for spec in self.learners), *heads, *self.stackers}

    def for_new_domains(self) -> "Config":
        """A metric from other domains gains nothing, and would blend the parts that tasks weigh."""
        specs = (
            replace(s, metric=None, settings=s.settings | s.new_domains) for s in self.learners
        )
        return replace(self, learners=tuple(specs))

    def with_defaults_of(self, stored: Mapping[str, Any]) -> "Config":
        """A default head's settings may have changed since a run began with the `stored` ones."""
        heads = dict(self.heads)
        for mode, default in _heads({}, Path()).items():
            if heads[mode] == default and stored["heads"][mode]["kind"] == kind_of(default.fixed):
                heads[mode] = parse_head(stored["heads"][mode], "")
        return replace(self, heads=heads)

    def describe(self) -> dict[str, Any]:
        """As JSON data, less the time limits."""

        def spread(space: Space[Any], values: dict[str, Any]) -> dict[str, Any]:
            return values | {k: {"min": a, "max": b} for k, (a, b) in space.ranges.items()}

        return {
            "max_steps": self.max_steps,
            "latency_limit": 1000 * self.latency_limit if self.latency_limit < math.inf else None,
            "learners": [
                vars(s)
                | {
                    "metric": s.metric and spread(s.metric, s.metric.fixed.model_dump()),
                    "needs": s.needs.model_dump(),
                }
                for s in self.learners
            ],
            "heads": {mode: spread(h, dump_head(h.fixed)) for mode, h in self.heads.items()},
            "stackers": list(self.stackers),
            "validation": self.validation.model_dump(),
        }


def preset_path(name: str) -> Path:
    presets = {path.stem: path for path in sorted(_PRESETS.glob("*.json5"))}
    return presets[one_of(name, presets, "preset")]


def read_config(path: str | os.PathLike[str]) -> Config:
    path = Path(path)
    values = read_values(path)
    try:
        return parse_config(values, path.resolve().parent)
    except HandfulError as error:
        raise HandfulError(f"{path}: {error}") from None


def read_values(path: Path, what: str = "hyperparameter file") -> Any:
    """The file's JSON, unchecked."""
    try:
        if not (text := _text(path)).strip():
            raise HandfulError(f"The {what} {path} is empty.")
        # Through json, which joins the halves of an escaped emoji as json5 does not.
        return json.loads(json.dumps(json5.loads(text, allow_duplicate_keys=False)))
    except OSError as error:
        raise HandfulError(f"Cannot read the {what} {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        problem = re.sub(r"^<string>:(\d+)", r"line \1:", str(error))
        raise HandfulError(f"{path} is not valid JSON: {problem}") from None


def _text(path: Path) -> str:
    raw = path.read_bytes()
    return raw.decode(chardet.detect(raw, include_encodings=_ENCODINGS)["encoding"] or "utf-8")


def parse_config(values: object, folder: Path) -> Config:
    """`folder` is where the file lies, and so where its encoders and modules may."""
    file = parse_settings(_File, values, "")
    learners: dict[str, LearnerSpec] = {}
    for place, entry in enumerate(file.learners):
        spec = _learner(entry, f"learners[{place}].", folder)
        if spec.name in learners or spec.name in ENSEMBLES:
            raise HandfulError(f"learners[{place}].name: {spec.name!r} is taken.")
        learners[spec.name] = spec
    if file.pin is not None:
        if file.pin not in learners:
            raise HandfulError(
                f"pin: no learner is named {file.pin!r}. {nearest(file.pin, learners)}"
            )
        learners = {file.pin: replace(learners[file.pin], standby=False, spare=None)}
    if all(spec.waits for spec in learners.values()):
        raise HandfulError("learners: at least one must not be on standby, or spare.")
    for name in file.stackers:
        if is_own(name):
            _import(name, Stacker, "stackers", folder)
        elif name not in ENSEMBLES:
            raise HandfulError(f"stackers: {name!r} is not one. {nearest(name, ENSEMBLES)}")
    return Config(
        file.time_limit,
        file.max_steps,
        tuple(learners.values()),
        _heads(file.heads, folder),
        tuple(
            kind for kind in dict.fromkeys([*ENSEMBLES, *file.stackers]) if kind in file.stackers
        ),
        parse_settings(ValidationSettings, file.validation, "validation."),
        (file.latency_limit or math.inf) / 1000,
        file.task_time_limit,
    )


def _import(kind: str, base: type, where: str, folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))  # A user's module may lie beside the file that names it.
    try:
        import_class(kind, base)
    except HandfulError as error:
        raise HandfulError(f"{where}: {error}") from None


def _learner(values: object, where: str, folder: Path) -> LearnerSpec:
    entry = parse_settings(_Entry, values, where)
    if is_own(entry.kind):
        _import(entry.kind, Learner, f"{where}kind", folder)
    try:
        kind = settings_class(entry.kind)
    except HandfulError as error:
        raise HandfulError(f"{where}kind: {error}") from None
    settings = parse_settings(kind, entry.settings, f"{where}settings.").model_dump(mode="json")
    if is_built_in(entry.kind):
        names = settings["encoder"], *settings["fallback_encoders"]
        found = [str(folder / n) if (folder / n / "config.json").is_file() else n for n in names]
        settings["encoder"], *settings["fallback_encoders"] = found
    if is_built_in(entry.kind) and entry.new_domains.keys() & {"encoder", "fallback_encoders"}:
        raise HandfulError(f"{where}new_domains cannot change the encoder. Add another learner.")
    changed = parse_settings(kind, entry.settings | entry.new_domains, f"{where}new_domains.")
    new_domains = changed.model_dump(mode="json", include=set(entry.new_domains))
    metric = None
    if entry.metric is not None:
        metric = parse_space(MetricSettings, entry.metric, f"{where}metric.")
    needs = parse_settings(Needs, entry.needs, f"{where}needs.")
    when = entry.share, entry.standby, needs, entry.spare, new_domains
    return LearnerSpec(entry.name, entry.kind, settings, metric, *when)


def _heads(given: Mapping[str, Any], folder: Path) -> dict[Mode, Space[Head]]:
    for key, values in given.items():
        if key not in MODES:
            raise HandfulError(f"unknown key heads.{key}. {nearest(key, MODES)}")
        if not isinstance(values, dict):
            raise HandfulError(f'heads.{key} must be an object, such as {{"kind": "ridge"}}.')
        if is_own(kind := str(values.get("kind"))):
            _import(kind, Head, f"heads.{key}.kind", folder)
    heads = {}
    for mode in MODES:
        heads[mode] = parse_head(given.get(mode, _DEFAULT_HEADS[mode]), f"heads.{mode}.")
        head = heads[mode].fixed
        if mode not in head.modes:
            served = " and ".join(head.modes)
            raise HandfulError(f"heads.{mode}: {kind_of(head)} only serves {served}.")
    return heads
