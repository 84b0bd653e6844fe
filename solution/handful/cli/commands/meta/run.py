"""`handful run`: ingestion and scoring, one after the other."""

import os
import sys
import time
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from handful.core.errors import HandfulError
from handful.hosts.environment import host_config, host_time_limit
from handful.model.config.hyperparameters import preset_path
from handful.sorting.reports.leaderboard import format_leaderboard
from handful_data.layouts import read_datasets
from handful_ingestion.cli import job_from
from handful_ingestion.driver.ingest import Ingestion, ingest
from handful_ingestion.driver.run_folder import check_run_folder, start_run_folder
from handful_scoring.cli import disclosure_from
from handful_scoring.results import Results, ScoringError, read_results
from handful_scoring.score import REPORT, retire_scores, score, score_sets
from .bundle import submission_files


def main(arguments: Namespace) -> None:
    out = arguments.out or arguments.output_dir_ingestion or arguments.score_dir
    out = out or Path("runs", "latest")
    check_run_folder(out)
    embedded = not (arguments.data or arguments.input_data_dir)
    if config := arguments.config or (arguments.preset and preset_path(arguments.preset)):
        os.environ["HANDFUL_CONFIG"] = str(config.absolute())
    elif embedded and not arguments.submission:
        os.environ.setdefault("HANDFUL_CONFIG", str(preset_path("demo")))
    if config or not arguments.submission:
        seconds = host_time_limit(host_config())
        arguments.time_limit = arguments.time_limit or seconds
    with TemporaryDirectory(ignore_cleanup_errors=True, prefix="handful-") as scratch:
        arguments.submission = arguments.submission or _own_submission(Path(scratch))
        job = job_from(arguments, out)
        if embedded:
            job = replace(job, data=[_embedded_dataset(Path(scratch), job)])
        try:
            if job.protocol.name == "2021" and len(job.data) > 1:
                _run_each(job, arguments)
            else:
                _run(job, arguments, arguments.model_dir, arguments.score_dir or out)
        except ScoringError as error:
            raise HandfulError(str(error)) from error


def _run(job: Ingestion, arguments: Namespace, model_dir: Path | None, scores: Path) -> Results:
    if scores.resolve() != job.out.resolve():
        retire_scores(scores)
    ingest(job, model_dir)
    results = read_results(job.out, model_dir)
    summary = score(results, scores, disclosure_from(arguments))
    if results.training is not None:
        print(format_leaderboard(results.training), end="\n\n")
    print(f"{summary}\nReport: {scores / REPORT}")
    return results


def _run_each(job: Ingestion, arguments: Namespace) -> None:
    """In 2021 every meta-dataset has its own model and budget."""
    read_datasets(job.data)  # A mistake in the last should not wait for the others' training.
    start_run_folder(job.out, {"protocol": job.protocol.name})
    sets = []
    for number, path in enumerate(job.data, start=1):
        own = replace(job, data=[path], out=job.out / f"set{number}", started=time.monotonic())
        sets.append(_run(own, arguments, None, own.out))
    score_sets(sets, job.out)


def _embedded_dataset(scratch: Path, job: Ingestion) -> Path:
    from handful_data.glyphs import write_glyphs

    print("No --data: using the embedded dataset of distorted characters.", file=sys.stderr)
    shape = job.protocol.shape
    write_glyphs(scratch / "glyphs.zip", min(shape.shots[1], 5) + shape.queries)
    return scratch / "glyphs.zip"


def _own_submission(scratch: Path) -> Path:
    """Assembled afresh, since a wheel does not hold it as one folder."""
    for name, content in submission_files().items():
        path = scratch / "submission" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.read_bytes())
    return scratch / "submission"
