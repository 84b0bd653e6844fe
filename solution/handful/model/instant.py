"""The model that needs no training: pretrained encoders, weighed anew for each support set."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

from handful.core.arrays import pack_tensors
from handful.core.choices import Mode
from handful.methods.encoders.hub import require_weights
from handful.methods.ensemble.combiner import RIDGE_CALIBRATIONS, RIDGE_SCALE, Combiner
from handful.methods.ensemble.image_sets import Part
from handful.methods.ensemble.weighing import Prior
from handful.methods.heads.base import Head
from handful.methods.heads.kernel_ridge import KernelRidge
from handful.methods.heads.readout import Readout
from handful.methods.heads.ridge import Ridge
from handful.methods.heads.self_training import SCALE, SelfTraining
from handful.methods.learners.base import Setup
from handful.methods.learners.registry import is_built_in
from .config.hyperparameters import Config, preset_path, read_config
from .member import Member, View, build_learner
from .model import MetaModel

# Each mode's head and logit scale are means over development draws of the benchmark's datasets.
_HEADS: Mapping[Mode, tuple[Head, float]] = {
    "independent": (Ridge(), RIDGE_SCALE),
    "joint": (SelfTraining(), SCALE),
    "balanced": (KernelRidge(), 0.6),
}
_OUTPUT_WEIGHT = 4.0  # Of an encoder's final output, against each other depth and pooling.


def instant_model(encoder: str | None) -> MetaModel:
    """The frozen learners of the `tune` preset or, if one is named, that encoder alone."""
    frozen = frozen_settings(read_config(preset_path("tune")))
    if encoder is not None:
        frozen = {"encoder": next(iter(frozen.values())) | {"encoder": encoder}}
    return frozen_model(frozen)


def frozen_settings(config: Config) -> dict[str, dict[str, Any]]:
    """By name, the settings of its frozen, pretrained learners."""
    specs = (own for own in config.learners if own.frozen and own.pretrained and not own.waits)
    return {spec.name: spec.settings for spec in specs}


def frozen_model(frozen: Mapping[str, dict[str, Any]]) -> MetaModel:
    """Of pretrained learners with those names and settings."""
    require_weights(settings["encoder"] for settings in frozen.values())
    members = {name: _pretrained(settings) for name, settings in frozen.items()}
    return weighed_model(members, [p for item in members.items() for p in frozen_priors(*item)])


def frozen_priors(name: str, member: Member) -> list[Prior]:
    """One for each depth and pooling of a member that has not seen the support set."""
    if member.readout.metric or not (is_built_in(member.kind) and member.blueprint.get("parts")):
        return [Prior(Part(name), _OUTPUT_WEIGHT)]
    layers, widths = zip(*member.blueprint["parts"], strict=True)
    output = layers.index(-1) if -1 in layers else None
    return [
        Prior(Part(name, *edges), _OUTPUT_WEIGHT if place == output else 1.0)
        for place, edges in enumerate(pairwise(accumulate(widths, initial=0)))
    ]


def weighed_model(members: Mapping[str, Member], priors: Sequence[Prior]) -> MetaModel:
    """A model that serves every mode from the members' joined parts."""
    # Fine-tuned features gather a pile round their own mistakes. So with a pile their share is
    # squared, which leaves them much of it only where the folds found them clearly better.
    tuned = [prior.weight for prior in priors if prior.held_out is not None]
    share = sum(tuned) / max(1, len(tuned))
    together = [p if p.held_out is None else p._replace(weight=share * p.weight) for p in priors]
    winners = {}
    for mode, (head, scale) in _HEADS.items():
        own = tuple(priors if mode == "independent" else together)
        winners[mode] = Combiner("joined", tuple(members), {}, head, scale, RIDGE_CALIBRATIONS, own)
    return MetaModel(members, winners, {})


def _pretrained(settings: dict[str, Any]) -> Member:
    learner = build_learner("pretrained", settings, Setup())
    blueprint, state = learner.blueprint(), (pack_tensors(learner.state()), Readout(None, {}, {}))
    return Member("pretrained", settings, blueprint, *state, View.at(blueprint["resolution"]))
