"""What people would do with whole frames instead, with transformers and scikit-learn."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from torch.nn import functional
from transformers import AutoModel

from handful.sorting.images.items import Item

_MEAN, _STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
_PATCH, _PATCHES, _FARTHEST = 14, 1024, 10


class Peer:
    """DINOv2-S in fp32. It embeds no image twice."""

    def __init__(self) -> None:
        self._network = AutoModel.from_pretrained("facebook/dinov2-small").eval()
        self._tokens: dict[str, torch.Tensor] = {}
        self._patches: dict[str, torch.Tensor] = {}

    def class_token(self, item: Item) -> np.ndarray:
        if item.name not in self._tokens:
            self._tokens[item.name] = self._run(item.open(), (224, 224))[0].clone()
        return self._tokens[item.name].numpy()

    def anomaly_scores(self, good: Sequence[Item], pile: Sequence[Item]) -> list[float]:
        """AnomalyDINO's (Damm et al. 2024): the patches that are farthest from any good one."""
        bank = torch.cat(list(map(self._patches_of, good)))
        distances = (1 - (self._patches_of(item) @ bank.T).amax(1) for item in pile)
        return [own.topk(_FARTHEST).values.mean().item() for own in distances]

    def _patches_of(self, item: Item) -> torch.Tensor:
        if item.name not in self._patches:
            image = item.open()
            scale = (_PATCHES / image.width / image.height) ** 0.5
            size = [_PATCH * round(scale * side) for side in image.size]
            self._patches[item.name] = functional.normalize(self._run(image, size)[1:])
        return self._patches[item.name]

    @torch.no_grad()
    def _run(self, image: Image.Image, size: Sequence[int]) -> torch.Tensor:
        pixels = torch.tensor(np.array(image.resize(size, Image.Resampling.BICUBIC))) / 255
        return self._network(((pixels - _MEAN) / _STD).permute(2, 0, 1)[None]).last_hidden_state[0]


def logistic_regression(
    peer: Peer, examples: Sequence[Item], labels: Sequence[str], pile: Sequence[Item]
) -> np.ndarray:
    known, asked = (list(map(peer.class_token, items)) for items in (examples, pile))
    return LogisticRegression(max_iter=1000).fit(known, labels).predict(asked)
