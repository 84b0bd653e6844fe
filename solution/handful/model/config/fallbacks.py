"""What may take the place of a pretrained learner: other weights, or a ConvNet on standby."""

import math
from dataclasses import replace
from functools import cache

from handful.core.deadline import Deadline
from handful.methods.encoders.hub import is_within_reach, needs_download
from handful.methods.learners.registry import is_built_in
from .hyperparameters import Config


def with_available_encoders(config: Config, seconds: float = math.inf) -> tuple[Config, list[str]]:
    """The config with each learner's first encoder that is within reach, and a note a change.

    After so many `seconds` the Hub is no longer asked, and only weights at hand count.
    """
    deadline = Deadline.after(seconds)

    @cache
    def can_be_had(encoder: str) -> bool:
        return not needs_download(encoder) if deadline.passed else is_within_reach(encoder)

    learners, notes = [], []
    for spec in config.learners:
        if is_built_in(spec.kind) and (fallbacks := spec.settings["fallback_encoders"]):
            wanted = spec.settings["encoder"]
            if (found := next(filter(can_be_had, [wanted, *fallbacks]), wanted)) != wanted:
                notes.append(f"The weights of {wanted} cannot be had, so {spec.name} uses {found}.")
                learners.append(replace(spec, settings=spec.settings | {"encoder": found}))
                continue
        learners.append(spec)
    return replace(config, learners=tuple(learners)), notes


def without_idle_students(config: Config) -> Config:
    """A spare student is only of use if the whole ensemble may be too slow."""
    is_needed = config.latency_limit < math.inf and config.max_steps is None
    kept = (s for s in config.learners if is_needed or not (s.is_student and s.waits))
    return replace(config, learners=tuple(kept))


def without_weak_standbys(config: Config) -> Config:
    """A network trained from scratch is no substitute for a pretrained one."""
    if not any(spec.pretrained for spec in config.learners if not spec.waits):
        return config
    kept = (s for s in config.learners if not s.standby or s.pretrained or not is_built_in(s.kind))
    return replace(config, learners=tuple(kept))
