"""Writes what has been labelled and guessed, one export at a time."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from handful.core.errors import HandfulError, trying_to
from handful.sorting.images.items import Item
from handful.sorting.outputs import check_table_name, new_table
from handful.sorting.pile.sorted_folders import check_destination, sort_into
from handful.sorting.predictor.answerer import Answerer
from handful.sorting.predictor.storage import check_predictor_folder, holding, save_predictor
from handful.sorting.predictor.support import with_examples
from handful.sorting.predictor.teaching import MOST_FITTED
from handful_data.tables.sheets import write_rows
from .guessing.assistant import Assistant
from .guessing.guesses import inherited_labels
from .project.catalogue import Catalogue
from .project.labels import Labels
from .project.marks import NONE, OPEN, Mark
from .views import Views
from .watcher import Watcher

ExportName = Literal["csv", "folders", "predictor", "onnx"]
_COLUMNS = "path", "label", "set_aside", "guess", "confidence"
_POLL = 0.05


class Progress(NamedTuple):
    """How far an export is. A `total` of 0 is not known."""

    name: ExportName
    stage: Literal["waiting", "writing"]
    done: int = 0
    total: int = 0


class _Row(NamedTuple):
    item: Item
    mark: Mark
    guess: Mark = OPEN
    confidence: float = 0.0
    is_accepted: bool = False


class Exports:
    """`examples` are the folders that the command reads beside its pile."""

    def __init__(
        self,
        catalogue: Catalogue,
        labels: Labels,
        assistant: Assistant,
        watcher: Watcher,
        examples: Sequence[Path],
    ) -> None:
        self._catalogue, self._labels, self._examples = catalogue, labels, examples
        self._assistant, self._watcher = assistant, watcher
        self._busy, self._cancelled = threading.Lock(), threading.Event()
        self.progress: Progress | None = None

    def write(self, name: ExportName, path: Path) -> None:
        """It waits until the pile has been read, so that no image lacks its guess."""
        writers = {
            "csv": self._table,
            "folders": self._folders,
            "predictor": self._predictor,
            "onnx": self._onnx,
        }
        with self._alone(name), trying_to(f"write {path}"):
            self._check_place(name, path)
            self._wait_for_pile()
            self.progress = Progress(name, "writing")
            writers[name](path)

    def cancel(self) -> None:
        self._cancelled.set()

    @contextmanager
    def _alone(self, name: ExportName) -> Iterator[None]:
        if not self._busy.acquire(blocking=False):
            raise HandfulError("Another export is under way. Wait for it, or cancel it.")
        try:
            self._cancelled.clear()
            self.progress = Progress(name, "waiting")
            yield
        finally:
            self.progress = None
            self._busy.release()

    def _check_place(self, name: ExportName, path: Path) -> None:
        if self._labels.problem:
            raise HandfulError(self._labels.problem)
        if path.resolve() == self._labels.path:
            raise HandfulError(f"{path} is where your labels are kept. Choose another place.")
        if name == "csv":
            check_table_name(path)
        elif name == "folders":
            check_destination(path, [*self._catalogue.sources, *self._examples])
        elif name == "predictor":
            check_predictor_folder(path)

    def _wait_for_pile(self) -> None:
        assistant = self._assistant
        self._watcher.look()
        while not assistant.problem:
            is_changing = assistant.is_changing_look
            usable, pile = self._catalogue.usable(), assistant.upcoming or assistant.pile
            lacking = len(pile.lacking(usable) if pile else usable)
            self._step(len(usable) - lacking, len(usable))
            if pile and not (lacking or is_changing) and not self._labels.follow_files():
                return
            self._cancelled.wait(_POLL)
        raise HandfulError(assistant.problem)

    def _step(self, done: int, total: int) -> None:
        assert self.progress
        if self._cancelled.is_set():
            raise HandfulError("The export was cancelled before it was whole.")
        if done * 100 // max(1, total) != self.progress.done * 100 // max(1, self.progress.total):
            self.progress = self.progress._replace(done=done, total=total)

    def _table(self, path: Path) -> None:
        rows = self._rows()
        with new_table(path, _COLUMNS, "labels and guesses") as stream:
            write_rows(stream, [_COLUMNS])
            for done, (item, mark, guess, chance, _) in enumerate(rows):
                confidence = f"{chance:.4f}" if chance else ""
                write_rows(stream, [(item.name, *mark, guess.taught, confidence)])
                self._step(done, len(rows))

    def _folders(self, path: Path) -> None:
        """As `predict --into`. A skipped image is doubtful, whatever its guess."""

        def answer(row: _Row) -> tuple[Item, str | None, bool]:
            if row.mark.taught:
                return row.item, row.mark.label or None, True
            is_sure = row.mark == OPEN and (row.is_accepted or row.guess == NONE)
            return row.item, None if row.guess == NONE else row.guess.label, is_sure

        classes = (own.name for own in self._labels.classes)
        sort_into(path, list(map(answer, self._rows())), classes, False, self._step)

    def _predictor(self, path: Path) -> None:
        answerer = self._answerer()
        with holding(path):
            save_predictor(answerer.model, answerer.support, "auto", path)

    def _onnx(self, path: Path) -> None:
        from handful.sorting.exporting.onnx_file import export_onnx  # It imports torch.

        export_onnx(self._answerer(), path, fallback=False)

    def _rows(self) -> list[_Row]:
        """Each image of the pile with its mark and, if it has no label, its guess."""
        catalogue, assistant = self._catalogue, self._assistant
        if problem := self._watcher.status()[1]:
            raise HandfulError(f"There is nothing to export. {problem}")
        views = Views(catalogue, self._labels, assistant.pile, assistant.full_guesses(), None, ())

        def row(image: int) -> _Row:
            mark = views.marks.get(image, OPEN)
            guess = None if mark.taught else views.guess_for(image)
            facts = (*guess, views.is_accepted(image)) if guess else ()
            return _Row(catalogue.items[image], mark, *facts)

        return list(map(row, sorted(catalogue.shown())))

    def _answerer(self) -> Answerer:
        """The full fit, with every label. Its examples are read from their files."""
        pile, labels = self._assistant.pile, self._labels
        assert pile is not None
        examples, inherited = labels.examples(), inherited_labels(pile, labels)
        if (
            len({*inherited.values(), *(label for _, label in examples)})
            < pile.inherited.least_classes
        ):
            raise HandfulError("A predictor needs labelled images of two classes or more.")
        start = replace(pile.inherited.only(list(inherited)), labels=list(inherited.values()))
        images, given = [image for image, _ in examples], [label for _, label in examples]
        support = with_examples(pile.model, start, images, given) if images else start
        self._step(0, 0)
        ruled_out = pile.ruled_out(labels.rows.said)
        support = pile.taught(support, set(support.keys), MOST_FITTED, ruled_out)
        return Answerer(pile.model, support).unless_misled()


def place_of(table: Path, typed: str) -> Path:
    """What was typed is relative to the table's folder."""
    return Path(os.path.abspath(table.parent / os.path.expanduser(typed)))
