"""A predictor's examples as features."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from handful_ingestion.data.images.rasters import Decoding

from ..core.arrays import Pixels
from ..core.choices import Mode
from ..ensemble.image_sets import Features, ImageSets
from ..inputs.duplicates import related_groups, thumbnails_of
from ..inputs.images import Picture, decoded_as, decoding_for
from ..inputs.labels import check_class_count, check_classes, latest_labels
from ..inputs.own_classes import side_of
from ..model.class_names import MEMBER, ClassNames
from ..model.classifier import Classifier
from ..model.estimate import Estimate, estimate
from ..model.model import MetaModel
from ..pile.embedding import embed
from ..validation.folds import TUNING_FOLDS

_MOST_EXAMPLES = 3000  # Solving takes memory by the square of their number.
_MOST_CACHED = 1500  # Up to here, cross-validation keeps every part's Gram matrix.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Support:
    """The examples that a predictor has learnt from, without their pixels."""

    side: int
    """Every image is squeezed to this square, so that queries are seen as the examples were."""
    names: Sequence[str]
    labels: Sequence[Any]
    keys: Sequence[str]
    """Each image's content, hashed."""
    features: Features
    groups: Sequence[str | None]
    thumbnails: Pixels | None
    """By which near-duplicates are found. Predictors of format 1 have none."""
    folds: Mapping[str, int] = field(default_factory=dict)
    """By key, the fold of each image that members were fine-tuned on."""
    pile: Features = field(default_factory=dict)
    """Of the unlabelled images that `tune` was given."""
    pile_keys: Sequence[str] = ()
    decoding: Decoding = field(default_factory=Decoding)
    class_names: ClassNames | None = None

    @cached_property
    def classes(self) -> frozenset[Any]:
        """Those that have examples, and those that have only a name."""
        return frozenset([*self.labels, *(self.class_names.classes if self.class_names else ())])

    def only(self, rows: Sequence[int]) -> "Support":
        """Some of the examples, with no pile and no class names."""
        places = list(rows)
        return replace(
            self,
            names=[self.names[row] for row in places],
            labels=[self.labels[row] for row in places],
            keys=[self.keys[row] for row in places],
            groups=[self.groups[row] for row in places],
            features={name: own[places] for name, own in self.features.items()},
            thumbnails=None if self.thumbnails is None else self.thumbnails[places],
            pile={},
            pile_keys=(),
            class_names=None,
        )

    def classifier(self, model: MetaModel, mode: Mode) -> Classifier:
        """The model fitted to these examples."""
        rows, pile = self._rows_in_use, self.pile
        features = {
            name: np.concatenate([own[rows], pile.get(name, own[:0])])
            for name, own in self.features.items()
            if name != MEMBER
        }
        size = len(next(iter(features.values())))
        support = ImageSets.whole(features, len(rows))
        # Examples that were added after fine-tuning are new to every member, so any fold will do.
        folds = [self.folds.get(k, int(k, 16) % TUNING_FOLDS) for k in np.take(self.keys, rows)]
        return Classifier(
            model,
            support.cached() if size <= _MOST_CACHED else support,
            np.array(self.labels)[None, rows],
            mode,
            np.array(folds) if self.folds else None,
            np.arange(len(rows), size)[None] if pile else None,
        )

    def estimate(self, classifier: Classifier) -> Estimate:
        """Cross-validate what `classifier` returned."""
        rows = self._rows_in_use
        thumbnails = [] if self.thumbnails is None else list(self.thumbnails[rows])
        groups = related_groups(thumbnails, [self.groups[row] for row in rows])
        return estimate(classifier, [self.names[row] for row in rows], groups)

    @cached_property
    def _rows_in_use(self) -> list[int]:
        """Without repeats, which would vouch for each other, and with the largest classes cut."""
        by_class: dict[Any, dict[str, int]] = {}
        for row, (label, key) in enumerate(zip(self.labels, self.keys, strict=True)):
            by_class.setdefault(label, {})[key] = row
        sizes = np.array([len(held) for held in by_class.values()])
        most = min(int(sizes.max()), _MOST_EXAMPLES)
        while most > 1 and np.minimum(sizes, most).sum() > _MOST_EXAMPLES:
            most -= 1
        if most < sizes.max():
            log.warning("With so many examples, at most %d of each class are used.", most)
        return sorted(held[key] for held in by_class.values() for key in sorted(held)[:most])


def no_examples(model: MetaModel, side: int, decoding: Decoding) -> Support:
    """An empty support set, whose arrays have their widths."""
    blank = np.zeros((1, side, side, 3), np.uint8)
    features = {name: own[:0] for name, own in model.features(blank, remember=False).items()}
    return Support(side, [], [], [], features, [], thumbnails_of(blank)[:0], decoding=decoding)


def embed_support(
    model: MetaModel,
    images: Sequence[Picture],
    labels: Sequence[Any],
    start: Support | Decoding,
    class_names: ClassNames | None = None,
) -> Support:
    """`start` is earlier examples, or else how to decode. Unreadable images are left out."""
    earlier = start if isinstance(start, Support) else None
    check_class_count({*labels, *(earlier.classes if earlier else ())})
    decoding = decoding_for(images, start.decoding if isinstance(start, Support) else start)
    images = list(decoded_as(decoding, images))
    side = earlier.side if earlier else side_of(images)
    parts, decoded, thumbnails = [earlier.features] if earlier else [], [], []
    for chunk in embed(model, model.members, images, side):
        decoded += chunk.images
        if chunk.features:
            parts.append(chunk.features)
            thumbnails.append(chunk.thumbnails)
    good = [place for place, image in enumerate(decoded) if image.error is None]
    old = earlier or Support(side, [], [], [], {}, [], None, class_names=class_names)
    check_classes(labels, [*old.classes, *(labels[place] for place in good)])
    if not parts:
        return replace(no_examples(model, side, decoding), class_names=class_names)
    if old.thumbnails is not None:
        thumbnails.insert(0, old.thumbnails)
    names = [*old.names, *(images[place].name for place in good)]
    keys = [*old.keys, *(decoded[place].key for place in good)]
    given = [*old.labels, *(labels[place] for place in good)]
    return replace(
        old,
        names=names,
        labels=latest_labels(names, keys, given, len(old.keys)),
        keys=keys,
        features={name: np.concatenate([part[name] for part in parts]) for name in model.members},
        groups=[*old.groups, *(images[place].group for place in good)],
        thumbnails=None if earlier and old.thumbnails is None else np.concatenate(thumbnails),
        decoding=decoding,
    )
