"""`handful leaderboard`: prints a saved model's candidates, and why the winner won."""

from argparse import Namespace

from ..model.storage import read_history
from ..reports.leaderboard import format_leaderboard


def main(arguments: Namespace) -> None:
    print(format_leaderboard(read_history(arguments.model), arguments.mode))
