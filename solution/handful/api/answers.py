"""A model fitted to a predictor's examples and names, and the `Prediction` that it gives."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Floats
from ..core.blas import one_blas_thread
from ..core.choices import Mode
from ..core.errors import HandfulError
from ..ensemble.image_sets import Features, ImageSets
from ..inputs.images import Decoded, Picture, decoded_as
from ..model.class_names import MEMBER, FittedNames
from ..model.classifier import Classifier
from ..model.model import MetaModel
from ..pile.embedding import Embedded, embed
from .support import Support

MIN_FAMILIARITY = 0.1
_MOST_TOGETHER = 2000  # Judging queries together costs the square of their number, in memory.
_SLICE = 64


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


class Question(NamedTuple):
    """What is asked about each image, as `Predictor.explain` takes it."""

    top: int = 0
    nearest: int = 0
    unknown: Any = None
    min_familiarity: float = MIN_FAMILIARITY


class Group(NamedTuple):
    """Images that are judged at once, with the readable ones' features."""

    images: list[Decoded]
    features: Features


class Answerer:
    """One state of a predictor. It never changes, so a stream of answers outlasts an edit."""

    def __init__(self, model: MetaModel, support: Support, mode: Mode) -> None:
        self.model, self.support, self.mode = model, support, mode
        self.classes = np.array(sorted(support.classes))
        self._classifier = support.classifier(model, mode) if self.has_examples else None
        self.names = support.class_names and FittedNames(
            support.class_names,
            self.classes.tolist(),
            support.features[MEMBER],
            self.classes.searchsorted(np.array(support.labels, self.classes.dtype)),
        )
        self.label_of = dict(zip(support.keys, support.labels, strict=True))
        """Each example's class, by its key."""

    @property
    def has_examples(self) -> bool:
        return len(set(self.support.labels)) > 1

    @property
    def together(self) -> Mode:
        """The mode in which a pile's images are judged together, if the model has one."""
        if self.mode == "independent" and "joint" in self.model.winners:
            return "joint"
        return self.mode

    @property
    def classifier(self) -> Classifier:
        if self._classifier is None:
            raise HandfulError("That needs examples of two classes or more, and not only names.")
        return self._classifier

    def check(self, question: Question) -> None:
        if question.unknown is not None and question.unknown in self.classes.tolist():
            name = question.unknown
            raise HandfulError(f"A class is already named {name!r}, so it cannot mean unknown.")
        if question.unknown is not None or question.nearest:
            self.classifier.model.winner("independent")

    def embed(self, images: Iterable[Picture], mode: Mode) -> Iterator[Embedded]:
        """The features that answers in `mode` need."""
        modes = {mode, "independent", "joint" if mode == "balanced" else mode}
        winners = [c for m, c in self.model.winners.items() if m in modes and self.has_examples]
        members = {name for winner in winners for name in winner.members}
        if self.names and (self.names.weight or len(set(self.support.labels)) < len(self.classes)):
            members.add(MEMBER)
        decoded = decoded_as(self.support.decoding, images)
        return embed(self.model, sorted(members), decoded, self.support.side)

    def groups(self, images: Iterable[Picture], together: bool = False) -> Iterator[Group]:
        """With `together`, they are as large as `joint` mode's in any mode."""
        mode = self.mode
        group, parts, seen = list[Decoded](), list[Features](), 0
        for chunk in self.embed(images, self.together if together else mode):
            seen += len(chunk.images)
            if mode == "balanced" and seen > _MOST_TOGETHER:
                raise HandfulError(f"balanced mode takes up to {_MOST_TOGETHER} images. Use joint.")
            group += chunk.images
            parts += [chunk.features] if chunk.features else []
            if (mode == "independent" and not together) or len(group) > _MOST_TOGETHER:
                yield Group(group, _joined(parts))
                group, parts = [], []
        if group:
            yield Group(group, _joined(parts))

    def predictions(self, group: Group, question: Question) -> Iterator[Prediction]:
        classes, features = self.classes.tolist(), group.features
        answers: Iterator[tuple[Floats, float, tuple[str, ...]]] = iter(())
        if features:
            familiarity = self.familiarity(features).tolist()
            nearest = self._nearest(features, question.nearest)
            answers = zip(
                self.probabilities(features, self.mode), familiarity, nearest, strict=True
            )
        for name, error, key in group.images:
            if error is not None:
                nothing = np.full(len(classes), np.nan)
                yield Prediction(name, None, np.nan, np.nan, nothing, error=error)
                continue
            row, familiar, neighbours = next(answers)
            ranked = np.argsort(-row, kind="stable")
            rejected = question.unknown is not None and familiar < question.min_familiarity
            yield Prediction(
                image=name,
                label=question.unknown if rejected else classes[ranked[0]],
                confidence=float(row.max()),
                familiarity=familiar,
                probabilities=row,
                top=tuple((classes[c], float(row[c])) for c in ranked[: question.top]),
                nearest=neighbours,
                is_example=key in self.label_of,
            )

    def probabilities(self, features: Features, mode: Mode) -> Floats:
        """[images, classes]."""
        if (classifier := self._classifier) is None:
            return self.with_names(features, None)
        sets = _slices(features) if mode == "independent" else [queries_of(features)]
        rows = np.concatenate([classifier.probabilities(own, mode)[0] for own in sets])
        return self.with_names(features, rows)

    def with_names(self, features: Features, from_examples: Floats | None) -> Floats:
        if self.names and MEMBER in features:
            return self.names.probabilities(features[MEMBER], from_examples)
        assert from_examples is not None
        return from_examples

    def familiarity(self, features: Features) -> Floats:
        """NaN where it cannot be told."""
        if self._classifier and "independent" in self.model.winners:
            return np.concatenate(
                [self._classifier.familiarity(own)[0] for own in _slices(features)]
            )
        return np.full(queries_of(features).rows.size, np.nan)

    def column_shares(self) -> Features:
        """How much each column of the members' features counts in comparing two images."""
        if self._classifier is None:
            return {MEMBER: np.ones(self.support.features[MEMBER].shape[1])}
        fitted = self._classifier.fitted("independent")
        return {name: fitted.column_shares(name) for name in fitted.combiner.members}

    @one_blas_thread()
    def _nearest(self, features: Features, count: int) -> list[tuple[str, ...]]:
        if not count:
            return [()] * queries_of(features).rows.size
        examples, shares = self.support.features, self.column_shares()
        similarities = np.sum([features[n] * shares[n] @ examples[n].T for n in shares], axis=0)
        closest = np.argsort(-similarities, axis=1, kind="stable")[:, :count]
        return [tuple(self.support.names[place] for place in row) for row in closest]


def queries_of(features: Features) -> ImageSets:
    return ImageSets.whole(features, len(next(iter(features.values()))))


def _slices(features: Features) -> Iterable[ImageSets]:
    """For images that are judged alone: a set costs the square of its size whatever the mode."""
    whole = queries_of(features)
    return (
        whole.at(rows) for rows in np.hsplit(whole.rows, range(_SLICE, whole.rows.size, _SLICE))
    )


def _joined(parts: list[Features]) -> Features:
    return {n: np.concatenate([part[n] for part in parts]) for n in parts[0]} if parts else {}
