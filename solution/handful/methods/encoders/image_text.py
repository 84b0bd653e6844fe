"""Reads class names with the text tower of an image-text encoder, such as SigLIP."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn import functional
from transformers import AutoModel, AutoTokenizer

from handful.core.arrays import Floats, Tensors
from .execution import to_arrays
from .hub import fetching, hub_repository, input_statistics, local_folder, model_files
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
            tokenizer = _tokenizer(encoder)
        text = model.config.text_config
        blueprint = {
            "library": "transformers",
            "config": self_contained(model.config.vision_config.to_dict()),
            **input_statistics(encoder),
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


def _tokenizer(encoder: str) -> Any:
    name, revision = (encoder, None) if local_folder(encoder) else hub_repository(encoder)
    try:
        return AutoTokenizer.from_pretrained(name, revision=revision, local_files_only=True)
    except (OSError, TypeError, ValueError):  # Each tokenizer says "not cached" in its own way.
        return AutoTokenizer.from_pretrained(name, revision=revision)
