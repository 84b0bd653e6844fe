"""Fits ensembles in workers, so that one that raises, crashes or stalls costs only itself."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from ..ensemble.evidence import Evidence
from ..ensemble.fitting import Fit, fit_combiner
from ..ensemble.selection import Candidate, assess
from .backend import Backend, Died, Failed, Reply
from .deadline import Deadline

_WORKER = "handful.runtime.stacking:StackingWorker"
_STALL_SHARE = 0.6  # Of the time for all: one job that takes longer gives way to the others.


class StackingWorker:
    """The first request brings the evidence."""

    _evidence: Evidence

    def handle(self, request: tuple[Fit, Evidence | None]) -> Candidate:
        job, evidence = request
        self._evidence = evidence or self._evidence
        return assess(fit_combiner(job, self._evidence), self._evidence, job.mode)


@dataclass(frozen=True)
class _Running:
    place: int
    stalled_at: Deadline


def fit_ensembles(
    jobs: Sequence[Fit], evidence: Evidence, backend: Backend, workers: int, deadline: Deadline
) -> list[Candidate | str]:
    """For each job, in order of priority, its candidate or the reason that there is none."""
    results: list[Candidate | str] = ["skipped: no time was left"] * len(jobs)
    waiting = deque(range(len(jobs)))
    running: dict[int, _Running] = {}
    idle: list[int] = []
    patience = _STALL_SHARE * deadline.left
    while (waiting or running) and not deadline.passed:
        while waiting and len(running) < workers:
            place, fresh = waiting.popleft(), not idle
            worker = backend.start(_WORKER, threads=1) if fresh else idle.pop()
            backend.send(worker, (jobs[place], evidence if fresh else None))
            running[worker] = _Running(place, Deadline.after(patience, deadline.clock))
        event = backend.next_event(min(0.1, deadline.left))
        if isinstance(event, Reply) and event.worker in running:
            results[running.pop(event.worker).place] = event.message
            idle.append(event.worker)
        elif isinstance(event, Failed | Died) and event.worker in running:
            cause = event.summary if isinstance(event, Failed) else event.cause
            results[running.pop(event.worker).place] = f"failed: {cause}"
            backend.stop(event.worker)
        for worker, job in list(running.items()):
            if waiting and job.stalled_at.passed:
                results[running.pop(worker).place] = "skipped: it took too long"
                backend.stop(worker)
    for worker in (*running, *idle):
        backend.stop(worker)
    return results
