"""The fixed validation episodes, as indices into one array of distinct images.

Embedding is what validation costs, so the number of images suits the budget, and episodes are
drawn from them anew. Some have the shapes that the stream showed. Those are often too easy to tell
good learners apart, so the rest have more ways, or a class and its nearest neighbours.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from handful.core.arrays import Floats, Integers, one_hot, submatrices
from handful.core.choices import Mode
from handful.methods.heads.base import QuerySets, SupportSets, split_gram

Role = Literal["stop", "stack", "select"]
"""What episodes are for: early stopping, fitting combiners, or choosing among them."""
ROLES: tuple[Role, ...] = ("stop", "stack", "select")

_CLASSES_A_ROLE = 10
_IMAGES_A_ROLE = 2  # Of each class: one shot and one query.
_MOST_SHAPES = 6
_MOST_WAYS, _NEIGHBOURS = 20, 5
_MOST_QUERIES = 15
_IMAGES_AN_EPISODE = 120  # Episodes with more count for more, so that the cost is bounded.
_UNEVENNESS = 2.0  # Of the Dirichlet distribution from which `joint` draws its proportions.


@dataclass(frozen=True, order=True)
class Shape:
    """The dataset, ways and shots of an episode."""

    dataset: str
    ways: int
    shots: int
    alike: bool = False
    """Whether its classes are one class and that one's nearest neighbours."""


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
    datasets: int = 1

    def describe(self) -> str:
        groups = [[b.rows.ravel() for b in self.batches[role, "balanced"]] for role in ROLES]
        rows = np.concatenate([np.unique(np.concatenate(group)) for group in groups])
        how = "episodes, but shared images of the same classes"
        if len(rows) == len(np.unique(rows)):
            how = "classes and episodes" if self.disjoint_classes else "images of the same classes"
        ways = max(batch.ways for batch in self.batches["select", "balanced"])
        origin = f" from {self.datasets} datasets" * (self.datasets > 1)
        return (
            f"Validation used {len(self.classes)} images of {len(np.unique(self.classes))} "
            f"classes{origin}, in tasks of up to {ways} ways; early stopping, stacking and "
            f"selection had disjoint {how}."
        )


def draw_episodes(
    classes: Integers,
    likeness: Floats,
    datasets: Mapping[str, Sequence[int]],
    shapes: Sequence[Shape],
    episodes: int,
    seed: int,
) -> ValidationEpisodes:
    """`episodes` for each role. `datasets` lists each one's classes, of two images or more."""
    random = np.random.default_rng(seed)
    disjoint = all(len(ids) >= len(ROLES) * _CLASSES_A_ROLE for ids in datasets.values())
    pools = {n: _deal(classes, random.permutation(ids), disjoint) for n, ids in datasets.items()}
    chosen = _with_harder([shapes[at] for at in random.permutation(len(shapes))])
    batches: dict[tuple[Role, Mode], list[EpisodeBatch]] = {}
    next_id = 0
    for role in ROLES:
        even, uneven = list[EpisodeBatch](), list[EpisodeBatch]()
        for shape, share in sorted(chosen.items()):
            ids, by_class = zip(*pools[shape.dataset][role].items(), strict=True)
            pool = by_class, likeness[np.ix_(ids, ids)]
            for drawn in (even, uneven):
                batch = _draw_batch(*pool, shape, episodes * share, drawn is even, next_id, random)
                drawn.append(batch)
                next_id += len(batch.ids)
        batches[role, "independent"] = batches[role, "balanced"] = even
        batches[role, "joint"] = uneven
    return ValidationEpisodes(classes, batches, disjoint, len({shape.dataset for shape in chosen}))


def _deal(classes: Integers, ids: Integers, disjoint: bool) -> dict[Role, dict[int, Integers]]:
    """Each role's images by class: its own classes, or else its own images if there are enough."""
    rows = {class_id: np.flatnonzero(classes == class_id) for class_id in ids.tolist()}
    step = len(ROLES) if min(map(len, rows.values())) >= len(ROLES) * _IMAGES_A_ROLE else 1
    # In reverse, so that selection gets whatever does not divide evenly.
    return {
        role: dict(list(rows.items())[place :: len(ROLES)])
        if disjoint
        else {class_id: own[place % step :: step] for class_id, own in rows.items()}
        for place, role in enumerate(reversed(ROLES))
    }


def _with_harder(shapes: Sequence[Shape]) -> dict[Shape, float]:
    """Shares of the episodes: a third each for the stream's shapes, many ways and look-alikes."""
    datasets = dict.fromkeys(shape.dataset for shape in shapes)
    easy = shapes[:_MOST_SHAPES]
    shots = min(shape.shots for shape in shapes)
    wide = [Shape(name, _MOST_WAYS, shots) for name in datasets]
    alike = [Shape(name, _NEIGHBOURS, shots, alike=True) for name in datasets]
    shares: dict[Shape, float] = defaultdict(float)
    for group in (easy, wide, alike):
        for shape in group:
            shares[shape] += 1 / 3 / len(group)
    return shares


def _draw_batch(
    by_class: Sequence[Integers],
    likeness: Floats,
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
        if shape.alike:
            chosen = random.permutation(np.argsort(-likeness[chosen[0]], kind="stable")[:ways])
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
