"""One vector an image, for comparing the images of a pile that has no examples yet."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from handful_ingestion.data.images.rasters import Decoding

from ..core.arrays import Floats, unit_rows
from ..ensemble.image_sets import Features
from ..inputs.images import Picture, decoded_as, decoding_for
from ..inputs.own_classes import side_of
from ..model.model import MetaModel
from ..runs.progress import progress_bar
from .embedding import Embedded, embed

_SIDE_SAMPLE = 64


def reading_for(pile: Sequence[Picture], given: Decoding) -> tuple[int, Decoding]:
    """The size and the pixel range that a pile's own images suggest."""
    decoding = decoding_for(pile, given)
    some = pile[:: max(1, math.ceil(len(pile) / _SIDE_SAMPLE))]
    return side_of(list(decoded_as(decoding, some))), decoding


class PileReading:
    """Turns images into vectors, reading them as suits one pile."""

    def __init__(self, model: MetaModel, pile: Sequence[Picture], decoding: Decoding) -> None:
        self._model = model
        self._side, self._decoding = reading_for(pile, decoding)

    def vectors(self, images: Iterable[Picture]) -> Iterator[tuple[Embedded, Floats]]:
        members = self._model.winner("independent").members
        for chunk in embed(self._model, members, decoded_as(self._decoding, images), self._side):
            if features := chunk.features:
                yield chunk, vectors_of(features, self._model.prior_shares(features))


def vectors_of(features: Features, shares: Features) -> Floats:
    """The members' features side by side, with each column weighed by its share."""
    return np.hstack([features[n] * np.sqrt(shares[n]).astype(np.float32) for n in shares])


def embed_pile(
    model: MetaModel, pile: Sequence[Picture], decoding: Decoding, verbose: bool = False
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
