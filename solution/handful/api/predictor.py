"""Names images after a few labelled examples."""

import os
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
from ..inputs.images import Picture, labelled, pictures, read_chunks
from ..model.model import MetaModel
from .support import Support, embed_support, save_predictor

MIN_FAMILIARITY = 0.1
_MOST_TOGETHER = 2000  # Judging queries together costs the square of their number, in memory.
_MOST_REMEMBERED = 1024  # A longer stream would only flush the cache.


@dataclass(frozen=True)
class Prediction:
    """For an unreadable image, `error` says why, `label` is None and the numbers are NaN."""

    image: str
    """Its path, or else its place among the images given."""
    label: Any
    confidence: float
    familiarity: float
    """About what share of the classes' own images would look less like them than this one."""
    probabilities: Floats = field(repr=False)
    """In the order of `classes_`."""
    top: tuple[tuple[Any, float], ...] = ()
    """The likeliest classes, with their probabilities."""
    nearest: tuple[str, ...] = ()
    """The most similar support images."""
    is_example: bool = False
    """Whether this very image is in the support set."""
    error: str | None = None


@dataclass
class _Group:
    """Images that are judged at once. Only the readable ones have keys and features."""

    names: list[str] = field(default_factory=list)
    errors: list[str | None] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)
    parts: list[Features] = field(default_factory=list)


class Predictor:
    """Made by `Model.fit` or `load_predictor`."""

    def __init__(self, model: MetaModel, support: Support, mode: Mode) -> None:
        self._model, self._support, self._classifier = (
            model,
            support,
            support.classifier(model, mode),
        )

    @property
    def classes_(self) -> NDArray[Any]:
        """Sorted."""
        return self._classifier.classes

    @property
    def mode(self) -> str:
        return self._classifier.mode

    def __repr__(self) -> str:
        return (
            f"<Predictor of {len(self.classes_)} classes from {len(self._support.labels)} images>"
        )

    def predict(
        self, images: Any, *, unknown: Any = None, min_familiarity: float = MIN_FAMILIARITY
    ) -> NDArray[Any]:
        """Each image's class: None if it is unreadable, `unknown` if given and none fits."""
        answers = self.explain(images, unknown=unknown, min_familiarity=min_familiarity)
        labels = [answer.label for answer in answers]
        plain = set(labels) <= set(self.classes_.tolist())
        return np.array(labels, dtype=self.classes_.dtype if plain else object)

    def predict_proba(self, images: Any) -> Floats:
        """A row for each image, in the order of `classes_`; NaN if it is unreadable."""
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
        """A record for each image, in order, as they are read."""
        if unknown is not None and unknown in self.classes_.tolist():
            raise HandfulError(f"A class is already named {unknown!r}, so it cannot mean unknown.")
        if unknown is not None or nearest:
            self._model.winner("independent")
        return self._explain(pictures(images), top, nearest, unknown, min_familiarity)

    def add(self, support: Any, labels: Iterable[Any] | None = None) -> Self:
        """Learn from more examples, of old classes or new. They come as for `Model.fit`."""
        grown = embed_support(self._model, *labelled(support, labels), self._support)
        self._support, self._classifier = (
            grown,
            grown.classifier(self._model, self._classifier.mode),
        )
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """A folder that needs neither the support images nor a network."""
        save_predictor(self._model, self._support, self._classifier.mode, path)

    def export(self, path: str | os.PathLike[str], *, fallback: bool = False) -> None:
        """One ONNX file, in `independent` mode. `fallback` accepts the next best candidate."""
        from .onnx_file import export_onnx

        export_onnx(self._classifier, self._support.side, Path(path), fallback)

    def _explain(
        self, images: Iterable[Picture], top: int, nearest: int, unknown: Any, least: float
    ) -> Iterator[Prediction]:
        classes, nothing = self.classes_.tolist(), np.full(len(self.classes_), np.nan)
        examples = set(self._support.keys)
        for group in self._groups(images):
            answers = zip(self._answer(group, nearest), group.keys, strict=True)
            for name, error in zip(group.names, group.errors, strict=True):
                if error is not None:
                    yield Prediction(name, None, np.nan, np.nan, nothing, error=error)
                    continue
                (row, familiarity, neighbours), key = next(answers)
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

    def _groups(self, images: Iterable[Picture]) -> Iterator[_Group]:
        winners, mode = self._model.winners, self._classifier.mode
        modes = {mode, "independent", "joint" if mode == "balanced" else mode}
        needed = {name for served, c in winners.items() if served in modes for name in c.members}
        group, seen = _Group(), 0
        for chunk in read_chunks(images, self._support.side):
            seen += len(chunk.names)
            if mode == "balanced" and seen > _MOST_TOGETHER:
                raise HandfulError(f"balanced mode takes up to {_MOST_TOGETHER} images. Use joint.")
            group.names += chunk.names
            group.errors += chunk.errors
            group.keys += chunk.keys
            if len(chunk.pixels):
                features = self._model.features(chunk.pixels, remember=seen <= _MOST_REMEMBERED)
                group.parts.append({name: features[name] for name in needed})
            if mode == "independent" or len(group.names) > _MOST_TOGETHER:
                yield group
                group = _Group()
        yield group

    def _answer(self, group: _Group, nearest: int) -> list[tuple[Floats, float, tuple[str, ...]]]:
        if not (count := len(group.keys)):
            return []
        features = {n: np.concatenate([part[n] for part in group.parts]) for n in group.parts[0]}
        classifier, queries = self._classifier, ImageSets.whole(features, count)
        familiarity: Floats = np.full(count, np.nan)
        neighbours: list[tuple[str, ...]] = [()] * count
        if "independent" in self._model.winners:
            familiarity = classifier.familiarity(queries)[0]
        if nearest:
            fitted, examples = classifier.fitted("independent"), self._support.features
            shares = zip(fitted.combiner.members, fitted.shares[:, 0], strict=True)
            with one_blas_thread():
                similarities = np.sum([s * features[n] @ examples[n].T for n, s in shares], axis=0)
            closest = np.argsort(-similarities, axis=1, kind="stable")[:, :nearest]
            neighbours = [tuple(self._support.names[place] for place in row) for row in closest]
        rows = classifier.probabilities(queries)[0]
        return list(zip(rows, familiarity.tolist(), neighbours, strict=True))
