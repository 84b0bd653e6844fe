"""Encoders by name: `convnet`, any timm or transformers model, or a local folder."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...errors import HandfulError
from .base import Backbone, Encoder


def build_encoder(name: str, layers: Sequence[int], blueprint: dict[str, Any] | None) -> Encoder:
    """With a blueprint, the architecture alone is rebuilt and nothing is fetched."""
    library = blueprint["library"] if blueprint else _library_of(name)
    # Each library takes seconds to import, so only the one in use is.
    if library == "convnet":
        from .convnet import convnet_backbone

        return Encoder(convnet_backbone(), layers)
    if library == "timm":
        from .timm_models import fetch, rebuild
    else:
        from .transformers_models import fetch, rebuild
    if blueprint:
        return Encoder(rebuild(blueprint), layers)
    try:
        backbone: Backbone = fetch(name)
    except Exception as error:  # Hub clients raise many unrelated types.
        cause = str(error).strip().partition("\n")[0]
        raise HandfulError(
            f"Cannot get the weights of {name} ({type(error).__name__}: {cause}). Download the "
            "model on a connected machine, and give its folder as the learner's encoder."
        ) from error
    return Encoder(backbone, layers)


def _library_of(name: str) -> str:
    if name == "convnet":
        return name
    if Path(name).is_dir():
        config = Path(name) / "config.json"
        try:
            return "timm" if "architecture" in json.loads(config.read_bytes()) else "transformers"
        except (OSError, ValueError) as error:
            raise HandfulError(f"Cannot read {config}: {error}") from error
    return "timm" if "/" not in name or name.startswith(("timm/", "hf-hub:")) else "transformers"
