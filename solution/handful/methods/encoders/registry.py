"""Builds a backbone by name: `convnet`, any timm or transformers model, or a local folder."""

import importlib
import json
from contextlib import suppress
from typing import Any, cast

from safetensors.torch import load_file

from handful.core.errors import HandfulError
from . import dinov2, resnet
from .base import Backbone
from .convnet import convnet_backbone
from .hub import (
    fetching,
    find_file,
    input_statistics,
    local_folder,
    read_json,
    require_weights,
    verified,
)

_NATIVE = {"dinov2": dinov2, "resnet": resnet}


def build_backbone(name: str, blueprint: dict[str, Any] | None) -> Backbone:
    """Build the named pretrained network or, given a blueprint, only its architecture."""
    if (blueprint["library"] if blueprint else name) == "convnet":
        return convnet_backbone()
    if blueprint:
        return cast(Backbone, _module_of(blueprint["library"]).rebuild(blueprint))
    with fetching(name):
        require_weights([name])
        return fetch_native(name) or cast(Backbone, _module_of(_library_of(name)).fetch(name))


def fetch_native(name: str) -> Backbone | None:
    """Load pretrained weights into our own DINOv2 or ResNet. None for any other model."""
    if "/" not in name and "." not in name and not local_folder(name):
        return None  # Only timm knows which weights a bare architecture stands for.
    config = _config_of(name)
    for library, module in _NATIVE.items():
        if (sizes := module.sizes_of(config)) and (file := find_file(name, "model.safetensors")):
            blueprint = {"library": library, "sizes": sizes} | input_statistics(name)
            backbone: Backbone = module.rebuild(blueprint)
            weights = load_file(verified(file))
            with suppress(KeyError, RuntimeError):  # Saved under other names, or with a head.
                backbone.network.load_state_dict(module.convert_weights(weights, sizes))
                return backbone
    return None


def _import_adapter(module: str) -> Any:
    """timm and transformers are optional, and each takes seconds to import."""
    try:
        return importlib.import_module(module, __package__)
    except ModuleNotFoundError as error:
        remedy = 'the encoders extra: pip install "handful[encoders]"'
        raise HandfulError(f"This encoder needs {error.name}, which comes with {remedy}.") from None


def _module_of(library: str) -> Any:
    adapter = ".timm_models" if library == "timm" else ".transformers_models"
    return _NATIVE.get(library) or _import_adapter(adapter)


def _library_of(name: str) -> str:
    is_bare = "/" not in name.removeprefix("timm/") and not local_folder(name)
    return "timm" if is_bare or "architecture" in _config_of(name) else "transformers"


def _config_of(name: str) -> dict[str, Any]:
    if folder := local_folder(name):
        try:
            return dict(json.loads((folder / "config.json").read_bytes()))
        except (OSError, ValueError) as error:
            raise HandfulError(f"Cannot read {folder / 'config.json'}: {error}") from error
    return read_json(name, "config.json")
