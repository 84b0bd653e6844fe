"""The names that options take. `handful --help` reads them, so this imports nothing heavy."""

from typing import Literal, get_args

Mode = Literal["independent", "joint", "balanced"]
Precision = Literal["auto", "fp32", "bf16", "int8"]

MODES: tuple[Mode, ...] = get_args(Mode)
PRECISIONS: tuple[Precision, ...] = get_args(Precision)
BACKENDS = {
    "local": "handful.runtime.local:LocalBackend",
    "inline": "handful.runtime.inline:InlineBackend",
    "ray": "handful.runtime.cluster.backend:RayBackend",
}
