"""Opens a saved model, or the instant one, in the precision that is asked for."""

import os
from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from handful.core.choices import PRECISIONS
from handful.core.errors import HandfulError
from handful.core.settings import one_of
from handful.methods.learners.registry import is_built_in
from handful.model.instant import instant_model
from handful.model.model import MetaModel
from handful.model.storage import load_model

AnyPath = str | os.PathLike[str]


def open_model(
    path: AnyPath | None, encoder: AnyPath | None, precision: str | None, allow: Collection[str]
) -> MetaModel:
    if path is not None and encoder is not None:
        raise HandfulError("A saved model has its own encoders: give a model or an encoder.")
    if path is not None:
        return with_precision(load_model(Path(path), allow), precision)
    return _instant(str(encoder) if encoder else None, precision)


def with_precision(model: MetaModel, precision: str | None) -> MetaModel:
    if precision is None:
        return model
    change = {"precision": one_of(precision, PRECISIONS, "precision")}
    members = {
        name: replace(m, settings=m.settings | change) if is_built_in(m.kind) else m
        for name, m in model.members.items()
    }
    return replace(model, members=members)


@lru_cache(maxsize=1)  # So that each fold of a cross-validation finds its images embedded.
def _instant(encoder: str | None, precision: str | None) -> MetaModel:
    return with_precision(instant_model(encoder), precision)
