"""`handful run`: ingestion and scoring, one after the other."""

import os
import shutil
import sys
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from handful_ingestion.ingest import DEFAULT_TIME_LIMIT, Ingestion, ingest
from handful_ingestion.run_folder import check_run_folder
from handful_scoring.results import ScoringError, read_results
from handful_scoring.score import REPORT, score

from ..errors import HandfulError
from ..hosts.environment import host_plan, host_time_limit
from ..plan import preset_path
from .leaderboard import format_leaderboard

_EMBEDDED_TIME_LIMIT = 90.0


def main(arguments: Namespace) -> None:
    check_run_folder(arguments.out)
    if config := arguments.config or (arguments.preset and preset_path(arguments.preset)):
        os.environ["HANDFUL_CONFIG"] = str(config.absolute())
    time_limit = DEFAULT_TIME_LIMIT
    if config or not arguments.submission:
        time_limit = host_time_limit(host_plan())
        if not (arguments.data or arguments.config or os.environ.get("HANDFUL_TIME_LIMIT")):
            time_limit = min(time_limit, _EMBEDDED_TIME_LIMIT)
    with TemporaryDirectory(prefix="handful-") as scratch:
        job = Ingestion(
            arguments.data or [_embedded_dataset(Path(scratch))],
            arguments.submission or _own_submission(Path(scratch)),
            arguments.out,
            arguments.time_limit or time_limit,
            arguments.episodes,
            arguments.seed,
        )
        ingest(job, arguments.started)
    try:
        results = read_results(job.out)
        accuracy = score(results, job.out)
    except ScoringError as error:
        raise HandfulError(str(error)) from error
    if results.training is not None:
        print(format_leaderboard(results.training), end="\n\n")
    print(
        f"Test accuracy: {accuracy.mean:.4f} ± {accuracy.ci95:.4f} over {accuracy.count} episodes"
    )
    print(f"Report: {job.out / REPORT}")


def _embedded_dataset(scratch: Path) -> Path:
    from handful_ingestion.glyphs import write_glyphs

    print("No --data: using the embedded dataset of distorted characters.", file=sys.stderr)
    write_glyphs(scratch / "glyphs.zip")
    return scratch / "glyphs.zip"


def _own_submission(scratch: Path) -> Path:
    package = Path(__file__).resolve().parents[1]
    if (package.parent / "config.gin").is_file() and (package.parent / "model.py").is_file():
        return package.parent
    # Installed from a wheel, which holds the package but not the folder around it.
    submission = scratch / "submission"
    shutil.copytree(package, submission / "handful")
    (submission / "model.py").write_text(
        "from handful.hosts.metadl import MyLearner, MyMetaLearner\n", encoding="utf-8"
    )
    return submission
