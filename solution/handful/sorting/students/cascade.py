"""A cascade: a student answers what it is sure of, and its teacher the rest.

The student only stands in for the teacher's encoders, so one classifier gives every answer.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from handful.core.arrays import Floats
from handful.methods.ensemble.image_sets import Features, stacked
from handful.methods.heads.readout import Readout
from handful.methods.learners.registry import is_built_in
from handful.model.config.hyperparameters import preset_path, read_config
from handful.model.instant import frozen_model, frozen_settings
from handful.model.member import Member, View
from handful.model.model import MetaModel
from handful.sorting.cluster.means import Means
from handful.sorting.features.embedding import Embedded, Sample, embed
from handful.sorting.images.items import Item, decoded_as
from handful.sorting.predictor.answerer import Answerer
from handful.sorting.predictor.support import Support
from .mimic import Mimic
from .referral import Referral

_SIDES = {"dinov2": 84, "resnet": 80}  # A seventh and two fifths of their usual pixels.
_LEAST_SAVING = 1.5  # In the side of a view.
_MOST_CANDIDATES, _TRIED_IMAGES = 3, 250
_CHUNKS_A_BLOCK = 4


@dataclass(frozen=True)
class Student:
    """A quick encoder, which reads images as the predictor with that `support` does."""

    model: MetaModel
    support: Support

    def embed(self, items: Iterable[Item], means: Means, warn: bool) -> Iterator[Embedded]:
        items, side = decoded_as(self.support.decoding, items), self.support.side
        return embed(self.model, self.model.members, items, side, None, warn, None, means.workers)

    def features(self, items: Sequence[Item], means: Means) -> Floats:
        """A row each, which is zero for a file that has become unreadable."""
        chunks = list(self.embed(items, means, warn=False))
        (found,) = stacked([chunk.features for chunk in chunks]).values()
        rows = np.zeros((len(items), found.shape[1]), found.dtype)
        rows[[image.error is None for chunk in chunks for image in chunk.images]] = found
        return rows


@dataclass(frozen=True)
class Cascade:
    """What was learnt from a sample of the pile, and how that fared on its held-out images."""

    teacher: Answerer
    student: Student
    mimic: Mimic
    referral: Referral
    known: frozenset[str]
    """The digests of the images whose features the teacher has already."""
    tested: int
    referred: float
    agreement: float

    @classmethod
    def learn(
        cls,
        teacher: Answerer,
        sample: Sample,
        items: Sequence[Item],
        features: Features,
        agreement: float,
        min_familiarity: float,
        means: Means,
    ) -> "Cascade":
        """From `items`, the `sample`'s and any examples, with the teacher's `features` of them."""
        student = _best_student(teacher, items, features, means)
        mimic = Mimic(student.features(items, means), features)
        guess = mimic.held_out()
        own, wanted = teacher.answer(guess.features), teacher.answer(features)
        referral = Referral.keeping(agreement, wanted, own, guess.strangeness, min_familiarity)
        refers = referral.refers(own, guess.strangeness)
        shares = float(refers.mean()), float((refers | (own.classes == wanted.classes)).mean())
        return cls(teacher, student, mimic, referral, frozenset(sample.keys), len(items), *shares)

    def embed(self, items: Iterable[Item], means: Means) -> Iterator[Embedded]:
        """As the teacher's `embed`, but with estimates for the images that the student keeps."""
        ahead, behind = itertools.tee(items)
        chunks = self.student.embed(ahead, means, warn=True)
        # Workers must be given enough at a time to keep them all busy.
        count = means.workers.window if means.workers else _CHUNKS_A_BLOCK
        while block := list(itertools.islice(chunks, count)):
            images = [image for chunk in block for image in chunk.images]
            own = stacked([chunk.features for chunk in block])
            whole = Embedded(images, own, np.concatenate([chunk.thumbnails for chunk in block]))
            done = self._completed(whole, list(itertools.islice(behind, len(images))), means)
            means.progress.count([image.name for image in images])
            yield done

    def _completed(self, block: Embedded, items: Sequence[Item], means: Means) -> Embedded:
        if not block.features:
            return block
        guess = self.mimic.guess(*block.features.values())
        refers = self.referral.refers(self.teacher.answer(guess.features), guess.strangeness)
        refers |= [image.digest in self.known for image in block.readable]
        places = np.flatnonzero([image.error is None for image in block.images])
        images, rows = list(block.images), iter(np.flatnonzero(refers))
        is_kept = np.ones(len(refers), bool)
        for chunk in self.teacher.embed((items[at] for at in places[refers]), Means(means.workers)):
            theirs = np.array(list(itertools.islice(rows, len(chunk.images))))
            for row, image in zip(theirs, chunk.images, strict=True):
                images[places[row]], is_kept[row] = image, image.error is None
            for name, own in chunk.features.items():
                guess.features[name][theirs[is_kept[theirs]]] = own
        guessed = {image.digest for image in itertools.compress(block.readable, ~refers)}
        features = {name: own[is_kept] for name, own in guess.features.items() if is_kept.any()}
        return Embedded(images, features, block.thumbnails[is_kept], (), guessed)


def _best_student(
    teacher: Answerer, items: Sequence[Item], features: Features, means: Means
) -> Student:
    """The one whose answers on some held-out images are nearest to the teacher's."""
    members = _reduced(teacher.model) or list(_small_model().members.values())
    students = [Student(MetaModel({"student": own}, {}, {}), teacher.support) for own in members]
    some = {name: own[:_TRIED_IMAGES] for name, own in features.items()}
    wanted = teacher.answer(some).probabilities

    def distance(student: Student) -> float:
        guess = Mimic(student.features(items[:_TRIED_IMAGES], means), some).held_out()
        return float(np.square(teacher.answer(guess.features).probabilities - wanted).sum())

    return min(students, key=distance) if len(students) > 1 else students[0]


def _reduced(model: MetaModel) -> list[Member]:
    """Its own encoders at fewer pixels, which need no download."""
    found = {}
    for member in (own for own in model.members.values() if is_built_in(own.kind)):
        side = _SIDES.get(member.blueprint["encoder"]["library"])
        if side and member.blueprint["resolution"] >= _LEAST_SAVING * side:
            blueprint, plain = member.blueprint | {"resolution": side}, Readout(None, {}, {})
            found[member.sha256] = replace(member, blueprint=blueprint, readout=plain, view=View())
    return list(found.values())[:_MOST_CANDIDATES]


def _small_model() -> MetaModel:
    return frozen_model(frozen_settings(read_config(preset_path("student"))))
