"""The state of a run in progress: its stored form, and the thread that writes it."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from handful.core.arrays import Pixels, Tensors
from handful.core.errors import HandfulError
from handful.methods.validation.episodes import EpisodeBatch, ValidationEpisodes
from handful.methods.validation.folds import FoldedTask
from handful.methods.validation.scores import Score
from handful.model import manifests
from handful.model.manifests import FolderContents
from handful.model.storage import dump_member, parse_member
from handful.training.backends.base import GRACE
from handful.training.worker.messages import Checkpoint, Snapshot, Validation
from .budget import Budget
from .events import EventLog

STATE, FORM = "state.json", "handful-checkpoints"
_CHECKPOINT_FACTS = ("step", "progress", "seconds_an_image", "frozen")
_BATCH_ARRAYS = ("ids", "rows", "support_labels", "query_labels")
_MEASURABLE_BYTES = 8 << 20


@dataclass(frozen=True)
class SavedLearner:
    """What is kept of one learner, so that a resumed run can go on training it."""

    best: Checkpoint | None = None
    last: Snapshot | None = None
    seconds: float = 0.0
    step: int = 0
    learning_rate: float | None = None
    outcome: str | None = None
    """Set once it has finished for good."""


@dataclass(frozen=True)
class RunState:
    """All that `--resume` needs: the validation with its images, and each learner."""

    validation: tuple[Validation, Pixels] | None
    learners: Mapping[str, SavedLearner]


class CheckpointWriter:
    """A thread that writes a run's latest state, so that a slow disk holds up no worker.

    It measures the disk's speed for the budget as it goes.
    """

    def __init__(self, path: Path, identity: Mapping[str, Any]) -> None:
        self._path, self._identity = path, identity
        self.at_hand: dict[str, Path] = {}
        """The data files that are safely on disk."""
        self._parts: dict[int, tuple[object, dict[str, Any], FolderContents]] = {}
        self._changed = threading.Condition()
        self._pending: RunState | None = None
        self._closing = False
        self._bytes_written, self._seconds_writing = 0, 0.0
        self._thread = threading.Thread(target=self._keep_writing, name="checkpoints", daemon=True)

    def start(self, log: EventLog, budget: Budget) -> None:
        self._log, self._budget = log, budget
        self._thread.start()

    def submit(self, state: RunState) -> None:
        with self._changed:
            self._pending = state
            self._changed.notify()

    def close(self, still_needed: bool) -> bool:
        """End the thread, after a last write if `still_needed`. False if it did not end in time."""
        with self._changed:
            self._closing = True
            self._pending = self._pending if still_needed else None
            self._changed.notify()
        if self._thread.is_alive():
            self._thread.join(GRACE if still_needed else min(GRACE, self._budget.end.left / 2))
        return not self._thread.is_alive()

    def _keep_writing(self) -> None:
        complained = False
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._pending or self._closing)
                state, self._pending = self._pending, None
            if state is None:
                return
            try:
                self._write(state)
            except OSError as error:
                if not complained and not self._closing:
                    text = f"Cannot write checkpoints to {self._path}: {error.strerror}."
                    self._log.record("note", text=f"{text} Training goes on without.")
                complained = True

    def _write(self, state: RunState) -> None:
        contents, earlier, self._parts = FolderContents(), self._parts, {}

        def part(value: Any, dump: Callable[[Any, FolderContents], dict[str, Any]]) -> Any:
            """Dump a part only if it is new, since packing and hashing are slow."""
            if value is None:
                return None
            if id(value) not in earlier:
                own = FolderContents()
                earlier[id(value)] = value, dump(value, own), own
            _, record, own = self._parts[id(value)] = earlier[id(value)]
            contents.files |= own.files
            return record

        learners = {name: dict(vars(learner)) for name, learner in state.learners.items()}
        for own in learners.values():
            own["best"] = part(own["best"], _dump_checkpoint)
            own["last"] = part(own["last"], _dump_snapshot)
        record = {"panel": part(state.validation, _dump_validation), "learners": learners}
        contents.add_json(STATE, FORM, {"identity": self._identity, **record})
        size = sum(len(data) for name, data in contents.files.items() if name not in self.at_hand)
        began = time.monotonic()
        contents.write(self._path, self.at_hand)
        if size >= _MEASURABLE_BYTES:
            self._bytes_written += size
            self._seconds_writing += time.monotonic() - began
            self._budget.saving_speed = self._bytes_written / self._seconds_writing
        data_files = filter(manifests.is_data_file, contents.files)
        self.at_hand = {name: self._path / name for name in data_files}


def _dump_validation(fixed: tuple[Validation, Pixels], contents: FolderContents) -> dict[str, Any]:
    validation, images = fixed
    if isinstance(validation, FoldedTask):
        arrays = {"images": images, "labels": validation.labels, "folds": validation.folds}
        plain = {key: value for key, value in vars(validation).items() if key not in arrays}
        return {"data": contents.add(arrays), "task": plain}
    tensors: Tensors = {"images": images, "classes": validation.classes}
    ways = {}
    for (role, mode), batches in validation.batches.items():
        ways[f"{role}/{mode}"] = [batch.ways for batch in batches]
        for place, batch in enumerate(batches):
            for key in _BATCH_ARRAYS:
                tensors[f"{role}/{mode}/{place}/{key}"] = np.asarray(getattr(batch, key))
    facts = {"disjoint": validation.disjoint_classes, "datasets": validation.datasets}
    return {"data": contents.add(tensors), "ways": ways, **facts}


def _dump_checkpoint(best: Checkpoint, contents: FolderContents) -> dict[str, Any]:
    tables = {f"{m}/{i}": rows for m, table in best.tables.items() for i, rows in table.items()}
    return {
        "member": dump_member(best.member, contents),
        "scores": contents.add({"features": best.features, **tables}),
        "grade": asdict(best.score),
        **{key: getattr(best, key) for key in _CHECKPOINT_FACTS},
    }


def _dump_snapshot(last: Snapshot, contents: FolderContents) -> dict[str, Any]:
    return vars(last) | {"learner": contents.add(last.learner), "worker": contents.add(last.worker)}


def parse_state(manifest: Path, saved: Mapping[str, Any], allow: set[str]) -> RunState:
    """Read a stored state. A learner with unreadable files gets the reason as its outcome."""
    with manifests.naming_damage(manifest):
        validation = saved["panel"] and _parse_validation(manifest.parent, saved["panel"])
        records = dict(saved["learners"])
    learners = {}
    for name, record in records.items():
        try:
            with manifests.naming_damage(manifest):
                learners[name] = _parse_learner(manifest.parent, record, allow)
        except HandfulError as error:
            outcome = f"left out, its checkpoint is unreadable: {error}"
            learners[name] = SavedLearner(outcome=outcome)
    return RunState(validation, learners)


def _parse_validation(folder: Path, saved: Mapping[str, Any]) -> tuple[Validation, Pixels]:
    tensors = manifests.read_tensors(folder, saved["data"])
    if "task" in saved:
        images = tensors.pop("images")
        return FoldedTask(**saved["task"], **dict[str, Any](tensors)), images
    batches: dict[Any, list[EpisodeBatch]] = {}
    for group, all_ways in saved["ways"].items():
        for place, ways in enumerate(all_ways):
            ids, rows, support, queries = (tensors[f"{group}/{place}/{k}"] for k in _BATCH_ARRAYS)
            batch = EpisodeBatch(ids.tolist(), rows, support, queries, ways)
            batches.setdefault(tuple(group.split("/")), []).append(batch)
    facts = saved["disjoint"], saved["datasets"]
    return ValidationEpisodes(tensors["classes"], batches, *facts), tensors["images"]


def _parse_learner(folder: Path, saved: dict[str, Any], allow: set[str]) -> SavedLearner:
    learner = replace(SavedLearner(**saved), last=None)
    if best := saved["best"]:
        scores = manifests.read_tensors(folder, best["scores"])
        features = scores.pop("features")
        tables: dict[Any, dict[int, Any]] = {}
        for key, rows in scores.items():
            mode, episode = key.split("/")
            tables.setdefault(mode, {})[int(episode)] = rows
        member, score = parse_member(folder, best["member"], allow), Score(**best["grade"])
        facts = (best[key] for key in _CHECKPOINT_FACTS)
        learner = replace(learner, best=Checkpoint(member, score, tables, features, *facts))
    if last := saved["last"]:
        with suppress(HandfulError):  # Training can go on from the best checkpoint instead.
            data = {key: manifests.read_data(folder, last[key]) for key in ("learner", "worker")}
            learner = replace(learner, last=Snapshot(**last | data))
    return learner
