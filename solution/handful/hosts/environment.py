"""Reads a submission's config, time limit and seed from the environment: hosts pass none."""

import math
import os
from pathlib import Path

from handful.core.errors import HandfulError
from handful.model.config.hyperparameters import Config, preset_path, read_config

BUNDLED_CONFIG = "hyperparameters.json5"
"""The submission's own hyperparameter file, beside `model.py`."""


def host_config() -> Config:
    bundled = Path(__file__).parents[2] / BUNDLED_CONFIG
    fallback = bundled if bundled.is_file() else preset_path("default")
    return read_config(os.environ.get("HANDFUL_CONFIG") or fallback)


def host_time_limit(config: Config) -> float:
    text = os.environ.get("HANDFUL_TIME_LIMIT")
    try:
        seconds = float(text) if text else config.time_limit
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise HandfulError(
            f"HANDFUL_TIME_LIMIT must be a positive number of seconds, not {text!r}."
        )
    return seconds


def host_seed() -> int:
    text = os.environ.get("HANDFUL_SEED") or "0"
    if not (text.isdecimal() and int(text) < 2**32):
        raise HandfulError(f"HANDFUL_SEED must be a whole number below 2^32, not {text!r}.")
    return int(text)
