"""Gives a model the names of its classes."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from handful.core.arrays import pack_tensors
from handful.core.errors import HandfulError
from handful.methods.heads.readout import Readout
from handful.model.class_names import MEMBER, ClassNames
from handful.model.member import Member, View
from handful.model.model import MetaModel
from handful.sorting.images.labels import check_class_count, check_classes
from handful_data.text import tidy

Classes = Iterable[str] | Mapping[Any, str]
_ENCODER_VARIABLE, _ENCODER = "HANDFUL_NAMES_ENCODER", "google/siglip-base-patch16-224"


def descriptions_of(classes: Classes, labels: Collection[Any]) -> dict[Any, str]:
    """The words for each class. A name that only respells one of the `labels` stands for it."""
    known = dict.fromkeys(labels)
    spellings = {_letters(label): label for label in known}
    if isinstance(classes, Mapping):
        given = dict(classes)
    else:
        names = [tidy(str(name)) for name in ([classes] if isinstance(classes, str) else classes)]
        given = {n if n in known else spellings.get(_letters(n), n): n for n in names}
    if not given or not all(isinstance(text, str) and text.strip() for text in given.values()):
        raise HandfulError("Each class needs a name that is not empty.")
    descriptions = {label: label for label in known if isinstance(label, str)} | given
    check_class_count(everyone := {*known, *descriptions})
    check_classes(everyone, everyone)
    return {label: text.replace("_", " ") for label, text in descriptions.items()}


def with_names(model: MetaModel, descriptions: Mapping[Any, str]) -> tuple[MetaModel, ClassNames]:
    """The model with one more member, whose features the names' vectors read."""
    if not (find_spec("sentencepiece") and find_spec("transformers")):
        raise HandfulError('Class names need the names extra: pip install "handful[names]".')
    from handful.methods.encoders.image_text import read_names  # Slow to import.

    encoder = os.environ.get(_ENCODER_VARIABLE) or _ENCODER
    vectors, backbone, weights = read_names(encoder, list(descriptions.values()))
    side = backbone["config"]["image_size"]
    # int8 has not been measured on this encoder, so the model's precision does not reach it.
    settings = {"encoder": encoder, "resolution": side, "trainable_stages": 0, "precision": "fp32"}
    blueprint = {"encoder": backbone, "resolution": side}
    state = pack_tensors(weights), Readout(None, {}, {})
    member = Member("pretrained", settings, blueprint, *state, View.at(side))
    named = replace(model, members={**model.members, MEMBER: member})
    return named, ClassNames(list(descriptions), vectors)


def _letters(name: object) -> str:
    return re.sub(r"[\s_-]", "", str(name).casefold())
