"""The stored form of a run in progress."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Pixels, Tensors
from ..core.errors import HandfulError
from ..model.manifests import FolderContents, naming_damage, read_data, read_tensors
from ..model.storage import dump_member, parse_member
from ..validation.episodes import EpisodeBatch, ValidationEpisodes
from ..validation.scores import Score
from ..worker.messages import Checkpoint, Snapshot

STATE, FORM = "state.json", "handful-checkpoints"
_CHECKPOINT_FACTS = ("step", "progress", "seconds_an_image", "frozen")
_BATCH_ARRAYS = ("ids", "rows", "support_labels", "query_labels")


@dataclass(frozen=True)
class SavedLearner:
    """Where one learner stands."""

    best: Checkpoint | None = None
    last: Snapshot | None = None
    seconds: float = 0.0
    step: int = 0
    learning_rate: float | None = None
    outcome: str | None = None
    """Set once it has finished for good."""


@dataclass(frozen=True)
class RunState:
    validation: tuple[ValidationEpisodes, Pixels] | None
    learners: Mapping[str, SavedLearner]


def dump_validation(
    fixed: tuple[ValidationEpisodes, Pixels], contents: FolderContents
) -> dict[str, Any]:
    validation, images = fixed
    tensors: Tensors = {"images": images, "classes": validation.classes}
    ways = {}
    for (role, mode), batches in validation.batches.items():
        ways[f"{role}/{mode}"] = [batch.ways for batch in batches]
        for place, batch in enumerate(batches):
            for key in _BATCH_ARRAYS:
                tensors[f"{role}/{mode}/{place}/{key}"] = np.asarray(getattr(batch, key))
    return {"data": contents.add(tensors), "ways": ways, "disjoint": validation.disjoint_classes}


def dump_checkpoint(best: Checkpoint, contents: FolderContents) -> dict[str, Any]:
    tables = {f"{m}/{i}": rows for m, table in best.tables.items() for i, rows in table.items()}
    return {
        "member": dump_member(best.member, contents),
        "scores": contents.add({"features": best.features, **tables}),
        "grade": asdict(best.score),
        **{key: getattr(best, key) for key in _CHECKPOINT_FACTS},
    }


def dump_snapshot(last: Snapshot, contents: FolderContents) -> dict[str, Any]:
    return vars(last) | {"learner": contents.add(last.learner), "worker": contents.add(last.worker)}


def parse_state(manifest: Path, saved: Mapping[str, Any], allow: set[str]) -> RunState:
    """A learner whose files cannot be read is left out, with the reason as its outcome."""
    with naming_damage(manifest):
        validation = saved["panel"] and _parse_validation(manifest.parent, saved["panel"])
        records = dict(saved["learners"])
    learners = {}
    for name, record in records.items():
        try:
            with naming_damage(manifest):
                learners[name] = _parse_standing(manifest.parent, record, allow)
        except HandfulError as error:
            learners[name] = SavedLearner(
                outcome=f"left out, its checkpoint is unreadable: {error}"
            )
    return RunState(validation, learners)


def _parse_validation(folder: Path, saved: Mapping[str, Any]) -> tuple[ValidationEpisodes, Pixels]:
    tensors = read_tensors(folder, saved["data"])
    batches: dict[Any, list[EpisodeBatch]] = {}
    for group, all_ways in saved["ways"].items():
        for place, ways in enumerate(all_ways):
            ids, rows, support, queries = (tensors[f"{group}/{place}/{k}"] for k in _BATCH_ARRAYS)
            batch = EpisodeBatch(ids.tolist(), rows, support, queries, ways)
            batches.setdefault(tuple(group.split("/")), []).append(batch)
    return ValidationEpisodes(tensors["classes"], batches, saved["disjoint"]), tensors["images"]


def _parse_standing(folder: Path, saved: dict[str, Any], allow: set[str]) -> SavedLearner:
    standing = replace(SavedLearner(**saved), last=None)
    if best := saved["best"]:
        scores = read_tensors(folder, best["scores"])
        features = scores.pop("features")
        tables: dict[Any, dict[int, Any]] = {}
        for key, rows in scores.items():
            mode, episode = key.split("/")
            tables.setdefault(mode, {})[int(episode)] = rows
        member, score = parse_member(folder, best["member"], allow), Score(**best["grade"])
        facts = (best[key] for key in _CHECKPOINT_FACTS)
        standing = replace(standing, best=Checkpoint(member, score, tables, features, *facts))
    if last := saved["last"]:
        with suppress(HandfulError):  # Training can go on from the best checkpoint instead.
            data = {key: read_data(folder, last[key]) for key in ("learner", "worker")}
            standing = replace(standing, last=Snapshot(**last | data))
    return standing
