"""The public `Predictor`, and the `Prediction` that it gives for each image."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats
from ..core.blas import one_blas_thread
from ..core.choices import Mode
from ..core.errors import HandfulError
from ..ensemble.image_sets import Features, ImageSets
from ..inputs.images import Decoded, Picture, decoded_as, labelled, pictures, read_chunks
from ..model.estimate import Estimate
from ..model.model import MetaModel
from .loading import AnyPath
from .locks import locked
from .predictor_folder import check_predictor_folder, revision_of, save_predictor
from .support import Support, embed_support

MIN_FAMILIARITY = 0.1
_MOST_TOGETHER = 2000  # Judging queries together costs the square of their number, in memory.
_MOST_REMEMBERED = 1024  # A longer stream would only flush the cache.


@dataclass(frozen=True)
class Prediction:
    """The answer for one image.

    Attributes:
        image: Its path, or else its place among the images given.
        label: The likeliest class, or the `unknown` label if one was given and no class fits.
        confidence: The likeliest class's probability.
        familiarity: About what share of the classes' own images would look less like them.
        probabilities: One for each class, in the order of `Predictor.classes_`.
        top: The likeliest classes, as (class, probability) pairs.
        nearest: The names of the most similar examples.
        is_example: Whether this very image is in the support set.
        error: Why the image is unreadable, if it is. The label is then None, and numbers are NaN.
    """

    image: str
    label: Any
    confidence: float
    familiarity: float
    probabilities: Floats = field(repr=False)
    top: tuple[tuple[Any, float], ...] = ()
    nearest: tuple[str, ...] = ()
    is_example: bool = False
    error: str | None = None


class Predictor:
    """Labels images with the classes that it learnt from a few examples.

    `Model.fit`, `tune` and `load_predictor` make one. Threads may share it.
    """

    def __init__(self, model: MetaModel, support: Support, mode: Mode) -> None:
        self._model, self._support = model, support
        self._classifier = support.classifier(model, mode)
        self._revisions: dict[Path, str | None] = {}
        """Of the folder that it was loaded from, as this predictor last saw it."""
        model.remember(support.pile, list(map(bytes.fromhex, support.pile_keys)))

    @property
    def classes_(self) -> NDArray[Any]:
        """The classes, sorted."""
        return self._classifier.classes

    @property
    def mode(self) -> Mode:
        """The query mode: see `Model.fit`."""
        return self._classifier.mode

    @property
    def pixel_ranges(self) -> list[tuple[float, float]]:
        """The values that become black and white in images of more than 8 bits.

        There is one pair for all channels or one for each, and none if no example was that deep.
        """
        return list(self._support.decoding.ranges)

    def __repr__(self) -> str:
        return (
            f"<Predictor of {len(self.classes_)} classes from {len(self._support.labels)} images>"
        )

    def predict(
        self, images: Any, *, unknown: Any = None, min_familiarity: float = MIN_FAMILIARITY
    ) -> NDArray[Any]:
        """Return an array with each image's class, or None where an image is unreadable.

        Args:
            images: One or many of: paths of files, folders or zips; Pillow images; NumPy arrays or
                torch tensors of pixels, 0 to 255 or 0 to 1; or a torch dataset.
            unknown: The label for images that fit no class. With None, every image gets a class.
            min_familiarity: About what share of the classes' own images may be called `unknown`.

        Raises:
            HandfulError: A path does not exist, an array is no image, or `unknown` names a class.
        """
        answers = self.explain(images, unknown=unknown, min_familiarity=min_familiarity)
        labels = [answer.label for answer in answers]
        plain = set(labels) <= set(self.classes_.tolist())
        return np.array(labels, dtype=self.classes_.dtype if plain else object)

    def predict_proba(self, images: Any) -> Floats:
        """Return probabilities [images, classes], in the order of `classes_`.

        An unreadable image's row is NaN. `images` and the errors are as for `predict`.
        """
        rows = [answer.probabilities for answer in self.explain(images)]
        return np.array(rows).reshape(-1, len(self.classes_))

    def explain(
        self,
        images: Any,
        *,
        top: int = 0,
        nearest: int = 0,
        unknown: Any = None,
        min_familiarity: float = MIN_FAMILIARITY,
    ) -> Iterator[Prediction]:
        """Yield a `Prediction` for each image, in order, as the images are read.

        Args:
            top: How many of the likeliest classes to list.
            nearest: How many of the most similar examples to list.
            images, unknown, min_familiarity: As for `predict`, whose errors it raises too.
        """
        if unknown is not None and unknown in self.classes_.tolist():
            raise HandfulError(f"A class is already named {unknown!r}, so it cannot mean unknown.")
        if unknown is not None or nearest:
            self._model.winner("independent")
        decoded = decoded_as(self._support.decoding, pictures(images))
        return self._explain(decoded, top, nearest, unknown, min_familiarity)

    def estimate(self) -> Estimate:
        """Return the `Estimate` of this predictor's accuracy on new images, each judged alone.

        It cross-validates the examples, and needs no other images.

        Raises:
            HandfulError: The model does not serve `independent` mode.
        """
        return self._support.estimate(self._classifier)

    def add(self, support: Any, labels: Iterable[Any] | None = None) -> Self:
        """Learn from more examples, of old classes or new, and return this predictor.

        An image that is already an example takes its new label. The arguments and errors are those
        of `Model.fit`.
        """
        grown = embed_support(self._model, *labelled(support, labels), self._support)
        self._support, self._classifier = grown, grown.classifier(self._model, self.mode)
        return self

    def save(self, path: AnyPath) -> None:
        """Write the predictor to the folder `path`. It loads without the examples or a network.

        Raises:
            HandfulError: The folder holds something other than a predictor or cannot be written, or
                it is where this one was loaded from, and another has been saved there since.
        """
        check_predictor_folder(folder := Path(path))
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder):
            now = revision_of(folder)
            if now and self._revisions.get(folder.resolve(), now) != now:
                raise HandfulError(
                    f"{folder} has changed since this predictor was loaded, and saving would undo "
                    "that. Load it again and add your examples, or save to another folder."
                )
            save_predictor(self._model, self._support, self.mode, folder)
            if folder.resolve() in self._revisions:
                self._revisions[folder.resolve()] = revision_of(folder)

    def export(self, path: AnyPath, *, fallback: bool = False) -> None:
        """Write one ONNX file, from pixels to probabilities in `independent` mode.

        Args:
            path: The file. An earlier export there is replaced.
            fallback: If the winner cannot be exported, export the best candidate that can.

        Raises:
            HandfulError: The `onnx` extra is missing, the model cannot be exported, or `path` holds
                another file.
        """
        from .onnx_file import export_onnx

        export_onnx(self._classifier, self._support, Path(path), fallback)

    def _explain(
        self, images: Iterable[Picture], top: int, nearest: int, unknown: Any, least: float
    ) -> Iterator[Prediction]:
        classes, nothing = self.classes_.tolist(), np.full(len(self.classes_), np.nan)
        examples = set(self._support.keys)
        for group, parts in self._groups(images):
            answers = self._answer(parts, nearest)
            for name, error, key in group:
                if error is not None:
                    yield Prediction(name, None, np.nan, np.nan, nothing, error=error)
                    continue
                row, familiarity, neighbours = next(answers)
                ranked = np.argsort(-row, kind="stable")
                rejected = unknown is not None and familiarity < least
                yield Prediction(
                    image=name,
                    label=unknown if rejected else classes[ranked[0]],
                    confidence=float(row.max()),
                    familiarity=familiarity,
                    probabilities=row,
                    top=tuple((classes[c], float(row[c])) for c in ranked[:top]),
                    nearest=neighbours,
                    is_example=key in examples,
                )

    def _groups(self, images: Iterable[Picture]) -> Iterator[tuple[list[Decoded], list[Features]]]:
        """The images that are judged at once, with the readable ones' features."""
        winners, mode = self._model.winners, self.mode
        modes = {mode, "independent", "joint" if mode == "balanced" else mode}
        needed = {name for served, c in winners.items() if served in modes for name in c.members}
        group, parts, seen = list[Decoded](), list[Features](), 0
        for chunk, pixels in read_chunks(images, self._support.side):
            seen += len(chunk)
            if mode == "balanced" and seen > _MOST_TOGETHER:
                raise HandfulError(f"balanced mode takes up to {_MOST_TOGETHER} images. Use joint.")
            group += chunk
            if len(pixels):
                features = self._model.features(pixels, remember=seen <= _MOST_REMEMBERED)
                parts.append({name: features[name] for name in needed})
            if mode == "independent" or len(group) > _MOST_TOGETHER:
                yield group, parts
                group, parts = [], []
        yield group, parts

    def _answer(
        self, parts: list[Features], nearest: int
    ) -> Iterator[tuple[Floats, float, tuple[str, ...]]]:
        """Each image's probabilities, familiarity and nearest examples."""
        features = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        count = len(next(iter(features.values())))
        classifier, queries = self._classifier, ImageSets.whole(features, count)
        familiarity: Floats = np.full(count, np.nan)
        neighbours: list[tuple[str, ...]] = [()] * count
        if "independent" in self._model.winners:
            familiarity = classifier.familiarity(queries)[0]
        if nearest:
            fitted, examples = classifier.fitted("independent"), self._support.features
            with one_blas_thread():
                weighed = {
                    n: features[n] * fitted.column_shares(n) for n in fitted.combiner.members
                }
                similarities = np.sum([weighed[n] @ examples[n].T for n in weighed], axis=0)
            closest = np.argsort(-similarities, axis=1, kind="stable")[:, :nearest]
            neighbours = [tuple(self._support.names[place] for place in row) for row in closest]
        rows = classifier.probabilities(queries)[0]
        yield from zip(rows, familiarity.tolist(), neighbours, strict=True)
