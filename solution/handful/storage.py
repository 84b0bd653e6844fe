"""A saved model: a folder of JSON and safetensors, with no pickle.

Data files are named by their content and `model.json` is replaced after them, so a save that
stops at any point leaves the earlier model whole.
"""

import hashlib
import json
import os
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors.numpy

from .arrays import Tensors
from .ensemble.combiner import ENSEMBLES, Combiner
from .errors import HandfulError
from .heads import dump_head, parse_head
from .heads.metric import Metric
from .heads.readout import Readout
from .learners.registry import is_built_in
from .member import Member, pack_tensors
from .model import Model

VERSION = 1
MANIFEST = "model.json"
_HISTORY = "training.json"
_DATA_FILE = re.compile(r"handful-[0-9a-f]{20}\.safetensors")
_PARTIAL = ".partial"


def check_destination(folder: Path) -> None:
    """Refuse a place that holds something else, before any time is spent on training."""
    if folder.is_dir():
        foreign = [path for path in folder.iterdir() if not _is_ours(path.name)]
        if foreign or (folder / MANIFEST).exists():
            try:
                _read_json(folder, MANIFEST, "handful-model")
            except HandfulError:
                raise HandfulError(f"{folder} exists and is not a model. Choose another.") from None
    existing = next(path for path in (folder, *folder.resolve().parents) if path.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise HandfulError(f"Cannot save to {folder}: {existing} is not a writable folder.")


def save_model(model: Model, folder: Path) -> None:
    files: dict[str, bytes] = {}

    def store(data: bytes | Tensors) -> str:
        content = data if isinstance(data, bytes) else pack_tensors(data)
        name = _data_name(content)
        files[name] = content
        return name

    members = {
        name: {
            "kind": member.kind,
            "settings": member.settings,
            "blueprint": member.blueprint,
            "weights": store(member.weights),
            "metric": member.readout.metric and store(asdict(member.readout.metric)),
            "heads": {mode: dump_head(head) for mode, head in member.readout.heads.items()},
            "scales": member.readout.scales,
        }
        for name, member in model.members.items()
    }
    winners = {
        mode: {
            "kind": winner.kind,
            "members": winner.members,
            "state": store(winner.state) if winner.state else None,
            "head": winner.head and dump_head(winner.head),
            "scale": winner.scale,
        }
        for mode, winner in model.winners.items()
    }
    manifest = {"members": members, "winners": winners, "history": model.history}
    files[MANIFEST] = _json("handful-model", manifest)
    files[_HISTORY] = _json("handful-training", model.history)  # A copy, for scoring's report.
    try:
        _write_all(folder, files)
    except OSError as error:
        raise HandfulError(f"Cannot save the model to {folder}: {error.strerror}.") from error


def load_model(folder: Path, allow: Collection[str] = ()) -> Model:
    """`allow` lists the `module:Class` learners that the model may import."""
    manifest = _read_json(folder, MANIFEST, "handful-model")
    try:
        members = {name: _member(folder, m, allow) for name, m in manifest["members"].items()}
        winners = {mode: _winner(folder, w, members) for mode, w in manifest["winners"].items()}
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise HandfulError(f"{folder / MANIFEST} is damaged: {error!r}") from error
    return Model(members, winners, manifest.get("history", {}))


def read_history(folder: Path) -> dict[str, Any]:
    history: dict[str, Any] = _read_json(folder, MANIFEST, "handful-model")["history"]
    return history


def _is_ours(name: str) -> bool:
    return bool(_DATA_FILE.fullmatch(name.removesuffix(_PARTIAL))) or name in (
        MANIFEST + _PARTIAL,
        _HISTORY + _PARTIAL,
    )


def _data_name(content: bytes) -> str:
    return f"handful-{hashlib.sha256(content).hexdigest()[:20]}.safetensors"


def _json(form: str, record: dict[str, Any]) -> bytes:
    return json.dumps(record | {"format": form, "version": VERSION}, indent=1).encode()


def _write_all(folder: Path, files: dict[str, bytes]) -> None:
    """Write everything aside, rename in order, then remove what only an earlier model used."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        for name, content in files.items():
            with (folder / (name + _PARTIAL)).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        for name in files:
            (folder / (name + _PARTIAL)).replace(folder / name)
    finally:
        for name in files:
            (folder / (name + _PARTIAL)).unlink(missing_ok=True)
    for path in folder.iterdir():
        if _is_ours(path.name) and path.name not in files:
            with suppress(OSError):
                path.unlink()


def _read_json(folder: Path, name: str, form: str) -> dict[str, Any]:
    try:
        record = json.loads((folder / name).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        raise HandfulError(f"{folder} is not a saved model: it has no {name}.") from None
    except (OSError, ValueError) as error:
        raise HandfulError(f"Cannot read {folder / name}: {error}") from error
    if not isinstance(record, dict) or record.get("format") != form:
        raise HandfulError(f"{folder / name} was not written by Handful.")
    if record.get("version") != VERSION:
        raise HandfulError(
            f"{folder / name} has format version {record.get('version')}, "
            f"and this Handful reads version {VERSION}. Upgrade Handful."
        )
    return record


def _read_data(folder: Path, name: str) -> bytes:
    if not _DATA_FILE.fullmatch(name):
        raise HandfulError(f"{folder / MANIFEST} names {name!r}, which is not one of its files.")
    try:
        content = (folder / name).read_bytes()
    except OSError as error:
        raise HandfulError(f"Cannot read {folder / name}: {error.strerror}.") from error
    if _data_name(content) != name:
        raise HandfulError(f"{folder / name} is damaged: its checksum does not match.")
    return content


def _tensors(folder: Path, name: str | None) -> Tensors:
    return safetensors.numpy.load(_read_data(folder, name)) if name else {}


def _member(folder: Path, saved: dict[str, Any], allow: Collection[str]) -> Member:
    kind = saved["kind"]
    if not is_built_in(kind) and kind not in allow:
        raise HandfulError(
            f"The model in {folder} needs the learner {kind}, and importing it runs its code. "
            f"If you trust it, pass --allow {kind}, or under a host list it in HANDFUL_CONFIG."
        )
    metric = Metric(**_tensors(folder, saved["metric"])) if saved["metric"] else None
    heads = {mode: parse_head(head, "heads.").fixed for mode, head in saved["heads"].items()}
    weights = _read_data(folder, saved["weights"])
    readout = Readout(metric, heads, saved["scales"])
    return Member(kind, saved["settings"], saved["blueprint"], weights, readout)


def _winner(folder: Path, saved: dict[str, Any], members: Collection[str]) -> Combiner:
    if saved["kind"] not in ("single", *ENSEMBLES) or not set(saved["members"]) <= set(members):
        raise ValueError(f"no such ensemble: {saved['kind']} of {saved['members']}")
    head = parse_head(saved["head"], "head.").fixed if saved["head"] else None
    state = _tensors(folder, saved["state"])
    return Combiner(saved["kind"], tuple(saved["members"]), state, head, saved["scale"])
