"""Members' features of images, each computed once."""

from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from .arrays import Floats, Pixels
from .episodes import image_key
from .errors import HandfulError
from .heads.readout import project
from .learners.base import Learner
from .member import Member, checked_features
from .runtime.placement import detect_hardware

_CACHE_BYTES = 64 << 20


class Embedder:
    """One member's projected features, cached by image content: tasks repeat their images.

    A member's weights and preprocessing never change, so the cache cannot go stale.
    """

    def __init__(self, name: str, member: Member, limit: int = _CACHE_BYTES) -> None:
        self._name, self._member, self._limit = name, member, limit
        self._cache: OrderedDict[bytes, Floats] = OrderedDict()

    @cached_property
    def _learner(self) -> Learner:
        return self._member.revive(detect_hardware().device)

    def __reduce__(self) -> tuple[type, tuple[str, Member, int]]:
        return Embedder, (self._name, self._member, self._limit)  # A copy starts afresh.

    def __call__(self, images: Pixels, keys: Sequence[bytes], remember: bool) -> Floats:
        new = {key: place for place, key in enumerate(keys) if key not in self._cache}
        if new:
            try:
                features = checked_features(self._learner, images[list(new.values())])
            except HandfulError as error:
                raise HandfulError(f"{self._name}: {error}") from error
            rows = project(features, self._member.readout.metric)
            self._cache.update(zip(new, map(np.copy, rows), strict=True))
        result = np.stack([self._cache[key] for key in keys])
        for key in keys:
            self._cache.move_to_end(key)
        for key in () if remember else new:
            del self._cache[key]
        while len(self._cache) * result[0].nbytes > self._limit:
            self._cache.popitem(last=False)
        return result


class LazyFeatures(Mapping[str, Floats]):
    """The features of some images. A member that is never asked for costs nothing."""

    def __init__(self, embedders: Mapping[str, Embedder], images: Pixels, remember: bool) -> None:
        self._embedders, self._images, self._remember = embedders, images, remember
        self._keys = [image_key(image) for image in images]
        self._known: dict[str, Floats] = {}

    def __getitem__(self, member: str) -> Floats:
        if member not in self._known:
            self._known[member] = self._embedders[member](self._images, self._keys, self._remember)
        return self._known[member]

    def __iter__(self) -> Iterator[str]:
        return iter(self._embedders)

    def __len__(self) -> int:
        return len(self._embedders)
