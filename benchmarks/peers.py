"""EasyFSL's own classifiers, on normalised frozen DINOv2-S features at 224 px.

As a program, it scores TIM on the one-shot suite of one dataset: python benchmarks/peers.py ZIP
"""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from easyfsl.methods import TIM, SimpleShot
from PIL import Image
from transformers import AutoModel

from handful.core.episodes import image_key
from handful_ingestion.tasks.sampler import Task
from handful_scoring.metrics import TaskResult
from suites import SUITES, read_split

_MEAN, _STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
_BATCH = 8


def normalised(images: Iterable[np.ndarray], side: int = 224) -> torch.Tensor:
    large = [Image.fromarray(x).resize((side, side), Image.Resampling.BICUBIC) for x in images]
    return ((torch.tensor(np.stack(large)) / 255 - _MEAN) / _STD).permute(0, 3, 1, 2)


class EasyFsl:
    def __init__(self) -> None:
        self.encoder = AutoModel.from_pretrained("facebook/dinov2-small").eval()
        self._cache: dict[bytes, torch.Tensor] = {}
        self.solvers = {
            "EasyFSL TIM (together)": partial(self._solve, TIM(feature_normalization=2)),
            "EasyFSL SimpleShot (alone)": partial(self._solve, SimpleShot(feature_normalization=2)),
        }

    @torch.no_grad()
    def features(self, images: Sequence[np.ndarray]) -> torch.Tensor:
        """The class token, in plain fp32. Each image is embedded once."""
        keys = [image_key(image) for image in images]
        new = [(key, x) for key, x in zip(keys, images, strict=True) if key not in self._cache]
        for start in range(0, len(new), _BATCH):
            names, batch = zip(*new[start : start + _BATCH], strict=True)
            tokens = self.encoder(normalised(batch)).pooler_output
            self._cache.update(zip(names, tokens.clone(), strict=True))
        return torch.stack([self._cache[key] for key in keys])

    def _solve(self, classifier: torch.nn.Module, tasks: Iterable[Task]) -> Iterator[TaskResult]:
        for task in tasks:
            support, queries = self.features(task.support_images), self.features(task.query_images)
            with torch.no_grad():
                classifier.process_support_set(support, torch.tensor(task.support_labels))
                predicted = classifier(queries).argmax(dim=1).numpy()
            yield TaskResult(task.dataset, task.ways, task.shots, task.query_labels, predicted)


if __name__ == "__main__":
    drawn = SUITES["one-shot"].draw(read_split(Path(sys.argv[1]), "test"), seed=0)
    results = EasyFsl().solvers["EasyFSL TIM (together)"](drawn)
    print(json.dumps({"accuracy": np.mean([result.accuracy for result in results])}))
