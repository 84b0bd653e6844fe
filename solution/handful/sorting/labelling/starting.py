"""What labelling starts from: a model, or a saved predictor with its examples."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from handful.core.choices import Look
from handful.model.model import MetaModel
from handful.sorting.images.items import decoding_for
from handful.sorting.predictor.sources import sources_of
from handful.sorting.predictor.support import Support
from handful_data.images.rasters import Decoding
from handful_data.images.reading import spread_of
from handful_data.tables.checksums import checksum_of
from handful_data.tables.receipts import relative_path
from handful_data.text import counted
from .guessing.embedded import EmbeddedPile
from .project.catalogue import Catalogue
from .project.labels import Labels
from .project.marks import mark_for
from .project.notices import Notices
from .project.settings import Settings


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
    origin: str = ""
    """What the command says of the model."""
    folders: Sequence[Path] = ()
    """Those from which the command takes examples."""
    look: Look = "auto"
    normal: str | None = None
    """The class of those examples, if they are all of one."""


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
        first = model, Support.none(model, some, decoding)
        return EmbeddedPile(*first, catalogue, first)

    return decoding, open_pile


def tell_of_other_piles(catalogue: Catalogue, labels: Labels, notices: Notices) -> None:
    """Say whose labels the table has, if they are not this pile's."""
    table, settings = labels.path, Settings.of(labels.path)
    piles = [relative_path(os.path.realpath(own), table.parent) for own in catalogue.sources]
    others = [image for image in labels.marks if image not in catalogue.listed()]
    cells = [labels.rows.name_of(image)[0] for image in others]
    paths = (os.path.join(labels.rows.table.base, cell) for cell in cells)
    replaced = [catalogue.id_of(path) in catalogue.pile for path in paths]
    if others and not set(piles) <= set(settings.piles) and not all(replaced):
        folders = sorted({os.path.dirname(cell) or "." for cell in cells})
        whose = ", ".join(settings.piles or folders[:3])
        name = Path(os.path.abspath(catalogue.sources[0])).stem
        notices.add(
            f"{table.name} already has {counted(len(others), 'label')} from {whose}. Earlier "
            "labels teach the guesses here, and are kept out of this pile's lists. If this is "
            f"another project, stop, and add --labels {name}-labels.csv."
        )
    elif (count := sum(replaced)) and count != settings.replaced:
        notices.add(
            f"Other images have taken the place of {counted(count, 'labelled file')}. Labels stay "
            "with the images that they were given to, and go on teaching."
        )
    if (now := settings.model_copy(update={"piles": piles, "replaced": sum(replaced)})) != settings:
        now.save(table)


def _take_examples(support: Support, labels: Labels) -> Support:
    """Put the examples whose files are still there into the table, and return the others."""
    there = sources_of(support)
    gone = [row for row in range(len(support.keys)) if row not in there]
    in_table = {entry.checksum for entry in labels.rows.table.entries.values()}
    gone = [row for row in gone if checksum_of(support.keys[row]) not in in_table]
    labels.inherit(filter(None, (mark_for(support.labels[row]).label for row in gone)))
    labels.start_from((item, support.labels[row]) for row, item in there.items())
    return replace(support.only(gone), class_names=None)
