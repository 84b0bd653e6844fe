"""Gives a model members that see what a square loses: a frame's patches, and its outline."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from handful.core.arrays import pack_tensors
from handful.core.errors import HandfulError
from handful.methods.ensemble.image_sets import Part
from handful.methods.ensemble.weighing import Prior
from handful.methods.heads.readout import Readout
from handful.methods.learners.registry import is_built_in
from handful.methods.patches import outline
from handful.methods.patches.layout import USUAL_PATCHES
from .instant import frozen_priors, weighed_model
from .member import Member, View
from .model import MetaModel

PATCHES, OUTLINE = "close look", "outline"
"""The members' names."""
_PATCH = 14  # Pixels, for an encoder that has no patches of its own.


def with_patches(model: MetaModel, patches: int = USUAL_PATCHES) -> MetaModel:
    """Its first frozen encoder looks closely too. That counts once the model is `weighing` it."""
    tuned = {prior.part.member for prior in model.alone.priors if prior.held_out is not None}
    own = [m for name, m in model.members.items() if is_built_in(m.kind) and name not in tuned]
    if not own:
        raise HandfulError(
            "Only a built-in learner can look closely, and this model has none. Without that, a "
            "support set needs two classes or more."
        )
    side = own[0].blueprint["encoder"].get("sizes", {}).get("patch_size", _PATCH)
    member = replace(own[0], readout=Readout(None, {}, {}), view=View(patches=patches, patch=side))
    return model.sharing(replace(model, members={**model.members, PATCHES: member}))


def with_outline(model: MetaModel) -> MetaModel:
    member = Member(OUTLINE, {}, {}, pack_tensors({}), Readout(None, {}, {}), View(outline=True))
    wider = model.sharing(replace(model, members={**model.members, OUTLINE: member}))
    return weighing(wider, OUTLINE, outline.PARTS)


def weighing(
    model: MetaModel, member: str, parts: Sequence[tuple[int, float]], alone: bool = False
) -> MetaModel:
    """With a member's `parts`, each a width and a prior weight, beside the others or `alone`."""
    widths, weights = zip(*parts, strict=True)
    edges = pairwise(accumulate(widths, initial=0))
    priors = [Prior(Part(member, *own), weight) for own, weight in zip(edges, weights, strict=True)]
    if not alone:
        frozen = (
            p for name in model.alone.members for p in frozen_priors(name, model.members[name])
        )
        priors = [*(model.alone.priors or frozen), *priors]
    weighed = weighed_model({p.part.member: model.members[p.part.member] for p in priors}, priors)
    members = weighed.members if alone else model.members
    return model.sharing(replace(weighed, members=members, history=model.history))
