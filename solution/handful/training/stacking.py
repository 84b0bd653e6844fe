"""The pool of workers that fits ensembles, so that one that fails or stalls costs only itself."""

from collections import deque
from collections.abc import Sequence

from ..backends.base import Backend, Died, Failed, Reply
from ..core.deadline import Deadline
from ..core.devices import Device, count_cores
from ..ensemble.fitting import EnsembleJob
from ..ensemble.outputs import ValidationOutputs
from ..ensemble.selection import Candidate

_WORKER = "handful.ensemble.fitting:StackingWorker"
_MOST_WORKERS = 4
_STALL_SHARE = 0.6  # Of the time for all: one job that takes longer gives way to the others.


def fit_ensembles(
    jobs: Sequence[EnsembleJob], outputs: ValidationOutputs, backend: Backend, deadline: Deadline
) -> list[Candidate | str]:
    """For each job, in order of priority, its candidate or the reason that there is none."""
    results: list[Candidate | str] = ["skipped: no time was left"] * len(jobs)
    cores = Device("CPU", min(count_cores(), _MOST_WORKERS) if backend.concurrent else 1)
    waiting = deque(range(len(jobs)))
    running: dict[int, int] = {}  # Each busy worker's place in `jobs`.
    stalled_at: dict[int, Deadline] = {}
    idle: list[int] = []
    patience = _STALL_SHARE * deadline.left
    while (waiting or running) and not deadline.passed:
        while waiting and len(running) < cores.slots:
            place, fresh = waiting.popleft(), not idle
            worker = backend.start(_WORKER, cores, threads=1) if fresh else idle.pop()
            backend.send(worker, (jobs[place], outputs if fresh else None))
            running[worker], stalled_at[worker] = place, Deadline.after(patience, deadline.clock)
        event = backend.next_event(min(0.1, deadline.left))
        if isinstance(event, Reply) and event.worker in running:
            results[running.pop(event.worker)] = event.message
            idle.append(event.worker)
        elif isinstance(event, Failed | Died) and event.worker in running:
            cause = event.summary if isinstance(event, Failed) else event.cause
            results[running.pop(event.worker)] = f"failed: {cause}"
            backend.stop(event.worker)
        for worker in list(running):
            if waiting and stalled_at[worker].passed:
                results[running.pop(worker)] = "skipped: it took too long"
                backend.stop(worker)
    for worker in (*running, *idle):
        backend.stop(worker)
    return results
