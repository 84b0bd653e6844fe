"""How a student compares with its teacher."""

import itertools
import math
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from handful.model.model import MetaModel
from handful.sorting.features.embedding import embed
from handful.sorting.images.items import Item, decoded_as
from handful.sorting.predictor.support import Support

KEY = "distillation"
"""In a model's history."""
_WARMING_IMAGES, _MOST_TIMED, _TIMED_SECONDS = 2, 128, 0.8


@dataclass(frozen=True)
class Distillation:
    """What `distil` measured.

    Attributes:
        student: The name of the learner that was kept.
        images: How many of the teacher's answers it learnt from.
        tested: How many of those were first held out, from training and from the choice.
        agreement: The share of them that it answered as its teacher did.
        interval: The ends of that share's 95% interval.
        worst: The class that kept the least share of its images, with how many of how many.
        speed_up: How many times as fast it read the pile's images, decoding included.
        megabytes: Of its weights. An export has about half as many.
    """

    student: str
    images: int
    tested: int
    agreement: float
    interval: Sequence[float]
    worst: Sequence[Any]
    speed_up: float
    megabytes: float

    @classmethod
    def of(cls, model: MetaModel) -> Self | None:
        return cls(**model.history[KEY]) if KEY in model.history else None

    def __str__(self) -> str:
        (low, high), (worst, kept, count) = self.interval, self.worst
        # The classes with enough images to be judged may all have done better than the rest.
        least = f", and least on {worst}: {kept} of {count}" * (kept / count < self.agreement)
        return (
            f"The student, {self.student}, learnt from {self.images:,} of its teacher's answers.\n"
            f"It agreed on {self.agreement:.1%} of {self.tested} held-out images (95% interval "
            f"{low:.0%} to {high:.0%}){least}.\n"
            f"It is {self.speed_up:.1f} times as fast. Its weights have {self.megabytes:.0f} MB, "
            f"and about {self.megabytes / 2:.0f} MB as ONNX."
        )


def compared_with(teacher: MetaModel, student: MetaModel) -> str:
    """The cost of two models' answers to images alone, as their own runs measured it."""

    def cost(model: MetaModel) -> str:
        size = sum(len(model.members[name].weights) for name in model.alone.members) / 1e6
        decision = model.history.get("decisions", {}).get("independent", {})
        rows = (row for row in decision.get("leaderboard", ()) if row["name"] == decision["winner"])
        times = (f" and takes {1000 * row['seconds_an_image']:.0f} ms an image" for row in rows)
        return f"has {size:.0f} MB{next(times, '')}"

    return f"The student {cost(student)}. Its teacher {cost(teacher)}."


def seconds_an_image(
    model: MetaModel, members: Collection[str], support: Support, items: Sequence[Item]
) -> float:
    """To read some of these with no cache, on this machine."""
    fresh, waiting = replace(model), decoded_as(support.decoding, items)

    def read(count: int) -> int:
        some = itertools.islice(waiting, count)
        chunks = embed(fresh, members, some, support.side, warn=False, is_cached=False)
        return sum(len(chunk.images) for chunk in chunks)

    read(_WARMING_IMAGES)
    size, seconds, each = _WARMING_IMAGES, 0.0, math.nan
    while seconds < _TIMED_SECONDS and size < _MOST_TIMED:  # Only a long round is like a pile.
        size, began = 4 * size, time.monotonic()
        if done := read(size):
            each = (seconds := time.monotonic() - began) / done
    return each
