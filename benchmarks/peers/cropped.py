"""What people would do instead of `predict` and `tune`, with transformers and scikit-learn."""

import math
import time
from collections.abc import Sequence

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch.nn import functional
from torchvision.transforms import v2
from transformers import AutoModel

from handful.methods.encoders.kernels.instructions import has_bf16
from handful.sorting.images.items import Item
from own_draws import Draw
from .few_shot import normalised, shared_easyfsl

_SIDE, _BLOCKS, _BATCH, _SCALE = 126, 6, 32, 16.0


def _arrays(images: Sequence[Item]) -> list[np.ndarray]:
    return [np.asarray(image.open(224)) for image in images]


def logistic_regression(draw: Draw) -> np.ndarray:
    """On DINOv2-S's class token."""
    encoder = shared_easyfsl()
    known, asked = (encoder.features(_arrays(x)).numpy() for x in (draw.examples, draw.pile))
    return LogisticRegression(max_iter=1000).fit(known, draw.labels).predict(asked)


def fine_tuning(draw: Draw, seconds: float) -> np.ndarray:
    """DINOv2-S's last blocks and a cosine classifier, which starts at the class means."""
    end = time.monotonic() + seconds
    torch.manual_seed(0)
    network = AutoModel.from_pretrained("facebook/dinov2-small").requires_grad_(False)
    tuned = torch.nn.ModuleList([*network.encoder.layer[-_BLOCKS:], network.layernorm])
    classes, numbers = np.unique(draw.labels, return_inverse=True)
    pixels, targets = normalised(_arrays(draw.examples), _SIDE), torch.tensor(numbers)

    def embed(batch: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cpu", torch.bfloat16, has_bf16()):
            return functional.normalize(network(batch).pooler_output.float())

    features = torch.cat(list(map(embed, pixels.split(_BATCH))))
    means = functional.normalize(functional.one_hot(targets).float().T @ features)
    weights = torch.nn.Parameter(means)
    groups = [(list(tuned.requires_grad_().parameters()), 1e-4), ([weights], 2e-3)]
    optimiser = torch.optim.AdamW([{"params": own} for own, _ in groups], weight_decay=0.01)
    change, began = (
        v2.RandomAffine(12, (0.05, 0.05), (0.95, 1.25), interpolation=2),
        time.monotonic(),
    )
    while (progress := (time.monotonic() - began) / (end - began)) < 1:
        rate = min(1, 0.02 + 10 * progress) * (1 + math.cos(math.pi * progress)) / 2
        for group, (_, highest) in zip(optimiser.param_groups, groups, strict=True):
            group["lr"] = rate * highest
        rows = torch.randperm(len(pixels))[:_BATCH]
        batch = embed(torch.stack([change(image) for image in pixels[rows]]))
        logits = _SCALE * batch @ functional.normalize(weights).T
        optimiser.zero_grad()
        functional.cross_entropy(logits, targets[rows]).backward()
        torch.nn.utils.clip_grad_norm_(tuned.parameters(), 1.0)
        optimiser.step()
    with torch.no_grad():
        asked = torch.cat(list(map(embed, normalised(_arrays(draw.pile), _SIDE).split(_BATCH))))
        return classes[(asked @ functional.normalize(weights).T).argmax(dim=1)]
