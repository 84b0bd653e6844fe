"""A person's labels and classes: every change is saved at once, and can be undone."""

import itertools
import threading
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from handful.core.errors import HandfulError
from handful.core.files import Stamp, stamp_of
from handful.sorting.images.items import Item
from handful.sorting.images.labels import teachable
from handful.sorting.table import Table
from handful_data.tables.label_table import TableOptions
from .catalogue import Catalogue
from .classes import Classes, checked_name, read_classes, renamed, with_names, write_classes
from .marks import OPEN, Mark, mark_for
from .notices import Notices
from .rows import Rows

_UNDO_STEPS = 500


class ConflictError(HandfulError):
    """A change would overwrite one that its author has not seen."""


@dataclass(frozen=True)
class _Edit:
    marks: Mapping[int, tuple[Mark, Mark]]
    classes: tuple[Classes, Classes]
    """Both are pairs of before and after."""


class Labels:
    """The table's marks and the classes. Threads may share it.

    A method that changes them returns the new revision, which `undo` takes. If it raises, nothing
    has changed. `author` is any name for who asks, such as a browser's tab.
    """

    def __init__(
        self, path: Path, options: TableOptions, catalogue: Catalogue, notices: Notices
    ) -> None:
        self.path, self._options = path, options
        self._catalogue, self._notices = catalogue, notices
        self.lock = threading.RLock()
        """Also held for any change to the catalogue's ids."""
        self.revision = 0
        self.problem: str | None = None
        """Why the table cannot be read just now."""
        self._missing: dict[str, int] = {}
        self.rows = self._read()
        for note in self.rows.table.notes:
            notices.add(note)
        self.classes = with_names(read_classes(path), self._names())
        self._edits: dict[int, _Edit] = {}
        self._authors: dict[int, tuple[int, str]] = {}
        self._last_stamp: Stamp = self.rows.table.stamp

    @property
    def marks(self) -> Mapping[int, Mark]:
        return self.rows.marks

    def mark(self, marks: Mapping[int, Mark], author: str, seen: int, only_open: bool) -> int:
        """Refuses if another author has changed one of the images since revision `seen`."""
        with self.lock:
            self._read_again()
            if only_open:
                marks = {image: mark for image, mark in marks.items() if image not in self.marks}
            touched = (self._authors.get(i, (0, author)) for i in self._differing(marks))
            if count := sum(revision > seen and who != author for revision, who in touched):
                raise ConflictError(
                    f"{count:,} of these were changed in another tab or program since this list "
                    "was made, so nothing is saved."
                )
            known = {own.name for own in self.classes}
            names = {n: n if n in known or not n else checked_name(n) for n, _ in marks.values()}
            marks = {image: Mark(names[label], aside) for image, (label, aside) in marks.items()}
            return self._apply(marks, with_names(self.classes, names.values()), author)

    def add_class(self, name: str, author: str) -> int:
        with self.lock:
            if (classes := with_names(self.classes, [checked_name(name)])) == self.classes:
                raise HandfulError(f"There is already a class {checked_name(name)!r}.")
            return self._apply({}, classes, author)

    def rename(self, old: str, new: str | None, author: str) -> int:
        """If `new` exists, the classes merge. With None, `old` and its labels are deleted."""
        with self.lock:
            self._read_again()
            name = "" if new is None else checked_name(new)
            marks = {image: Mark(name) for image, mark in self.marks.items() if mark.label == old}
            classes = renamed(self.classes, old, name)
            if marks and len(classes) < len(self.classes):  # Undo does not outlast a reload.
                with suppress(OSError):
                    self.rows.table.keep_copy()
            return self._apply(marks, classes, author)

    def undo(self, revision: int, author: str) -> int:
        """Take back one change. Undoing the result does it again."""
        with self.lock:
            self._read_again()
            if (edit := self._edits.get(revision)) is None:
                raise ConflictError("That change is too old to undo.")
            pairs = {self._catalogue.current(image): own for image, own in edit.marks.items()}
            marks = {i: own[0] for i, own in pairs.items() if self.marks.get(i, OPEN) in own}
            if pairs and not marks:
                raise ConflictError("That cannot be undone: its images have changed since.")
            if later_changes := len(pairs) - len(marks):
                self._notices.add(
                    f"{later_changes:,} images had changed since, and stay as they are."
                )
            before, after = edit.classes
            kept = [own for own in before if own in self.classes or own not in after]
            later = (own.name for own in self.classes if own not in after)
            return self._apply(marks, with_names(tuple(kept), later), author)

    def start_from(self, examples: Iterable[tuple[Item, str]]) -> None:
        """Give rows to the examples that have none, so that no later decision is overruled."""
        with self.lock:
            ids = [(self._catalogue.add(item), item, label) for item, label in examples]
            marks = {image: mark_for(label) for image, _, label in ids if image not in self.rows}
            groups = {image: item.group for image, item, _ in ids if item.group}
            self._apply(marks, self.classes, "", groups)

    def inherit(self, names: Iterable[str]) -> None:
        """Take on a saved predictor's classes, unless they have been before."""
        with self.lock:
            new = sorted(set(names).difference(*(own.inherits for own in self.classes)))
            self.classes = tuple(
                own._replace(inherits=(*own.inherits, own.name)) if own.name in new else own
                for own in with_names(self.classes, new)
            )

    def watch(self) -> None:
        """Notice outside changes. A program that is still writing gets until the next call."""
        stamp, last, revision = stamp_of(self.path), self._last_stamp, self.revision
        self._last_stamp, rows = stamp, self.rows
        if stamp != last:
            return
        moves = {}
        with suppress(LookupError, RuntimeError):  # A save came between. It is asked again.
            moves = rows.whereabouts()  # Without the lock, since it can be slow.
        with self.lock, suppress(HandfulError):
            self._read_again()
            if moves and rows is self.rows and revision == self.revision:
                rows.follow(moves)
                self.revision += 1
                self._notices.add(f"{len(moves):,} labelled images moved, and kept their labels.")

    def warn_of_replaced_files(self) -> None:
        with self.lock:
            paths = self.rows.replaced()
        if paths:
            self._notices.add(
                f"{len(paths):,} files have changed since they were labelled, such as {paths[0]}. "
                "If files were renumbered, their labels are now on the wrong images."
            )

    def examples(self) -> list[tuple[Item, str]]:
        """The labelled images that can be read, with their groups."""
        with self.lock:
            items, usable = self._catalogue.items, self._catalogue.usable()
            return teachable(
                (replace(items[image], group=self.rows.group_of(image)), mark.taught)
                for image, mark in self.marks.items()
                if mark.taught and image in usable
            )

    def counts(self) -> Counter[Mark]:
        return Counter(self.marks.values())

    def _names(self) -> Iterable[str]:
        return (mark.label for mark in self.marks.values())

    def _differing(self, marks: Mapping[int, Mark]) -> dict[int, Mark]:
        return {image: mark for image, mark in marks.items() if self.marks.get(image, OPEN) != mark}

    def _apply(
        self,
        marks: Mapping[int, Mark],
        classes: Classes,
        author: str,
        groups: Mapping[int, str] = {},
    ) -> int:
        before, marks = self.marks, self._differing(marks)
        is_shrinking = not set(self.classes) <= set(classes)
        in_use = {**before, **marks} if is_shrinking else marks
        classes = with_names(classes, (mark.label for mark in in_use.values()))
        if marks:
            self.rows.write(marks, groups)
        try:
            if classes != self.classes:
                write_classes(self.path, classes)
        except HandfulError:
            if not marks:  # Otherwise the table has all that matters.
                raise
        return self._record(before, marks, classes, author)

    def _record(
        self, before: Mapping[int, Mark], marks: Mapping[int, Mark], classes: Classes, author: str
    ) -> int:
        revision = self.revision + 1
        pairs = {image: (before.get(image, OPEN), mark) for image, mark in marks.items()}
        self._edits[revision] = _Edit(pairs, (self.classes, classes))
        for old in list(itertools.islice(self._edits, max(0, len(self._edits) - _UNDO_STEPS))):
            del self._edits[old]
        self._authors |= dict.fromkeys(marks, (revision, author))
        self.classes, self.revision = classes, revision
        return revision

    def _read(self) -> Rows:
        remedy = "To start from it, pass it as --support and choose another --labels."
        if (table := Table(self.path, self._options, remedy)).has_answers:
            raise HandfulError(
                f"{self.path} has the answers of `handful predict`, which are not a person's "
                "labels. Choose another --labels. If you have checked them, add it as --support."
            )
        return Rows(table, self._catalogue, self._missing)

    def _read_again(self) -> None:
        """Take on what another program has saved. It may have had an old copy, so keep ours."""
        earlier = self.rows
        if stamp_of(self.path) == earlier.table.stamp:
            self.problem = None
            return
        try:
            rows = self._read()
            classes = with_names(self.classes, (mark.label for mark in rows.marks.values()))
        except HandfulError as error:
            self.problem = f"{error} No label can be saved until that is put right."
            raise HandfulError(self.problem) from error
        self.rows, self.problem, before = rows, None, earlier.marks
        lost = {i: rows.marks.get(i, OPEN) for i in before if rows.marks.get(i) != before[i]}
        added = {image: mark for image, mark in rows.marks.items() if image not in before}
        if added:
            self._record(before, added, classes, "")
            self._notices.add(f"Another program added {len(added):,} labels to {self.path.name}.")
        if lost:
            self.classes = classes
            text = f"Another program changed or removed {len(lost):,} labels in {self.path.name}."
            with suppress(OSError):
                text += f" The earlier table is kept as {earlier.table.keep_copy().name}."
            self._notices.add(text, undo=self._record(before, lost, classes, ""))
