"""The encoder's speed.

Each figure is beside that of transformers in fp32, in the same run.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

import numpy as np
import torch

from common import Options, print_table
from handful.core.episodes import Episode
from handful.methods.encoders.kernels import instructions, int8
from handful.methods.learners.base import Setup
from handful.model.member import build_learner
from peers.few_shot import EasyFsl, normalised
from suites import pool_of, read_split

PARTS = "embedding", "fine-tuning"
Row = tuple[str, str, str, str]
_DINO = {"encoder": "facebook/dinov2-small", "warmup_episodes": 0, "batches_an_episode": 1}
_DINO_GFLOP = 12.25  # Of its matrix products, for one image at 224 px.


def race(
    baseline: Callable[[], object], ours: Callable[[], object], rounds: int = 5
) -> list[float]:
    """The median seconds of each. They alternate, since a shared machine's speed drifts."""

    def seconds(work: Callable[[], object]) -> float:
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    laps = [(seconds(baseline), seconds(ours)) for _ in range(1 + rounds)]
    return [median(column) for column in zip(*laps[1:], strict=True)]


def rates(title: str, count: float, baseline: float, ours: float) -> Row:
    return title, f"{count / baseline:.1f}", f"{count / ours:.1f}", f"{baseline / ours:.2f} times"


def peak_gflops(precision: str, side: int = 2048) -> float:
    """Of one large matrix product, as torch computes it."""
    kind = {"int8": torch.int8, "bf16": torch.bfloat16, "fp32": torch.float32}[precision]
    square = (20 * torch.randn(side, side)).to(kind)
    product = partial(torch._int_mm if precision == "int8" else torch.mm, square, square)
    return 2 * side**3 / 1e9 / min(race(product, product))


def embedding(peer: EasyFsl, images: np.ndarray) -> Iterator[Row]:
    @torch.no_grad()
    def plain() -> None:
        for batch in np.split(images, len(images) // 8):
            peer.encoder(normalised(batch))

    native = {"int8": int8.is_available(), "bf16": instructions.has_bf16(), "fp32": True}
    for precision in filter(native.get, native):
        peak = peak_gflops(precision)
        settings = _DINO | {"resolution": 224, "trainable_stages": 0, "precision": precision}
        learner = build_learner("pretrained", settings, Setup())
        seconds = race(plain, lambda learner=learner: learner.embed(images))
        share = _DINO_GFLOP * len(images) / seconds[1] / peak
        title = f"Embedding at 224 px in {precision} ({share:.0%} of {peak:.0f} GFLOP/s), images/s"
        yield rates(title, len(images), *seconds)


def fine_tuning(images: np.ndarray, steps: int = 4) -> Row:
    network, head, labels = EasyFsl().encoder.train(), torch.nn.Linear(384, 8), np.arange(16) // 2
    network.requires_grad_(False)
    tuned = torch.nn.ModuleList([*network.encoder.layer[-4:], network.layernorm, head])
    optimiser = torch.optim.AdamW(tuned.requires_grad_().parameters(), 1e-4)

    def plain() -> None:
        for _ in range(steps):
            logits = head(network(normalised(images[:16], 112)).pooler_output)
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(logits, torch.tensor(labels)).backward()
            optimiser.step()

    settings = _DINO | {"resolution": 112, "trainable_stages": 4, "batch_size": 16}
    learner = build_learner("pretrained", settings, Setup())
    episode = Episode.of_batch(images[:16], labels)
    seconds = race(plain, lambda: [learner.train(episode, 0.5) for _ in range(steps)])
    return rates("Fine-tuning four blocks at 112 px, images/s", 16 * steps, *seconds)


def print_tables(options: Options, parts: list[str]) -> None:
    images = pool_of(read_split(options.zip("leaves"), "valid"))[:32]
    rows = list(embedding(EasyFsl(), images)) if "embedding" in parts else []
    rows += [fine_tuning(images)] if "fine-tuning" in parts else []
    print_table(["Measure", "Baseline", "Handful", "Gain"], rows)
