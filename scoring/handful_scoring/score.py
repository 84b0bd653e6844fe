"""Writes the three outputs of scoring."""

import json
from pathlib import Path

from .metrics import Estimate, estimate
from .report import render_report
from .results import Results, ScoringError

REPORT = "detailed_results.html"


def score(results: Results, out: Path) -> Estimate:
    """Score a run by the 2020 protocol: the mean accuracy of its tasks."""
    accuracy = estimate([task.accuracy for task in results.tasks])
    duration = results.run.get("meta_train_seconds", -1)
    scores = {"set1_score": accuracy.mean, "conf_int": accuracy.ci95, "Duration": duration}
    files = {
        REPORT: render_report(results),
        "scores.json": json.dumps(scores, indent=1) + "\n",
        "scores.txt": (
            f"set1_score: {accuracy.mean:.6f}\n"
            f"conf_int: {accuracy.ci95:.3f}\n"
            f"Duration: {duration:.6f}\n"
        ),
    }
    try:
        out.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (out / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise ScoringError(f"Cannot write to {out}: {error.strerror}.") from error
    return accuracy
