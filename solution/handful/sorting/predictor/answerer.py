"""The fitted classifier behind `predict`, the page and every export."""

import copy
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from handful.core.arrays import Floats, Integers, unit_rows
from handful.core.choices import Mode, PredictorMode
from handful.core.deadline import Deadline
from handful.core.errors import HandfulError
from handful.core.threads import one_blas_thread
from handful.methods.ensemble.image_sets import Features, ImageSets, side_by_side, stacked
from handful.model.class_names import MEMBER, FittedNames
from handful.model.classifier import Classifier
from handful.model.estimate import Estimate, estimate
from handful.model.looks import PATCHES
from handful.model.model import MetaModel
from handful.model.novelty import caught, shown
from handful.sorting.cluster.means import HERE, Means
from handful.sorting.features.embedding import Embedded, Known, Sample, embed
from handful.sorting.images.items import Item, decoded_as
from handful.sorting.images.labels import NO_CLASS, has_no_class
from handful.sorting.images.reading import Seen
from handful_data.images.rasters import Decoding
from handful_data.images.reading import spread_of
from handful_data.tables.label_table import UNKNOWN
from .answers import MIN_FAMILIARITY, Answers, Prediction, Question
from .close_look import check_false_alarms
from .support import Support
from .teaching import MOST_FITTED, has_misled, identified, in_order, is_enough, sample_of

_MOST_BALANCED = 2000  # Judging queries together costs the square of their number, in memory.


