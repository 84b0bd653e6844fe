"""The folder where a live run keeps its log, its control file and what `--resume` needs."""

import json
import shutil
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from handful.core.errors import HandfulError
from handful.core.files import locked
from handful.model.manifests import is_data_file, read_json
from handful.model.storage import EVENTS, check_destination
from .budget import Budget
from .checkpoints import FORM, STATE, CheckpointWriter, RunState, parse_state
from .events import Entry, EventLog

_RUN, _ASIDE, _CONTROL = "run", "run.previous", "control.json"
_SECONDS_TO_FINISH = 10.0


class RunFolder:
    """The working folder `<out>/run`, locked against other runs while it is entered.

    It is removed once the result, a model or a predictor as `kind` says, is saved,
    or if the run left nothing to resume.
    """

    def __init__(
        self, out: Path, identity: Mapping[str, Any], resume: bool, kind: str = "model"
    ) -> None:
        self._kind = kind
        self._out, self._resume = out, resume
        self._identity = json.loads(json.dumps(identity))
        self.path, self._aside = out / _RUN, out / _ASIDE
        self.control = self.path / _CONTROL
        self.restored: RunState | None = None
        self.events: list[Entry] = []
        self.writer = CheckpointWriter(self.path, self._identity)
        self.saved = False

    def __enter__(self) -> Self:
        ours = [path for path in (self.path, self._aside) if _is_run(path)]
        check_destination(self._out, self._kind, ours)
        for path in (self.path, self._aside):
            if path.exists() and path not in ours:
                raise HandfulError(f"{path} is in the way. Move it, or choose another folder.")
        if self._resume and not any((path / STATE).is_file() for path in ours):
            raise HandfulError(
                f"There is no unfinished run in {self._out} to resume. "
                "One that ended before its first checkpoint has to start anew."
            )
        self._made_out = not self._out.exists()
        self._out.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            refusal = f"Another run is writing to {self._out}."
            stack.enter_context(locked(self._out, refusal=refusal))
            self._open()
            self._lock = stack.pop_all()
        return self

    def _open(self) -> None:
        try:
            if self._aside.exists() and not (self.path / STATE).is_file():
                shutil.rmtree(self.path, ignore_errors=True)  # Killed before it had anything.
                self._aside.rename(self.path)
            self._moved_aside = not self._resume and (self.path / STATE).is_file()
            if self._resume:
                self._restore()
            elif self._moved_aside and self._aside.exists():
                raise HandfulError(
                    f"There are two unfinished runs, {self.path} and {self._aside}. "
                    "Delete one, or go on with the first by --resume."
                )
            elif self._moved_aside:
                self.path.rename(self._aside)
            self.path.mkdir(exist_ok=True)
            self.control.unlink(missing_ok=True)  # An earlier run's commands no longer apply.
            # Rewritten, since a kill may have cut its last line short.
            lines = "".join(f"{json.dumps(event)}\n" for event in self.events)
            (self.path / EVENTS).write_text(lines)
        except OSError as error:
            raise HandfulError(f"Cannot write to {self.path}: {error.strerror}.") from error

    def _restore(self) -> None:
        saved = read_json(self.path, STATE, FORM)
        for key, value in self._identity.items():
            if saved.get("identity", {}).get(key) != value:
                raise HandfulError(
                    f"The run in {self._out} was started with different {key}, so it cannot be "
                    "resumed. Repeat its command, or start afresh."
                )
        settings = self._identity["settings"]
        kinds = {part["kind"] for part in (*settings["learners"], *settings["heads"].values())}
        self.restored = parse_state(self.path / STATE, saved, kinds)
        with suppress(OSError, ValueError, RecursionError):
            for line in (self.path / EVENTS).read_bytes().splitlines():
                self.events.append(json.loads(line))

    @property
    def seconds_used(self) -> float:
        return float(self.events[-1]["second"]) if self.events else 0.0

    def time_limit(self, given: float | None, configured: float) -> float:
        """The limit to run under. Repeating a command does not undo a later change of it."""
        earlier = [event["time_limit"] for event in self.events if "time_limit" in event]
        if not earlier:
            return given or configured
        total: float = earlier[-1] if given in (None, earlier[0]) else given
        if total - (used := self.seconds_used) < min(_SECONDS_TO_FINISH, total / 3):
            raise HandfulError(
                f"The run has used {used:.0f} of its {total:g} s, which leaves too few to finish. "
                f"Resume with --time-limit {used + 3 * _SECONDS_TO_FINISH:.0f}."
            )
        return total

    def attach(self, log: EventLog, budget: Budget) -> None:
        """Begin writing the log and checkpoints here."""
        log.events += self.events
        log.listeners.append(self._append)
        if self._moved_aside:
            text = f"Starting afresh. The unfinished run is kept in {self._aside} until this ends."
            log.record("note", text=text)
        self.writer.start(log, budget)

    def __exit__(self, *_: object) -> None:
        written = self.writer.close(still_needed=not self.saved)
        if self.saved:
            shutil.rmtree(self._aside, ignore_errors=True)
        if self.saved or (written and not (self.path / STATE).is_file()):
            shutil.rmtree(self.path, ignore_errors=True)
            with suppress(OSError):
                if self._moved_aside:
                    self._aside.rename(self.path)
                elif self._made_out:
                    self._out.rmdir()
        self._lock.close()

    def _append(self, entry: Entry) -> None:
        with suppress(OSError), (self.path / EVENTS).open("a") as log:
            log.write(f"{json.dumps(entry)}\n")


def stored_settings(out: Path) -> dict[str, Any] | None:
    """Those of the unfinished run in `out`, as `Config.describe` gave them, if it can be read."""
    for name in (_RUN, _ASIDE):
        with suppress(HandfulError, LookupError):
            return dict(read_json(out / name, STATE, FORM)["identity"]["settings"])
    return None


def _is_run(path: Path) -> bool:
    known = (STATE, EVENTS, _CONTROL)
    if not path.is_dir():
        return False
    names = [entry.name for entry in path.iterdir()]
    logged = EVENTS in names and STATE in names
    return logged or all(name in known or is_data_file(name) for name in names)
