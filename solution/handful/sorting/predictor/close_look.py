"""What a predictor that looks closely keeps of its examples, and the background that they give."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from handful.core.arrays import Floats
from handful.core.errors import HandfulError
from handful.methods.patches.background import Background, plainest
from handful.methods.patches.coreset import Coreset
from handful.methods.patches.salience import Place
from handful.model.novelty import examples_needed

FALSE_ALARMS = 0.1
FEWEST_FRAMES = 3
# Comparing a frame with 128 others costs a twentieth of embedding it.
_MOST_FRAMES, _MOST_NORMAL_FRAMES = 32, 128


def check_false_alarms(rate: float, labels: Sequence[Any], normal: Any) -> None:
    if not (isinstance(rate, Real) and 0 < rate < 1):
        raise HandfulError(f"min_familiarity is a share between 0 and 1, not {rate!r}.")
    if (count := labels.count(normal)) < (needed := max(examples_needed(rate), FEWEST_FRAMES)):
        least = math.ceil(1000 / (count + 1)) / 1000
        raise HandfulError(
            f"With only {normal} to go by, a false-alarm rate of {100 * rate:g}% takes {needed} "
            f"examples of it, and there {'is' if count == 1 else 'are'} {count}. Add more"
            + f", or pass --min-familiarity {least:g}" * (count >= FEWEST_FRAMES)
            + ". To tell classes apart, give examples of two classes or more."
        )


@dataclass(frozen=True)
class CloseLook:
    """The examples' coresets by key, and the background against which every frame is seen."""

    coresets: Mapping[str, Coreset]
    background: Background | None = None
    has_normal: bool = False
    """Whether the background's class is the normal one, and whatever is unlike it is flagged."""
    false_alarms: float = FALSE_ALARMS
    """The share of normal images that may be."""
    is_fixed: bool = False
    """Whether the background must stay, since features that are held elsewhere rest on it."""
    marks: Mapping[str, Sequence[Place]] = field(default_factory=dict)
    """By key, where an example's class shows."""

    def normal(self, label_of: Mapping[str, Any]) -> Any:
        """The class that most of the background is of now, or else the largest."""
        frames = self.background.frames if self.background else ()
        labels = [label_of[key] for key in frames if key in label_of]
        return Counter(labels or sorted(label_of.values())).most_common(1)[0][0]

    def kept(self, keys: Sequence[str]) -> tuple["CloseLook", Floats]:
        """For these examples, with their features against the background that it has."""
        assert self.background is not None
        rows = [self.background.features(self.coresets[key], key) for key in keys]
        return self._of(keys), np.stack(rows)

    def fitted(
        self,
        keys: Sequence[str],
        labels: Sequence[Any],
        groups: Sequence[str | None],
        originals: Mapping[str, str],
    ) -> tuple["CloseLook", Floats]:
        """As `kept`, with a new background. `originals` has the key that stands for each copy."""
        own, label_of = self._of(keys), dict(zip(keys, labels, strict=True))
        copies = {key: first for key, first in originals.items() if key != first}
        distinct = {key: label for key, label in label_of.items() if key not in copies}
        if len(chosen := own._frames(distinct)) < FEWEST_FRAMES:
            chosen, copies = own._frames(label_of), {}
        named = {key: f"group {name}" for key, name in zip(keys, groups, strict=True) if name}
        if len({named.get(key, key) for key in chosen}) < FEWEST_FRAMES:
            named = {}  # One camera, say: none would be left to compare a frame with.
        named |= {key: named.get(first, first) for key, first in copies.items()}
        normal = self.normal(distinct) if self.has_normal else None  # It is known by what it lacks.
        shown = {k: (label_of[k], at) for k, at in own.marks.items() if label_of[k] != normal}
        examples = {key: x for key, x in own.coresets.items() if key not in copies or key in shown}
        background, features = Background.fit(examples, chosen, named, shown)
        rows = dict(zip(examples, features, strict=True))
        rows |= {
            key: background.features(own.coresets[key], key) for key in keys if key not in rows
        }
        return replace(own, background=background), np.stack([rows[key] for key in keys])

    def _of(self, keys: Sequence[str]) -> "CloseLook":
        coresets = {key: self.coresets[key] for key in sorted(keys)}
        marks = {key: self.marks[key] for key in coresets if key in self.marks}
        return replace(self, coresets=coresets, marks=marks)

    def _frames(self, label_of: Mapping[str, Any]) -> list[str]:
        """The lowest keys of the plainest class, so that the examples' order cannot matter."""
        keys: dict[Any, list[str]] = {}
        for key in sorted(label_of):
            keys.setdefault(label_of[key], []).append(key)
        if self.has_normal:
            return keys[self.normal(label_of)][:_MOST_NORMAL_FRAMES]
        large = [own for own in keys.values() if len(own) >= FEWEST_FRAMES]
        if not large:
            return sorted(label_of)[:_MOST_FRAMES]
        large = [own for own in large if self.marks.keys().isdisjoint(own)] or large
        return large[plainest([[self.coresets[k] for k in own] for own in large])][:_MOST_FRAMES]
