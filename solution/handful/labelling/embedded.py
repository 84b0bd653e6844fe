"""One model's features of the catalogue, as far as they have been computed."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..api.support import Support
from ..core.arrays import Floats, Integers, Pixels
from ..inputs.duplicates import THUMBNAIL
from ..inputs.images import Picture, decoded_as
from ..model.model import MetaModel
from ..pile.embedding import embed
from ..pile.feature_table import FeatureTable
from .catalogue import Catalogue, Stamp, stamp_of


class EmbeddedPile:
    """A table of features that one thread fills, and which image each row is.

    `inherited` says how images are read. Its examples, a saved predictor's whose files are gone,
    are the first rows, and have no id.
    """

    def __init__(self, model: MetaModel, inherited: Support, catalogue: Catalogue) -> None:
        self.model, self.inherited, self._catalogue = model, inherited, catalogue
        self._members = model.winner("independent").members
        self.table = FeatureTable()
        self.keys = list(inherited.keys)
        blank = np.zeros((len(self.keys), THUMBNAIL, THUMBNAIL, 3), np.uint8)
        self._thumbnails = list(blank if inherited.thumbnails is None else inherited.thumbnails)
        self.rows: dict[int, int] = {}
        """By id. An image is entered here last, when all else is known of it."""
        if self.keys:
            self.table.add({name: inherited.features[name] for name in self._members})

    def fill(self, images: Iterable[int]) -> Iterator[None]:
        """Embed the images, and yield after every few."""
        catalogue, waiting = self._catalogue, deque[tuple[int, Stamp]]()

        def picture_of(image: int) -> Picture:
            waiting.append((image, stamp_of(catalogue.paths[image])))
            catalogue.checksum(image)  # So that labelling it need not wait for the disk.
            return catalogue.pictures[image]

        pictures = decoded_as(self.inherited.decoding, map(picture_of, images))
        for chunk in embed(self.model, self._members, pictures, self.inherited.side):
            if chunk.features:
                self.table.add(chunk.features)
                self._thumbnails.extend(chunk.thumbnails)
            for decoded in chunk.images:
                image, stamp = waiting.popleft()
                if decoded.error is None:
                    self.keys.append(decoded.key)
                    self.rows[image] = len(self.keys) - 1
                else:
                    catalogue.refuse(image, decoded.error, stamp)
            yield

    def rows_of(self, images: Iterable[int]) -> Integers:
        return np.array([self.rows[image] for image in images], int)

    def thumbnails(self, rows: Integers) -> Pixels:
        found = [self._thumbnails[row] for row in rows]
        return np.array(found, np.uint8).reshape(-1, THUMBNAIL, THUMBNAIL, 3)

    def prior_shares(self) -> Floats:
        """How much each column counts before there are labels."""
        return self.table.joined(self.model.prior_shares(self.table.features(np.arange(1))))

    def support(self, labels: Mapping[int, str], groups: Sequence[str | None]) -> Support:
        """The rows that `labels` has, as a predictor's examples."""
        rows = np.array(list(labels))
        return replace(
            self.inherited,
            names=list(map(str, labels)),
            labels=list(labels.values()),
            keys=[self.keys[row] for row in rows],
            features=self.table.features(rows),
            groups=groups,
            thumbnails=self.thumbnails(rows),
        )
