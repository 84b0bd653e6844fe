"""Counts an evaluation's answers by class, and keeps its worst mistakes."""

from collections import Counter
from dataclasses import dataclass, field

from handful_ingestion.data.files import natural_order

from ..inputs.images import Picture

_MISTAKES = 24


@dataclass(frozen=True)
class Mistake:
    """An image that was given the wrong class."""

    picture: Picture
    truth: str
    answer: str
    confidence: float


@dataclass
class Confusion:
    """A confusion matrix, with the mistakes that were made most confidently."""

    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By true class and answer."""
    _mistakes: dict[str, Mistake] = field(default_factory=dict)

    def add_mistake(self, mistake: Mistake) -> None:
        """An image that recurs in many episodes is shown once, at its worst."""
        earlier = self._mistakes.get(mistake.picture.name)
        if earlier is None or mistake.confidence > earlier.confidence:
            self._mistakes[mistake.picture.name] = mistake
        if len(self._mistakes) > 4 * _MISTAKES:
            self._mistakes = {kept.picture.name: kept for kept in self.worst}

    @property
    def worst(self) -> list[Mistake]:
        return sorted(self._mistakes.values(), key=lambda m: -m.confidence)[:_MISTAKES]

    @property
    def totals(self) -> dict[str, int]:
        totals = Counter[str]()
        for (truth, _), count in self.counts.items():
            totals[truth] += count
        return {name: totals[name] for name in sorted(totals, key=natural_order)}

    @property
    def recall(self) -> dict[str, float]:
        return {name: self.counts[name, name] / total for name, total in self.totals.items()}
