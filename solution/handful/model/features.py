"""Members' features of images, each computed once."""

import json
import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from ..core.arrays import Floats, Pixels
from ..core.devices import detect_devices
from ..core.episodes import image_key
from ..core.errors import HandfulError
from ..heads.readout import project
from ..learners.registry import is_built_in
from .member import Member, checked_features

_CACHE_BYTES = 64 << 20


class Embedder:
    """Projected features of members that may share a trunk, cached by image content.

    A member's weights and preprocessing never change, so the cache cannot go stale.
    """

    def __init__(self, members: Mapping[str, Member], limit: int = _CACHE_BYTES) -> None:
        self._members, self._limit = members, limit
        self._cache: OrderedDict[bytes, list[Floats]] = OrderedDict()
        self._lock = threading.Lock()

    @cached_property
    def _embed(self) -> Callable[[Pixels], list[Floats]]:
        learners = [member.rebuild(detect_devices()[0].kind) for member in self._members.values()]
        if len(learners) > 1:
            from ..learners.sharing import SharedTrunk  # It needs torch, as these learners do.

            if (trunk := SharedTrunk(learners)).depth:
                return trunk.embed
        return lambda images: [learner.embed(images) for learner in learners]

    def __reduce__(self) -> tuple[type, tuple[Mapping[str, Member], int]]:
        return Embedder, (self._members, self._limit)  # A copy starts afresh.

    def __call__(self, images: Pixels, keys: Sequence[bytes], remember: bool) -> dict[str, Floats]:
        with self._lock:
            return self._look_up(images, keys, remember)

    def _look_up(self, images: Pixels, keys: Sequence[bytes], remember: bool) -> dict[str, Floats]:
        new = {key: place for place, key in enumerate(keys) if key not in self._cache}
        if new:
            rows = zip(*self._projected(images[list(new.values())]), strict=True)
            self._cache.update(
                (key, list(map(np.copy, r))) for key, r in zip(new, rows, strict=True)
            )
        columns = list(map(np.stack, zip(*(self._cache[key] for key in keys), strict=True)))
        for key in keys:
            self._cache.move_to_end(key)
        for key in () if remember else new:
            del self._cache[key]
        while len(self._cache) * sum(c[0].nbytes for c in columns) > self._limit * len(columns):
            self._cache.popitem(last=False)
        return dict(zip(self._members, columns, strict=True))

    def _projected(self, images: Pixels) -> list[Floats]:
        try:
            features = [checked_features(own, len(images)) for own in self._embed(images)]
        except HandfulError as error:
            raise HandfulError(f"{' and '.join(self._members)}: {error}") from error
        metrics = (member.readout.metric for member in self._members.values())
        return list(map(project, features, metrics))


def embedders_for(
    members: Mapping[str, Member], teams: Sequence[Collection[str]]
) -> dict[str, Embedder]:
    """Members share one if they are built alike and no team needs one without the other."""
    groups: dict[object, dict[str, Member]] = {}
    for name, member in members.items():
        build = member.blueprint, member.settings.get("precision"), [name in t for t in teams]
        groups.setdefault(json.dumps(build) if is_built_in(member.kind) else (name,), {})[name] = (
            member
        )
    embedders: dict[str, Embedder] = {}
    for group in groups.values():
        embedders |= dict.fromkeys(group, Embedder(group))
    return {name: embedders[name] for name in members}


class LazyFeatures(Mapping[str, Floats]):
    """The features of some images. A member that is never asked for costs nothing."""

    def __init__(self, embedders: Mapping[str, Embedder], images: Pixels, remember: bool) -> None:
        self._embedders, self._images, self._remember = embedders, images, remember
        self._keys = [image_key(image) for image in images]
        self._known: dict[str, Floats] = {}

    def __getitem__(self, member: str) -> Floats:
        if member not in self._known:
            self._known |= self._embedders[member](self._images, self._keys, self._remember)
        return self._known[member]

    def __iter__(self) -> Iterator[str]:
        return iter(self._embedders)

    def __len__(self) -> int:
        return len(self._embedders)
