"""Fetches the architectures that are implemented here, with neither timm nor transformers."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from safetensors.torch import load_file

from . import dinov2, resnet
from .base import IMAGENET_INPUTS, Backbone
from .hub import hub_repository

NATIVE = {"dinov2": dinov2, "resnet": resnet}


def fetch(name: str) -> Backbone | None:
    """None for any model that is better left to its own library."""
    if "/" not in name and "." not in name and not Path(name).is_dir():
        return None  # Only timm knows which weights a bare architecture stands for.
    config = _json(name, "config.json")
    for library, module in NATIVE.items():
        if (sizes := module.describe(config)) and (weights := _file(name, "model.safetensors")):
            blueprint = {"library": library, "sizes": sizes} | _inputs(name, config)
            backbone: Backbone = module.rebuild(blueprint)
            with suppress(KeyError, RuntimeError):  # Saved under other names, or with a head.
                backbone.network.load_state_dict(module.translate(load_file(weights), sizes))
                return backbone
    return None


def _inputs(name: str, config: dict[str, Any]) -> dict[str, Any]:
    if "pretrained_cfg" in config:
        return {key: config["pretrained_cfg"][key] for key in ("mean", "std")}
    given = IMAGENET_INPUTS | _json(name, "preprocessor_config.json")
    return {"mean": given["image_mean"], "std": given["image_std"]}


def _json(name: str, file_name: str) -> dict[str, Any]:
    path = _file(name, file_name)
    return json.loads(path.read_bytes()) if path else {}


def _file(name: str, file_name: str) -> Path | None:
    if Path(name).is_dir():
        return Path(name, file_name) if Path(name, file_name).is_file() else None
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError, RepositoryNotFoundError

    repository = hub_repository(name)
    cached = try_to_load_from_cache(repository, file_name)  # It never waits on the network.
    if cached is not None:
        return Path(cached) if isinstance(cached, str) else None
    try:
        return Path(hf_hub_download(repository, file_name))
    except (RemoteEntryNotFoundError, RepositoryNotFoundError):
        return None
