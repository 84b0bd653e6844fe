"""Heat maps: where in an image a close look found what decided its answer."""

import io
import math
from typing import NamedTuple

import numpy as np
from PIL import Image

from handful.core.arrays import Floats, unit_rows
from handful.core.errors import HandfulError
from handful.methods.patches.background import FOCUSES, Background
from handful.methods.patches.coreset import Coreset
from handful.model.looks import PATCHES
from handful.model.member import CLOSE_SIDE
from handful.sorting.features.embedding import coresets_of
from handful.sorting.images.items import Item, decoded_as
from .answerer import Answerer

_WARM, _HOT = 1.0, 4.0  # A patch's rarity, in standard deviations of the examples' patches.
_COLOURS = np.array([[255, 230, 0], [255, 0, 60]])
_LEAST_HEAT = 0.3
_GAP = 4
_MOST_OPACITY = 0.55
_LEAST_SHOWN, _MARGIN = 8, 2  # Patches.


class Box(NamedTuple):
    """A part of an image, in shares of its width and height."""

    left: float
    top: float
    right: float
    bottom: float


def heat_map(answerer: Answerer, item: Item) -> Floats:
    """[rows, columns] from 0 to 1, which span the image. It is cool if nothing stands out."""
    if (background := answerer.support.background) is None:
        raise HandfulError('Only a close look has a heat map. Fit with look="close".')
    (item,) = decoded_as(answerer.support.decoding, [item.identified()])
    ((frame,),) = coresets_of(answerer.model, [item])
    rarity = background.rarity(frame, item.digest)
    scores = background.rarities(rarity) * (frame.counts > 0)
    heat = np.clip((scores - _WARM) / (max(_HOT, scores.max()) - _WARM), 0, 1)
    if not answerer.novelty:
        votes = _votes(answerer, item, background, frame, rarity)
        heat = heat.max() * votes / max(votes.max(), 1e-12)
    return np.asarray(heat[frame.owners], np.float32)


def _votes(
    answerer: Answerer, item: Item, background: Background, frame: Coreset, rarity: Floats
) -> Floats:
    """How much a patch of each cluster adds to the answer's lead, beyond an average patch."""
    features = next(answerer.embed([item])).features
    answer = answerer.classes[answerer.answer(features).classes[0]]
    classifier, vectors, counts = answerer.classifier, frame.vectors, frame.counts
    weights = classifier.fitted().layers[0].weights[PATCHES][: len(FOCUSES) * vectors.shape[1]]
    lead = weights @ (classifier.classes == answer) - weights.mean(axis=1)
    usual = counts @ vectors / counts.sum()
    likeness = lead.reshape(len(FOCUSES), -1) @ (unit_rows(vectors) - unit_rows(usual)).T
    votes = (background.attention(frame, rarity) * likeness).sum(axis=0)
    return np.asarray(np.sqrt(np.maximum(votes, 0) / np.maximum(counts, 1)))


def overlay(heat: Floats, size: tuple[int, int]) -> Image.Image:
    """To lay over the image at that `size`: clear where it is cool, then yellow and red."""
    smooth = np.asarray(Image.fromarray(heat).resize(size, Image.Resampling.BICUBIC)).clip(0, 1)
    colours = _COLOURS[0] + smooth[..., None] * (_COLOURS[1] - _COLOURS[0])
    opacity = 255 * _MOST_OPACITY * np.minimum(1.5 * smooth, 1)
    return Image.fromarray(np.dstack([colours, opacity]).round().astype(np.uint8))


def painted(item: Item, heat: Floats, side: int) -> bytes:
    """A JPEG file of the image under its heat map, and beside it the hottest place as it is."""
    image, sheet = item.open(CLOSE_SIDE), Image.new("RGB", (2 * side + _GAP, side), "white")
    whole = _within(image, side)
    whole.paste(layer := overlay(heat, whole.size), mask=layer)
    for at, own in enumerate([whole, _within(cropped(image, heat), side)]):
        sheet.paste(own, (at * (side + _GAP) + (side - own.width) // 2, (side - own.height) // 2))
    sheet.save(content := io.BytesIO(), "JPEG", quality=88)
    return content.getvalue()


def _within(image: Image.Image, side: int) -> Image.Image:
    width, height = (max(1, round(own * side / max(image.size))) for own in image.size)
    return image.resize((width, height), Image.Resampling.BICUBIC)


def cropped(image: Image.Image, heat: Floats) -> Image.Image:
    """Its `hottest` place."""
    edges = np.array(hottest(heat)) * (2 * image.size)
    return image.crop((*map(math.floor, edges[:2]), *map(math.ceil, edges[2:])))


def hottest(heat: Floats) -> Box:
    """A square around the hottest place and the warm patches near it. All, if none is warm."""
    if heat.max() < _LEAST_HEAT:
        return Box(0, 0, 1, 1)
    shape, peak = np.array(heat.shape), np.array(np.unravel_index(heat.argmax(), heat.shape))
    warm = np.argwhere(heat >= _LEAST_HEAT * heat.max())
    near = warm[np.abs(warm - peak).max(axis=1) <= _LEAST_SHOWN]
    first, last = near.min(axis=0), near.max(axis=0) + 1
    sides = np.minimum(max(_LEAST_SHOWN, (last - first).max() + 2 * _MARGIN), shape)
    start = np.clip((first + last - sides) / 2, 0, shape - sides)
    (top, left), (bottom, right) = (start / shape).tolist(), ((start + sides) / shape).tolist()
    return Box(left, top, right, bottom)
