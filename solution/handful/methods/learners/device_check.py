"""Checks that a device trains, and gives the features that the CPU does.

`core/gpus.py` runs it in a child process, where a crash or a hang costs nothing else.
"""

import sys
from typing import Any

import numpy as np
import torch

from handful.core.episodes import Episode
from handful.core.errors import HandfulError
from handful.methods.encoders.execution import torch_device
from .base import Setup
from .classifier import ClassifierLearner
from .settings import ClassifierSettings

_SIDE, _MOST_DIFFERENCE = 56, 0.1
_INPUTS = {"mean": [0.5] * 3, "std": [0.25] * 3}
_TRANSFORMER = {"hidden_size": 64, "num_hidden_layers": 3, "num_attention_heads": 2, "mlp_ratio": 2}
_PATCHES = {"patch_size": 14, "image_size": 70, "layer_norm_eps": 1e-6}
# Small forms of the default encoders, so that the same kernels run and nothing is downloaded.
_ENCODERS: dict[str, dict[str, Any]] = {
    "dinov2": _TRANSFORMER | _PATCHES,
    "resnet": {"depths": [1, 1], "bottleneck": None},
}


def check_device(kind: str) -> float:
    """The largest distance between an image's unit features there and in fp32 on the CPU."""
    if torch_device(kind).type != kind:
        raise HandfulError("this build of torch cannot use it")
    images = np.random.default_rng(0).integers(0, 256, (8, 8, 8, 3), np.uint8)
    differences = []
    for library in _ENCODERS:
        tested, exact = _learner(library, kind, "auto"), _learner(library, "cpu", "fp32")
        tested.load_state(before := exact.state())
        episode = Episode.of_batch(images, np.arange(len(images)) % 2)
        losses = [tested.train(episode, 0.5).loss for _ in range(2)]
        has_learnt = any((before[key] != own).any() for key, own in tested.state().items())
        if not (has_learnt and np.isfinite(np.array(losses, float)).all()):
            raise HandfulError("a training step went wrong on it")
        exact.load_state(tested.state())
        differences.append(np.linalg.norm(tested.embed(images) - exact.embed(images), axis=1).max())
    if not (difference := float(np.max(differences))) <= _MOST_DIFFERENCE:
        raise HandfulError(f"its features are {difference:.2f} away from those in fp32 on the CPU")
    return difference


def _learner(library: str, device: str, precision: Any) -> ClassifierLearner:
    encoder = {"library": library, "sizes": _ENCODERS[library], **_INPUTS}
    changes = {"trainable_stages": 1, "batch_size": 8, "warmup_episodes": 0, "precision": precision}
    settings = ClassifierSettings(encoder=library, batches_an_episode=1, **changes)
    learner = ClassifierLearner(
        settings, Setup(0, device, {"encoder": encoder, "resolution": _SIDE})
    )
    random = torch.Generator().manual_seed(0)
    for name, weights in learner.encoder.named_parameters():
        values = 0.1 * torch.randn(weights.shape, generator=random)
        weights.data.copy_(values + (weights.ndim == 1 and name.endswith("weight")))
    return learner


def main() -> None:
    try:
        print(f"{check_device(sys.argv[1]):.4f}")
    except Exception as error:  # Drivers raise many unrelated types.
        sys.exit(str(error).strip().partition("\n")[0] or repr(error))
