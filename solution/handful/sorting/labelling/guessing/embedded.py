"""One model's features of the catalogue, as far as they have been computed."""

import itertools
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from handful.core.arrays import Integers, Pixels
from handful.model.model import MetaModel
from handful.sorting.cluster.workers import Workers
from handful.sorting.features.embedding import embed
from handful.sorting.features.feature_table import FeatureTable
from handful.sorting.images.duplicates import THUMBNAIL
from handful.sorting.images.items import Item, decoded_as
from handful.sorting.labelling.project.catalogue import Catalogue
from handful.sorting.labelling.project.marks import Said
from handful.sorting.predictor.support import PileSample, RuledOut, Support
from handful.sorting.predictor.teaching import is_enough, lowest, sample_of


class EmbeddedPile:
    """A table of features that one thread fills, and which image each row is.

    `inherited` says how images are read. Its examples, a saved predictor's whose files are gone,
    are the first rows, and have no id. `first` is the model and the start from which labels may
    choose another look. A saved predictor has none, and keeps its own.
    """

    def __init__(
        self,
        model: MetaModel,
        inherited: Support,
        catalogue: Catalogue,
        first: tuple[MetaModel, Support] | None = None,
    ) -> None:
        if inherited.close:
            inherited = replace(inherited, close=replace(inherited.close, is_fixed=True))
        self.first = first
        self.model, self.inherited, self._catalogue = model, inherited, catalogue
        self._members = sorted({*model.alone.members, *model.taught.members})
        self.table, self.keys = FeatureTable(), list(inherited.keys)
        self._thumbnails = list(inherited.thumbnails)
        self.rows: dict[int, int] = {}
        """By id. An image is entered here last, when all else is known of it."""
        if self.keys:
            self.table.add({name: inherited.features[name] for name in self._members})

    def fill(self, images: Iterable[int], workers: Workers | None = None) -> Iterator[None]:
        """Embed the images, and yield after every few."""
        catalogue, waiting = self._catalogue, deque[int]()

        def item_of(image: int) -> Item:
            waiting.append(image)
            catalogue.checksum(image)  # So that labelling it need not wait for the disk.
            return catalogue.items[image]

        support, keys = self.inherited, self.inherited.known
        items = decoded_as(support.decoding, map(item_of, images))
        how = support.side, support.pile, True, support.background, workers
        for chunk in embed(self.model, self._members, items, *how):
            new: dict[int, tuple[int, str]] = {}  # By id: its place in the chunk, and its key.
            places = itertools.count()
            for seen in chunk.images:
                image = waiting.popleft()
                if seen.error is None:
                    new[image] = next(places), seen.key_in(keys) or seen.digest
                else:
                    catalogue.refuse(image, seen.error)
            # One that was labelled while a worker had it has been embedded here meanwhile.
            new = {image: own for image, own in new.items() if image not in self.rows}
            if kept := [place for place, _ in new.values()]:
                self.table.add({name: own[kept] for name, own in chunk.features.items()})
                self._thumbnails.extend(chunk.thumbnails[place] for place in kept)
            for image, (_, key) in new.items():
                self.keys.append(key)
                self.rows[image] = len(self.keys) - 1
            yield

    def lacking(self, images: Iterable[int]) -> list[int]:
        """Those that can be embedded, and have not been."""
        return sorted(self._catalogue.usable().intersection(images).difference(self.rows))

    def count_usable(self) -> int:
        """Of the images that have rows."""
        catalogue, count = self._catalogue, len(self.rows)
        return count - sum(i in self.rows for i in catalogue.gone.union(catalogue.unreadable))

    def shown(self) -> frozenset[int]:
        """The ids of the pile's own images, less those that are gone or unreadable."""
        return self._catalogue.shown()

    def rows_of(self, images: Iterable[int]) -> Integers:
        return np.array([self.rows[image] for image in images], int)

    def thumbnails(self, rows: Integers) -> Pixels:
        found = [self._thumbnails[row] for row in rows]
        return np.array(found, np.uint8).reshape(-1, THUMBNAIL, THUMBNAIL, 3)

    def support(self, labels: Mapping[int, str], groups: Mapping[int, str | None]) -> Support:
        """The rows that `labels` has, as a predictor's examples. Each is named by its row."""
        rows = np.array(list(labels))
        return replace(
            self.inherited,
            names=list(map(str, labels)),
            labels=list(labels.values()),
            keys=[self.keys[row] for row in labels],
            features=self.table.features(rows),
            groups=list(map(groups.get, labels)),
            thumbnails=self.thumbnails(rows),
        )

    def ruled_out(self, said: Mapping[int, Said]) -> RuledOut:
        return {
            self.keys[self.rows[image]]: [mark.taught for mark in own.rejected]
            for image, own in said.items()
            if own.rejected and not own.mark.taught and image in self.rows
        }

    def taught(
        self,
        support: Support,
        labelled: Collection[str],
        most: int,
        ruled_out: RuledOut,
        distinct: Collection[str] | None = None,
    ) -> Support:
        """With the sample of the pile that `predict` would take. `labelled` are all the keys.

        The images for which a class is `ruled_out` come first. With `distinct` no copies are
        looked for, and the sample is taken from those keys if they are enough.
        """
        if support.normal is not None:
            return support
        images, rows = self.shown(), self.rows.copy()
        found = {self.keys[row]: row for image, row in rows.items() if image in images}
        room = most - len(support.rows_in_use)
        keys = lowest(found.keys() & ruled_out.keys(), labelled, room // 2)
        among = found.keys() & set(distinct or ()).difference(labelled)
        among = among if is_enough(len(among), len(support.classes)) else set(found)
        keys = sorted(keys + lowest(among.difference(keys), labelled, room - len(keys)))
        if not is_enough(len(keys), len(support.classes)):
            return support
        chosen = np.array([found[key] for key in keys])
        features = self.table.features(chosen)
        sample: PileSample | None = PileSample(keys, features)
        if distinct is None:
            sample = sample_of(support, keys, features, self.thumbnails(chosen))
        if sample and ruled_out:
            sample = replace(sample, ruled_out=ruled_out)
        return support.with_pile(sample or support.pile)
