"""The base class of the built-in learners: an encoder, an image bank and an optimiser."""

import hashlib
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from handful.core.arrays import Floats, Integers, Pixels, Tensors
from handful.core.episodes import Episode, image_key
from handful.methods.encoders import execution
from handful.methods.encoders.base import Encoder, Trunk
from handful.methods.encoders.registry import build_backbone
from .augment import augment, has_no_up, padded_crop
from .bank import ImageBank
from .base import Learner, Setup, Step
from .optimiser import WARMUP_SHARE, Optimiser
from .settings import NetworkSettings

COSINE_SCALE = 16.0
_SMALLEST_BATCH = 4
_METRIC_IMAGES_A_CLASS = 8
_BANK_BYTES = 384 << 20
_FROZEN_BANK_BYTES = 96 << 20
_TRUNK_BYTES = 320 << 20

T = TypeVar("T")
U = TypeVar("U")


class NetworkLearner(Learner):
    """A learner that trains a torch encoder. A subclass defines its batches and its loss."""

    settings: NetworkSettings

    def __init__(self, settings: NetworkSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.device = execution.torch_device(setup.device)
        self._random = np.random.default_rng(setup.seed)
        saved = setup.blueprint or {}
        with self._own_random_state():
            backbone = build_backbone(settings.encoder, saved.get("encoder"))
        self.frozen = settings.trainable_stages == 0
        merges = settings.merge_blanks and self.frozen
        self.encoder = Encoder(backbone, settings.layers, settings.pooling, merges)
        self.encoder.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.encoder.unfreeze(settings.trainable_stages)
        self._precision = execution.choose_precision(settings.precision, self.device)
        self.encoder.set_precision(self._precision)
        self.bank = ImageBank(self._random, _FROZEN_BANK_BYTES if self.frozen else _BANK_BYTES)
        self._nearest_side = backbone.nearest_side
        sides = map(
            backbone.nearest_side, () if settings.resolution == "native" else settings.resolution
        )
        self._resolutions = [saved["resolution"]] if saved else sorted(set(sides))
        self.batch_size = settings.batch_size
        self._episodes = self._metric_images = 0
        self._first_progress: float | None = None
        self._optimiser: Optimiser | None = None
        self._turn = settings.turn
        self._trunks: dict[bytes, Trunk] = {}

    @abstractmethod
    def draw_batch(self) -> tuple[Pixels, Integers]:
        """Images and class ids from the bank."""

    @abstractmethod
    def loss(self, pixels: Tensor, class_ids: Integers) -> tuple[Tensor, Tensor]:
        """The loss of a batch of augmented pixels, and their features."""

    @property
    def resolution(self) -> int:
        return self._resolutions[-1]

    @property
    def _training_side(self) -> int:
        """Steps on fewer pixels are far cheaper, and what they teach carries over to more."""
        if self.settings.training_resolution is None or self.device.type != "cpu":
            return self.resolution
        return min(self.resolution, self._nearest_side(self.settings.training_resolution))

    @property
    def trains_on_fewer_pixels(self) -> bool:
        return not self.frozen and self._training_side < self.resolution

    @property
    def optimiser(self) -> Optimiser:
        if self._optimiser is None:
            self._optimiser = Optimiser(self.encoder.trainable(), self.settings.weight_decay)
        return self._optimiser

    def shrink(self) -> bool:
        if len(self._resolutions) <= 1:
            return False
        self._resolutions.pop()
        return True

    def blueprint(self) -> dict[str, Any]:
        if not self.encoder.widths:
            self.embed(np.zeros((1, self.resolution, self.resolution, 3), np.uint8))
        parts = [[layer, width] for layer, own in self.encoder.widths.items() for width in own]
        return {"encoder": self.encoder.blueprint, "resolution": self.resolution, "parts": parts}

    def state(self) -> Tensors:
        return execution.to_arrays(self.encoder.weights_in_use())

    def load_state(self, state: Tensors) -> None:
        if state.keys() != self.encoder.weights_in_use().keys():
            raise ValueError("the saved weights are not those of this encoder")
        self.encoder.set_weights(state)
        self._optimiser = None

    def snapshot(self) -> Tensors:
        if self.frozen:
            return {"metric_images": np.array(self._metric_images)} | self.bank.taken()
        return execution.to_arrays(self.encoder.changing_weights()) | self.optimiser.state()

    def load_snapshot(self, snapshot: Tensors) -> None:
        if self.frozen:
            self._metric_images = int(snapshot["metric_images"])
            self.bank.mark_taken(snapshot)
        else:
            self.encoder.set_weights({k: snapshot[k] for k in self.encoder.changing_weights()})
            self.optimiser.load_state(snapshot, self.device)

    def embed(self, images: Pixels) -> Floats:
        return self._in_batches(lambda part: self.encoder(self._pixels(part)), images)

    def embed_validation(self, images: Pixels) -> Floats:
        if not self._keeps_trunks:
            return self.embed(images)
        return self._embed_keeping(images, self._trunks)

    def embed_beside(self, images: Pixels, shared: dict[str, Any]) -> Floats:
        """As `embed`. Learners that are given one `shared` run their common frozen stages once."""
        if not self._keeps_trunks:
            return self.embed(images)
        return self._embed_keeping(images, shared.setdefault(self._trunk_identity, {}))

    @property
    def _keeps_trunks(self) -> bool:
        return self.encoder.trunk_end is not None and self.device.type == "cpu"

    @cached_property
    def _trunk_identity(self) -> str:
        """All that the frozen stages' activations depend on."""
        encoder, settings = self.encoder, self.settings
        facts = self.blueprint(), settings.layers, settings.pooling, self._precision
        digest = hashlib.sha256(repr((facts, encoder.trunk_end)).encode())
        for parameter in (own for own in encoder.parameters() if not own.requires_grad):
            digest.update(parameter.contiguous().numpy().data)
        return digest.hexdigest()

    def _embed_keeping(self, images: Pixels, trunks: dict[bytes, Trunk]) -> Floats:
        """It keeps the frozen trunk's activations, as far as they fit their memory."""

        def compute(part: Pixels) -> Tensor:
            keys = list(map(image_key, part))
            if all(key in trunks for key in keys):
                return self.encoder.after_trunk(Trunk.joined([trunks[key] for key in keys]))
            trunk = self.encoder.trunk(self._pixels(part))
            if len(trunks) * trunk.output[0].nbytes < _TRUNK_BYTES:
                trunks.update((key, trunk.row(place)) for place, key in enumerate(keys))
            return self.encoder.after_trunk(trunk)

        return self._in_batches(compute, images)

    def each(self, compute: Callable[[T], U], inputs: Sequence[T]) -> list[U]:
        """Apply `compute`, which runs the encoder, to inputs that cannot share a batch."""
        self.encoder.eval()
        with execution.without_tf32(self.device, self._precision):
            return execution.run_each(torch.no_grad()(compute), inputs, self.device)

    def _in_batches(self, compute: Callable[[Pixels], Tensor], images: Pixels) -> Floats:
        self._meet(images)
        self.encoder.eval()
        with execution.without_tf32(self.device, self._precision):
            return execution.run_in_batches(
                torch.no_grad()(compute), images, self.resolution, self.device
            )

    def train(self, episode: Episode, progress: float) -> Step:
        self._meet(episode.support_images)
        self.bank.add(episode)
        self._episodes += 1
        if self._first_progress is None:
            self._first_progress = progress
        early = progress < self._first_progress + WARMUP_SHARE
        if self._episodes <= self.settings.warmup_episodes and early:
            return Step()  # An episode has few classes: gather some before learning from them.
        if self.frozen:
            return self.gather_features()
        if self._turn == "auto":
            self._turn = has_no_up(self.bank, self.embed)
        self.encoder.train()
        with self._own_random_state(), execution.without_tf32(self.device, self._precision):
            batches = [self._train_batch(progress) for _ in range(self.settings.batches_an_episode)]
        losses, features, class_ids = zip(*batches, strict=True)
        return Step(float(np.mean(losses)), np.concatenate(features), np.concatenate(class_ids))

    def _train_batch(self, progress: float) -> tuple[float, Floats, Integers]:
        while True:
            try:
                return self._try_batch(progress)
            except (MemoryError, RuntimeError) as error:
                if not execution.is_out_of_memory(error) or self.batch_size < 2 * _SMALLEST_BATCH:
                    raise
            self.batch_size //= 2
            execution.free_cached_memory(self.device)

    def _try_batch(self, progress: float) -> tuple[float, Floats, Integers]:
        images, class_ids = self.draw_batch()
        changes = self.settings.augment, self.settings.flip, self._turn is True
        pixels = self._pixels(images, self._training_side)
        pixels = augment(padded_crop(pixels, self.settings.crop_padding), *changes)
        loss, features = self.loss(pixels, class_ids)
        self.optimiser.step(loss, self.settings, progress)
        return loss.item(), features.detach().cpu().numpy(), class_ids

    def gather_features(self) -> Step:
        """Embed a batch of base images that has not been embedded yet, for the metric."""
        batch = self.bank.take_new(self.batch_size, _METRIC_IMAGES_A_CLASS)
        if batch is None:
            return Step(done=True)
        images, class_ids = batch
        self._metric_images += len(images)
        enough = self._metric_images >= self.settings.metric_images
        return Step(None, self.embed(images), class_ids, enough)

    def _meet(self, images: Pixels) -> None:
        """The first images decide a `native` resolution."""
        self._resolutions = self._resolutions or [self._nearest_side(max(images.shape[1:3]))]

    def _pixels(self, images: Pixels, side: int | None = None) -> Tensor:
        """[n, height, width, 3] bytes to [n, 3, side, side] floats in 0..1, on the device."""
        # Apple's GPU has had no antialiased resizing in some versions of torch.
        resizer = torch.device("cpu") if self.device.type == "mps" else self.device
        pixels = execution.to_device(images, resizer).permute(0, 3, 1, 2).float() / 255
        if pixels.shape[-2:] != (size := (side or self.resolution,) * 2):
            pixels = functional.interpolate(pixels, size, mode="bicubic", antialias=True).clip(0, 1)
        return pixels.to(self.device)

    @contextmanager
    def _own_random_state(self) -> Iterator[None]:
        """Seed torch's global generators, and restore them: inline, they are the caller's."""
        gpus = [] if self.device.type == "cpu" else [self.device]
        seed = int(self._random.integers(2**63))
        with torch.random.fork_rng(gpus, device_type=self.device.type if gpus else "cuda"):
            torch.default_generator.manual_seed(seed)
            if gpus:
                getattr(torch, self.device.type).manual_seed(seed)
            yield
