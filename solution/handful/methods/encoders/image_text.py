"""Reads class names with the text tower of an image-text encoder, such as SigLIP."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch.nn import functional
from transformers import AutoModel, AutoTokenizer

from handful.core.arrays import Floats, Tensors
from .execution import to_arrays
from .hub import fetching, hub_repository, local_folder, model_files
from .processors import inputs_of
from .transformers_models import quiet, self_contained

_TEMPLATES = "a photo of a {}.", "an image of {}."
_REMEDY = "Download it on a connected machine, and set HANDFUL_NAMES_ENCODER to its folder."


def read_names(encoder: str, names: Sequence[str]) -> tuple[Floats, dict[str, Any], Tensors]:
    """A vector for each name, and the blueprint and weights of the tower that reads images."""
    with fetching(encoder, _REMEDY):
        folder = model_files(encoder)[0].parent
        options = {"local_files_only": True, "trust_remote_code": False}
        with quiet():
            model = AutoModel.from_pretrained(folder, **options).float().eval()
            text, inputs = model.config.text_config, inputs_of(encoder)
            tokenizer = _tokenizer(encoder, text.vocab_size)
        blueprint = {
            "library": "transformers",
            "config": self_contained(model.config.vision_config.to_dict()),
            **inputs,
            "pooled": True,
        }
    length = text.max_position_embeddings  # It was trained on texts padded to this.
    vectors = []
    with torch.no_grad():
        for name in names:
            texts = [template.format(name.lower()) for template in _TEMPLATES]
            ids = tokenizer(texts, padding="max_length", max_length=length, truncation=True)
            pooled = model.text_model(input_ids=torch.tensor(ids["input_ids"])).pooler_output
            vectors.append(functional.normalize(pooled).mean(dim=0))
        scaled = model.logit_scale.exp() * functional.normalize(torch.stack(vectors))
    tower = model.vision_model.state_dict()
    return scaled.numpy(), blueprint, to_arrays({f"network.{k}": v for k, v in tower.items()})


def _tokenizer(encoder: str, tokens: int) -> Any:
    """From the cache if it is there. Without its files, transformers may make up an empty one."""
    name, revision = (encoder, None) if local_folder(encoder) else hub_repository(encoder)
    load = partial(AutoTokenizer.from_pretrained, name, revision=revision)
    with suppress(OSError, TypeError, ValueError):  # Each says "not cached" in its own way.
        if 2 * len(tokenizer := load(local_files_only=True)) > tokens:
            return tokenizer
    if 2 * len(tokenizer := load()) <= tokens:
        raise FileNotFoundError("the files of its tokenizer are missing")
    return tokenizer
