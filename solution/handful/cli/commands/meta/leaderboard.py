"""`handful leaderboard`: prints a saved model's candidates, and why the winner won."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

from handful.cli.reporting import report_file
from handful.model.storage import read_history
from handful.sorting.reports import leaderboard


def main(arguments: Namespace) -> None:
    with report_file(arguments, leaderboard.MARK) as page:
        show_training(read_history(arguments.model), arguments.mode, arguments.json, page)


def show_training(
    history: dict[str, Any], mode: str | None, as_json: bool, page: Path | None
) -> None:
    if page:
        page.write_text(leaderboard.training_page(history, mode), "utf-8", "backslashreplace")
    if as_json:
        print(json.dumps(leaderboard.leaderboard_as_json(history, mode)))
    else:
        print(leaderboard.format_leaderboard(history, mode), end="\n\n")
        print(leaderboard.format_time(history))
