"""EasyFSL's own classifiers, on normalised frozen DINOv2-S features at 224 px."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from easyfsl.methods import TIM, SimpleShot
from PIL import Image
from transformers import AutoModel

from handful.episodes import image_key
from handful_ingestion.tasks import Task
from handful_scoring.metrics import TaskResult

_MEAN, _STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


class Features:
    """The class token, in plain fp32. Each image is embedded once."""

    def __init__(self) -> None:
        self._encoder = AutoModel.from_pretrained("facebook/dinov2-small").eval()
        self._cache: dict[bytes, torch.Tensor] = {}

    @torch.no_grad()
    def __call__(self, images: np.ndarray) -> torch.Tensor:
        keys = [image_key(image) for image in images]
        new = [
            (key, image) for key, image in zip(keys, images, strict=True) if key not in self._cache
        ]
        for start in range(0, len(new), 8):
            names, batch = zip(*new[start : start + 8], strict=True)
            large = [Image.fromarray(x).resize((224, 224), Image.Resampling.BICUBIC) for x in batch]
            pixels = (torch.tensor(np.stack(large)) / 255 - _MEAN) / _STD
            tokens = self._encoder(pixels.permute(0, 3, 1, 2)).pooler_output
            self._cache.update(zip(names, tokens.clone(), strict=True))
        return torch.stack([self._cache[key] for key in keys])


def _solve(classifier: torch.nn.Module, features: Features, task: Task) -> TaskResult:
    with torch.no_grad():
        classifier.process_support_set(
            features(task.support_images), torch.tensor(task.support_labels)
        )
        predicted = classifier(features(task.query_images)).argmax(dim=1).numpy()
    return TaskResult(task.dataset, task.ways, task.shots, task.query_labels, predicted)


def easyfsl_solvers() -> dict[str, Callable[[Task], TaskResult]]:
    features = Features()
    return {
        "EasyFSL TIM (together)": partial(_solve, TIM(feature_normalization=2), features),
        "EasyFSL SimpleShot (alone)": partial(
            _solve, SimpleShot(feature_normalization=2), features
        ),
    }
