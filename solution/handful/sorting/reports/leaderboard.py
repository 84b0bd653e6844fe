"""A model's leaderboard and where its training time went: as text, as JSON data and as a page."""

from collections.abc import Sequence
from typing import Any

from handful.core.errors import HandfulError
from handful_scoring import training
from handful_scoring.pages import page

_TITLE = "Meta-training"
MARK = f"<title>{_TITLE}</title>".encode()


def format_leaderboard(history: dict[str, Any], mode: str | None = None) -> str:
    mode, decision = _decision(history, mode)
    rows = map(training.candidate_cells, decision["leaderboard"])
    table = _aligned([training.CANDIDATE_HEADINGS, *rows])
    notes = training.notes_on(history, decision)
    return "\n".join([f"Leaderboard, {mode} mode", *table, "", decision["reason"], *notes])


def format_time(history: dict[str, Any]) -> str:
    learners = [learner for learner in history["learners"] if learner["seconds"]]
    phases = ", ".join(f"{name} {seconds:.1f} s" for name, seconds in history["phases"].items())
    table = _aligned([training.LEARNER_HEADINGS, *map(training.learner_cells, learners)])
    return "\n".join([f"Time: {phases}", *table])


def leaderboard_as_json(history: dict[str, Any], mode: str | None = None) -> dict[str, Any]:
    mode, decision = _decision(history, mode)
    return {
        "mode": mode,
        **{key: decision[key] for key in ("winner", "reason")},
        "candidates": decision["leaderboard"],
        "validation": history["validation"],
        "fallbacks": history["fallbacks"],
        "shortfall": history.get("shortfall"),
        "phases": history["phases"],
        "learners": [
            {key: learner[key] for key in ("name", "outcome", "steps", "seconds", "spent")}
            for learner in history["learners"]
        ],
    }


def training_page(history: dict[str, Any], mode: str | None = None) -> str:
    return page(_TITLE, training.training_sections(history | {"mode": _decision(history, mode)[0]}))


def _decision(history: dict[str, Any], mode: str | None) -> tuple[str, dict[str, Any]]:
    if "decisions" not in history:
        raise HandfulError("This model was never trained, so it has no leaderboard.")
    mode = mode or history["mode"]
    if mode not in history["decisions"]:
        raise HandfulError(f"This model serves {' and '.join(history['decisions'])}, not {mode}.")
    return mode, history["decisions"][mode]


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """A name to the left, figures to the right, and a sentence last."""
    first, *widths, _ = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        "  ".join([name.ljust(first), *map(str.rjust, figures, widths), sentence])
        for name, *figures, sentence in rows
    ]
