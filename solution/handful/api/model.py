"""The public `Model`, the functions that load models and predictors, and `suggest`."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from handful.core.arrays import Floats
from handful.core.choices import LOOKS, PREDICTOR_MODES
from handful.core.settings import one_of
from handful.model.manifests import naming_damage
from handful.model.member import CLOSE_SIDE
from handful.model.model import MetaModel
from handful.model.storage import check_destination, save_model
from handful.sorting.boxes.marking import with_marks
from handful.sorting.boxes.reading import read_boxes
from handful.sorting.cluster.means import means_on
from handful.sorting.finding.fitting import fit_detector, lens_for
from handful.sorting.images.decoding import Page, PixelRange, decoding_from
from handful.sorting.images.items import items_of
from handful.sorting.images.labels import labelled
from handful.sorting.pile.suggestions import Suggestion, suggestions
from handful.sorting.predictor.answerer import Answerer
from handful.sorting.predictor.loading import AnyPath, open_model, with_precision
from handful.sorting.predictor.looking import fitted
from handful.sorting.predictor.naming import Classes, descriptions_of, with_names
from handful.sorting.predictor.storage import MANIFEST, read_predictor, revision_of
from handful.sorting.predictor.support import Support
from handful.sorting.reports.leaderboard import format_leaderboard
from .finder import Finder
from .predictor import Predictor


class Model:
    """A way of comparing images, which `fit` turns into a `Predictor` of particular classes.

    `load` and `MetaLearner.meta_fit` make one.
    """

    def __init__(self, model: MetaModel) -> None:
        self._model = model

    def fit(
        self,
        support: Any = (),
        labels: Iterable[Any] | None = None,
        *,
        classes: Classes | None = None,
        boxes: Any = None,
        mode: str = "auto",
        look: str = "auto",
        pixel_range: PixelRange | None = None,
        page: Page | None = None,
    ) -> Predictor:
        """Learn classes from a few examples of each, and return their `Predictor`.

        Given one class, such as good parts, it flags whatever is unlike that.

        Args:
            support: A dataset's path, a mapping from class to images, (image, label) pairs, or
                images with `labels` beside them, in any form that `Predictor.predict` takes.
            labels: A name or a number for each image, if `support` holds only images.
            classes: Names for an image-text encoder to read, or a mapping from class to
                description. With them, a class needs no example. It needs the `names` extra.
            boxes: Where some examples' classes show: the path of a file of boxes, or a mapping
                from an example's path to its `Box`es. They bring a close look.
            mode: "independent" judges each image alone. "joint" first lets the images of each call
                teach it, as `Predictor.teach` does. "auto" does so unless that does harm.
                "balanced" judges them together, and assumes that every class has as many.
            look: "close" sees images in their own shape and at more pixels, and finds small things
                in them. "whole" squeezes each to a square, which is several times as fast. "auto"
                lets the examples decide.
            pixel_range: The values that become black and white in images of more than 8 bits.
                None chooses them from the examples.
            page: Of a TIFF stack, the page to read, from 1, or "max" for its brightest values.

        Raises:
            HandfulError: A class has no readable image, the labels do not match the images,
                or the model does not serve the mode.
        """
        checked = one_of(mode, PREDICTOR_MODES, "mode")
        self._model.winner("independent" if checked == "auto" else checked)
        decoding = decoding_from(pixel_range, page)
        model, names = self._model, None
        how = one_of(look, LOOKS, "look")
        images, given = labelled(
            support, labels, max(model.largest_view, CLOSE_SIDE * (how != "whole"))
        )
        images = with_marks(images, boxes, decoding, how)
        if classes is not None:
            model, names = with_names(model, descriptions_of(classes, given))
        start = Support.none(None if images else model, images, decoding)
        found = fitted(model, replace(start, class_names=names), images, given, how)
        return Predictor(Answerer(*found, checked))

    def fit_finder(
        self, boxes: Any, *, pixel_range: PixelRange | None = None, page: Page | None = None
    ) -> Finder:
        """Learn from a few frames in which everything of interest is marked, and return a `Finder`.

        Args:
            boxes: The path of a file of boxes, or a mapping from each frame's path to its `Box`es.
            pixel_range, page: As for `fit`.

        Raises:
            HandfulError: A box or a marked frame is faulty, or nothing is marked.
        """
        decoding = decoding_from(pixel_range, page)
        frames = read_boxes(boxes, (), decoding)
        return Finder(fit_detector(lens_for(self._model, frames, decoding), frames).detector)

    def embed(
        self,
        images: Any,
        *,
        pixel_range: PixelRange | None = None,
        page: Page | None = None,
        backend: str = "local",
        address: str | None = None,
    ) -> tuple[list[str], Floats]:
        """Return the readable images' paths, and their features [images, dimensions].

        A row has length 1, so the product of two is their cosine similarity.

        Args:
            images, backend, address: As for `Predictor.predict`, whose errors it raises too.
            pixel_range, page: As for `fit`.
        """
        pile = list(items_of(images, self._model.largest_view))
        with means_on(backend, address) as means:
            answerer = Answerer.of_pile(self._model, pile, decoding_from(pixel_range, page))
            return answerer.vectors(pile, means)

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
        allow: The `module:Class` learners, heads and stackers that the model may import.
            Importing runs their code.

    Raises:
        HandfulError: The folder is no model or is damaged, the weights cannot be downloaded, or
            the model needs a class that is not allowed.
    """
    return Model(open_model(path, encoder, precision, _kinds(allow)))


