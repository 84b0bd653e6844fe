"""Lists the files of the submission and the hosting programs, in a clone or a wheel."""

from collections.abc import Mapping
from pathlib import Path

from ..hosts.environment import BUNDLED_CONFIG

_PACKAGE = Path(__file__).resolve().parents[1]
_NOT_SUBMITTED = ("_submission", "__main__.py", "cli", "api", "reports", "inputs")
_AROUND = ("model.py", "metadata", "config.gin", "config.json", BUNDLED_CONFIG)
# For 2020 and 2021, and for 2022.
_FLAGS = {
    "ingestion": (
        "--meta_train_dir=$input --code_dir=$submission_program --model_dir=$output",
        "--input_data_dir=$input --submission_dir=$submission_program "
        "--output_dir_ingestion=$output",
    ),
    "scoring": (
        "--meta_test_dir=$input/ref --saved_model_dir=$input/res --score_dir=$output",
        "--input_data_dir=$input/ref --results_dir=$input/res --output_dir_scoring=$output",
    ),
}

Contents = Mapping[str, Path | bytes]
"""A name in the archive to a file, or to the bytes themselves."""


def folder_files(folder: Path, prefix: str, skip: tuple[str, ...] = ()) -> dict[str, Path]:
    files = {path.relative_to(folder): path for path in sorted(folder.rglob("*")) if path.is_file()}
    return {
        f"{prefix}/{name.as_posix()}": path
        for name, path in files.items()
        if not any(part.startswith(".") or part in ("__pycache__", *skip) for part in name.parts)
    }


def submission_files() -> dict[str, Path]:
    wheel_copy = _PACKAGE / "_submission"
    around = wheel_copy if wheel_copy.is_dir() else _PACKAGE.parent
    files = {name: around / name for name in _AROUND if (around / name).is_file()}
    return files | folder_files(_PACKAGE, "handful", skip=_NOT_SUBMITTED)


def program_files(part: str, protocol: str, platform: str, time_limit: float | None) -> Contents:
    import handful_ingestion
    import handful_scoring

    files: dict[str, Path | bytes] = {}
    for package in (handful_ingestion, handful_scoring)[: 1 + (part == "scoring")]:
        files |= folder_files(Path(str(package.__file__)).parent, package.__name__)
    files[f"{part}.py"] = (
        f"from handful_{part}.cli import main\n\nraise SystemExit(main())\n".encode()
    )
    home = "$ingestion_program" if part == "ingestion" else "$program"
    flags = f"--protocol={protocol} {_FLAGS[part][protocol == '2022']}"
    if time_limit:
        flags += f" --time-limit={time_limit:g}"
    files["metadata"] = (
        f"command: python3 {home}/{part}.py {flags}\n"
        f"description: The {part} program of the {protocol} MetaDL protocol\n"
    ).encode()
    if platform == "codabench":
        files["metadata.yaml"] = files["metadata"]
    return files
