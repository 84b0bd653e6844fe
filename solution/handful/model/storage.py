"""Saves and loads a model."""

import json
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from handful.core.errors import HandfulError, trying_to
from handful.core.plugins import is_own
from handful.methods.ensemble.combiner import ENSEMBLES, Calibration, Combiner
from handful.methods.ensemble.image_sets import Part
from handful.methods.ensemble.weighing import Prior
from handful.methods.heads import dump_head, parse_head
from handful.methods.heads.readout import Metric, Readout
from . import manifests
from .manifests import FolderContents, naming_damage, read_tensors
from .member import Member, View
from .model import MetaModel
from .stored_code import code_of, make_importable

MANIFEST = "model.json"
EVENTS = "events.jsonl"
_FORM = "handful-model"
_LARGEST_VIEW = 4096


def check_destination(folder: Path, kind: str = "model", beside: Collection[Path] = ()) -> None:
    """Refuse a place that holds something other than that `kind`, before any time is spent."""
    if folder.is_dir() and any(
        not manifests.is_data_file(p.name) and p not in beside for p in folder.iterdir()
    ):
        try:
            manifests.read_json(folder, f"{kind}.json", f"handful-{kind}")
        except HandfulError:
            raise HandfulError(f"{folder} exists and is not a {kind}. Choose another.") from None
    existing = next(path for path in (folder, *folder.resolve().parents) if path.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise HandfulError(f"Cannot save to {folder}: {existing} is not a writable folder.")


def save_model(model: MetaModel, folder: Path, at_hand: Mapping[str, Path] | None = None) -> None:
    contents = FolderContents()
    contents.add_json(MANIFEST, _FORM, dump_model(model, contents))
    contents.add_json("training.json", "handful-training", model.history, version=1)  # For scoring.
    contents.files[EVENTS] = "".join(f"{json.dumps(event)}\n" for event in model.events).encode()
    with trying_to(f"save the model to {folder}"):
        contents.write(folder, at_hand)


def load_model(folder: Path, allow: Collection[str] = ()) -> MetaModel:
    """`allow` lists the `module:Class` learners, heads and stackers that the model may import."""
    manifest = manifests.read_json(folder, MANIFEST, _FORM)
    with naming_damage(folder / MANIFEST):
        model = parse_model(folder, manifest, allow)
    with suppress(OSError, ValueError, RecursionError):  # Only so that a copy keeps the log.
        model.events = list(map(json.loads, (folder / EVENTS).read_bytes().splitlines()))
    return model


def read_history(folder: Path) -> dict[str, Any]:
    with naming_damage(folder / MANIFEST):
        return dict(manifests.read_json(folder, MANIFEST, _FORM)["history"])


def dump_model(model: MetaModel, contents: FolderContents) -> dict[str, Any]:
    code = {kind: code_of(kind) for kind in sorted(model.kinds)}
    return {
        "members": {name: dump_member(member, contents) for name, member in model.members.items()},
        "code": {kind: contents.add(files) for kind, files in code.items() if files},
        "winners": {mode: _dump_combiner(c, contents) for mode, c in model.winners.items()},
        "portable": model.portable and _dump_combiner(model.portable, contents),
        "history": model.history,
    }


def parse_model(folder: Path, saved: Mapping[str, Any], allow: Collection[str]) -> MetaModel:
    combiners = filter(None, [*saved["winners"].values(), saved["portable"]])
    kinds = {kind for member in saved["members"].values() for kind in _kinds_in(member)}
    kinds |= {part["kind"] for one in combiners for part in (one, one["head"]) if part}
    _check_allowed(folder, kinds, allow)
    for kind in kinds:
        make_importable(kind, partial(read_tensors, folder, saved["code"].get(kind)))
    members = {name: parse_member(folder, m, allow) for name, m in saved["members"].items()}
    winners = {mode: _parse_combiner(folder, c, members) for mode, c in saved["winners"].items()}
    portable = saved["portable"] and _parse_combiner(folder, saved["portable"], members)
    return MetaModel(members, winners, saved["history"], portable)


def dump_member(member: Member, contents: FolderContents) -> dict[str, Any]:
    readout = member.readout
    return {
        "kind": member.kind,
        "settings": member.settings,
        "blueprint": member.blueprint,
        "weights": contents.add(member.weights, member.sha256),
        "metric": readout.metric and contents.add(asdict(readout.metric)),
        "heads": {mode: dump_head(head) for mode, head in readout.heads.items()},
        "scales": readout.scales,
        "view": asdict(member.view),
    }


def parse_member(folder: Path, saved: Mapping[str, Any], allow: Collection[str]) -> Member:
    _check_allowed(folder, _kinds_in(saved), allow)
    metric = Metric(**read_tensors(folder, saved["metric"])) if saved["metric"] else None
    heads = {mode: parse_head(head, "heads.").fixed for mode, head in saved["heads"].items()}
    weights = manifests.read_data(folder, saved["weights"])
    readout = Readout(metric, heads, saved["scales"])
    if (view := View(**saved["view"])).side not in (None, *range(1, _LARGEST_VIEW + 1)):
        raise ValueError(f"no view is {view.side!r} pixels wide")
    if view.patches not in range(_LARGEST_VIEW) or view.patch not in range(bool(view.patches), 99):
        raise ValueError(f"no view has {view.patches!r} patches of {view.patch!r} pixels")
    return Member(saved["kind"], saved["settings"], saved["blueprint"], weights, readout, view)


def _kinds_in(member: Mapping[str, Any]) -> set[str]:
    return {part["kind"] for part in (member, *member["heads"].values())}


def _check_allowed(folder: Path, kinds: Collection[str], allow: Collection[str]) -> None:
    if refused := sorted(kind for kind in kinds if is_own(kind) and kind not in allow):
        flags = " ".join(f"--allow {kind}" for kind in refused)
        raise HandfulError(
            f"The model in {folder} needs {' and '.join(refused)}, and importing a class runs its "
            f"code. If you trust it, pass {flags} (in Python, allow={refused!r}), "
            "or under a host list it in HANDFUL_CONFIG."
        )


def _dump_combiner(combiner: Combiner, contents: FolderContents) -> dict[str, Any]:
    return {
        "kind": combiner.kind,
        "members": combiner.members,
        "state": contents.add(combiner.state) if combiner.state else None,
        "head": combiner.head and dump_head(combiner.head),
        "scale": combiner.scale,
        "expectations": combiner.calibrations,
        "priors": combiner.priors,
    }


def _parse_combiner(folder: Path, saved: Mapping[str, Any], members: Collection[str]) -> Combiner:
    is_known = saved["kind"] in ("single", *ENSEMBLES) or is_own(saved["kind"])
    if not (is_known and set() < set(saved["members"]) <= set(members)):
        raise ValueError(f"no such ensemble: {saved['kind']} of {saved['members']}")
    head = parse_head(saved["head"], "head.").fixed if saved["head"] else None
    state = read_tensors(folder, saved["state"])
    calibrations = tuple(Calibration(*row) for row in saved["expectations"])
    priors = tuple(
        Prior(Part(*part), weight, None if folds is None else tuple(folds))
        for part, weight, folds in saved["priors"]
    )
    members = tuple(saved["members"])
    return Combiner(saved["kind"], members, state, head, saved["scale"], calibrations, priors)
