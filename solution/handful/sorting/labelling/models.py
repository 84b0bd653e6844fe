"""The two models that can make the guesses: the first one, and the one that Improve has made."""

from collections.abc import Callable, Sequence
from pathlib import Path

from handful.core.errors import HandfulError, trying_to
from handful.sorting.predictor.storage import MANIFEST, holding, read_predictor, save_predictor
from .guessing.embedded import EmbeddedPile
from .project.catalogue import Catalogue
from .project.notices import Notices
from .project.settings import Comparison, Settings


class Models:
    """Opens either, and remembers which is in use. Opening is slow.

    `origin` names the first model, since an improved one is no reason to ignore other flags.
    """

    def __init__(
        self,
        table: Path,
        catalogue: Catalogue,
        open_first: Callable[[], EmbeddedPile],
        origin: str,
        allow: Sequence[str],
    ) -> None:
        self._table, self._catalogue, self._origin, self._allow = table, catalogue, origin, allow
        self.open_first = open_first
        self.folder = table.with_name(f"{table.stem}-improved")
        settings = Settings.of(table)
        is_ours = settings.origin == origin
        self.uses_improved = is_ours and settings.uses_improved
        self.comparison = settings.comparison if is_ours else None
        self.has_improved = (self.folder / MANIFEST).is_file()

    def open_improved(self, folder: Path | None = None) -> EmbeddedPile:
        model, support, _ = read_predictor(folder or self.folder, self._allow)
        return EmbeddedPile(model, support.only([]), self._catalogue)

    def open_usual(self, notices: Notices) -> EmbeddedPile:
        """The one that was in use last time."""
        if self.uses_improved:
            try:
                return self.open_improved()
            except HandfulError as error:
                self.uses_improved = self.has_improved = False
                notices.add(f"The first model makes the guesses, not the improved one. {error}")
        return self.open_first()

    def keep(self, folder: Path) -> None:
        """Make the predictor that is there the improved one."""
        with trying_to(f"save the model to {self.folder}"), holding(self.folder):
            save_predictor(*read_predictor(folder, self._allow), self.folder)

    def remember(self, uses_improved: bool, comparison: Comparison | None) -> None:
        self.uses_improved, self.comparison, self.has_improved = uses_improved, comparison, True
        facts = {"uses_improved": uses_improved, "comparison": comparison, "origin": self._origin}
        Settings.of(self._table).model_copy(update=facts).save(self._table)
