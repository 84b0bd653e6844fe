"""Reads the labelling page's table as a file of boxes."""

from handful_data.files import Files
from handful_data.tables.label_table import OF_NO_CLASS, LabelTable
from handful_data.tables.marked import marked_in, things_among
from handful_data.terminal import printable_logger
from .box import Box
from .listed import BoxFile, ListedBox, ListedImage

log = printable_logger(__name__)


def read_marked(files: Files, table: LabelTable) -> BoxFile | None:
    """None if no row has any. Images of no class are listed too, as having nothing in them."""
    entries = table.entries() if table.column("boxes") is not None else []
    if not any(entry.boxes for entry in entries):
        return None
    entries = [own for own in entries if own.boxes or (own.aside == OF_NO_CLASS and not own.label)]
    pairs = table.by_content([own for own in entries if own.checksum], ())
    images = []
    for entry, name in [*pairs, *((own, own.path) for own in entries if not own.checksum)]:
        where = f"{table.where}, line {entry.row.line}"
        things = things_among(marked_in(entry.boxes, where))
        boxes = [Box(*own[:4], own.label or None) for own in things]
        images.append(ListedImage(where, [name], [ListedBox(where, box) for box in boxes]))
    for note in dict.fromkeys(table.notes):
        log.warning(note)
    return BoxFile("the labelling page", files, table.name, images, True, True)
