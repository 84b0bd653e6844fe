"""`handful bundle`: zips the submission, or a program that hosts a competition."""

import json
import re
import sys
import zipfile
from argparse import Namespace
from pathlib import Path

from ..api.outputs import replacing
from ..config.hyperparameters import preset_path, read_config, read_values
from ..core.errors import HandfulError
from ..encoders.hub import hub_repository
from ..hosts.environment import BUNDLED_CONFIG
from ..learners.own_code import is_installed, own_code
from ..learners.registry import is_built_in
from .packing import Contents, folder_files, program_files, submission_files

CODALAB_LIMIT = 300_000_000
_MARK = b"Made by handful bundle"


def main(arguments: Namespace) -> None:
    out = arguments.out or Path(f"{arguments.part}.zip")
    if arguments.part == "submission":
        config = arguments.config or preset_path(arguments.preset or "default")
        contents = _submission(config, arguments.time_limit, arguments.weights)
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
        print("warning: that is above CodaLab's default upload limit of 300 MB.", file=sys.stderr)


def _submission(path: Path, time_limit: float | None, weights: bool) -> Contents:
    specs = {spec.name: spec for spec in read_config(path).learners}
    values = read_values(path)
    values["learners"] = [entry for entry in values["learners"] if entry["name"] in specs]
    if time_limit:
        values["time_limit"] = time_limit
    files: dict[str, Path | bytes] = dict(submission_files())
    folders: dict[str, str] = {}
    for entry in values["learners"]:
        spec = specs[entry["name"]]
        if not is_built_in(spec.kind):
            files |= _own_code(spec.kind)
            continue
        encoder = spec.settings["encoder"]
        # A local folder would not exist on the platform, so it always goes in.
        if encoder != "convnet" and (weights or Path(encoder).is_dir()):
            if encoder not in folders:
                name = re.sub(r"[^\w.-]", "-", Path(encoder).name)
                folders[encoder] = f"weights/{len(folders) + 1}-{name}"
                files |= _weights(encoder, folders[encoder])
            entry["settings"]["encoder"] = folders[encoder]
    return files | {BUNDLED_CONFIG: json.dumps(values, indent=2).encode()}


def _own_code(kind: str) -> dict[str, Path]:
    """A learner's code, unless it is an installed library."""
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
    from huggingface_hub import hf_hub_download

    repository = hub_repository(encoder)
    files = {}
    for name in ("config.json", "model.safetensors", "preprocessor_config.json"):
        try:
            files[f"{prefix}/{name}"] = Path(hf_hub_download(repository, name))
        except Exception as error:  # Hub clients raise many unrelated types.
            if name != "preprocessor_config.json":
                raise HandfulError(
                    f"Cannot get {name} of {repository} ({type(error).__name__}). "
                    "Save the model to a folder, and give that as the learner's encoder."
                ) from error
    return files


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
