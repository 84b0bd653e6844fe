"""Loads any transformers vision model as a `Backbone`."""

import inspect
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel
from transformers.utils import logging

from .base import Backbone
from .hub import model_files
from .processors import inputs_of

# Through these a configuration can name code or weights elsewhere, and a saved one must not.
# A rate, such as `drop_path_rate`, names nothing.
_OUTSIDE = ("implementation", "auto_map", "quantization", "backbone", "kernel_config", "_path")


def fetch(name: str) -> Backbone:
    folder = model_files(name)[0].parent
    with quiet():
        model = AutoModel.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
        inputs = inputs_of(name)
    config = self_contained(json.loads(model.config.to_json_string(use_diff=False)))
    blueprint = {"library": "transformers", "config": config} | inputs
    blueprint["distillation_tokens"] = sum("distillation_token" in n for n in model.state_dict())
    return _backbone(model.float(), blueprint)


def rebuild(blueprint: dict[str, Any]) -> Backbone:
    config = AutoConfig.for_model(**self_contained(blueprint["config"]))
    model = AutoModel.from_config(config, trust_remote_code=False)
    return _backbone(model.float(), blueprint)


@contextmanager
def quiet() -> Iterator[None]:
    """Hide the loading bar, and the report on the classifier that we drop on purpose."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def self_contained(config: dict[str, Any]) -> dict[str, Any]:
    if config.get("model_type") == "timm_wrapper":
        raise ValueError("name timm models directly, not through transformers")
    return {
        key: self_contained(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if key not in ("id2label", "label2id")
        and (isinstance(value, float) or not any(word in key for word in _OUTSIDE))
    }


def _backbone(model: Any, blueprint: dict[str, Any]) -> Backbone:
    model = getattr(model, "vision_model", model)  # The image tower of CLIP and its kin.
    stacks = (module for module in model.modules() if isinstance(module, nn.ModuleList))
    stages = next((list(stack) for stack in stacks if len(stack) > 1), [model])
    config, takes = model.config, inspect.signature(model.forward).parameters
    options = {"interpolate_pos_encoding": True} if "interpolate_pos_encoding" in takes else {}
    names = [name for name, _ in model.named_parameters()]
    has_class_token = any(name.endswith(("cls_token", "class_embedding")) for name in names)
    other_tokens = getattr(config, "num_register_tokens", 0) + blueprint.get(
        "distillation_tokens", 0
    )
    if "noise" in takes:  # A masked autoencoder would hide a random part of each image.
        config.mask_ratio = 0.0

    def last_output(pixels: Tensor) -> Tensor:
        inputs = {"pixel_values": pixels}
        if "spatial_shapes" in takes:
            mask = next(name for name in takes if name.endswith("attention_mask"))
            inputs = _as_patches(pixels, config.patch_size, mask)
        elif "noise" in takes:  # It orders the patches by this.
            places = torch.arange(
                (pixels.shape[-1] // config.patch_size) ** 2, device=pixels.device
            )
            inputs["noise"] = places.expand(len(pixels), -1)
        outputs = model(**inputs, **options)
        # Only the model's own pooling gives features that are comparable with those of a text.
        output: Tensor = outputs[
            "pooler_output" if blueprint.get("pooled") else "last_hidden_state"
        ]
        return output

    return Backbone(
        model,
        last_output,
        stages,
        blueprint,
        prefix_tokens=has_class_token + other_tokens,
        # Its windows do not fit the last stage of a smaller image.
        fixed_side=config.image_size if config.model_type == "swin" else None,
        side_step=config.patch_size if "spatial_shapes" in takes else 1,
    )


def _as_patches(pixels: Tensor, patch: int, mask: str) -> dict[str, Tensor]:
    """What SigLIP 2's NaFlex models take instead of an image."""
    count, side = pixels.shape[0], pixels.shape[-1] // patch
    cut = pixels.reshape(count, -1, side, patch, side, patch).permute(0, 2, 4, 3, 5, 1)
    return {
        "pixel_values": cut.flatten(3).flatten(1, 2),
        "spatial_shapes": torch.full((count, 2), side, device=pixels.device),
        mask: torch.ones(count, side**2, dtype=torch.int32, device=pixels.device),
    }
