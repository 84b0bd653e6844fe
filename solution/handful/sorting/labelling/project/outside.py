"""Tells what another program has done to the table: what it meant, and what it lost."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from handful.sorting.table import Table
from handful_data.text import counted
from .history import Edit, History
from .marks import NOTHING, Said
from .rows import Rows


def outside_edits(
    before: Mapping[int, Said], rows: Rows, history: History, table: Table | None
) -> Iterator[tuple[Edit, str]]:
    """Each with a sentence on it. `table` is the one that said `before`, if it is at hand.

    A spreadsheet that saves an old copy drops rows, or turns them back into what they once were.
    """
    pairs = {
        image: pair
        for image in [*before, *rows.said]
        if len(set(pair := (before.get(image, NOTHING), rows.said.get(image, NOTHING)))) > 1
    }
    states, name = history.earlier_states(pairs), rows.table.path.name

    def is_lost(image: int, old: Said, new: Said) -> bool:
        if old == NOTHING or image not in rows:
            return old != NOTHING
        entry = rows.entry_of(image)
        was_emptied = new == NOTHING and entry.checksum and not entry.drawn
        return new in states[image] and not was_emptied

    lost = {image: pair for image, pair in pairs.items() if is_lost(image, *pair)}
    meant = {image: pair for image, pair in pairs.items() if image not in lost}
    added, kept = sum(old == NOTHING for old, _ in meant.values()), ""
    with suppress(OSError):
        if table and added < len(pairs):
            kept = f" The earlier table is kept as {table.keep_copy().name}."
    if meant:
        counts = {"added": added, "changed": len(meant) - added}
        what = " and ".join(f"{verb} {counted(n, 'label')}" for verb, n in counts.items() if n)
        text = f"Another program {what} in {name}.{kept * (not lost)}"
        yield Edit(f"another program's edit of {name}", meant, is_ours=False), text
    if lost:
        labels = counted(len(lost), "label")
        cause = (
            f"Another program changed or removed {labels} in {name}, perhaps by saving an old copy."
        )
        text = (cause if rows.table.stamp else f"{name} is gone, with {labels}.") + kept
        yield Edit(f"losing {labels}", lost, is_ours=False, warning=text), text
