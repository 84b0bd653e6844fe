"""Loads any timm model as a `Backbone`."""

import json
from typing import Any, cast

import timm
from huggingface_hub import hf_hub_download
from torch import Tensor

from handful.core.errors import HandfulError
from .base import Backbone
from .hub import local_folder, model_files, verified


def fetch(name: str) -> Backbone:
    source, options, model_args = name.removeprefix("timm/"), dict[str, Any](), {}
    if local_folder(name) or "/" in source or "@" in source:
        config_file = model_files(name)[0]
        source = f"local-dir:{config_file.parent}"
        model_args = json.loads(config_file.read_bytes()).get("model_args", {})
    elif cached := _cached_weights(source):
        options["pretrained_cfg_overlay"] = {
            "file": cached,
            "custom_load": False,
        }  # It is no `.npz`.
    model = _create(source, pretrained=True, **options)
    config = model.pretrained_cfg
    blueprint = {
        "library": "timm",
        "architecture": ".".join(filter(None, (config["architecture"], _known_tag(config)))),
        "model_args": model_args,
        "mean": list(config["mean"]),
        "std": list(config["std"]),
    }
    return _backbone(model, blueprint)


def rebuild(blueprint: dict[str, Any]) -> Backbone:
    # A model file may name a registered architecture and its sizes, never a file or a hub.
    name, sizes = blueprint["architecture"], blueprint["model_args"]
    if ":" in name or not timm.is_model(name):
        raise HandfulError(f"This version of timm has no architecture {name!r}.")
    if any(key.startswith(("pretrained", "checkpoint", "cache")) for key in sizes):
        raise HandfulError(f"The saved arguments of {name} point outside the model's folder.")
    return _backbone(_create(name, pretrained=False, **sizes), blueprint)


def _known_tag(config: dict[str, Any]) -> str | None:
    tag = config.get("tag")
    return tag if f"{config['architecture']}.{tag}" in timm.list_pretrained() else None


def _cached_weights(name: str) -> str | None:
    """The cached weights file, if any. timm would ask the hub, which stalls without a network."""
    config = None if ":" in name else timm.models.get_pretrained_cfg(name)
    if config is None or not config.hf_hub_id:
        return None
    try:
        path = hf_hub_download(config.hf_hub_id, "model.safetensors", local_files_only=True)
    except OSError:
        return None
    return str(verified(path))


def _create(name: str, **options: Any) -> Any:
    options["num_classes"] = 0
    try:
        return timm.create_model(name, **options | {"dynamic_img_size": True})
    except TypeError as error:
        if "dynamic_img_size" not in str(error):  # Only some transformers take that argument.
            raise
    return timm.create_model(name, **options)


def _backbone(model: Any, blueprint: dict[str, Any]) -> Backbone:
    modules = dict(model.named_modules())
    described = [stage["module"] for stage in getattr(model, "feature_info", [])]
    stages = [modules[name] for name in described if name in modules] or list(model.children())
    config = model.pretrained_cfg
    patches, is_dynamic = getattr(model, "patch_embed", None), getattr(model, "dynamic_img_size", 0)
    own_size = getattr(patches, "img_size", None) or config["input_size"]
    is_strict = config.get("fixed_input_size") or getattr(patches, "strict_img_size", False)

    def last_output(pixels: Tensor) -> Tensor:
        output = model.forward_features(pixels)
        # Only the model knows how to join several branches, as CrossViT has.
        return cast(
            Tensor,
            output if isinstance(output, Tensor) else model.forward_head(output, pre_logits=True),
        )

    return Backbone(
        model,
        last_output,
        stages,
        blueprint,
        prefix_tokens=getattr(model, "num_prefix_tokens", 0),
        channels_last=getattr(model, "output_fmt", "NCHW") == "NHWC",
        fixed_side=own_size[-1] if is_strict and not is_dynamic else None,
        side_step=getattr(patches, "patch_size", [1])[0] if is_dynamic else 1,
    )
