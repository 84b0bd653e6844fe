"""The result of meta-training, which the public `Model` wraps, and its caches of features."""

import threading
from collections import Counter, OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from handful.core.arrays import Floats, Pixels
from handful.core.choices import Mode
from handful.core.devices import own_device
from handful.core.episodes import image_key
from handful.core.errors import HandfulError
from handful.core.plugins import is_own
from handful.methods.ensemble.combiner import Combiner
from handful.methods.ensemble.image_sets import Features, Part
from handful.methods.ensemble.weighing import Prior
from handful.methods.heads import kind_of
from handful.methods.heads.readout import project
from handful.methods.learners.base import Learner
from .member import Member, checked_features

_CACHE_BYTES = 64 << 20
_MOST_SHARED = 128


@dataclass(eq=False, repr=False)
class MetaModel:
    """Each query mode's winning combiner, and the members that they need. It works on pixels."""

    members: Mapping[str, Member]
    winners: Mapping[Mode, Combiner]
    history: dict[str, Any]
    portable: Combiner | None = None
    """The best `independent` candidate that can be exported, which may be the winner."""
    events: Sequence[dict[str, Any]] = ()

    def __post_init__(self) -> None:
        self.readouts = {name: member.readout for name, member in self.members.items()}
        self._caches = {name: FeatureCache(name, member) for name, member in self.members.items()}

    def winner(self, mode: Mode) -> Combiner:
        if mode not in self.winners:
            raise HandfulError(f"This model serves {' and '.join(self.winners)}, not {mode}.")
        return self.winners[mode]

    @cached_property
    def taught(self) -> Combiner:
        """What a pile teaches: ridge regression on the members that judge images together best."""
        return (self.winners.get("joint") or self.winner("independent")).with_ridge()

    @property
    def alone(self) -> Combiner:
        """What answers each image by itself, if no pile teaches. A host's model has no winner."""
        return self.winners.get("independent") or self.taught

    @property
    def largest_view(self) -> int:
        return max(member.view.detail for member in self.members.values())

    @property
    def kinds(self) -> set[str]:
        """Of all its learners, heads and ensembles."""
        combiners = [*self.winners.values(), *filter(None, [self.portable])]
        heads = [head for readout in self.readouts.values() for head in readout.heads.values()]
        heads += [combiner.head for combiner in combiners if combiner.head]
        learners = (member.kind for member in self.members.values())
        return {*learners, *map(kind_of, heads), *(combiner.kind for combiner in combiners)}

    def features(self, images: Pixels, remember: bool = True) -> Features:
        return LazyFeatures(self._caches, images, remember)

    def learner(self, member: str) -> Learner:
        return self._caches[member].learner

    def sharing(self, other: "MetaModel") -> "MetaModel":
        """The `other`, which now has this one's learners and features of the members in both."""
        same = (name for name, own in other.members.items() if self.members.get(name) is own)
        other._caches |= {name: self._caches[name] for name in same}
        return other

    def prior_shares(self, features: Features) -> Features:
        """How much each column of the features counts before a support set is seen.

        Features that are weighed so have length 1. Only their widths are read here.
        """
        winner = self.alone
        priors = winner.priors or [Prior(Part(name), 1.0) for name in winner.members]
        shares = {name: np.zeros(features[name].shape[1]) for name in winner.members}
        counts, total = Counter(p.part.member for p in priors), sum(p.weight for p in priors)
        for part, weight, _ in priors:  # A member's parts are of one length, and together of 1.
            shares[part.member][part.start : part.stop] = weight * counts[part.member] / total
        return shares

    def remember(self, features: Features, keys: Sequence[bytes]) -> None:
        """Take the members' features of the images with those `keys` as computed."""
        for name, rows in features.items():
            self._caches[name].add(keys, rows)


def can_be_exported(combiner: Combiner, members: Mapping[str, Member]) -> bool:
    """Whether it answers `independent` mode without a user's learner, head or stacker."""
    own = [members[name] for name in combiner.members]
    heads = [combiner.head] if combiner.head else [m.readout.heads["independent"] for m in own]
    return not any(map(is_own, [combiner.kind, *(m.kind for m in own), *map(kind_of, heads)]))


class FeatureCache:
    """A thread-safe LRU cache of one member's projected features, keyed by image content.

    A member's weights and preprocessing never change, so the cache cannot go stale.
    """

    def __init__(self, name: str, member: Member, limit: int = _CACHE_BYTES) -> None:
        self._name, self._member, self._limit = name, member, limit
        self._rows: OrderedDict[bytes, Floats] = OrderedDict()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[str, Member, int]]:
        return FeatureCache, (self._name, self._member, self._limit)  # A copy starts empty.

    def features(
        self,
        images: Pixels,
        keys: Sequence[bytes],
        remember: bool,
        shared: dict[str, Any] | None = None,
    ) -> Floats:
        """A row for each image, given its `image_key`. New rows are kept only with `remember`.

        `shared` is as for `Learner.embed_beside`.
        """
        with self._lock:
            new = {key: place for place, key in enumerate(keys) if key not in self._rows}
            if new:
                computed = self._compute(images[list(new.values())], shared)
                self._rows.update(zip(new, map(np.copy, computed), strict=True))
            features = np.stack([self._rows[key] for key in keys])
            for key in keys:
                self._rows.move_to_end(key)
            for key in () if remember else new:
                del self._rows[key]
            while len(self._rows) * features[0].nbytes > self._limit:
                self._rows.popitem(last=False)
            return features

    def add(self, keys: Sequence[bytes], rows: Floats) -> None:
        with self._lock:
            self._rows.update(zip(keys, rows, strict=True))

    @cached_property
    def learner(self) -> Learner:
        return self._member.rebuild(own_device().kind)

    def _compute(self, images: Pixels, shared: dict[str, Any] | None) -> Floats:
        try:
            own = self.learner
            rows = own.embed(images) if shared is None else own.embed_beside(images, shared)
            features = checked_features(rows, len(images))
        except HandfulError as error:
            raise HandfulError(f"{self._name}: {error}") from error
        return project(features, self._member.readout.metric)


class LazyFeatures(Mapping[str, Floats]):
    """Maps each member's name to its features of some images, computed when first asked for."""

    def __init__(self, caches: Mapping[str, FeatureCache], images: Pixels, remember: bool) -> None:
        keys, self._names = list(map(image_key, images)), list(caches)
        # What members share is as large as their activations, so only a few images' is kept.
        shared = dict[str, Any]() if len(images) <= _MOST_SHARED else None
        self._compute = cache(lambda name: caches[name].features(images, keys, remember, shared))

    def __getitem__(self, member: str) -> Floats:
        return self._compute(member)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
