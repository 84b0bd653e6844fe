"""Formats a model's leaderboard as a table of text."""

from typing import Any

from ..core.errors import HandfulError


def format_leaderboard(history: dict[str, Any], mode: str | None = None) -> str:
    if "decisions" not in history:
        raise HandfulError("This model was never trained, so it has no leaderboard.")
    mode = mode or history["mode"]
    if mode not in history["decisions"]:
        raise HandfulError(f"This model serves {' and '.join(history['decisions'])}, not {mode}.")
    decision = history["decisions"][mode]
    rows = [("Candidate", "Selection score", "ms an image", "Verdict")]
    for row in decision["leaderboard"]:
        figures = "-", "-"
        if row["accuracy"] is not None:
            figures = f"{row['accuracy']:.2%}", f"{1000 * row['seconds_an_image']:.1f}"
        rows.append((row["name"], *figures, row["verdict"]))
    width = max(len(row[0]) for row in rows)
    table = [f"{name:{width}}  {score:>15}  {cost:>11}  {why}" for name, score, cost, why in rows]
    return "\n".join(
        [f"Leaderboard, {mode} mode", *table, "", decision["reason"], history["validation"]]
    )
