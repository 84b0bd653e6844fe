"""What a predictor has learnt from, as features: its examples, and a sample of a pile."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from handful.core.arrays import Floats, Integers, Pixels
from handful.core.deadline import Deadline, in_time
from handful.methods.ensemble.fitted import Unlabelled
from handful.methods.ensemble.image_sets import Features, ImageSets, stacked
from handful.methods.patches.background import FOCUSES, Background
from handful.methods.validation.folds import TUNING_FOLDS
from handful.model.class_names import ClassNames
from handful.model.classifier import Classifier
from handful.model.looks import PATCHES
from handful.model.model import MetaModel
from handful.model.novelty import Novelty
from handful.sorting.features.embedding import Known, embed
from handful.sorting.images.copies import copies, with_named_groups
from handful.sorting.images.duplicates import THUMBNAIL, duplicates
from handful.sorting.images.items import Item, decoded_as, decoding_for
from handful.sorting.images.labels import check_class_count, check_classes, latest_labels
from handful.sorting.images.reading import side_of
from handful_data.images.rasters import Decoding
from .close_look import CloseLook

MOST_EXAMPLES = 3000  # Solving takes memory by the square of their number.
_SKETCH = 1000  # Columns.

RuledOut = Mapping[str, Sequence[str]]
"""By key, the classes that a person has said an image is not of."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Lesson:
    """What a teacher made of a pile's images."""

    classes: Sequence[Any]
    """Of the columns. Classes that have been merged have several."""
    logits: Floats
    """As `Unlabelled.lesson`."""

    def of(self, classes: Sequence[Any]) -> Floats | None:
        """With a column for each of these. None if the teacher did not know one of them."""
        columns = [[own == label for own in self.classes] for label in classes]
        if not all(map(any, columns)):
            return None
        return np.stack([self.logits[..., own].max(axis=-1) for own in columns], axis=-1)


@dataclass(frozen=True)
class PileSample(Known):
    """Unlabelled images, which self-training labels and the classifier then learns from."""

    by_soft_labels: bool = False
    """As for `Unlabelled`."""
    ruled_out: RuledOut = field(default_factory=dict)
    lesson: Lesson | None = None
    """A student's, which takes the place of self-training."""

    def allowed(self, classes: Sequence[Any]) -> np.ndarray | None:
        """[images, classes]: False where a person has said that the image is not of the class."""
        if not self.ruled_out:
            return None
        return np.array([[c not in self.ruled_out.get(k, ()) for c in classes] for k in self.keys])


