"""Writes what has been labelled and guessed. In each form, the two stay apart."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from handful.core.errors import HandfulError
from handful.sorting.images.items import Item
from handful.sorting.outputs import new_table
from handful.sorting.pile.sorted_folders import check_destination, sort_into
from handful.sorting.predictor.answers import Answerer
from handful.sorting.predictor.storage import holding, save_predictor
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
        with new_table(path, _COLUMNS, "labels and guesses") as stream:
            write_rows(stream, [_COLUMNS])
            for item, mark, guess, chance in self._rows():
                confidence = f"{chance:.4f}" if chance else ""
                write_rows(stream, [(item.name, *mark, guess.taught, confidence)])

    def folders(self, path: Path) -> None:
        """Only a person's decisions are accepted."""
        check_destination(path, self.catalogue.sources)
        answers = [
            (item, None if NONE in (mark, guess) else mark.label or guess.label, bool(mark.taught))
            for item, mark, guess, _ in self._rows()
        ]
        sort_into(path, answers, (own.name for own in self.labels.classes), link=False)

    def predictor(self, path: Path) -> None:
        answerer = self._answerer()
        with holding(path):
            save_predictor(answerer.model, answerer.support, "independent", path)

    def onnx(self, path: Path) -> None:
        from handful.sorting.predictor.onnx_file import export_onnx  # It imports torch.

        export_onnx(self._answerer(), path, fallback=False)

    def _rows(self) -> Iterator[tuple[Item, Mark, Mark, float]]:
        """Each image of the pile with its mark and, if it has no label, its guess."""
        marks = self.labels.marks
        for image in sorted(self.catalogue.usable() & self.catalogue.pile):
            mark, guess = marks.get(image, OPEN), self.guesses and self.guesses.guess_for(image)
            guess = guess if guess and not mark.taught else (OPEN, 0.0)
            yield self.catalogue.items[image], mark, *guess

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