def load_predictor(
    path: AnyPath,
    *,
    mode: str | None = None,
    precision: str | None = None,
    allow: Collection[str] = (),
    pixel_range: PixelRange | None = None,
    page: Page | None = None,
) -> Predictor:
    """Return the `Predictor` that `Predictor.save` wrote to the folder `path`.

    Args:
        mode, pixel_range, page: As for `Model.fit`. None keeps the saved one.
        precision, allow: As for `load`.

    Raises:
        HandfulError: The folder is no predictor or is damaged, or a class is not allowed.
    """
    folder = Path(path)
    revision = revision_of(folder)
    model, support, saved_mode = read_predictor(folder, _kinds(allow))
    support = replace(support, decoding=decoding_from(pixel_range, page, support.decoding))
    with naming_damage(folder / MANIFEST):
        checked = one_of(mode or saved_mode, PREDICTOR_MODES, "mode")
        if checked not in ("auto", "independent"):
            model.winner(checked)
        predictor = Predictor(Answerer(with_precision(model, precision), support, checked))
        # Most of a manifest is first used to answer, so an edit would otherwise show only then.
        stripes = np.arange(support.side**2, dtype=np.uint8).reshape(support.side, support.side)
        chunk = next(predictor._answerer.embed(items_of(stripes)))
        if not np.isfinite(predictor._answerer.answer(chunk.features).probabilities).all():
            raise ValueError("its answers are not numbers")
    predictor._revisions[folder.resolve()] = revision
    return predictor


def suggest(
    images: Any,
    count: int = 20,
    *,
    seed: int = 0,
    skip: Any = (),
    model: Model | AnyPath | None = None,
    pixel_range: PixelRange | None = None,
    page: Page | None = None,
) -> list[Suggestion]:
    """Return typical images that cover a pile, to label first. Later, ask `Predictor.suggest`.

    Args:
        images, count, seed, skip: As for `Predictor.suggest`, whose errors it raises too.
        model: A meta-trained `Model` or its folder. None uses pretrained weights as they come.
        pixel_range, page: As for `Model.fit`.
    """
    pile, opened = list(items_of(images)), model if isinstance(model, Model) else load(model)
    answerer = Answerer.of_pile(opened._model, pile, decoding_from(pixel_range, page))
    return suggestions(answerer, pile, list(items_of(skip)), count, seed)


def _kinds(allow: Collection[str]) -> list[str]:
    return [allow] if isinstance(allow, str) else list(allow)
