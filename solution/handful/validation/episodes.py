"""The fixed validation episodes, as indices into one array of distinct images.

Embedding is what validation costs, so the number of images suits the budget, and episodes are
drawn from them anew in the shapes that the stream showed.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..core.arrays import Floats, Integers, one_hot, submatrices
from ..core.choices import Mode
from ..heads.base import QuerySets, SupportSets, split_gram

Role = Literal["stop", "stack", "select"]
"""What episodes are for: early stopping, fitting combiners, or choosing among them."""
ROLES: tuple[Role, ...] = ("stop", "stack", "select")

_CLASSES_A_ROLE = 10
_MOST_SHAPES = 8
_MOST_QUERIES = 15
_IMAGES_AN_EPISODE = 80  # Episodes with more count for more, so that the cost is bounded.
_UNEVENNESS = 2.0  # Of the Dirichlet distribution from which `joint` draws its proportions.


@dataclass(frozen=True, order=True)
class Shape:
    """The dataset, ways and shots of an episode."""

    dataset: str
    ways: int
    shots: int


@dataclass(frozen=True)
class EpisodeBatch:
    """E episodes of one shape. The queries of each are shuffled."""

    ids: Sequence[int]
    rows: Integers
    """[E, S + Q] places among the validation images, support first."""
    support_labels: Integers
    query_labels: Integers
    ways: int

    def tasks(self, gram: Floats) -> tuple[SupportSets, QuerySets]:
        """The episodes as a head sees them, given all validation images' inner products."""
        labels = one_hot(self.support_labels, self.ways)
        return split_gram(submatrices(gram, self.rows, self.rows), labels)

    @property
    def support_rows(self) -> Integers:
        return self.rows[:, : self.support_labels.shape[1]]

    @property
    def query_rows(self) -> Integers:
        return self.rows[:, self.support_labels.shape[1] :]


@dataclass(frozen=True)
class ValidationEpisodes:
    """The episodes on which all learners are compared, for each role and query mode."""

    classes: Integers
    """The class of each validation image."""
    batches: Mapping[tuple[Role, Mode], Sequence[EpisodeBatch]]
    disjoint_classes: bool

    def describe(self) -> str:
        how = "classes and episodes" if self.disjoint_classes else "episodes of the same classes"
        return (
            f"Validation used {len(self.classes)} images of {len(np.unique(self.classes))} "
            f"classes; early stopping, stacking and selection had disjoint {how}."
        )


def draw_episodes(
    classes: Integers,
    datasets: Mapping[str, Sequence[int]],
    shapes: Sequence[Shape],
    episodes: int,
    seed: int,
) -> ValidationEpisodes:
    """`episodes` for each role. `datasets` lists each one's classes, of two images or more."""
    random = np.random.default_rng(seed)
    disjoint = all(len(ids) >= len(ROLES) * _CLASSES_A_ROLE for ids in datasets.values())
    shuffled = {name: random.permutation(ids) for name, ids in datasets.items()}
    chosen = Counter(shapes[place] for place in random.permutation(len(shapes))[:_MOST_SHAPES])
    batches: dict[tuple[Role, Mode], list[EpisodeBatch]] = {}
    next_id = 0
    for place, role in enumerate(ROLES):
        even, uneven = list[EpisodeBatch](), list[EpisodeBatch]()
        for shape, times in sorted(chosen.items()):
            ids = shuffled[shape.dataset]
            ids = ids[place :: len(ROLES)] if disjoint else ids
            by_class = [np.flatnonzero(classes == class_id) for class_id in ids]
            for drawn in (even, uneven):
                count = episodes * times / chosen.total()
                drawn.append(_draw_batch(by_class, shape, count, drawn is even, next_id, random))
                next_id += len(drawn[-1].ids)
        batches[role, "independent"] = batches[role, "balanced"] = even
        batches[role, "joint"] = uneven
    return ValidationEpisodes(classes, batches, disjoint)


def _draw_batch(
    by_class: Sequence[Integers],
    shape: Shape,
    count: float,
    even: bool,
    first_id: int,
    random: np.random.Generator,
) -> EpisodeBatch:
    smallest = min(map(len, by_class))
    ways, shots = min(shape.ways, len(by_class)), min(shape.shots, smallest // 2)
    spare = min(smallest - shots, _MOST_QUERIES if even else 2 * _MOST_QUERIES)
    # Uneven episodes use half of the spare images, to leave room for a large class.
    queries = ways * spare if even else max(1, ways * spare // 2)
    count = max(2, round(count * min(1, _IMAGES_AN_EPISODE / (ways * shots + queries))))
    rows, labels = [], []
    for _ in range(int(count)):
        chosen = random.permutation(len(by_class))[:ways]
        images = np.stack([random.permutation(by_class[c])[: shots + spare] for c in chosen])
        order = random.permutation(ways * spare)
        if not even:
            weights = np.repeat(random.dirichlet(np.full(ways, _UNEVENNESS)), spare) / spare
            order = random.permutation(random.choice(len(order), queries, False, weights))
        rows.append(np.concatenate([images[:, :shots].ravel(), images[:, shots:].ravel()[order]]))
        labels.append(order // spare)
    support_labels = np.tile(np.repeat(np.arange(ways), shots), (len(rows), 1))
    ids = range(first_id, first_id + len(rows))
    return EpisodeBatch(ids, np.stack(rows), support_labels, np.stack(labels), ways)