class Answerer:
    """One state of a predictor. It never changes, so a stream of answers outlasts an edit.

    It answers each image by itself, except in `balanced` mode. In `auto` and `joint` mode it is yet
    to learn from the images that it is asked about: see `for_pile`.
    """

    def __init__(
        self, model: MetaModel, support: Support, mode: PredictorMode = "independent"
    ) -> None:
        self.model, self.support, self.mode = model, support, mode
        self._known: Known | None = support.pile
        self._untaught: Answerer | None = None
        self.classes = np.array(sorted(support.classes))
        self.novelty = None if support.normal is None else support.novelty()
        has_classes = len(set(support.labels)) > 1
        self.has_examples = has_classes or self.novelty is not None
        self.has_no_class = has_no_class(support.labels)
        """Whether some examples show what is of none of the classes, which is called `unknown`."""
        self.names = support.class_names and FittedNames(
            support.class_names,
            self.classes.tolist(),
            support.features[MEMBER],
            self.classes.searchsorted(np.array(support.labels, self.classes.dtype)),
        )
        self.label_of = dict(support.label_of)
        self._classifier = support.classifier(model) if has_classes else None

    @classmethod
    def of_pile(cls, model: MetaModel, pile: Sequence[Item], decoding: Decoding) -> "Answerer":
        """With no classes yet. It can only compare images, which it reads as suits this pile."""
        return cls(model, Support.none(model, spread_of(pile), decoding))

    @property
    def classifier(self) -> Classifier:
        if self._classifier is None:
            raise HandfulError("That needs examples of two classes or more, and not only names.")
        return self._classifier

    def check(self, question: Question) -> None:
        name = question.unknown
        if name in self.classes.tolist() and not (self.has_no_class and name == NO_CLASS):
            raise HandfulError(f"A class is already named {name!r}, so it cannot mean unknown.")
        if (name is not None or question.nearest) and not self.novelty:
            _ = self.classifier

    def asked(self, question: Question) -> tuple["Answerer", Question]:
        """Once it is checked. Beside a normal class, `min_familiarity` is the false-alarm rate."""
        close, rate, answerer = self.support.close, question.min_familiarity, self
        if close and self.novelty:
            rate = close.false_alarms if rate is None else rate
            check_false_alarms(rate, list(self.label_of.values()), self.support.normal)
            if question.unknown is None:
                question = question._replace(unknown=UNKNOWN)
            answerer = copy.copy(self)
            answerer.support = replace(self.support, close=replace(close, false_alarms=rate))
        self.check(question)
        return answerer, question._replace(
            min_familiarity=MIN_FAMILIARITY if rate is None else rate
        )

    @property
    def room(self) -> int:
        """How many of a pile's images can teach it."""
        return MOST_FITTED - len(self.support.rows_in_use) if self._can_be_taught else 0

    def sample(
        self, items: Iterable[Item], most: int, means: Means = HERE, end: Deadline | None = None
    ) -> Sample:
        """The first so many that are readable and no examples, or fewer if the `end` comes."""
        images, parts, thumbnails = list[Seen](), list[Features](), [self.support.thumbnails[:0]]
        waiting, members = iter(items), self.members | set(self.model.taught.members)
        is_late = False
        while len(images) < most and not is_late and (first := next(waiting, None)):
            batch = itertools.chain([first], itertools.islice(waiting, most - len(images) - 1))
            for chunk in self._embed(batch, members, means, warn=False):
                means.progress.count([image.name for image in chunk.images], early=True)
                new = [not image.key_in(self.label_of) for image in chunk.readable]
                images += itertools.compress(chunk.readable, new)
                parts += [{name: own[new] for name, own in chunk.features.items()}] * any(new)
                thumbnails.append(chunk.thumbnails[new])
                if is_late := bool(end and end.passed):
                    break
        keys = [image.digest for image in images]
        return Sample(keys, stacked(parts), images, np.concatenate(thumbnails))

    def knowing(self, sample: Sample) -> "Answerer":
        """The same, but it will not read these images again."""
        other = copy.copy(self)
        other._known, other._untaught = sample, None
        return other

    def taught_by(self, pile: Iterable[Item], means: Means = HERE, least: int = 0) -> "Answerer":
        """Fitted again, with a sample of this pile in place of any other, if it is enough.

        It must also have at `least` so many images.
        """
        room, shown = self.room, means.progress.shown
        items = in_order(identified(pile, shown), self.label_of, room) if room > 0 else []
        if len(items) < least or not is_enough(min(room, len(items)), len(self.classes)):
            return self
        read = self.sample(items, room, means)
        sample = sample_of(self.support, read.keys, read.features, read.thumbnails)
        taught = Answerer(self.model, self.support.with_pile(sample or self.support.pile))
        return taught.knowing(read)

    def for_pile(self, pile: Iterable[Item], means: Means = HERE) -> "Answerer":
        """The one that answers this pile."""
        if self.mode == "joint":
            return self.taught_by(pile, means)
        if self.mode != "auto":
            return self
        taught = self.taught_by(pile, means, len(old.keys) if (old := self.support.pile) else 0)
        return self if taught is self else taught.unless_misled()

    def unless_misled(self) -> "Answerer":
        """Itself or, if its pile has clearly done harm, the one that has only the examples."""
        alone = self.untaught()
        return alone if alone is self or has_misled(self.classifier, alone.classifier) else self

    def untaught(self) -> "Answerer":
        """With only its examples to learn from."""
        if self.support.pile is None and self.mode != "balanced":
            return self
        if self._untaught is None:
            self._untaught = Answerer(self.model, self.support.with_pile(None))
            self._untaught._known = self._known
        return self._untaught

    def embed(self, items: Iterable[Item], means: Means = HERE) -> Iterator[Embedded]:
        """The features that it needs: in `balanced` mode, all in one chunk."""
        held: list[Embedded] = []
        for chunk in self._embed(items, self.members, means):
            means.progress.count([image.name for image in chunk.images])
            if self.mode != "balanced":
                yield chunk
                continue
            held.append(chunk)
            if sum(len(own.images) for own in held) > _MOST_BALANCED:
                raise HandfulError(f"balanced mode takes up to {_MOST_BALANCED} images. Use joint.")
        if held:
            images, features, thumbnails, *_ = zip(*held, strict=True)
            whole = stacked(features), np.concatenate(thumbnails)
            yield Embedded([image for own in images for image in own], *whole)

    def answer(self, features: Features) -> Answers:
        queries, rows = ImageSets.whole(features), None
        familiarity = np.full(queries.rows.size, np.nan)
        if classifier := self._classifier:
            mode: Mode = "balanced" if self.mode == "balanced" else "independent"
            rows = classifier.probabilities(queries, mode)[0]
            familiarity = classifier.familiarity(queries)[0]
        if self.novelty:
            scores, kinds = self.novelty.scores(own := features[PATCHES]), self.novelty.kinds
            return self._beside_normal(scores, kinds.resembled(own), rows)
        if self.names and MEMBER in features:
            rows = self.names.probabilities(features[MEMBER], rows)
        assert rows is not None
        return Answers(rows, familiarity)

    def predictions(
        self, chunk: Embedded, question: Question, answers: Answers | None = None
    ) -> Iterator[Prediction]:
        """The `answers` for its readable images may be at hand."""
        classes, rows = self.classes.tolist(), itertools.count()
        least = MIN_FAMILIARITY if question.min_familiarity is None else question.min_familiarity
        if chunk.features:
            answers = answers or self.answer(chunk.features)
            closest = self._nearest(chunk.features, question.nearest)
            novelty = shown(self.novelty.scores(chunk.features[PATCHES])) if self.novelty else None
        for image in chunk.images:
            if image.error is not None:
                nothing = np.full(len(classes), np.nan)
                yield Prediction(image.name, None, np.nan, np.nan, nothing, error=image.error)
                continue
            assert answers is not None
            row, familiar = answers.probabilities[at := next(rows)], answers.familiarity[at]
            is_strange, confidence = familiar < least, float(row.max())
            if self.novelty and is_strange:
                confidence = float(1 - row[self.novelty.normal])
            if key := image.key_in(self.label_of):
                own, is_strange, confidence = classes.index(self.label_of[key]), False, 1.0
                row = row if row.argmax() == own else 1.0 * (np.arange(len(row)) == own)
            ranked = np.argsort(-row, kind="stable")
            is_strange |= self.has_no_class and classes[ranked[0]] == NO_CLASS
            rejected = is_strange and question.unknown is not None
            yield Prediction(
                image=image.name,
                label=question.unknown if rejected else classes[ranked[0]],
                confidence=confidence,
                familiarity=float(familiar),
                probabilities=row,
                top=tuple((classes[c], float(row[c])) for c in ranked[: question.top]),
                nearest=tuple(self.support.names[place] for place in closest[at]),
                is_example=bool(key),
                novelty=math.nan if novelty is None else float(novelty[at]),
                by_student=image.digest in chunk.guessed and not key,
            )

    def vectors(self, pile: Sequence[Item], means: Means = HERE) -> tuple[list[str], Floats]:
        """The readable images' names, and a unit vector for each."""
        names, shares = list[str](), self.column_shares
        # Joining chunks afterwards would take twice the memory.
        table = np.empty((len(pile), sum(map(len, shares.values()))), np.float32)
        means.progress.expect(len(pile))
        for chunk in self.embed(pile, means):
            if chunk.features:
                vectors = unit_rows(side_by_side(chunk.features, shares))
                table[len(names) : len(names) + len(vectors)] = vectors
                names += (image.name for image in chunk.readable)
        return names, table[: len(names)]

    def estimate(self, is_audited: bool = False) -> Estimate:
        """From the examples alone."""
        if not self.has_examples:
            return Estimate.none("Names alone give nothing to test on.")
        if self.novelty and (close := self.support.close):
            own = self.held_out(list(self.support.label_of))
            answers = np.where(own.familiarity < close.false_alarms, -1, own.classes)
            classes, truth = self.classes.tolist(), self.novelty.columns
            found = caught(classes, self.novelty.normal, truth, answers, UNKNOWN)
            return replace(found, warnings=[]) if is_audited and len(classes) == 1 else found
        names = [self.support.names[row] for row in self.support.rows_in_use]
        found = estimate(self.classifier, names, is_audited)
        left_out = ["It leaves out what the class names add."] * bool(self.names)
        return replace(found, warnings=[*found.warnings, *left_out])

    def held_out(self, keys: Sequence[str]) -> Answers:
        """These examples' answers, from classifiers that had neither them nor their copies."""
        if not self.novelty:
            return self._classified_without(keys)
        place_of = {key: place for place, key in enumerate(self.support.label_of)}
        at, novelty = [place_of[key] for key in keys], self.novelty
        known = self._classified_without(keys).probabilities if self._classifier else None
        return self._beside_normal(novelty.held_out[at], novelty.kinds.held_out[at], known)

    def _beside_normal(
        self, scores: Floats, resembled: np.ndarray, known: Floats | None
    ) -> Answers:
        assert self.novelty is not None
        assert self.support.close is not None
        known = np.ones((len(scores), 1)) if known is None else known * resembled
        return Answers(*self.novelty.answer(scores, known, self.support.close.false_alarms))

    def _classified_without(self, keys: Sequence[str]) -> Answers:
        support, classifier = self.support, self.classifier
        row_of = {key: row for row, key in enumerate(support.keys)}
        rows, shown = [row_of[key] for key in keys], self.classes.searchsorted(classifier.classes)
        queries = ImageSets.whole({name: own[rows] for name, own in support.features.items()})
        probabilities, familiarity = np.zeros((len(rows), len(self.classes))), np.zeros(len(rows))
        probabilities[:, shown] = classifier.probabilities(queries)[0]
        familiarity[:] = classifier.familiarity(queries)[0]
        tested = np.array(support.rows_in_use)[classifier.trials.places[0]].tolist()
        trials = dict(zip(tested, zip(*classifier.held_out(), strict=True), strict=True))
        for at, row in enumerate(rows):
            if trial := trials.get(support.originals.get(row)):
                probabilities[at, shown], familiarity[at] = trial
            elif row in support.originals:  # Without it, its class would not exist.
                probabilities[at] += np.finfo(np.float32).tiny
                probabilities[at, self.classes.searchsorted(support.labels[row])] = 0
        return Answers(probabilities / probabilities.sum(axis=1, keepdims=True), familiarity)

    @property
    def column_shares(self) -> Features:
        """How much each column of the members' features counts in comparing two images."""
        if self._classifier:
            return self._classifier.fitted().column_shares
        if self.names:
            return {MEMBER: np.ones(self.support.features[MEMBER].shape[1])}
        return self.model.prior_shares(self.support.features)

    @property
    def _can_be_taught(self) -> bool:
        """Not beside a normal class, whose threshold must rest on labelled images alone."""
        return self.has_examples and not self.novelty

    @cached_property
    def members(self) -> set[str]:
        """Those that an answer needs."""
        members = set(self._classifier.combiner.members if self._classifier else self.column_shares)
        if self._classifier:  # It gives the second opinion.
            members.update(self.model.alone.members)
        if self._classifier and self.mode == "balanced":  # `joint` answers if they are not even.
            members.update(*(self.model.winner(mode).members for mode in ("balanced", "joint")))
        if self.names and (self.names.weight or len(set(self.support.labels)) < len(self.classes)):
            members.add(MEMBER)
        return members

    def _embed(
        self, items: Iterable[Item], members: set[str], means: Means, warn: bool = True
    ) -> Iterator[Embedded]:
        items, side = decoded_as(self.support.decoding, items), self.support.side
        how = self._known, warn, self.support.background, means.workers
        return embed(self.model, sorted(members), items, side, *how)

    def _nearest(self, features: Features, count: int) -> Integers:
        if not count:
            return np.zeros((ImageSets.whole(features).rows.size, 0), int)
        alike = similarities(features, self.support.features, self.column_shares)
        return np.argsort(-alike, axis=1, kind="stable")[:, :count]


@one_blas_thread()
def similarities(ours: Features, theirs: Features, shares: Features) -> Floats:
    """[ours, theirs], with each column weighed by its share."""
    products = ((ours[n] * own).astype(np.float32) @ theirs[n].T for n, own in shares.items())
    return np.asarray(sum(products))
