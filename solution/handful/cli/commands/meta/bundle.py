"""`handful bundle`: zips the submission, or a program that hosts a competition."""

import json
import math
import re
import sys
import zipfile
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path

from handful.core.errors import HandfulError, WeightsError
from handful.core.plugins import is_own
from handful.core.system import PACKAGE
from handful.hosts.environment import BUNDLED_CONFIG
from handful.methods.encoders.hub import (
    download_size,
    fetching,
    model_files,
    processor_file,
    read_json,
    require_weights,
)
from handful.model.config.fallbacks import with_available_encoders
from handful.model.config.hyperparameters import preset_path, read_config, read_values
from handful.model.own_code import is_installed, own_code
from handful.sorting.outputs import replacing

CODALAB_LIMIT = 300_000_000
_MARK = b"Made by handful bundle"
_WITHOUT_WEIGHTS = "warning: with no network on the platform, this submission will be far weaker."
_SUBMITTED = "hosts", "training", "model", "methods", "core"  # `hosts`, and all below it.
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


def main(arguments: Namespace) -> None:
    out = arguments.out or Path(f"{arguments.part}.zip")
    if arguments.part == "submission":
        config = arguments.config or preset_path(arguments.preset or "default")
        room = CODALAB_LIMIT if arguments.platform == "codalab" else math.inf
        weights = arguments.weights is not False
        try:
            contents = _submission(config, arguments.time_limit, weights, room)
        except WeightsError as error:
            raise WeightsError(
                f"{error} For a platform with a network, --no-weights will do."
            ) from error
    elif arguments.weights or arguments.config or arguments.preset:
        raise HandfulError("--weights, --preset and --config apply only to the submission.")
    elif arguments.time_limit and arguments.part == "scoring":
        raise HandfulError("--time-limit applies only to the submission and to ingestion.")
    else:
        options = arguments.protocol, arguments.platform, arguments.time_limit
        contents = program_files(arguments.part, *options)
    _write(contents, out)
    size = out.stat().st_size
    print(f"Wrote {out} ({size / 1e6:.1f} MB).")
    if size > CODALAB_LIMIT and arguments.platform == "codalab":
        remedy = "Choose a smaller --preset, or --no-weights if the platform has a network."
        print(
            f"warning: that is above CodaLab's default upload limit of 300 MB. {remedy}",
            file=sys.stderr,
        )


def _submission(path: Path, time_limit: float | None, weights: bool, room: float) -> Contents:
    config = read_config(path)
    config, notes = with_available_encoders(config) if weights else (config, [])
    if weights:
        require_weights(s.pretrained for s in config.learners if s.pretrained and not s.spare)
    values, files = read_values(path), submission_files()
    for kind in sorted(filter(is_own, config.kinds)):
        files |= _own_code(kind)
    entries = {entry["name"]: entry for entry in values["learners"]}
    folders: dict[str, str] = {}
    kept = {spec.name for spec in config.learners}
    for spec in sorted(config.learners, key=lambda spec: spec.spare is not None):
        encoder = spec.pretrained
        # A local folder would not exist on the platform, so it always goes in.
        if encoder is None or not (weights or Path(encoder).is_dir()):
            continue
        name = re.sub(r"[^\w.-]", "-", Path(encoder).name)
        folder = folders.get(encoder, f"weights/{len(folders) + 1}-{name}")
        try:
            if spec.spare:  # Before a download that would be for nothing.
                _check_room(files, room - download_size(encoder))
            more = files | _weights(encoder, folder)
            if spec.spare:
                _check_room(more, room)
        except HandfulError as error:
            if not spec.spare:
                raise
            notes.append(f"The spare learner {spec.name} is left out. {error}")
            kept.remove(spec.name)
            continue
        files, folders[encoder] = more, folder
        entries[spec.name]["settings"] |= {"encoder": folder, "fallback_encoders": []}
    if not weights and any(
        spec.pretrained and spec.pretrained not in folders
        for spec in config.learners
        if spec.name in kept
    ):
        notes.append(_WITHOUT_WEIGHTS)
    for note in notes:
        print(note, file=sys.stderr)
    values["learners"] = [entry for name, entry in entries.items() if name in kept]
    if time_limit:
        values["time_limit"] = time_limit
    return {**files, BUNDLED_CONFIG: json.dumps(values, indent=2).encode()}


def _check_room(files: Mapping[str, Path], room: float) -> None:
    if sum(file.stat().st_size for file in files.values()) > room:
        raise HandfulError("Its weights would pass CodaLab's limit, unlike Codabench's.")


def _own_code(kind: str) -> dict[str, Path]:
    """The code of a user's class, unless it is an installed library."""
    files: dict[str, Path] = {}
    for path in own_code([kind]):
        if not is_installed(path):
            files |= folder_files(path, path.name) if path.is_dir() else {path.name: path}
    if not files:
        print(f"warning: {kind} is not included, so the platform must have it.", file=sys.stderr)
    return files


def _weights(encoder: str, prefix: str) -> dict[str, Path]:
    if Path(encoder).is_dir():
        return folder_files(Path(encoder), prefix)
    with fetching(encoder, "Save the model to a folder, and give that as the learner's encoder."):
        require_weights([encoder])
        config, *weights = model_files(encoder)
        if not weights:
            raise FileNotFoundError("it has no weights that we know")
        is_timm = "pretrained_cfg" in read_json(encoder, config.name)  # It holds the statistics.
        files = config, *weights, *filter(None, [None if is_timm else processor_file(encoder)])
    return {f"{prefix}/{path.name}": path for path in files}


def _write(contents: Contents, out: Path) -> None:
    with (
        replacing(out, _MARK, "a bundle") as partial,
        zipfile.ZipFile(
            partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
        ) as archive,
    ):
        archive.comment = _MARK
        for name, content in contents.items():
            if isinstance(content, bytes):
                archive.writestr(name, content)
            else:
                archive.write(content, name)


def folder_files(folder: Path, prefix: str) -> dict[str, Path]:
    files = {path.relative_to(folder): path for path in sorted(folder.rglob("*")) if path.is_file()}
    return {
        f"{prefix}/{name.as_posix()}": path
        for name, path in files.items()
        if not any(part.startswith(".") or part == "__pycache__" for part in name.parts)
    }


def submission_files() -> dict[str, Path]:
    wheel_copy = PACKAGE / "_submission"
    around = wheel_copy if wheel_copy.is_dir() else PACKAGE.parent
    files = {name: around / name for name in _AROUND if (around / name).is_file()}
    for storey in _SUBMITTED:
        files |= folder_files(PACKAGE / storey, f"handful/{storey}")
    return files | {"handful/__init__.py": PACKAGE / "__init__.py"}


def program_files(part: str, protocol: str, platform: str, time_limit: float | None) -> Contents:
    import handful_data
    import handful_ingestion
    import handful_scoring

    files: dict[str, Path | bytes] = {}
    for package in (handful_data, handful_ingestion, handful_scoring)[: 2 + (part == "scoring")]:
        files |= folder_files(Path(str(package.__file__)).parent, package.__name__)
    script = f"from handful_{part}.cli import main\n\nraise SystemExit(main())\n"
    files[f"{part}.py"] = script.encode()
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
