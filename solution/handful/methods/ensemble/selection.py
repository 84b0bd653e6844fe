"""Chooses between the best single learner and the ensembles, and says why."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from handful.core.arrays import Floats
from handful.core.choices import Mode
from handful.methods.validation.intervals import standard_error, student
from handful.methods.validation.scores import hits
from .combiner import ENSEMBLES, Combiner
from .outputs import ValidationOutputs

TIE = 0.002
"""A lead in accuracy of less than this is not worth more embedding time."""
_DOMAIN_MARGIN = 0.05  # Encoders trade places by this much from one domain to the next.


@dataclass(frozen=True)
class Candidate:
    """A single learner or an ensemble, with its accuracy on episodes that it was not fitted to."""

    combiner: Combiner
    accuracy: float
    class_accuracies: Floats

    @property
    def name(self) -> str:
        return self.combiner.name


@dataclass(frozen=True)
class Decision:
    """One query mode's winner, with the reason and the leaderboard."""

    winner: Combiner
    reason: str
    leaderboard: list[dict[str, Any]]


@dataclass(frozen=True)
class Rules:
    """What selection goes by, other than the scores."""

    seconds_an_image: Mapping[str, float]
    least_margin: float
    timed: bool = True
    """Otherwise cost is the number of members, so that the result repeats exactly."""
    latency_limit: float = math.inf
    new_domains: bool = False
    overall: Mapping[str, float] = field(default_factory=dict)
    """Each single learner's mean accuracy over the query modes, if there are several.

    Good features are good in every mode, and one mode's scores alone are too noisy to rank them.
    """

    def seconds(self, candidate: Candidate) -> float:
        return sum(self.seconds_an_image[member] for member in candidate.combiner.members)

    def cost(self, candidate: Candidate) -> float:
        return self.seconds(candidate) if self.timed else len(candidate.combiner.members)

    def cheapest_of_best(self, options: Collection[Candidate]) -> Candidate:
        """Of those tied with the most accurate, the cheapest, and then the least fitted."""
        top, kinds = _most_accurate(options), ["single", *ENSEMBLES]
        kinds += [option.combiner.kind for option in options]
        tied = (option for option in options if option.accuracy > top.accuracy - TIE)
        return min(tied, key=lambda c: (self.cost(c), kinds.index(c.combiner.kind)))

    def margin(self, ensemble: Candidate, single: Candidate) -> float:
        """Over classes: episodes share them, so more episodes would not lessen the error."""
        gains = ensemble.class_accuracies - single.class_accuracies
        return max(self.least_margin, standard_error(gains))


def assess(
    combiner: Combiner, outputs: ValidationOutputs, mode: Mode, twin: Combiner | None = None
) -> Candidate:
    """Score a combiner on the selection and the stacking episodes: either alone is too noisy.

    If it was fitted to the stacking episodes, its `twin`, fitted to the others, answers those.
    """
    episodes = outputs.validation.batches
    batches = [*episodes["select", mode], *episodes["stack", mode]]
    logits = outputs.logits(combiner, "select", mode)
    logits += outputs.logits(twin or combiner, "stack", mode)
    if not all(np.isfinite(scores).all() for scores in logits):
        raise ValueError("its scores are not finite")
    right = [hits(scores, batch) for scores, batch in zip(logits, batches, strict=True)]
    # Every episode counts the same, however many queries it has.
    weights = np.concatenate([np.full(own.size, 1 / own.shape[1]) for own in right])
    classes = np.concatenate([outputs.validation.classes[b.query_rows].ravel() for b in batches])
    counts = np.bincount(classes, weights)
    totals = np.bincount(classes, weights * np.concatenate([own.ravel() for own in right]))
    accuracy = float(totals.sum() / counts.sum())
    return Candidate(combiner, accuracy, totals[counts > 0] / counts[counts > 0])


def decide(candidates: Sequence[Candidate], left_out: Mapping[str, str], rules: Rules) -> Decision:
    """Choose the winner. `left_out` gives the reason for each candidate with no score."""
    contest = _Contest(candidates, rules)
    ranked = sorted(candidates, key=lambda c: (-c.accuracy, c is not contest.winner))
    rows = list(map(contest.row, ranked))
    blank: dict[str, Any] = dict.fromkeys(rows[0]) | {"members": []}
    rows += [blank | {"name": name, "verdict": why} for name, why in left_out.items()]
    reason = f"{contest.winner.name} wins: {contest.reason()}."
    return Decision(contest.winner.combiner, reason, rows)


