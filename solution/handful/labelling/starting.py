"""What labelling starts from: a model, or a saved predictor with its examples."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from handful_ingestion.data.files import Folder
from handful_ingestion.data.images.rasters import Decoding

from ..api.support import Support, no_examples
from ..inputs.images import decoded_as, file_picture, in_chunks, read_picture
from ..model.model import MetaModel
from ..pile.vectors import reading_for
from .catalogue import Catalogue
from .embedded import EmbeddedPile
from .labels import Labels


@dataclass(frozen=True)
class Start:
    """The model that makes the first guesses."""

    open_model: Callable[[], MetaModel]
    """It is called in the background, since it may download weights."""
    is_default: bool
    """Whether `tune` has the same encoders anyway."""
    decoding: Decoding
    support: Support | None = None
    """A saved predictor's."""


def prepare(
    start: Start, catalogue: Catalogue, labels: Labels
) -> tuple[Decoding, Callable[[], EmbeddedPile]]:
    """How images are decoded, and the slow rest of the start."""
    if start.support is None:
        side, decoding = reading_for(catalogue.pictures[: len(catalogue.pile)], start.decoding)
    else:
        support = _take_examples(replace(start.support, decoding=start.decoding), labels)
        return start.decoding, lambda: EmbeddedPile(start.open_model(), support, catalogue)

    def open_pile() -> EmbeddedPile:
        model = start.open_model()
        return EmbeddedPile(model, no_examples(model, side, decoding), catalogue)

    return decoding, open_pile


def _take_examples(support: Support, labels: Labels) -> Support:
    """Put the examples whose files are still there into the table, and return the others."""
    here = Folder(Path())
    pictures = [
        replace(file_picture(here, name), group=group)
        for name, group in zip(support.names, support.groups, strict=True)
    ]
    read = partial(read_picture, side=support.side)
    chunks = in_chunks(read, decoded_as(support.decoding, pictures))
    keys = [decoded.key for chunk in chunks for decoded, _ in chunk]
    gone = [row for row, key in enumerate(keys) if key != support.keys[row]]
    labels.inherit(str(support.labels[row]) for row in gone)
    there = sorted(set(range(len(keys))).difference(gone))
    labels.start_from((pictures[row], str(support.labels[row])) for row in there)
    return support.only(gone)
