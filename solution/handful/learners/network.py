"""What the built-in learners share: an encoder, an image bank and a scheduled optimiser."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..arrays import Floats, Integers, Pixels, Tensors
from ..episodes import Episode
from .augment import jitter, resize
from .bank import ImageBank
from .base import Learner, Setup, Step
from .encoders import build_encoder
from .settings import NetworkSettings

COSINE_SCALE = 16.0
_WARM_SHARE = 0.1
# Pixels in one forward pass: a CPU is fastest when the activations stay in its cache.
_PIXELS_A_PASS = {"cpu": 4 * 224 * 224, "cuda": 128 * 224 * 224}
# A frozen learner only gathers features for the metric, which gains little from more.
_METRIC_IMAGES = 2000
_METRIC_IMAGES_A_CLASS = 8


class NetworkLearner(Learner):
    """A subclass says how to draw a batch and what its loss is."""

    settings: NetworkSettings

    def __init__(self, settings: NetworkSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        on_gpu = setup.device == "cuda" and torch.cuda.is_available()
        self.device = torch.device("cuda" if on_gpu else "cpu")
        self._random = np.random.default_rng(setup.seed)
        self.bank = ImageBank(self._random)
        saved = setup.blueprint or {}
        with self._own_random_state():
            self.encoder = build_encoder(settings.encoder, settings.layers, saved.get("encoder"))
        self.encoder.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.encoder.unfreeze(settings.trainable_stages)
        self.frozen = settings.trainable_stages == 0
        wanted = [saved["resolution"]] if saved else settings.resolution
        self._resolutions = sorted({self.encoder.fixed_side or side for side in wanted})
        self._bf16 = _use_bf16(settings.precision, self.device)
        self._episodes = self._metric_images = 0
        self._optimizer: torch.optim.Optimizer | None = None

    @abstractmethod
    def draw_batch(self) -> tuple[Pixels, Integers]:
        """Images and class ids from the bank."""

    @abstractmethod
    def loss(self, pixels: Tensor, features: Tensor, class_ids: Integers) -> Tensor:
        """The loss of a batch, given the features of its augmented pixels."""

    @property
    def resolution(self) -> int:
        return self._resolutions[-1]

    def shrink(self) -> bool:
        if len(self._resolutions) == 1:
            return False
        self._resolutions.pop()
        return True

    def blueprint(self) -> dict[str, Any]:
        return {"encoder": self.encoder.blueprint, "resolution": self.resolution}

    def state(self) -> Tensors:
        return {name: t.cpu().numpy().copy() for name, t in self.encoder.state_dict().items()}

    def load_state(self, state: Tensors) -> None:
        self.encoder.load_state_dict({name: torch.tensor(array) for name, array in state.items()})
        self._optimizer = None

    def embed(self, images: Pixels) -> Floats:
        self.encoder.eval()
        size = max(1, _PIXELS_A_PASS[self.device.type] // self.resolution**2)
        with torch.no_grad():
            passes = [
                self.forward(self._pixels(images[start : start + size]))
                for start in range(0, len(images), size)
            ]
        return torch.cat(passes).cpu().numpy()

    def forward(self, pixels: Tensor) -> Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self._bf16):
            features: Tensor = self.encoder(pixels.contiguous(memory_format=torch.channels_last))
        return features

    def train(self, episode: Episode, progress: float) -> Step:
        self.bank.add(episode)
        self._episodes += 1
        if self._episodes <= self.settings.warmup_episodes and progress < _WARM_SHARE:
            return Step()  # An episode has few classes: gather some before learning from them.
        if self.frozen:
            return self._gather_features()
        self.encoder.train()
        with self._own_random_state():
            batches = [self._descend(progress) for _ in range(self.settings.batches_an_episode)]
        losses, features, class_ids = zip(*batches, strict=True)
        return Step(float(np.mean(losses)), np.concatenate(features), np.concatenate(class_ids))

    @property
    def optimizer(self) -> torch.optim.Optimizer:
        if self._optimizer is None:
            self._optimizer = torch.optim.AdamW(
                [{"params": self.encoder.trainable(), "peak": self.settings.learning_rate}],
                weight_decay=self.settings.weight_decay,
            )
        return self._optimizer

    def _descend(self, progress: float) -> tuple[float, Floats, Integers]:
        images, class_ids = self.draw_batch()
        pixels = jitter(self._pixels(images), self.settings.augment, self.settings.flip)
        features = self.forward(pixels)
        loss = self.loss(pixels, features, class_ids)
        rate = min(1.0, 0.02 + progress / _WARM_SHARE) * (1 + math.cos(math.pi * progress)) / 2
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak"] * rate
        self.optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(self.encoder.trainable(), 1.0)
        self.optimizer.step()
        return loss.item(), features.detach().cpu().numpy(), class_ids

    def _gather_features(self) -> Step:
        batch = self.bank.take_new(self.settings.batch_size, _METRIC_IMAGES_A_CLASS)
        if batch is None:
            return Step(done=True)
        images, class_ids = batch
        self._metric_images += len(images)
        return Step(None, self.embed(images), class_ids, self._metric_images >= _METRIC_IMAGES)

    def _pixels(self, images: Pixels) -> Tensor:
        return resize(torch.tensor(images, device=self.device), self.resolution)

    @contextmanager
    def _own_random_state(self) -> Iterator[None]:
        """Torch draws from global generators, which are the caller's when running inline."""
        gpus = [self.device] if self.device.type == "cuda" else []
        seed = int(self._random.integers(2**63))
        with torch.random.fork_rng(gpus):
            torch.default_generator.manual_seed(seed)
            if gpus:
                torch.cuda.manual_seed(seed)
            yield


def _use_bf16(precision: str, device: torch.device) -> bool:
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    # Emulated bf16 is slower than fp32.
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
