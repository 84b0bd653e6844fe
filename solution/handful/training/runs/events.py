"""The event log of a run. The progress display and the report are both drawn from it."""

import math
from collections.abc import Callable, Sequence
from typing import Any

Entry = dict[str, Any]
"""One event, as JSON data with `second` and `event`. Any `text` is shown to the user."""


class EventLog:
    """The timed events of a run. Each is passed to the listeners as it is recorded."""

    def __init__(self, elapsed: Callable[[], float]) -> None:
        self._elapsed = elapsed
        self.listeners: list[Callable[[Entry], None]] = []
        self.events: list[Entry] = []

    def record(self, event: str, **facts: Any) -> None:
        entry = {"second": round(self._elapsed(), 3), "event": event, **facts}
        self.events.append(entry)
        for listener in self.listeners:
            listener(entry)


def known(figure: float) -> float | None:
    """None for NaN, which JSON cannot hold. A score is NaN if nothing could be held out."""
    return None if math.isnan(figure) else figure


_ENDING = ("outcome", "seconds", "steps", "best_step", "waited")


def summarise(events: Sequence[Entry]) -> dict[str, Any]:
    """The training history that is saved with a model."""

    def of(event: str, learner: str | None = None) -> list[Entry]:
        return [e for e in events if e["event"] == event and learner in (None, e.get("learner"))]

    def record(spec: dict[str, Any]) -> dict[str, Any]:
        name = spec["name"]
        ending, points = of("finish", name)[-1], of("score", name)
        return {
            **{key: spec[key] for key in ("name", "kind", "settings")},
            **{key: ending[key] for key in _ENDING},
            "spent": ending["spent"],
            "restarts": len(of("restart", name)),
            "curve": [{key: p[key] for key in ("second", "step", "accuracy")} for p in points],
        }

    start, trained = of("start")[0], of("trained")[-1]
    return {
        "mode": start["modes"][0],
        "seed": start["seed"],
        "versions": start["versions"],
        "time_limit": [e["time_limit"] for e in events if "time_limit" in e][-1],
        "phases": {
            "start-up": start["second"],
            "training": trained["second"] - start["second"],
            "stacking and selection": events[-1]["second"] - trained["second"],
        },
        "validation": trained["validation"],
        "fallbacks": list(dict.fromkeys(event["text"] for event in of("fallback"))),
        "shortfall": next((event["warning"] for event in of("shortfall")), None),
        "stale_replies": len(of("stale")),
        "learners": [record(spec) for spec in start["settings"]["learners"]],
        "decisions": {
            e["mode"]: {key: e[key] for key in ("winner", "reason", "leaderboard")}
            for e in of("decision")
        },
    }
