"""One vector an image, for comparing the images of a pile that has no examples yet."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from handful.core.arrays import Floats, unit_rows
from handful.methods.ensemble.image_sets import side_by_side
from handful.model.model import MetaModel
from handful.sorting.images.items import Item, decoded_as, decoding_for
from handful.sorting.images.reading import side_of
from handful.training.runs.progress import progress_bar
from handful_data.images.rasters import Decoding

from .embedding import Embedded, embed

_SIDE_SAMPLE = 64


def reading_for(pile: Sequence[Item], given: Decoding) -> tuple[int, Decoding]:
    """The size and the pixel range that a pile's own images suggest."""
    decoding = decoding_for(pile, given)
    some = pile[:: max(1, math.ceil(len(pile) / _SIDE_SAMPLE))]
    return side_of(list(decoded_as(decoding, some))), decoding


class PileReading:
    """Turns images into vectors, reading them as suits one pile."""

    def __init__(self, model: MetaModel, pile: Sequence[Item], decoding: Decoding) -> None:
        self._model = model
        self._side, self._decoding = reading_for(pile, decoding)

    def vectors(self, images: Iterable[Item]) -> Iterator[tuple[Embedded, Floats]]:
        members = self._model.alone.members
        for chunk in embed(self._model, members, decoded_as(self._decoding, images), self._side):
            if features := chunk.features:
                yield chunk, side_by_side(features, self._model.prior_shares(features))


def embed_pile(
    model: MetaModel, pile: Sequence[Item], decoding: Decoding, verbose: bool = False
) -> tuple[list[str], Floats]:
    """The readable images' names and unit vectors."""
    names, table = list[str](), np.zeros((0, 0), np.float32)
    images = progress_bar(pile, len(pile), verbose)
    for chunk, vectors in PileReading(model, pile, decoding).vectors(images):
        if not names:  # Joining chunks afterwards would take twice the memory.
            table = np.empty((len(pile), vectors.shape[1]), np.float32)
        table[len(names) : len(names) + len(vectors)] = unit_rows(vectors)
        names += (image.name for image in chunk.readable)
    return names, table[: len(names)]
