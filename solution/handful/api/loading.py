"""Opens the model that options name, for the commands and the Python interface."""

import os
import sys
from argparse import Namespace
from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from ..core.choices import PRECISIONS
from ..core.errors import HandfulError
from ..core.settings import nearest
from ..learners.registry import is_built_in
from ..model.model import Model
from ..model.storage import load_model
from .untrained import ENCODER, untrained_model


def open_model(
    path: Path | None, encoder: str | None, precision: str | None, allow: Collection[str]
) -> Model:
    if path is not None and encoder is not None:
        raise HandfulError("A saved model has its own encoders: give a model or an encoder.")
    if path is not None:
        return with_precision(load_model(path, allow), precision)
    return _untrained(encoder or ENCODER, precision)


def model_from(arguments: Namespace) -> Model:
    return open_model(arguments.model, arguments.encoder, arguments.precision, allowed(arguments))


def allowed(arguments: Namespace) -> list[str]:
    if arguments.allow and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    return list(arguments.allow)


def with_precision(model: Model, precision: str | None) -> Model:
    if precision is None:
        return model
    if precision not in PRECISIONS:
        raise HandfulError(f"There is no precision {precision!r}. {nearest(precision, PRECISIONS)}")
    members = {
        name: replace(m, settings=m.settings | {"precision": precision})
        if is_built_in(m.kind)
        else m
        for name, m in model.members.items()
    }
    return Model(members, model.winners, model.history, model.portable, model.events)


@lru_cache(maxsize=1)
def _untrained(encoder: str, precision: str | None) -> Model:
    """Kept, so that each fold of a cross-validation finds the images already embedded."""
    return with_precision(untrained_model(encoder), precision)
