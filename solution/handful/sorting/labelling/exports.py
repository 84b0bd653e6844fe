"""Writes what has been labelled and guessed. In each form, the two stay apart."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from handful.core.errors import HandfulError
from handful.core.files import locked
from handful.sorting.outputs import replacing
from handful.sorting.pile.sorted_folders import Sorted, check_destination, sort_into
from handful.sorting.predictor.answers import Answerer
from handful.sorting.predictor.storage import check_predictor_folder, save_predictor
from handful.sorting.predictor.support import with_examples
from handful.sorting.predictor.teaching import MOST_FITTED
from handful_data.tables.sheets import write_rows

from .embedded import EmbeddedPile
from .guesses import Guesses, inherited_labels
from .project.catalogue import Catalogue
from .project.labels import Labels
from .project.marks import NONE, OPEN, Mark

ExportName = Literal["csv", "folders", "predictor", "onnx"]
_COLUMNS = "path", "label", "set_aside", "guess", "confidence"


@dataclass(frozen=True)
class Exports:
    """A method named as an export writes it to a path."""

    catalogue: Catalogue
    labels: Labels
    pile: EmbeddedPile | None
    guesses: Guesses | None

    def csv(self, path: Path) -> None:
        if path.resolve() == self.labels.path:
            raise HandfulError(f"{path} is where your labels are kept. Choose another place.")
        with (
            replacing(path, ",".join(_COLUMNS).encode(), "an exported table") as partial,
            partial.open("w", encoding="utf-8", newline="") as stream,
        ):
            rows = (
                (self.catalogue.items[image].name, *mark, guess.taught, f"{p:.4f}" if p else "")
                for image, mark, guess, p in self._rows()
            )
            write_rows(stream, itertools.chain([_COLUMNS], rows))

    def folders(self, path: Path) -> None:
        """Only a person's decisions are accepted."""
        check_destination(path, self.catalogue.sources)
        answers = [
            Sorted(self.catalogue.items[image], None if own == NONE else own.label, is_mine)
            for image, mark, guess, _ in self._rows()
            for own, is_mine in [(mark, True) if mark.taught else (guess, False)]
        ]
        sort_into(path, answers, (own.name for own in self.labels.classes), link=False)

    def predictor(self, path: Path) -> None:
        check_predictor_folder(path)
        answerer = self._answerer()
        path.mkdir(parents=True, exist_ok=True)
        with locked(path):
            save_predictor(answerer.model, answerer.support, "independent", path)

    def onnx(self, path: Path) -> None:
        from handful.sorting.predictor.onnx_file import export_onnx  # It imports torch.

        export_onnx(self._answerer(), path, fallback=False)

    def _rows(self) -> Iterator[tuple[int, Mark, Mark, float]]:
        """Each image of the pile with its mark and, if it has no label, its guess."""
        marks = self.labels.marks
        for image in sorted(self.catalogue.usable() & self.catalogue.pile):
            mark, guess = marks.get(image, OPEN), self.guesses and self.guesses.guess_for(image)
            yield image, mark, *(guess if guess and not mark.taught else (OPEN, 0.0))

    def _answerer(self) -> Answerer:
        """The full fit, with every label. Its examples are read from their files."""
        if (pile := self.pile) is None:
            raise HandfulError("The model has not been loaded yet.")
        examples, inherited = self.labels.examples(), inherited_labels(pile, self.labels)
        if len({*inherited.values(), *(label for _, label in examples)}) < 2:
            raise HandfulError("A predictor needs labelled images of two classes or more.")
        start = replace(pile.inherited.only(list(inherited)), labels=list(inherited.values()))
        images, labels = [image for image, _ in examples], [label for _, label in examples]
        support = with_examples(pile.model, start, images, labels) if images else start
        return Answerer(pile.model, pile.taught(support, set(support.keys), MOST_FITTED))
