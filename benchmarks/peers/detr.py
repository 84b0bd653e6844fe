"""DETR (Carion et al. 2020), pretrained on COCO, and fine-tuned on the marked frames for a time.

Its ResNet stays frozen and runs once for each flip of each frame, which allows far more steps.
"""

import itertools
import random
import time
from collections.abc import Sequence

import numpy as np
import torch
from transformers import DetrForObjectDetection

from handful.sorting.boxes.box import Box, Boxed

_MEAN, _STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
_RATE, _NEW_RATE, _CLIP = 1e-4, 2e-3, 0.1


def detr_finds(marked: Sequence[Boxed], frames: Sequence[Boxed], seconds: float) -> list[Boxed]:
    """Each class's threshold finds as many things in the marked frames as they have."""
    end, classes = time.monotonic() + seconds, sorted({b.label for x in marked for b in x.boxes})
    torch.manual_seed(0)
    model = DetrForObjectDetection.from_pretrained(
        "facebook/detr-resnet-50", num_labels=len(classes), ignore_mismatched_sizes=True
    )
    _train(model, [_flipped(x, classes, f) for x in marked for f in ([], [3], [2], [2, 3])], end)
    model.eval()
    seen = [box for own in marked for box in _boxes(model, own, classes)]
    least = {}
    for label in classes:
        count = sum(box.label == label for own in marked for box in own.boxes)
        ranked = sorted((box.confidence for box in seen if box.label == label), reverse=True)
        least[label] = np.mean(ranked[count - 1 : count + 1])
    return [
        own._replace(
            boxes=[x for x in _boxes(model, own, classes) if x.confidence >= least[x.label]]
        )
        for own in frames
    ]


def _train(model, examples: list, end: float) -> None:
    backbone, outputs, run = (
        model.model.backbone.requires_grad_(False),
        {},
        model.model.backbone.forward,
    )
    backbone.forward = lambda x, mask: outputs.get(id(x)) or outputs.setdefault(id(x), run(x, mask))
    new = list(model.class_labels_classifier.parameters())
    old = [p for p in model.parameters() if p.requires_grad and all(p is not q for q in new)]
    optimiser = torch.optim.AdamW([{"params": old}, {"params": new}], fused=True)
    chance, began = random.Random(0), time.monotonic()
    model.train()
    for pixels, target in map(chance.choice, itertools.repeat(examples)):
        if (left := (end - time.monotonic()) / (end - began)) <= 0:
            break
        for group, rate in zip(optimiser.param_groups, (_RATE, _NEW_RATE), strict=True):
            group["lr"] = rate * min(1, 2 * left)
        optimiser.zero_grad()
        model(pixels, labels=[target]).loss.backward()
        torch.nn.utils.clip_grad_norm_([*old, *new], _CLIP)
        optimiser.step()
    backbone.forward = run


def _pixels(frame: Boxed) -> torch.Tensor:
    return ((torch.tensor(np.array(frame.item.open())) / 255 - _MEAN) / _STD).permute(2, 0, 1)[None]


def _flipped(frame: Boxed, classes: list, axes: list[int]) -> tuple[torch.Tensor, dict]:
    boxes = torch.tensor([(*x.centre, x.width, x.height) for x in frame.boxes]).reshape(-1, 4)
    boxes = boxes / torch.tensor(2 * frame.size)
    for axis in axes:
        boxes[:, 3 - axis] = 1 - boxes[:, 3 - axis]
    labels = torch.tensor([classes.index(box.label) for box in frame.boxes], dtype=torch.long)
    return _pixels(frame).flip(axes), {"class_labels": labels, "boxes": boxes.float()}


@torch.no_grad()
def _boxes(model, frame: Boxed, classes: list) -> list[Box]:
    output = model(_pixels(frame))
    places = (output.pred_boxes[0] * torch.tensor(2 * frame.size)).tolist()
    boxes = [
        Box(x - width / 2, y - height / 2, width, height, label, chance)
        for (x, y, width, height), row in zip(
            places, output.logits[0].softmax(1).tolist(), strict=True
        )
        for label, chance in zip(classes, row, strict=False)
    ]
    return sorted(boxes, key=lambda box: -box.confidence)
