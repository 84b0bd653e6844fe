"""The part of a report that shows a submission's `training.json`."""

from typing import Any

from . import charts
from .pages import paragraph, table

CANDIDATE_HEADINGS = "Candidate", "Selection score", "ms an image", "Verdict"
_ACTIVITIES = "starting", "training", "validating", "saving"
LEARNER_HEADINGS = "Learner", "Seconds", *map(str.title, _ACTIVITIES), "Episodes", "Outcome"
_MARGIN = (
    "Intervals are at 95%, over classes. An ensemble must beat the best single learner by its "
    "margin: the standard error of that gain over classes, and at least validation.margin."
)


def training_sections(training: dict[str, Any], seconds_in_all: float | None = None) -> list[str]:
    decision = training["decisions"][training["mode"]]
    learners, rows = training["learners"], decision["leaderboard"]
    phases = dict(training["phases"])
    if seconds_in_all is not None:
        phases["the host's start-up, and saving"] = seconds_in_all - sum(phases.values())
    curves = {
        learner["name"]: [(point["second"], point["accuracy"]) for point in learner["curve"]]
        for learner in learners
        if learner["curve"]
    }
    caution = f"Selection scores ({training['mode']} mode) chose the winner, so they flatter it."
    return [
        "<h2>Leaderboard</h2>",
        paragraph(decision["reason"]),
        table(
            (*CANDIDATE_HEADINGS, "Members"),
            ((*candidate_cells(row), ", ".join(row["members"])) for row in rows),
        ),
        paragraph(" ".join([caution, *notes_on(training, decision)])),
        "<h2>Learning curves</h2>",
        charts.curves(curves, training["time_limit"]),
        "<h2>Where the budget went</h2>",
        table(("Phase", "Seconds"), ((k, f"{v:.1f}") for k, v in phases.items())),
        "<br>",
        table(LEARNER_HEADINGS, map(learner_cells, learners)),
    ]


def candidate_cells(row: dict[str, Any]) -> tuple[str, ...]:
    if row["accuracy"] is None:
        return row["name"], "-", "-", row["verdict"]
    interval = "" if row.get("ci95") is None else f" ± {100 * row['ci95']:4.1f}"
    cost = f"{1000 * row['seconds_an_image']:.1f}"
    return row["name"], f"{row['accuracy']:.2%}{interval}", cost, row["verdict"]


def learner_cells(learner: dict[str, Any]) -> tuple[str, ...]:
    spent = learner.get("spent") or {}  # Optional in training.json.
    parts = [f"{spent[own]:.1f}" if own in spent else "-" for own in _ACTIVITIES]
    total = f"{learner['seconds']:.1f}"
    return learner["name"], total, *parts, str(learner["steps"]), learner["outcome"]


def notes_on(training: dict[str, Any], decision: dict[str, Any]) -> list[str]:
    """The sentences that go under a leaderboard."""
    has_margins = any(row.get("margin") is not None for row in decision["leaderboard"])
    troubles = *training.get("fallbacks", []), *filter(None, [training.get("shortfall")])
    return [*[_MARGIN] * has_margins, training["validation"], *troubles]
