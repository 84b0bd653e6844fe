"""Finds a learner's class and its settings by name."""

import importlib

from ..core.errors import HandfulError
from ..core.settings import Settings, nearest
from .base import Learner
from .settings import ClassifierSettings, ConvNetSettings, PrototypicalSettings

_BUILT_IN: dict[str, tuple[str, type[Settings]]] = {
    "pretrained": (".classifier:ClassifierLearner", ClassifierSettings),
    "convnet": (".classifier:ClassifierLearner", ConvNetSettings),
    "prototypical": (".prototypical:PrototypicalLearner", PrototypicalSettings),
}


def is_built_in(kind: str) -> bool:
    return kind in _BUILT_IN


def settings_class(kind: str) -> type[Settings]:
    return _BUILT_IN[kind][1] if is_built_in(kind) else learner_class(kind).Settings


def learner_class(kind: str) -> type[Learner]:
    """Import the class that `kind` names: a built-in learner, or `module:Class`."""
    module, _, name = (_BUILT_IN[kind][0] if is_built_in(kind) else kind).partition(":")
    if not module or not name:
        raise HandfulError(
            f"{kind!r} is neither a built-in learner nor module:Class. {nearest(kind, _BUILT_IN)}"
        )
    try:
        found = getattr(importlib.import_module(module, __package__), name)
    except Exception as error:  # Importing runs the user's code, which may raise anything.
        raise HandfulError(f"cannot import {kind}: {type(error).__name__}: {error}") from error
    if not (isinstance(found, type) and issubclass(found, Learner)):
        raise HandfulError(f"{kind} is not a subclass of handful.Learner.")
    return found
