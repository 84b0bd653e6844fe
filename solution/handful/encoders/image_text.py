"""Reads class names with the text tower of an image-text encoder, such as SigLIP."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import torch
from torch.nn import functional
from transformers import AutoModel, AutoTokenizer

from ..core.arrays import Floats, Tensors
from ..core.errors import HandfulError
from .execution import to_arrays
from .hub import check_cached_weights, fetching, needs_download, read_json
from .transformers_models import quiet, self_contained

_TEMPLATES = "a photo of a {}.", "an image of {}."
_REMEDY = "Download it on a connected machine, and set HANDFUL_NAMES_ENCODER to its folder."


def read_names(encoder: str, names: Sequence[str]) -> tuple[Floats, dict[str, Any], Tensors]:
    """A vector for each name, and the blueprint and weights of the tower that reads images."""
    if not find_spec("sentencepiece"):
        raise HandfulError('Class names need the names extra: pip install "handful[names]".')
    with fetching(encoder, _REMEDY):
        check_cached_weights(encoder)
        options = {"local_files_only": not needs_download(encoder), "trust_remote_code": False}
        with quiet():
            model = AutoModel.from_pretrained(encoder, **options).float().eval()
            tokenizer = _tokenizer(encoder)
        inputs, text = read_json(encoder, "preprocessor_config.json"), model.config.text_config
        blueprint = {
            "library": "transformers",
            "config": self_contained(model.config.vision_config.to_dict()),
            "mean": inputs["image_mean"],
            "std": inputs["image_std"],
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
    try:
        return AutoTokenizer.from_pretrained(encoder, local_files_only=True)
    except (OSError, TypeError, ValueError):  # Each tokenizer says "not cached" in its own way.
        return AutoTokenizer.from_pretrained(encoder)
