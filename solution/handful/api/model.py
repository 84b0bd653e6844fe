"""The public `Model`, and the functions that load models and predictors."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, Self

from ..core.choices import MODES
from ..core.settings import one_of
from ..inputs.images import labelled
from ..model.model import MetaModel
from ..model.storage import check_destination, save_model
from ..reports.leaderboard import format_leaderboard
from .loading import AnyPath, open_model, with_precision
from .predictor import Predictor
from .support import embed_support, read_predictor


class Model:
    """A way of comparing images, which `fit` turns into a `Predictor` of particular classes.

    `load` and `MetaLearner.meta_fit` make one.
    """

    def __init__(self, model: MetaModel) -> None:
        self._model = model

    def fit(
        self, support: Any, labels: Iterable[Any] | None = None, *, mode: str = "independent"
    ) -> Predictor:
        """Learn classes from a few examples of each, and return their `Predictor`.

        Args:
            support: A dataset's path, a mapping from class to images, (image, label) pairs, or
                images with `labels` beside them, in any form that `Predictor.predict` takes.
            labels: A name or a number for each image, if `support` holds only images.
            mode: "independent" judges each image alone. "joint" judges the images of a call
                together, and "balanced" also assumes that every class has as many.

        Raises:
            HandfulError: There are under two classes, a class has no readable image, the labels do
                not match the images, or the model does not serve the mode.
        """
        checked = one_of(mode, MODES, "mode")
        self._model.winner(checked)
        examples = embed_support(self._model, *labelled(support, labels))
        return Predictor(self._model, examples, checked)

    def save(self, path: AnyPath) -> None:
        """Write the model to the folder `path`, for `load`.

        Raises:
            HandfulError: The folder holds something other than a model, or cannot be written.
        """
        check_destination(Path(path))
        save_model(self._model, Path(path))

    def leaderboard(self, mode: str | None = None) -> str:
        """Return the candidates of a query `mode` as a table, with why the winner won.

        Raises:
            HandfulError: The model was never trained, or does not serve the mode.
        """
        return format_leaderboard(self._model.history, mode)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # It never changes, and scikit-learn copies every parameter.


def load(
    path: AnyPath | None = None,
    *,
    encoder: AnyPath | None = None,
    precision: str | None = None,
    allow: Collection[str] = (),
) -> Model:
    """Return a saved `Model` or, with no path, one that uses pretrained weights as they come.

    Args:
        path: The folder that `handful fit` or `Model.save` wrote.
        encoder: Instead of a path: a timm or transformers model's name, or its folder.
        precision: "auto", "fp32", "bf16" or "int8". None keeps the model's own.
        allow: The `module:Class` learners that the model may import. Importing runs their code.

    Raises:
        HandfulError: The folder is no model or is damaged, the weights cannot be downloaded, or
            the model needs a learner that is not allowed.
    """
    return Model(open_model(path, encoder, precision, _kinds(allow)))


def load_predictor(
    path: AnyPath,
    *,
    mode: str | None = None,
    precision: str | None = None,
    allow: Collection[str] = (),
) -> Predictor:
    """Return the `Predictor` that `Predictor.save` wrote to the folder `path`.

    Args:
        mode: A query mode, as for `Model.fit`. None keeps the saved one.
        precision, allow: As for `load`.

    Raises:
        HandfulError: The folder is no predictor or is damaged, or a learner is not allowed.
    """
    model, support, saved_mode = read_predictor(Path(path), _kinds(allow))
    return Predictor(
        with_precision(model, precision), support, one_of(mode or saved_mode, MODES, "mode")
    )


def _kinds(allow: Collection[str]) -> list[str]:
    return [allow] if isinstance(allow, str) else list(allow)
