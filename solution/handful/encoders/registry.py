"""Encoders by name: `convnet`, any timm or transformers model, or a local folder."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..core.errors import WEIGHTS_REMEDY, HandfulError
from . import native
from .base import Backbone, Encoder
from .convnet import convnet_backbone


def build_encoder(name: str, layers: Sequence[int], blueprint: dict[str, Any] | None) -> Encoder:
    """With a blueprint, the architecture alone is rebuilt and nothing is fetched."""
    library = blueprint["library"] if blueprint else _library_of(name)
    if library == "convnet":
        return Encoder(convnet_backbone(), layers)
    if blueprint:
        return Encoder(_module_of(library).rebuild(blueprint), layers)
    try:
        backbone: Backbone = native.fetch(name) or _module_of(library).fetch(name)
    except Exception as error:  # Hub clients raise many unrelated types.
        cause = str(error).strip().partition("\n")[0]
        raise HandfulError(
            f"Cannot get the weights of {name} ({type(error).__name__}: {cause}). {WEIGHTS_REMEDY}"
        ) from error
    return Encoder(backbone, layers)


def _module_of(library: str) -> Any:
    """Each library takes seconds to import, so only the one in use is."""
    if library in native.NATIVE:
        return native.NATIVE[library]
    if library == "timm":
        from . import timm_models

        return timm_models
    from . import transformers_models

    return transformers_models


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
