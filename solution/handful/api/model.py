"""The Python interface: `MetaLearner`, `Model`, `load` and `load_predictor`."""

import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, Self

from ..core.choices import MODES, Mode
from ..core.errors import HandfulError
from ..core.settings import nearest
from ..inputs.images import as_handful_error, labelled
from ..model.model import MetaModel
from ..model.storage import check_destination, save_model
from ..reports.leaderboard import format_leaderboard
from .loading import open_model, with_precision
from .meta_learner import Options, fit
from .predictor import Predictor
from .support import embed_support, read_predictor

AnyPath = str | os.PathLike[str]


class Model:
    """Knows how to compare images, and no classes yet. Made by `load` or `MetaLearner.meta_fit`."""

    def __init__(self, model: MetaModel) -> None:
        self._model = model

    def fit(
        self, support: Any, labels: Iterable[Any] | None = None, *, mode: str = "independent"
    ) -> Predictor:
        """`support` is a dataset's path, a mapping from class to images, pairs, or images."""
        checked = _mode(mode)
        self._model.winner(checked)
        return Predictor(
            self._model, embed_support(self._model, *labelled(support, labels)), checked
        )

    def save(self, path: AnyPath) -> None:
        check_destination(Path(path))
        save_model(self._model, Path(path))

    def leaderboard(self, mode: str | None = None) -> str:
        """The candidates as a table, and why the winner won."""
        return format_leaderboard(self._model.history, mode)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # It never changes, and scikit-learn copies every parameter.


class MetaLearner(Options):
    """The options are those of `handful fit`."""

    def meta_fit(
        self, data: AnyPath | Sequence[AnyPath], *, out: AnyPath | None = None, resume: bool = False
    ) -> Model:
        """With `out`, the model is saved there within the time limit, and the run can resume."""
        if resume and out is None:
            raise HandfulError("resume needs out, the folder of the unfinished run.")
        paths = [data] if isinstance(data, str | os.PathLike) else list(data)
        if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
            raise HandfulError("meta_fit takes the path of a dataset, or a list of them.")
        with as_handful_error():
            return Model(fit(self, list(map(Path, paths)), Path(out) if out else None, resume)[0])


def load(
    path: AnyPath | None = None,
    *,
    encoder: AnyPath | None = None,
    precision: str | None = None,
    allow: Collection[str] = (),
) -> Model:
    """A saved model or, with no path, a pretrained encoder as it comes.

    `allow` lists the `module:Class` learners that the model may import.
    """
    folder, name = None if path is None else Path(path), None if encoder is None else str(encoder)
    return Model(open_model(folder, name, precision, _kinds(allow)))


def load_predictor(
    path: AnyPath,
    *,
    mode: str | None = None,
    precision: str | None = None,
    allow: Collection[str] = (),
) -> Predictor:
    model, support, saved_mode = read_predictor(Path(path), _kinds(allow))
    return Predictor(with_precision(model, precision), support, _mode(mode or saved_mode))


def _kinds(allow: Collection[str]) -> list[str]:
    return [allow] if isinstance(allow, str) else list(allow)


def _mode(mode: str) -> Mode:
    for known in MODES:
        if known == mode:
            return known
    raise HandfulError(f"There is no mode {mode!r}. {nearest(mode, MODES)}")
