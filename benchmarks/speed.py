"""Speed, each figure beside its baseline in the same run. See docs/benchmarks.md.

python benchmarks/speed.py DATA_FOLDER [--models runs/accuracy]
"""

import argparse
import json
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import torch
from easyfsl.methods import TIM

from common import handful, print_table, timed
from handful.core.arrays import one_hot
from handful.core.devices import Device
from handful.core.episodes import Episode
from handful.core.threads import one_blas_thread
from handful.methods.encoders.kernels import instructions, int8
from handful.methods.heads import KernelRidge
from handful.methods.heads.base import split_gram
from handful.methods.learners.base import Setup
from handful.model.member import build_learner
from handful.training.backends.base import Reply
from handful.training.backends.local import LocalBackend
from peers import EasyFsl, normalised
from sink import drain
from suites import SUITES, pool_of, read_split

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


def balanced_head(tasks: int = 30) -> Row:
    features = torch.nn.functional.normalize(torch.randn(tasks, 100, 384), dim=2)
    labels, peer = np.tile(np.arange(5), (tasks, 1)), TIM(feature_normalization=2)

    def tim() -> None:
        for task in features:
            peer.process_support_set(task[:5], torch.arange(5))
            peer(task[5:])

    def ours() -> None:
        wide = features.numpy().astype(np.float64)
        with one_blas_thread():
            support, queries = split_gram(wide @ wide.mT, one_hot(labels, 5))
            KernelRidge().fit(support, "balanced")(queries)

    return rates("Balanced head, one-shot tasks/s", tasks, *race(tim, ours))


def feeding(images: np.ndarray, count: int = 10) -> Row:
    episode = Episode.of_batch(np.resize(images, (100, 128, 128, 3)), np.arange(100) % 5)
    floats = episode.support_images.astype(np.float32)
    pipes = [multiprocessing.Pipe() for _ in range(2)]
    for _, theirs in pipes:
        multiprocessing.Process(target=drain, args=[theirs], daemon=True).start()

    def pickled() -> None:
        for _ in range(count):
            for pipe, _ in pipes:
                pipe.send(floats)
            for pipe, _ in pipes:
                pipe.recv()

    with LocalBackend() as backend:
        workers = [backend.start("sink:Sink", Device("CPU", 2), threads=1) for _ in pipes]

        def ours() -> None:
            for _ in range(count):
                fresh = replace(episode, support_images=episode.support_images.copy())
                for worker in workers:
                    backend.send(worker, fresh)
                for _ in workers:
                    while not isinstance(backend.next_event(60), Reply):
                        pass

        return rates("Feeding two workers, 128 px episodes/s", count, *race(pickled, ours))


def help_text() -> Row:
    bare, ours = race(
        lambda: timed([sys.executable, "-c", ""]), lambda: timed(handful("--help")), 9
    )
    return "`handful --help`, s", f"{bare:.2f}", f"{ours:.2f}", f"{ours - bare:.2f} s more"


def whole_runs(data: Path, models: Path) -> Iterator[list[str]]:
    """Each dataset's programs run one after another, so that drift touches all alike."""

    def run(command: list[str]) -> tuple[float, float]:
        seconds, output = timed(command)
        return seconds, json.loads(output)["accuracy"]

    def row(title: str, results: np.ndarray) -> list[str]:
        cells = [f"{seconds:.1f} s at {100 * accuracy:.1f}" for seconds, accuracy in results]
        gains = [f"{results[0, 0] / seconds:.2f}" for seconds, _ in results[1:]]
        return [title, cells[0], cells[1], gains[0], cells[2], gains[1]]

    found = []
    for _, name in SUITES["one-shot"].all_runs:
        dataset = data / f"{name}.zip"
        commands = [[sys.executable, str(Path(__file__).with_name("peers.py")), str(dataset)]]
        for how in ("default-300s", "fast-60s"):
            model = models / f"{name}-{how}-seed0"
            commands += [
                handful("evaluate", dataset, "--model", model, "--mode=balanced", "--json")
            ]
        found.append(np.array(list(map(run, commands))))
        yield row(name, found[-1])
    yield row("mean", np.mean(found, axis=0))


def parts(data: Path, only_encoder: bool) -> Iterator[Row]:
    images = pool_of(read_split(data / "leaves.zip", "valid"))[:32]
    if not only_encoder:
        yield feeding(images)  # First: it forks, which is safe only before torch has threads.
    yield from embedding(EasyFsl(), images)
    yield fine_tuning(images)
    if not only_encoder:
        yield from (balanced_head(), help_text())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of the datasets' zips")
    parser.add_argument("--models", type=Path, help="accuracy.py's --out, with both presets")
    parser.add_argument("--only-encoder", action="store_true")
    options = parser.parse_args()
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    print_table(
        ["Measure", "Baseline", "Handful", "Gain"], parts(options.data, options.only_encoder)
    )
    if options.models:
        headings = ["600 one-shot tasks", "TIM", "`default`", "Gain", "`fast`", "Gain"]
        print_table(headings, whole_runs(options.data, options.models))
