"""Finds a learner's class and its settings by name."""

from typing import Any

from handful.core.errors import HandfulError
from handful.core.plugins import import_class, is_own
from handful.core.settings import Settings, nearest
from .base import Learner
from .settings import ClassifierSettings, ConvNetSettings, PrototypicalSettings, StudentSettings

STUDENT = "student"
_BUILT_IN: dict[str, tuple[str, type[Settings]]] = {
    "pretrained": (".classifier:ClassifierLearner", ClassifierSettings),
    "convnet": (".classifier:ClassifierLearner", ConvNetSettings),
    "prototypical": (".prototypical:PrototypicalLearner", PrototypicalSettings),
    STUDENT: (".student:StudentLearner", StudentSettings),
}


def is_built_in(kind: str) -> bool:
    return kind in _BUILT_IN


def settings_class(kind: str) -> type[Settings]:
    return _BUILT_IN[kind][1] if is_built_in(kind) else learner_class(kind).Settings


def with_defaults(kind: str, stored: dict[str, Any]) -> dict[str, Any]:
    """Stored settings, with any that the built-in learners have gained since."""
    if not is_built_in(kind):
        return stored
    return settings_class(kind).model_validate(stored).model_dump(mode="json")


def learner_class(kind: str) -> type[Learner]:
    """Import the class that `kind` names: a built-in learner, or `module:Class`."""
    if not (is_built_in(kind) or is_own(kind)):
        raise HandfulError(
            f"{kind!r} is neither a built-in learner nor module:Class. {nearest(kind, _BUILT_IN)}"
        )
    path = f"{__package__}{_BUILT_IN[kind][0]}" if is_built_in(kind) else kind
    found: type[Learner] = import_class(path, Learner)
    return found
