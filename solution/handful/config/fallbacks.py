"""Gives a learner whose pretrained weights cannot be had the nearest that can."""

from dataclasses import replace

from ..encoders.hub import is_within_reach
from ..learners.registry import is_built_in
from .hyperparameters import Config


def with_available_encoders(config: Config) -> tuple[Config, list[str]]:
    """The config with each learner's first encoder that is within reach, and a note a change."""
    learners, notes = [], []
    for spec in config.learners:
        if is_built_in(spec.kind) and (fallbacks := spec.settings["fallback_encoders"]):
            wanted = spec.settings["encoder"]
            if (found := next(filter(is_within_reach, [wanted, *fallbacks]), wanted)) != wanted:
                notes.append(f"The weights of {wanted} cannot be had, so {spec.name} uses {found}.")
                learners.append(replace(spec, settings=spec.settings | {"encoder": found}))
                continue
        learners.append(spec)
    return replace(config, learners=tuple(learners)), notes
