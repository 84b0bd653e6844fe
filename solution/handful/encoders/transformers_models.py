"""Loads any transformers vision model as a `Backbone`."""

import inspect
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from transformers import AutoConfig, AutoModel
from transformers.utils import logging
from transformers.utils.hub import cached_file

from .base import IMAGENET_INPUTS, Backbone
from .hub import check_cached_weights

# Through these a configuration can name code or weights elsewhere, and a saved one must not.
_OUTSIDE = ("implementation", "auto_map", "quantization", "backbone", "kernel_config", "_path")


def fetch(name: str) -> Backbone:
    check_cached_weights(name)
    try:
        return _load(name, offline=True)  # A cached model should not wait on the network.
    except OSError:
        return _load(name, offline=False)


def rebuild(blueprint: dict[str, Any]) -> Backbone:
    config = AutoConfig.for_model(**self_contained(blueprint["config"]))
    model = AutoModel.from_config(config, trust_remote_code=False)
    return _backbone(model.float(), blueprint)


def _load(name: str, offline: bool) -> Backbone:
    with quiet():
        model = AutoModel.from_pretrained(name, local_files_only=offline, trust_remote_code=False)
    inputs = dict(IMAGENET_INPUTS)
    try:
        path = cached_file(name, "preprocessor_config.json", local_files_only=offline)
        inputs |= json.loads(Path(str(path)).read_bytes())
    except OSError:
        if offline and not Path(name).is_dir():
            raise
    blueprint = {
        "library": "transformers",
        "config": self_contained(json.loads(model.config.to_json_string(use_diff=False))),
        "mean": inputs["image_mean"],
        "std": inputs["image_std"],
    }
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
        if key not in ("id2label", "label2id") and not any(word in key for word in _OUTSIDE)
    }


def _backbone(model: Any, blueprint: dict[str, Any]) -> Backbone:
    model = getattr(model, "vision_model", model)  # The image tower of CLIP and its kin.
    stacks = (module for module in model.modules() if isinstance(module, nn.ModuleList))
    stages = next((list(stack) for stack in stacks if len(stack) > 1), [model])
    any_size = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
    options = {"interpolate_pos_encoding": True} if any_size else {}
    names = [name for name, _ in model.named_parameters()]
    has_class_token = any(name.endswith(("cls_token", "class_embedding")) for name in names)

    def last_output(pixels: Tensor) -> Tensor:
        outputs = model(pixel_values=pixels, **options)
        # Only the model's own pooling gives features that are comparable with those of a text.
        output: Tensor = outputs[
            "pooler_output" if blueprint.get("pooled") else "last_hidden_state"
        ]
        return output

    prefix = has_class_token + getattr(model.config, "num_register_tokens", 0)
    return Backbone(model, last_output, stages, blueprint, prefix_tokens=prefix)
