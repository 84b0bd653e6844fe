"""Writes a run's state on a thread, so that a slow disk holds up no worker."""

import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..backends.base import GRACE
from ..model.manifests import FolderContents, is_data_file
from .budget import Budget
from .checkpoints import FORM, STATE, RunState, dump_checkpoint, dump_snapshot, dump_validation
from .events import EventLog

_MEASURABLE_BYTES = 8 << 20


class CheckpointWriter:
    """It skips to the latest state, and tells the budget how fast the disk is."""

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

    def keep(self, state: RunState) -> None:
        with self._changed:
            self._pending = state
            self._changed.notify()

    def close(self, still_needed: bool) -> bool:
        """Whether it has ended within the grace."""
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
            """Most of a state is unchanged, and is not packed and hashed again."""
            if value is None:
                return None
            if id(value) not in earlier:
                own = FolderContents()
                earlier[id(value)] = value, dump(value, own), own
            _, record, own = self._parts[id(value)] = earlier[id(value)]
            contents.files |= own.files
            return record

        learners = {
            name: vars(standing)
            | {
                "best": part(standing.best, dump_checkpoint),
                "last": part(standing.last, dump_snapshot),
            }
            for name, standing in state.learners.items()
        }
        record = {"panel": part(state.validation, dump_validation), "learners": learners}
        contents.add_json(STATE, FORM, {"identity": self._identity, **record})
        size = sum(len(data) for name, data in contents.files.items() if name not in self.at_hand)
        began = time.monotonic()
        contents.write(self._path, self.at_hand)
        if size >= _MEASURABLE_BYTES:
            self._bytes_written += size
            self._seconds_writing += time.monotonic() - began
            self._budget.saving_speed = self._bytes_written / self._seconds_writing
        self.at_hand = {name: self._path / name for name in contents.files if is_data_file(name)}
