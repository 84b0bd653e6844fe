"""Checks that a device trains, and gives the features that the CPU does.

`core/gpus.py` runs it in a child process, where a crash or a hang costs nothing else.
"""

import sys
from typing import Any

import numpy as np
import torch

from handful.core.arrays import Pixels
from handful.core.episodes import Episode
from handful.core.errors import HandfulError
from handful.methods.encoders.execution import torch_device
from .base import Setup
from .patches import PatchEncoder
from .settings import StudentSettings
from .student import StudentLearner

_SIDE, _PATCH, _MOST_DIFFERENCE = 56, 14, 0.1
_INPUTS = {"mean": [0.5] * 3, "std": [0.25] * 3}
_TRANSFORMER = {"hidden_size": 64, "num_hidden_layers": 3, "num_attention_heads": 2, "mlp_ratio": 2}
_PATCHES = {"patch_size": _PATCH, "image_size": 70, "layer_norm_eps": 1e-6}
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
    frame, differences = np.full((_SIDE, _SIDE, 3), 255, np.uint8), []
    frame[:8, :8] = images[0]  # The rest is blank.
    for library in _ENCODERS:
        tested, exact = _learner(library, kind, "auto"), _learner(library, "cpu", "fp32")
        tested.load_state(before := exact.state())
        episode = Episode.of_batch(images, np.arange(len(images)) % 2)
        tested.learn_from(lambda own: {"pixels": own.reshape(len(own), -1) / 255})
        losses = [tested.train(episode, 0.5).loss for _ in range(3)][1:]  # The first only asks.
        has_learnt = any((before[key] != own).any() for key, own in tested.state().items())
        if not (has_learnt and np.isfinite(np.array(losses, float)).all()):
            raise HandfulError("a training step went wrong on it")
        exact.load_state(tested.state())
        differences.append(np.linalg.norm(tested.embed(images) - exact.embed(images), axis=1).max())
        differences.append(_patches_apart(tested, exact, frame))
    merging = (_learner("dinov2", *how, merges=True) for how in ((kind, "auto"), ("cpu", "fp32")))
    ours, theirs = (learner.embed(frame[None]) for learner in merging)
    differences.append(np.linalg.norm(ours - theirs))
    if not (difference := float(np.max(differences))) <= _MOST_DIFFERENCE:
        raise HandfulError(f"its features are {difference:.2f} away from those in fp32 on the CPU")
    return difference


def _patches_apart(tested: StudentLearner, exact: StudentLearner, frame: Pixels) -> float:
    """As a close look and a finder see the frame."""
    ours, theirs = (PatchEncoder(own, _PATCH) for own in (tested, exact))
    ours.coresets([frame])
    return float(np.linalg.norm(ours.patches(frame) - theirs.patches(frame), axis=-1).mean())


def _learner(library: str, device: str, precision: Any, merges: bool = False) -> StudentLearner:
    encoder = {"library": library, "sizes": _ENCODERS[library], **_INPUTS}
    changes = {"trainable_stages": int(not merges), "merge_blanks": merges, "precision": precision}
    settings = StudentSettings(encoder=library, batch_size=8, batches_an_episode=1, **changes)
    learner = StudentLearner(settings, Setup(0, device, {"encoder": encoder, "resolution": _SIDE}))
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
