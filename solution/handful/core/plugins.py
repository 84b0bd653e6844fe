"""Imports a user's learner, head or stacker, which a hyperparameter file names as module:Class."""

import importlib
import inspect
from typing import Any

from .errors import HandfulError


def is_own(kind: str) -> bool:
    return ":" in kind


def import_class(kind: str, base: type = object) -> Any:
    """The subclass of `base` that `kind` names, with every abstract method implemented."""
    module, _, name = kind.partition(":")
    try:
        found = getattr(importlib.import_module(module), name)
    except Exception as error:  # Importing runs the user's code, which may raise anything.
        raise HandfulError(f"cannot import {kind}: {type(error).__name__}: {error}") from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise HandfulError(f"{kind} is not a subclass of handful.{base.__name__}.")
    if inspect.isabstract(found):
        missing = ", ".join(sorted(vars(found)["__abstractmethods__"]))
        raise HandfulError(f"{kind} does not implement {missing}.")
    return found
