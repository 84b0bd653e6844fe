"""Typed settings, ranges to search in them, and the error messages for wrong ones."""

import difflib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar, cast

from pydantic import BaseModel, ConfigDict, ValidationError

from .arrays import Floats
from .errors import HandfulError


class Settings(BaseModel):
    """The base class of a learner's settings.

    It is a frozen pydantic model that refuses unknown keys and values of the wrong type.
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, allow_inf_nan=False, defer_build=True
    )


S = TypeVar("S", bound=Settings)
T = TypeVar("T", bound=str)


@dataclass(frozen=True)
class Space(Generic[S]):
    """Settings in which some numbers are ranges to be searched."""

    fixed: S
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    def at(self, point: Floats) -> S:
        """The settings at a point of the unit cube. Positive ranges are logarithmic."""
        values = {}
        for (key, (low, high)), share in zip(self.ranges.items(), point, strict=True):
            value = low * (high / low) ** share if low > 0 else low + (high - low) * share
            whole = isinstance(getattr(self.fixed, key), int)
            values[key] = round(value) if whole else float(value)
        return self.fixed.model_copy(update=values)


def nearest(name: object, choices: Iterable[str]) -> str:
    """A sentence that suggests what was meant."""
    choices = list(choices)
    close = difflib.get_close_matches(str(name), choices, n=1, cutoff=0.5)
    if close:
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(choices)}." if choices else "There are none to choose from."


def one_of(name: Any, choices: Collection[T], what: str) -> T:
    """The choice that `name` names. Any other name is an error that suggests the nearest."""
    if name not in list(choices):
        raise HandfulError(f"There is no {what} {name!r}. {nearest(name, choices)}")
    return cast(T, name)


def parse_settings(kind: type[S], values: object, where: str) -> S:
    """Validate `values`. `where` is the dotted path of the object, ending in a dot if not empty."""
    if not isinstance(values, dict):
        raise HandfulError(f"{where.rstrip('.') or 'the top level'} must be an object.")
    for key in values:
        if key not in kind.model_fields:
            raise HandfulError(f"unknown key {where}{key}. {nearest(key, kind.model_fields)}")
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        wrong = {key for problem in error.errors() for key in problem["loc"][:1]} & values.keys()
        if (whole := {key: _as_whole(values[key]) for key in wrong}) and any(
            repr(own) != repr(values[key]) for key, own in whole.items()
        ):
            return parse_settings(kind, values | whole, where)
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"][:1]))
        if problem["type"] == "missing":
            raise HandfulError(f"{where}{key} is missing.") from None
        reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
        raise HandfulError(f"{where}{key}: {reason}, not {problem['input']!r}.") from None


def _as_whole(value: object) -> object:
    """Many programs write 32 as `32.0`."""
    if isinstance(value, list):
        return list(map(_as_whole, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def parse_space(kind: type[S], values: Mapping[str, Any], where: str) -> Space[S]:
    """Like `parse_settings`, but any number may be {"min": ..., "max": ...}."""
    spans = {key: value for key, value in values.items() if isinstance(value, dict)}
    for key, span in spans.items():
        if span.keys() != {"min", "max"} or any(type(n) not in (int, float) for n in span.values()):
            raise HandfulError(f"{where}{key}: a range has two numbers, min and max.")
        if span["min"] > span["max"]:
            raise HandfulError(f"{where}{key}: min is above max.")
    _, fixed = (
        parse_settings(kind, {**values, **{key: span[end] for key, span in spans.items()}}, where)
        for end in ("min", "max")
    )
    return Space(fixed, {key: (span["min"], span["max"]) for key, span in spans.items()})
