"""Chooses between the best single learner and the ensembles, and says why."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arrays import Floats
from ..core.choices import Mode
from ..validation.scores import hits
from .combiner import ENSEMBLES, Combiner
from .outputs import ValidationOutputs

TIE = 0.001
"""Accuracies closer than this are equal."""
_COLUMNS = "name", "accuracy", "seconds_an_image", "members", "verdict"
_DOMAIN_MARGIN = 0.05  # Encoders trade places by this much from one domain to the next.


@dataclass(frozen=True)
class Candidate:
    """A single learner or an ensemble, with its accuracy on the selection episodes."""

    combiner: Combiner
    accuracy: float
    class_accuracies: Floats


@dataclass(frozen=True)
class Decision:
    """One query mode's winner, with the reason and the leaderboard."""

    winner: Combiner
    reason: str
    leaderboard: list[dict[str, Any]]


def assess(combiner: Combiner, outputs: ValidationOutputs, mode: Mode) -> Candidate:
    """Score a combiner on the selection episodes."""
    batches = outputs.validation.batches["select", mode]
    logits = outputs.logits(combiner, "select", mode)
    if not all(np.isfinite(scores).all() for scores in logits):
        raise ValueError("its scores are not finite")
    right = [hits(scores, batch) for scores, batch in zip(logits, batches, strict=True)]
    classes = np.concatenate([outputs.validation.classes[b.query_rows].ravel() for b in batches])
    counts = np.bincount(classes)
    totals = np.bincount(classes, np.concatenate([r.ravel() for r in right]))
    accuracy = float(np.concatenate([r.mean(axis=1) for r in right]).mean())
    return Candidate(combiner, accuracy, totals[counts > 0] / counts[counts > 0])


def decide(
    candidates: Sequence[Candidate],
    left_out: Mapping[str, str],
    seconds_an_image: Mapping[str, float],
    least_margin: float,
    timed: bool = True,
    latency_limit: float = math.inf,
    new_domains: bool = False,
) -> Decision:
    """Choose the winner. `left_out` gives the reason for each candidate with no score.

    Unless `timed`, cost is the number of members, so that the result repeats exactly.
    """

    def seconds(candidate: Candidate) -> float:
        return sum(seconds_an_image[member] for member in candidate.combiner.members)

    def cheapest_of_best(options: Sequence[Candidate]) -> Candidate:
        top = max(option.accuracy for option in options)
        return min(
            (option for option in options if option.accuracy > top - TIE),
            key=lambda option: (
                seconds(option) if timed else len(option.combiner.members),
                ("single", *ENSEMBLES).index(option.combiner.kind),
            ),
        )

    singles = [c for c in candidates if c.combiner.kind == "single"]
    limit = max(latency_limit, min(map(seconds, singles)))
    single = cheapest_of_best([c for c in singles if seconds(c) <= limit])
    ensembles = [c for c in candidates if len(c.combiner.members) > 1 and seconds(c) <= limit]
    needs = {c.combiner.name: _margin(c, single, least_margin) for c in ensembles}
    passing = [c for c in ensembles if c.accuracy - single.accuracy > needs[c.combiner.name]]
    winner = cheapest_of_best(passing) if passing else single
    bar = winner.accuracy - _DOMAIN_MARGIN if new_domains else math.inf
    adaptive = next(
        (c for c in ensembles if c.combiner.kind == "joined" and c.accuracy > bar), None
    )
    winner = adaptive or winner

    def lead(ensemble: Candidate) -> str:
        gain, needed = ensemble.accuracy - single.accuracy, needs[ensemble.combiner.name]
        return f"{100 * gain:+.2f} points on {single.combiner.name}, margin {100 * needed:.2f}"

    def beside(candidate: Candidate, better: Candidate) -> str:
        return "tied, and no cheaper" if candidate.accuracy > better.accuracy - TIE else "behind"

    def verdict(candidate: Candidate) -> str:
        if candidate is winner:
            return "winner"
        if seconds(candidate) > limit:
            return "over the latency limit"
        if adaptive:
            return "does not adapt to a new domain"
        if candidate is single:
            return "best single learner"
        if candidate.combiner.kind == "single":
            return beside(candidate, single)
        if candidate.combiner.name not in needs:
            return "kept only one member"
        if not any(candidate is other for other in passing):
            return f"short: {lead(candidate)}"
        return beside(candidate, winner)

    if limit > latency_limit:
        reason = "no learner keeps to the latency limit, and it is the quickest"
    elif adaptive:
        reason = (
            "tasks will come from new domains, and it weighs its members for each task "
            f"(nothing beat it by {100 * _DOMAIN_MARGIN:.0f} points on the one held out)"
        )
    elif passing:
        reason = f"it is the best ensemble to beat every single learner ({lead(winner)})"
    elif ensembles:
        closest = max(ensembles, key=lambda c: c.accuracy)
        reason = f"no ensemble beat it by the margin ({closest.combiner.name}: {lead(closest)})"
    else:
        reason = "it is the best single learner, and there is no ensemble"
    rows: list[tuple[Any, ...]] = [
        (c.combiner.name, c.accuracy, seconds(c), list(c.combiner.members), verdict(c))
        for c in sorted(candidates, key=lambda c: (-c.accuracy, c is not winner))
    ]
    rows += [(name, None, None, [], why) for name, why in left_out.items()]
    leaderboard = [dict(zip(_COLUMNS, row, strict=True)) for row in rows]
    return Decision(winner.combiner, f"{winner.combiner.name} wins: {reason}.", leaderboard)


def _margin(ensemble: Candidate, single: Candidate, least: float) -> float:
    """One standard error of the gain over classes. Episodes share classes, so are not counted."""
    gains = ensemble.class_accuracies - single.class_accuracies
    error = gains.std(ddof=1) / np.sqrt(len(gains)) if len(gains) > 1 else 1.0
    return max(least, float(error))
