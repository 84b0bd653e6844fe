"""A predictor's examples as features, and the stored form of a predictor."""

import logging
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from handful_ingestion.errors import UnreadableImageError

from ..core.arrays import Integers
from ..core.choices import Mode
from ..core.errors import HandfulError
from ..ensemble.image_sets import Features, ImageSets
from ..inputs.base_classes import SIDES
from ..inputs.images import Picture, read_chunks
from ..model.classifier import Classifier
from ..model.manifests import FolderContents, naming_damage, read_json, read_tensors
from ..model.model import MetaModel
from ..model.storage import check_destination, dump_model, parse_model

_MANIFEST, _FORM = "predictor.json", "handful-predictor"
_MOST_EXAMPLES = 3000  # Solving takes memory by the square of their number.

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

    def classifier(self, model: MetaModel, mode: Mode) -> Classifier:
        """The model fitted to these examples."""
        if len({isinstance(label, str) for label in self.labels}) > 1:
            raise HandfulError("Labels must be all names or all numbers.")
        classes, columns = np.unique(np.array(self.labels), return_inverse=True)
        if len(classes) < 2:
            raise HandfulError(f"A support set needs two classes or more, not {classes.tolist()}.")
        rows = self._rows_in_use(columns)
        features = {name: held[rows] for name, held in self.features.items()}
        support = ImageSets.whole(features, len(rows))
        return Classifier(model, support, classes[None, columns[rows]], mode)

    def _rows_in_use(self, columns: Integers) -> list[int]:
        """Without repeats, which would vouch for each other, and with the largest classes cut."""
        by_class: dict[int, dict[str, int]] = {}
        for row, (column, key) in enumerate(zip(columns.tolist(), self.keys, strict=True)):
            by_class.setdefault(column, {})[key] = row
        sizes = np.array([len(held) for held in by_class.values()])
        most = min(int(sizes.max()), _MOST_EXAMPLES)
        while most > 1 and np.minimum(sizes, most).sum() > _MOST_EXAMPLES:
            most -= 1
        if most < sizes.max():
            log.warning("With so many examples, at most %d of each class are used.", most)
        return sorted(held[key] for held in by_class.values() for key in sorted(held)[:most])


def embed_support(
    model: MetaModel,
    images: Sequence[Picture],
    labels: Sequence[Any],
    earlier: Support | None = None,
) -> Support:
    """Unreadable images are named and left out. The result includes `earlier`."""
    side = earlier.side if earlier else _side_of(images)
    parts, decoded = [earlier.features] if earlier else [], []
    for chunk, pixels in read_chunks(images, side):
        decoded += chunk
        if len(pixels):
            parts.append(dict(model.features(pixels)))
    rows = list(zip(earlier.names, earlier.labels, earlier.keys, strict=True)) if earlier else []
    rows += [(d.name, c, d.key) for d, c in zip(decoded, labels, strict=True) if d.error is None]
    names, kept, keys = ([row[column] for row in rows] for column in range(3))
    if lost := set(labels) - set(kept):
        raise HandfulError(f"The class {min(lost, key=str)!r} has no readable image.")
    if not kept:
        raise HandfulError("The support set has no images.")
    features = {name: np.concatenate([part[name] for part in parts]) for name in model.members}
    return Support(side, names, kept, keys, features)


def _side_of(images: Sequence[Picture]) -> int:
    side, largest = SIDES
    for image in images:
        with suppress(UnreadableImageError):  # It is reported when it is read in earnest.
            side = max(side, *image.open(largest).size)
        if side >= largest:
            break
    return min(side, largest)


def check_predictor_folder(folder: Path) -> None:
    check_destination(folder, _MANIFEST, _FORM)


def save_predictor(model: MetaModel, support: Support, mode: Mode, folder: Path) -> None:
    contents = FolderContents()
    check_predictor_folder(folder)
    saved = vars(support) | {"features": contents.add(dict(support.features))}
    record = {"mode": mode, "support": saved, "model": dump_model(model, contents)}
    contents.add_json(_MANIFEST, _FORM, record)
    try:
        contents.write(folder)
    except OSError as error:
        raise HandfulError(f"Cannot save the predictor to {folder}: {error.strerror}.") from error


def read_predictor(folder: Path, allow: Collection[str]) -> tuple[MetaModel, Support, Mode]:
    record = read_json(folder, _MANIFEST, _FORM)
    with naming_damage(folder / _MANIFEST):
        model, saved = parse_model(folder, record["model"], allow), record["support"]
        support = Support(**saved | {"features": read_tensors(folder, saved["features"])})
        if any(len(support.features[name]) != len(support.labels) for name in model.members):
            raise ValueError("the labels do not match the examples")
        return model, support, record["mode"]
