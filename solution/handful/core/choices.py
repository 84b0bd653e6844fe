"""The names that options take. `handful --help` reads them, so this imports nothing heavy."""

from typing import Literal, get_args

Mode = Literal["independent", "joint", "balanced"]
PredictorMode = Literal["auto", Mode]
"""`auto` is `joint` where a pile helps, and otherwise `independent`."""
Look = Literal["auto", "close", "whole"]
Precision = Literal["auto", "fp32", "bf16", "int8"]
Pooling = Literal["mean", "std", "plain"]
Layers = list[int] | Literal["quarters"]
"""An encoder's stages, counted from the end, or four that are evenly spaced."""

MODES: tuple[Mode, ...] = get_args(Mode)
PREDICTOR_MODES: tuple[PredictorMode, ...] = get_args(PredictorMode)
LOOKS: tuple[Look, ...] = get_args(Look)
PRECISIONS: tuple[Precision, ...] = get_args(Precision)
BACKENDS = {
    "local": "handful.training.backends.local:LocalBackend",
    "inline": "handful.training.backends.inline:InlineBackend",
    "ray": "handful.training.backends.ray.backend:RayBackend",
}