@dataclass(frozen=True)
class Support:
    """The examples that a predictor has learnt from, without their pixels."""

    side: int
    """The examples' size, at which a member sees every image unless its view says otherwise."""
    names: Sequence[str]
    labels: Sequence[Any]
    keys: Sequence[str]
    """What each is known by: its digest, or else its look."""
    features: Features
    groups: Sequence[str | None]
    thumbnails: Pixels
    """By which copies are found."""
    folds: Mapping[str, int] = field(default_factory=dict)
    """By key, the fold of each image that members were fine-tuned on, or a teacher knew."""
    pile: PileSample | None = None
    decoding: Decoding = field(default_factory=Decoding)
    class_names: ClassNames | None = None
    drawn: Mapping[str, str] = field(default_factory=dict)
    """By key, how each image of an audit was drawn. It may be yet to be labelled."""
    close: CloseLook | None = None

    @classmethod
    def none(cls, model: MetaModel | None, images: Sequence[Item], given: Decoding) -> "Support":
        """No examples yet, and the size and pixel range that suit these images.

        With a `model`, which it has to build, its arrays of features have their widths.
        """
        decoding = decoding_for(images, given)
        side = side_of(list(decoded_as(decoding, images)))
        blank = model.features(np.zeros((1, side, side, 3), np.uint8), False) if model else {}
        features = {name: own[:0] for name, own in blank.items()}
        return cls(side, [], [], [], features, [], blank_thumbnails(0), decoding=decoding)

    @cached_property
    def classes(self) -> frozenset[Any]:
        """Those that have examples, and those that have only a name."""
        return frozenset([*self.labels, *(self.class_names.classes if self.class_names else ())])

    @cached_property
    def label_of(self) -> Mapping[str, Any]:
        """Each example's class, by its key."""
        return dict(zip(self.keys, self.labels, strict=True))

    @cached_property
    def normal(self) -> Any:
        """The class beside which whatever is unlike it is flagged, or None."""
        return self.close.normal(self.label_of) if self.close and self.close.has_normal else None

    @property
    def least_classes(self) -> int:
        return 1 if self.close and self.close.has_normal else 2

    @property
    def background(self) -> Background | None:
        return self.close.background if self.close else None

    @property
    def known(self) -> set[str]:
        """The keys of its examples, and of any others that members were fine-tuned on."""
        return {*self.keys, *self.folds}

    @cached_property
    def originals(self) -> Mapping[int, int]:
        """For the row of each example that is learnt from, that of the one which stands for it."""
        if not self.keys:
            return {}
        rows = choose_examples(self.labels, self.keys, MOST_EXAMPLES)
        if len(rows) < len(set(self.keys)):
            most = np.unique(np.take(self.labels, rows), return_counts=True)[1].max()
            log.warning("With so many examples, at most %d of each class are used.", most)
        rows.sort(key=self.keys.__getitem__)  # So that their order cannot matter.
        labels: Integers = np.unique(np.take(self.labels, rows), return_inverse=True)[1]
        whole = {name: own for name, own in self.features.items() if name != PATCHES}
        vectors = sketches(whole or self.features)[rows]
        found = copies(self.thumbnails[rows], labels, self.side, vectors)
        return {row: rows[at] for row, at in zip(rows, found, strict=True)}

    @cached_property
    def rows_in_use(self) -> list[int]:
        """Without copies, which would vouch for each other and crowd out the other classes."""
        return sorted(set(self.originals.values()))

    def with_pile(self, pile: PileSample | None) -> "Support":
        changed = replace(self, pile=pile)
        vars(changed)["originals"] = self.originals  # Finding them again can take seconds.
        return changed

    def as_distinct(self) -> "Support":
        """For examples among which no copies are to be looked for."""
        changed = replace(self)
        vars(changed)["originals"] = {row: row for row in range(len(self.keys))}
        return changed

    def only(self, rows: Sequence[int]) -> "Support":
        """With some of the examples."""
        places = list(rows)
        return replace(
            self,
            names=[self.names[row] for row in places],
            labels=[self.labels[row] for row in places],
            keys=[self.keys[row] for row in places],
            groups=[self.groups[row] for row in places],
            features={name: own[places] for name, own in self.features.items()},
            thumbnails=self.thumbnails[places],
        )

    def refitted(self) -> "Support":
        """With the background that suits today's examples, and their features against it."""
        if self.close is None:
            return self
        if self.close.background and (self.pile or self.close.is_fixed):
            close, rows = self.close.kept(self.keys)  # Features that are held elsewhere rest on it.
        else:
            pairs = self._duplicates() if self.close.has_normal else self.originals.items()
            originals = {self.keys[row]: self.keys[own] for row, own in pairs}
            close, rows = self.close.fitted(self.keys, self.labels, self.groups, originals)
        return replace(self, close=close, features={**self.features, PATCHES: rows})

    def _duplicates(self) -> Iterator[tuple[int, int]]:
        """As `originals`, but for duplicates alone: good parts are meant to be alike."""
        rows = np.argsort(self.keys)
        pairs = zip(rows, rows[duplicates(self.thumbnails[rows], self.side)], strict=True)
        return ((row, own) for row, own in pairs if self.labels[row] == self.labels[own])

    def novelty(self) -> Novelty:
        """Of the examples that `label_of` lists, in its order."""
        assert self.background is not None
        rows = list({key: row for row, key in enumerate(self.keys)}.values())
        classes, columns = np.unique(list(self.label_of.values()), return_inverse=True)
        named = [self.background.groups.get(key, key) for key in self.label_of]
        normal, groups = (
            classes.tolist().index(self.normal),
            np.unique(named, return_inverse=True)[1],
        )
        rare = len(FOCUSES) * self.background.bank.shape[2]
        return Novelty.fit(self.features[PATCHES][rows], columns, normal, groups, rare)

    def classifier(self, model: MetaModel) -> Classifier:
        """The model fitted to these examples, and taught by the pile's other images."""
        rows, keys, unlabelled = self.rows_in_use, set(self.keys), None
        features = {name: own[rows] for name, own in self.features.items()}
        if (pile := self.pile) and (others := [key not in keys for key in pile.keys]).count(True):
            features |= stacked([{n: features[n] for n in pile.features}, pile.features])
            pile_rows = len(rows) + np.flatnonzero(others)
            allowed = pile.allowed(classes := sorted({self.labels[row] for row in rows}))
            allowed = None if allowed is None else allowed[others]
            lesson = pile.lesson.of(classes) if pile.lesson else None
            lesson = None if lesson is None else lesson[:, others]
            unlabelled = Unlabelled(pile_rows, pile.by_soft_labels, allowed, lesson)
        # Examples that were added after fine-tuning are new to every member, so any fold will do.
        folds = [self.folds.get(k := self.keys[row], int(k, 16) % TUNING_FOLDS) for row in rows]
        task = ImageSets.whole(features, len(rows)), np.array(self.labels)[None, rows]
        tuned_in = np.array(folds) if self.folds else None
        named = [self.groups[row] for row in rows]
        groups = with_named_groups(np.arange(len(rows)), named) if any(named) else None
        return Classifier(model, *task, "independent", tuned_in, unlabelled, groups)


