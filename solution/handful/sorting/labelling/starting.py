"""What labelling starts from: a model, or a saved predictor with its examples."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from handful.model.model import MetaModel
from handful.sorting.images.items import decoded_as, decoding_for, file_item
from handful.sorting.images.reading import in_chunks, read_item
from handful.sorting.predictor.support import Support
from handful_data.files import Folder
from handful_data.images.rasters import Decoding
from handful_data.images.reading import spread_of
from .embedded import EmbeddedPile
from .project.catalogue import Catalogue
from .project.labels import Labels
from .project.marks import mark_for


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
    if start.support is not None:
        support = _take_examples(replace(start.support, decoding=start.decoding), labels)
        return start.decoding, lambda: EmbeddedPile(start.open_model(), support, catalogue)
    some = spread_of(catalogue.items[: len(catalogue.pile)])
    decoding = decoding_for(some, start.decoding)

    def open_pile() -> EmbeddedPile:
        model = start.open_model()
        return EmbeddedPile(model, Support.none(model, some, decoding), catalogue)

    return decoding, open_pile


def _take_examples(support: Support, labels: Labels) -> Support:
    """Put the examples whose files are still there into the table, and return the others."""
    here = Folder(Path())
    pairs = zip(support.names, support.groups, strict=True)
    items = [file_item(here, name, group) for name, group in pairs]
    chunks = in_chunks(partial(read_item, side=support.side), decoded_as(support.decoding, items))
    seen = [one for chunk in chunks for one, _ in chunk]
    gone = [row for row, key in enumerate(support.keys) if not seen[row].key_in([key])]
    labels.inherit(filter(None, (mark_for(support.labels[row]).label for row in gone)))
    there = sorted(set(range(len(seen))).difference(gone))
    labels.start_from((items[row], support.labels[row]) for row in there)
    return replace(support.only(gone), class_names=None)
