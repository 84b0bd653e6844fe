"""A person's labels and classes: every change is saved at once, and can be undone."""

import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from handful.core.errors import HandfulError
from handful.core.files import Stamp, stamp_of
from handful.sorting.images.items import Item
from handful.sorting.images.labels import teachable
from handful.sorting.table import Cells, Table
from handful_data.tables.label_table import TableOptions
from handful_data.tables.marked import REJECTED, Marked, things_among
from handful_data.text import counted
from . import classes as class_list
from .catalogue import Catalogue
from .classes import Classes, read_classes, spelling_of, with_names, write_classes
from .history import Edit, History
from .marks import NOTHING, OPEN, SKIPPED, Mark, Said, mark_for
from .notices import Notices
from .outside import outside_edits
from .rows import Names, Rows


class ConflictError(HandfulError):
    """A change would overwrite one that its author has not seen, in these `images`."""

    def __init__(self, message: str, images: Iterable[int] = ()) -> None:
        super().__init__(message)
        self.images = list(images)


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
        self.problem: str | None = None
        """Why the table cannot be read just now."""
        self._names = Names()
        self._authors: dict[int, tuple[int, str]] = {}
        self.history = History(path, catalogue)
        self.rows = self._read()
        self._last_stamp: Stamp = self.rows.table.stamp
        for note in self.rows.table.notes:
            notices.add(note)
        self.classes = with_names(read_classes(path), _names_in(self.rows.said))
        earlier = self.history.restore(self.rows)
        self.revision = max(self.history.edits, default=0)
        for revision, edit in self.history.edits.items():
            if edit.warning:
                notices.add(edit.warning, revision, is_loss=True)
        if earlier is not None:
            self._take_on(earlier, None)

    @property
    def marks(self) -> Mapping[int, Mark]:
        return self.rows.marks

    def mark(self, marks: Mapping[int, Mark], author: str, seen: int, only_open: bool) -> int:
        """Refuses if another author has changed one of the images since revision `seen`."""
        with self.lock:
            self._read_again()
            labels = dict.fromkeys(mark.label for mark in marks.values() if mark.label)
            names, classes = {"": ""}, self.classes
            for label in labels:
                names[label] = spelling_of(classes, label)
                classes = with_names(classes, [names[label]])
            said = dict[int, Said]()
            for asked, (label, aside) in marks.items():
                mark, before = Mark(names[label], aside), self._said_of_copies(asked)
                if not only_open or all(
                    own.mark == OPEN and mark not in own.rejected for own in before.values()
                ):
                    said |= {image: own.marked(mark) for image, own in before.items()}
            self._check_seen(said, author, seen)
            return self._apply(_marking(said), said, classes, author)

    def reject(self, images: Iterable[int], mark: Mark, is_rejected: bool, author: str) -> int:
        """Say that they are not of that class, or take that back."""
        with self.lock:
            self._read_again()
            if mark.label and mark.label not in (own.name for own in self.classes):
                raise HandfulError(f"There is no class {mark.label!r} any more.")
            before = {i: own for asked in images for i, own in self._said_of_copies(asked).items()}
            said = {image: own.rejecting(mark, is_rejected) for image, own in before.items()}
            verb = "ruling out" if is_rejected else "allowing"
            text = f"{verb} {mark.title} for {counted(len(said), 'image')}"
            return self._apply(text, said, self.classes, author)

    def confirm(self, images: Iterable[int], author: str) -> int:
        """Say that their labels are right, however they look."""
        with self.lock:
            self._read_again()
            before = {i: own for asked in images for i, own in self._said_of_copies(asked).items()}
            said = {
                i: own._replace(is_confirmed=True) for i, own in before.items() if own.mark.taught
            }
            text = f"confirming {counted(len(said), 'label')}"
            return self._apply(text, said, self.classes, author)

    def set_boxes(self, image: int, boxes: Sequence[Marked], author: str, seen: int) -> int:
        """All of an image's. It refuses as `mark` does."""
        with self.lock:
            self._read_again()
            own = tuple(
                box.rounded()
                if box.label in ("", REJECTED)
                else box._replace(label=spelling_of(self.classes, box.label)).rounded()
                for box in boxes
            )
            if not all(box.is_sound for box in own):
                raise HandfulError("A box must lie in its image, and have a width and a height.")
            before = self._said_of_copies(image)
            said = {i: old._replace(boxes=own) for i, old in before.items()}
            self._check_seen(said, author, seen)
            text = _boxing(next(iter(before.values())).boxes, own)
            return self._apply(text, said, self.classes, author)

    def add_class(self, name: str, author: str) -> int:
        with self.lock:
            name = spelling_of(self.classes, name)
            if (classes := with_names(self.classes, [name])) == self.classes:
                raise HandfulError(f"There is already a class {name!r}.")
            return self._apply(f"adding the class {name}", {}, classes, author)

    def set_key(self, name: str, key: str, author: str) -> int:
        with self.lock:
            classes = class_list.with_key(self.classes, name, key)
            return self._apply(f"changing the key of {name}", {}, classes, author)

    def rename(self, old: str, new: str | None, author: str) -> int:
        """If `new` exists, the classes merge. With None, `old` and its labels are deleted."""
        with self.lock:
            self._read_again()
            others = tuple(own for own in self.classes if own.name != old)
            name = "" if new is None else old if new == old else spelling_of(others, new)
            classes = class_list.renamed(self.classes, old, name)
            said = {i: own.renamed(Mark(old), Mark(name)) for i, own in self.rows.said.items()}
            text = f"renaming {old} to {name}"
            if len(classes) < len(self.classes):
                text = f"merging {old} into {name}" if name else f"deleting the class {old}"
                with suppress(OSError):  # It outlasts the history.
                    if said != self.rows.said:
                        self.rows.table.keep_copy()
            return self._apply(text, said, classes, author, renamed=(old, name or None))

    def undo(self, revision: int, author: str, only: Collection[int] | None = None) -> int:
        """Take back one change, or its part in some images. Undoing the result does it again."""
        with self.lock:
            self._read_again()
            edit, now = self.edit_of(revision), self.rows.said
            pairs = {self._catalogue.current(image): own for image, own in edit.said.items()}
            pairs = {image: own for image, own in pairs.items() if only is None or image in only}
            said = {image: own[0] for image, own in pairs.items() if now.get(image, NOTHING) in own}
            if pairs and not said:
                raise ConflictError("That cannot be undone: its images have changed since.")
            classes = (
                class_list.undone(self.classes, *edit.classes) if edit.classes else self.classes
            )
            renamed = edit.renamed and (edit.renamed[1], edit.renamed[0])
            text = edit.text if edit.is_ours else f"putting back {counted(len(said), 'label')}"
            result = self._apply(text, said, classes, author, renamed=renamed, undoes=revision)
            self.history.settle(revision, self.rows)
            if later := len(pairs) - len(said):
                self._notices.add(
                    f"Undo left out {counted(later, 'image')} that had changed since."
                )
            return result

    def draw(self, cells: Mapping[int, str]) -> None:
        """As `Rows.draw`. It changes no label, so it is no step of the history."""
        with self.lock:
            self._read_again()
            self.rows.draw(cells)
            self.revision += 1

    def edit_of(self, revision: int) -> Edit:
        if (edit := self.history.edits.get(revision)) is None:
            raise ConflictError("That change is too old to undo.")
        return edit

    def start_from(self, examples: Iterable[tuple[Item, str]]) -> None:
        """Give rows to the examples that have none, so that no later decision is overruled."""
        with self.lock:
            ids = [(self._catalogue.add(item), item, label) for item, label in examples]
            self._catalogue.given |= {image for image, _, _ in ids}
            checksums = {self.rows.name_of(image)[1] for image in self.rows.said} - {""}
            ids = [own for own in ids if self._catalogue.checksum(own[0]) not in checksums]
            said = {i: Said(mark_for(label)) for i, _, label in ids if i not in self.rows}
            cells = {i: {"group": item.group, "drawn": item.drawn} for i, item, _ in ids}
            extra = {i: {field: own for field, own in cells[i].items() if own} for i in said}
            if said:
                self._apply("adding the examples", said, self.classes, "", extra)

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
        stamp, last = stamp_of(self.path), self._last_stamp
        self._last_stamp = stamp
        if stamp != last:
            return
        if self._catalogue.kept or self.rows.lost():
            self._catalogue.read_some_checksums()  # Without the lock, since it can be slow.
        self.follow_files()

    def follow_files(self) -> bool:
        """Whether any row has gone over to a file that has turned up, or to a kept copy."""
        with self.lock, suppress(HandfulError):
            self._read_again()
            self.follow(moves := self.rows.whereabouts())
            return bool(moves)
        return False

    def follow(self, moves: Mapping[int, int]) -> None:
        """Give the rows of some images to others, which are the same."""
        with self.lock:
            if moves:
                count = self.rows.follow(moves)
                self.revision += 1
                self.history.save(self.rows)
                if count:
                    labels = "its label" if count == 1 else "their labels"
                    self._notices.add(
                        f"{counted(count, 'labelled image')} moved, and kept {labels}."
                    )

    def pin(self) -> None:
        """Tie the rows that only name a path to the images that are there now."""
        with self.lock, suppress(HandfulError):
            self._read_again()
            self.rows.pin()
            self.history.save(self.rows)

    def examples(self) -> list[tuple[Item, str]]:
        """The labelled images that can be read, with their groups, draws and marks."""

        def example(image: int) -> Item:
            marks = tuple(box[:4] for box in things_among(rows.said[image].boxes))
            group, drawn = rows.group_of(image), rows.drawn.get(image, "")
            return replace(self._catalogue.items[image], group=group, drawn=drawn, marks=marks)

        with self.lock:
            usable, rows, marks = self._catalogue.usable(), self.rows, self.marks.items()
            return teachable((example(i), x.taught) for i, x in marks if x.taught and i in usable)

    def _said_of_copies(self, image: int) -> dict[int, Said]:
        """Of the image, or of those with the same bytes that have rows."""
        checksum = self._catalogue.checksum(image) if image >= 0 else ""
        said = self.rows.said
        copies = [own for own in {image, *self._catalogue.holders(checksum)} if own in said]
        return {own: said[own] for own in copies} or {image: NOTHING}

    def _check_seen(self, said: Mapping[int, Said], author: str, seen: int) -> None:
        touched = (
            (image, *self._authors.get(image, (0, author))) for image in self._differing(said)
        )
        if images := [image for image, when, who in touched if when > seen and who != author]:
            raise ConflictError(
                f"{counted(len(images), 'of these was', 'of these were')} changed in another tab "
                "or program since this list was made, so nothing is saved.",
                images,
            )

    def _differing(self, said: Mapping[int, Said]) -> dict[int, Said]:
        return {i: own for i, own in said.items() if self.rows.said.get(i, NOTHING) != own}

    def _apply(
        self,
        text: str,
        said: Mapping[int, Said],
        classes: Classes,
        author: str,
        extra: Mapping[int, Cells] = {},
        renamed: tuple[str | None, str | None] | None = None,
        undoes: int | None = None,
    ) -> int:
        before, said = self.rows.said, self._differing(said)
        is_shrinking = not set(self.classes) <= set(classes)
        classes = with_names(classes, _names_in(before | said if is_shrinking else said))
        if said:
            self.rows.write(said, extra)
        try:
            if classes != self.classes:
                write_classes(self.path, classes)
        except HandfulError:
            if not said:  # Otherwise the table has all that matters.
                raise
        pairs = {image: (before.get(image, NOTHING), own) for image, own in said.items()}
        both = (self.classes, classes) if classes != self.classes else None
        self.classes = classes
        return self._record(Edit(text, pairs, both, renamed, undoes, bool(author)), author)

    def _record(self, edit: Edit, author: str) -> int:
        revision = self.revision + 1
        self.history.add(revision, edit, self.rows)
        self._authors |= dict.fromkeys(edit.said, (revision, author))
        self.revision = revision
        return revision

    def _read(self) -> Rows:
        remedy = "To start from it, pass it as --support and choose another --labels."
        if (table := Table(self.path, self._options, remedy)).has_answers:
            raise HandfulError(
                f"{self.path} has the answers of `handful predict`, which are not a person's "
                "labels. Choose another --labels. If you have checked them, add it as --support."
            )
        return Rows(table, self._catalogue, self._names)

    def _read_again(self) -> None:
        """Take on what another program has saved. It may have had an old copy, so keep ours."""
        earlier = self.rows
        if not self.path.parent.is_dir():
            self.problem = (
                f"The folder {self.path.parent} has been moved, renamed or ejected, with your "
                "labels in it. Put it back, or stop `handful label` and run it in the new place."
            )
            raise HandfulError(self.problem)
        if stamp_of(self.path) == earlier.table.stamp:
            self.problem = None
            return
        try:
            rows = self._read()
            self.classes = with_names(self.classes, _names_in(rows.said))
        except HandfulError as error:
            self.problem = f"{error} No label can be saved until that is put right."
            raise HandfulError(self.problem) from error
        self.rows, self.problem = rows, None
        self._take_on(earlier.said, earlier.table)
        self.revision += rows.drawn != earlier.drawn  # `suggest --audit` may have added to it.

    def _take_on(self, before: Mapping[int, Said], table: Table | None) -> None:
        for edit, text in outside_edits(before, self.rows, self.history, table):
            self._notices.add(text, self._record(edit, ""), is_loss=bool(edit.warning))


def _names_in(said: Mapping[int, Said]) -> Iterable[str]:
    for own in said.values():
        yield own.mark.label
        yield from (box.label for box in things_among(own.boxes))


def _boxing(before: Sequence[Marked], after: Sequence[Marked]) -> str:
    more = len(things_among(after)) - len(things_among(before))
    if not more:
        return "rejecting a find" if len(after) > len(before) else "changing a box"
    return f"marking {more} boxes" if more > 1 else f"{'marking' if more > 0 else 'deleting'} a box"


def _marking(said: Mapping[int, Said]) -> str:
    marks, images = {own.mark for own in said.values()}, counted(len(said), "image")
    if len(marks) != 1:
        return f"labelling {images}"
    texts = {OPEN: f"clearing {images}", SKIPPED: f"skipping {images}"}
    return texts.get(mark := marks.pop()) or f"labelling {images} as {mark.title}"
