"""EasyFSL's own classifiers, on normalised frozen DINOv2-S features at 224 px."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from easyfsl.methods import TIM, SimpleShot
from PIL import Image
from transformers import AutoModel

from handful.core.episodes import image_key
from handful_data.sampler import Task
from handful_data.splits import ClassSet
from handful_scoring.metrics import TaskResult
from suites import Solver, Suite

_MEAN, _STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
_BATCH = 8
_TUNING_TASKS = 30
# Each is tried in turn, with the others at their best so far. The first value is the start.
_TIM_GRID: dict[str, list[Any]] = {
    "fine_tuning_lr": [1e-2, 1e-3, 3e-3, 3e-2, 1e-1],
    "centre": [False, True],
    "temperature": [10.0, 5.0, 20.0],
    "conditional_entropy_weight": [0.1, 0.5, 1.0],
    "cross_entropy_weight": [1.0, 0.1],
}
_SIMPLESHOT_GRID: dict[str, list[Any]] = {"centre": [False, True]}


def normalised(images: Iterable[np.ndarray], side: int = 224) -> torch.Tensor:
    large = [Image.fromarray(x).resize((side, side), Image.Resampling.BICUBIC) for x in images]
    return ((torch.tensor(np.stack(large)) / 255 - _MEAN) / _STD).permute(0, 3, 1, 2)


class EasyFsl:
    def __init__(self, bf16: bool = False) -> None:
        self._bf16 = bf16
        self.encoder = AutoModel.from_pretrained("facebook/dinov2-small").eval()
        self._cache: dict[bytes, torch.Tensor] = {}

    def solvers(self, suite: Suite, valid: ClassSet) -> dict[str, Solver]:
        """Each method, with the settings that do best on the suite's tasks from `valid` classes."""
        tasks = list(islice(suite.draw(valid, 0), _TUNING_TASKS))
        return {
            "TIM, tuned (together)": self._tuned(TIM, _TIM_GRID, tasks),
            "SimpleShot (alone)": self._tuned(SimpleShot, _SIMPLESHOT_GRID, tasks),
        }

    def _tuned(self, method: type, grid: dict[str, list[Any]], tasks: Sequence[Task]) -> Solver:
        centre = torch.cat([self.features(task.query_images) for task in tasks]).mean(dim=0)

        def solver(settings: dict[str, Any]) -> Solver:
            own = settings | {"feature_centering": centre if settings["centre"] else None}
            del own["centre"]
            return partial(self.solve, method(feature_normalization=2, **own))

        @cache
        def accuracy(*settings: tuple[str, Any]) -> float:
            return float(np.mean([result.accuracy for result in solver(dict(settings))(tasks)]))

        best = {key: values[0] for key, values in grid.items()}
        for key, values in grid.items():
            best = max(
                (best | {key: value} for value in values), key=lambda s: accuracy(*s.items())
            )
        print(f"{method.__name__}: {best}", file=sys.stderr)
        return solver(best)

    @torch.no_grad()
    def features(self, images: Sequence[np.ndarray]) -> torch.Tensor:
        """The class token. Each image is embedded once."""
        keys = [image_key(image) for image in images]
        new = [(key, x) for key, x in zip(keys, images, strict=True) if key not in self._cache]
        for start in range(0, len(new), _BATCH):
            names, batch = zip(*new[start : start + _BATCH], strict=True)
            with torch.autocast("cpu", torch.bfloat16, self._bf16):
                tokens = self.encoder(normalised(batch)).pooler_output.float()
            self._cache.update(zip(names, tokens.clone(), strict=True))
        return torch.stack([self._cache[key] for key in keys])

    def solve(self, classifier: torch.nn.Module, tasks: Iterable[Task]) -> Iterator[TaskResult]:
        for task in tasks:
            support, queries = self.features(task.support_images), self.features(task.query_images)
            with torch.no_grad():
                classifier.process_support_set(support, torch.tensor(task.support_labels))
                predicted = classifier(queries).argmax(dim=1).numpy()
            yield TaskResult(task.dataset, task.ways, task.shots, task.query_labels, predicted)


shared_easyfsl = cache(EasyFsl)
"""One for each precision, so that no image is embedded twice."""