def sketches(features: Features) -> Floats:
    """Enough of the columns to say which images are most alike."""
    step = 1 + sum(own.shape[1] for own in features.values()) // _SKETCH
    return np.hstack([features[name][:, ::step] for name in sorted(features)])


def blank_thumbnails(count: int) -> Pixels:
    return np.zeros((count, THUMBNAIL, THUMBNAIL, 3), np.uint8)


def choose_examples(labels: Sequence[Any], keys: Sequence[str], most: int) -> list[int]:
    """Without repeats, and with the largest classes cut."""
    by_class: dict[Any, dict[str, int]] = {}
    for row, (label, key) in enumerate(zip(labels, keys, strict=True)):
        by_class.setdefault(label, {})[key] = row
    sizes = np.array([len(held) for held in by_class.values()])
    each = min(int(sizes.max()), most)
    while each > 1 and np.minimum(sizes, each).sum() > most:
        each -= 1
    return sorted(held[key] for held in by_class.values() for key in sorted(held)[:each])


def with_examples(
    model: MetaModel,
    old: Support,
    items: Sequence[Item],
    labels: Sequence[Any],
    members: Collection[str] = (),
    deadline: Deadline | None = None,
) -> Support:
    """Unreadable images are left out. By default all `members` embed the others."""
    check_class_count({*labels, *old.classes})
    if old.pile and old.pile.lesson and not set(labels) <= set(old.pile.lesson.classes):
        log.warning("Its teacher did not know the new class, so this student now learns alone.")
    decoding = decoding_for(items, old.decoding) if old.keys else old.decoding
    embedded = embed(model, members or model.members, decoded_as(decoding, items), old.side)
    chunks = list(in_time(embedded, len(items), deadline, lambda chunk: len(chunk.images)))
    seen, known = [image for chunk in chunks for image in chunk.images], old.known
    good = [place for place, image in enumerate(seen) if image.error is None]
    check_classes(labels, [*old.classes, *(labels[place] for place in good)], old.least_classes)
    names = [*old.names, *(items[place].name for place in good)]
    keys = [*old.keys, *(seen[place].key_in(known) or seen[place].digest for place in good)]
    given = [*old.labels, *(labels[place] for place in good)]
    new = zip(keys[len(old.keys) :], (items[place].drawn for place in good), strict=True)
    features = {name: own for name, own in old.features.items() if name != PATCHES}
    if close := old.close:
        coresets = (own for chunk in chunks for own in chunk.coresets)
        added = dict(zip(keys[len(old.keys) :], coresets, strict=True))
        places = zip(keys[len(old.keys) :], (items[place].marks for place in good), strict=True)
        marks = {**close.marks, **{key: own for key, own in places if own}}
        if marks != close.marks:  # The pile's features rest on the old ones.
            old = replace(old, pile=None)
        close = replace(close, coresets={**close.coresets, **added}, marks=marks)
    return replace(
        old,
        close=close,
        names=names,
        labels=latest_labels(names, keys, given, len(old.keys)),
        keys=keys,
        features=stacked([features, *(chunk.features for chunk in chunks)]),
        groups=[*old.groups, *(items[place].group for place in good)],
        thumbnails=np.concatenate([old.thumbnails, *(chunk.thumbnails for chunk in chunks)]),
        decoding=decoding,
        drawn={**old.drawn, **{key: how for key, how in new if how}},
    ).refitted()