class _Contest:
    """The steps to a winner. Every verdict and the reason are read from these same steps."""

    def __init__(self, candidates: Sequence[Candidate], rules: Rules) -> None:
        self._rules = rules
        singles = [c for c in candidates if c.combiner.kind == "single"]
        self._limit = max(rules.latency_limit, min(map(rules.seconds, singles)))
        self._singles = {
            c.name: replace(c, accuracy=rules.overall.get(c.name, c.accuracy))
            for c in singles
            if rules.seconds(c) <= self._limit
        }
        self._where = " over all modes" * bool(rules.overall)
        best_name = rules.cheapest_of_best(self._singles.values()).name
        self._single = next(c for c in singles if c.name == best_name)
        quick = [c for c in candidates if rules.seconds(c) <= self._limit]
        self._ensembles = [c for c in quick if c.combiner.kind != "single" and _is_ensemble(c)]
        self._passing = [c for c in self._ensembles if self._gain(c) > self._margin(c)]
        best = rules.cheapest_of_best(self._passing) if self._passing else self._single
        bar = best.accuracy - _DOMAIN_MARGIN if rules.new_domains else math.inf
        joined = (c for c in self._ensembles if c.combiner.kind == "joined" and c.accuracy > bar)
        self._adaptive = next(joined, None)
        self.winner = self._adaptive or best

    def row(self, candidate: Candidate) -> dict[str, Any]:
        is_ensemble = candidate.name in _names(self._ensembles)
        return {
            "name": candidate.name,
            "accuracy": candidate.accuracy,
            "ci95": student(candidate.class_accuracies),
            "gain": self._gain(candidate) if is_ensemble else None,
            "margin": self._margin(candidate) if is_ensemble else None,
            "seconds_an_image": self._rules.seconds(candidate),
            "members": list(candidate.combiner.members),
            "verdict": self._verdict(candidate),
        }

    def reason(self) -> str:
        if self._limit > self._rules.latency_limit:
            return "no learner keeps to the latency limit, and it is the quickest"
        if self._adaptive:
            return (
                "tasks will come from new domains, and it weighs its members for each task "
                f"(nothing beat it by {100 * _DOMAIN_MARGIN:.0f} points in validation)"
            )
        if self._passing:
            reason = f"it clears its margin ({self._lead(self.winner)})"
            return reason + self._why(self.winner, self._passing, "ensemble that does")
        chosen, rivals = self._singles[self.winner.name], self._singles.values()
        why = self._why(chosen, rivals, "single learner") + self._where
        if not self._ensembles:
            return f"there is no ensemble{why}"
        closest = max(self._ensembles, key=lambda c: self._gain(c) - self._margin(c))
        reason = f"no ensemble clears its margin (nearest is {closest.name}: {self._lead(closest)})"
        return reason + why

    def _why(self, chosen: Candidate, rivals: Collection[Candidate], what: str) -> str:
        if (top := _most_accurate(rivals)).accuracy == chosen.accuracy:
            return f", and it is the most accurate {what}"
        virtue = "cheaper" if self._rules.cost(chosen) < self._rules.cost(top) else "simpler"
        return (
            f", and it is {virtue} than {top.name}, which leads it by under {_points(TIE)} points"
        )

    def _verdict(self, candidate: Candidate) -> str:
        if candidate is self.winner:
            return "winner"
        if self._rules.seconds(candidate) > self._limit:
            return "over the latency limit"
        if self._adaptive:
            return "does not adapt to a new domain"
        if candidate is self._single:
            return f"best single learner{self._where}"
        if candidate.combiner.kind == "single":
            overall = self._singles[candidate.name]
            return self._beside(overall, self._single, self._singles.values(), self._where)
        if not _is_ensemble(candidate):
            return "kept only one member"
        if candidate.name not in _names(self._passing):
            return f"short: {self._lead(candidate)}"
        return self._beside(candidate, self.winner, self._passing)

    def _beside(
        self, own: Candidate, chosen: Candidate, rivals: Collection[Candidate], where: str = ""
    ) -> str:
        top = _most_accurate(rivals)
        if own.accuracy <= top.accuracy - TIE:
            return f"{_points(top.accuracy - own.accuracy)} points behind {top.name}{where}"
        is_dearer = self._rules.cost(own) > self._rules.cost(chosen)
        return f"tied with {chosen.name}{where}, and {'dearer' if is_dearer else 'no simpler'}"

    def _gain(self, ensemble: Candidate) -> float:
        return ensemble.accuracy - self._single.accuracy

    def _margin(self, ensemble: Candidate) -> float:
        return self._rules.margin(ensemble, self._single)

    def _lead(self, ensemble: Candidate) -> str:
        gain, margin = 100 * self._gain(ensemble), _points(self._margin(ensemble))
        return f"{gain:+.2f} points on {self._single.name}, margin {margin}"


def _is_ensemble(candidate: Candidate) -> bool:
    return len(candidate.combiner.members) > 1


def _most_accurate(candidates: Collection[Candidate]) -> Candidate:
    return max(candidates, key=lambda candidate: candidate.accuracy)


def _names(candidates: Sequence[Candidate]) -> list[str]:
    return [candidate.name for candidate in candidates]


def _points(share: float) -> str:
    return f"{100 * share:.2f}"
