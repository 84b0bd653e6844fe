"""Builds a backbone by name: `convnet`, any timm or transformers model, or a local folder."""

import importlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from safetensors.torch import load_file

from ..core.errors import HandfulError
from . import dinov2, resnet
from .base import IMAGENET_INPUTS, Backbone
from .convnet import convnet_backbone
from .hub import fetching, find_file, read_json, verified

_NATIVE = {"dinov2": dinov2, "resnet": resnet}


def build_backbone(name: str, blueprint: dict[str, Any] | None) -> Backbone:
    """Build the named pretrained network or, given a blueprint, only its architecture."""
    library = blueprint["library"] if blueprint else _library_of(name)
    if library == "convnet":
        return convnet_backbone()
    if blueprint:
        return cast(Backbone, _module_of(library).rebuild(blueprint))
    with fetching(name):
        return fetch_native(name) or cast(Backbone, _module_of(library).fetch(name))


def fetch_native(name: str) -> Backbone | None:
    """Load pretrained weights into our own DINOv2 or ResNet. None for any other model."""
    if "/" not in name and "." not in name and not Path(name).is_dir():
        return None  # Only timm knows which weights a bare architecture stands for.
    config = read_json(name, "config.json")
    for library, module in _NATIVE.items():
        if (sizes := module.sizes_of(config)) and (file := find_file(name, "model.safetensors")):
            blueprint = {"library": library, "sizes": sizes} | _mean_and_std(name, config)
            backbone: Backbone = module.rebuild(blueprint)
            weights = load_file(verified(file))
            with suppress(KeyError, RuntimeError):  # Saved under other names, or with a head.
                backbone.network.load_state_dict(module.convert_weights(weights, sizes))
                return backbone
    return None


def _mean_and_std(name: str, config: dict[str, Any]) -> dict[str, Any]:
    if "pretrained_cfg" in config:
        return {key: config["pretrained_cfg"][key] for key in ("mean", "std")}
    given = IMAGENET_INPUTS | read_json(name, "preprocessor_config.json")
    return {"mean": given["image_mean"], "std": given["image_std"]}


def _module_of(library: str) -> Any:
    # timm and transformers each take seconds to import, so only the one in use is.
    adapter = ".timm_models" if library == "timm" else ".transformers_models"
    return _NATIVE.get(library) or importlib.import_module(adapter, __package__)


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
