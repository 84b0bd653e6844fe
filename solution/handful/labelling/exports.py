"""Writes what has been labelled and guessed. In each form, the two stay apart."""

import csv
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from handful_ingestion.data.tables.sheets import as_cell

from ..api.outputs import replacing
from ..api.predictor import Predictor
from ..api.review import sort_into
from ..api.support import embed_support
from ..core.errors import HandfulError
from ..pile.sorted_folders import DOUBTFUL, UNKNOWN, check_destination, folder_names
from .assistant import Answers, inherited_labels
from .catalogue import Catalogue
from .embedded import EmbeddedPile
from .labels import Labels
from .table import NONE, OPEN, Mark

ExportName = Literal["csv", "folders", "predictor", "onnx"]
_COLUMNS = "path", "label", "set_aside", "guess", "confidence"


@dataclass(frozen=True)
class Exports:
    """A method named as an export writes it to a path."""

    catalogue: Catalogue
    labels: Labels
    pile: EmbeddedPile | None
    answers: Answers | None

    def csv(self, path: Path) -> None:
        if path.resolve() == self.labels.path:
            raise HandfulError(f"{path} is where your labels are kept. Choose another place.")
        with (
            replacing(path, ",".join(_COLUMNS).encode(), "an exported table") as partial,
            partial.open("w", encoding="utf-8", newline="") as stream,
        ):
            table = csv.writer(stream, lineterminator="\n")
            table.writerow(_COLUMNS)
            for image, mark, guess, chance in self._rows():
                cells = map(as_cell, (self.catalogue.pictures[image].name, *mark, guess.label))
                table.writerow([*cells, f"{chance:.4f}" if guess.label else ""])

    def folders(self, path: Path) -> None:
        check_destination(path, self.catalogue.sources)
        classes = folder_names(own.name for own in self.labels.classes)
        names = {Mark(label): name for label, name in classes.items()} | {NONE: UNKNOWN}
        placed = [
            (self.catalogue.pictures[image], names.get(mark) or _doubtful(names, guess))
            for image, mark, guess, _ in self._rows()
        ]
        sort_into(path, placed, link=False)

    def predictor(self, path: Path) -> None:
        self._predictor().save(path)

    def onnx(self, path: Path) -> None:
        self._predictor().export(path)

    def _rows(self) -> Iterator[tuple[int, Mark, Mark, float]]:
        """Each image of the pile with its mark and, if it has no label, its guess."""
        marks = self.labels.marks
        for image in sorted(self.catalogue.usable() & self.catalogue.pile):
            mark, guess = marks.get(image, OPEN), self.answers and self.answers.guess_for(image)
            is_decided = mark.label or mark == NONE
            yield image, mark, *(guess if guess and not is_decided else (OPEN, 0.0))

    def _predictor(self) -> Predictor:
        if (pile := self.pile) is None:
            raise HandfulError("The model has not been loaded yet.")
        examples, inherited = self.labels.examples(), inherited_labels(pile, self.labels)
        if len({*inherited.values(), *(label for _, label in examples)}) < 2:
            raise HandfulError("A predictor needs labelled images of two classes or more.")
        start = replace(pile.inherited.only(list(inherited)), labels=list(inherited.values()))
        images, labels = [image for image, _ in examples], [label for _, label in examples]
        support = embed_support(pile.model, images, labels, start) if images else start
        return Predictor(pile.model, support, "independent")


def _doubtful(names: Mapping[Mark, str], guess: Mark) -> str:
    return f"{DOUBTFUL}/{names[guess]}" if guess in names else DOUBTFUL
