"""Finds this machine's GPUs and cores and checks learners' needs."""

import math
import os
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path

from pydantic import Field

from .errors import HandfulError
from .gpus import check, kind_of, visible_gpus
from .settings import Settings

_PROBE_SECONDS = 20
_GPU_POWER = 200
_MOST_USEFUL_CORES = 32
_faults: dict[str, str | None] = {}
WORTH_MOVING = 0.7
"""A move to another device must cut the load that a learner suffers to this share."""


@dataclass(frozen=True)
class Device:
    """A GPU with the cores that serve it, or a machine's cores."""

    name: str
    cores: int
    gpu: str | None = None
    """As `visible_gpus` names it, on this machine."""
    host: str = ""

    @property
    def slots(self) -> int:
        """How many workers compute at once."""
        return self.cores if self.gpu is None else 1

    @property
    def kind(self) -> str:
        return kind_of(self.gpu)

    @property
    def power(self) -> int:
        """In cores: a guess that only has to put devices in order."""
        return min(self.cores, _MOST_USEFUL_CORES) if self.gpu is None else _GPU_POWER

    def threads(self, workers: int) -> int:
        """The threads that each of `workers` gets when they run together."""
        return self.cores // max(1, min(workers, self.slots))


class Needs(Settings):
    """The least that a learner's device must have."""

    cores: int = Field(default=1, ge=1)
    gpu: bool = False

    def met_by(self, device: Device) -> bool:
        return device.cores >= self.cores and (device.gpu is not None or not self.gpu)


def check_needs(learners: Mapping[str, Needs], devices: Sequence[Device], place: str) -> None:
    for name, needs in learners.items():
        if not any(map(needs.met_by, devices)):
            cores = "a core" if needs.cores == 1 else f"{needs.cores} cores"
            best = max(devices, key=lambda one: (one.gpu is not None, one.cores), default=None)
            has = "no cores" if best is None else f"at best {best.cores}"
            if best is not None and (needs.gpu or best.gpu is not None):
                has += " and no GPU" if best.gpu is None else " for a GPU"
            wanted = f"{cores} and a GPU" if needs.gpu else cores
            raise HandfulError(f"{name} needs {wanted}, but {place} offers {has}.")


def detect_devices(seconds: float = _PROBE_SECONDS) -> list[Device]:
    """This machine's working GPUs, or else its cores. `seconds` bounds the wait for their check."""
    gpus = _working(visible_gpus(), min(seconds, _PROBE_SECONDS))
    if gpus:
        return [Device(f"GPU {gpu}", max(1, count_cores() // len(gpus)), gpu) for gpu in gpus]
    return [Device("CPU", count_cores())]


def own_device() -> Device:
    """Where this process computes. Torch takes the first GPU, so if that is faulty, the CPU."""
    gpus, cores = _working(visible_gpus()[:1], _PROBE_SECONDS), count_cores()
    return Device(f"GPU {gpus[0]}", cores, gpus[0]) if gpus else Device("CPU", cores)


def _working(gpus: Sequence[str], seconds: float) -> list[str]:
    """One that is slow to answer is not taken to be broken."""
    if new := [gpu for gpu in gpus if gpu not in _faults]:
        with ThreadPoolExecutor(len(new)) as pool:
            for gpu, result in zip(new, pool.map(check, new, repeat(seconds)), strict=True):
                _faults[gpu] = result.fault
                if result.fault:
                    print(f"GPU {gpu} is left out: {result.fault}.", file=sys.stderr)
    return [gpu for gpu in gpus if not _faults[gpu]]


def count_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):  # No container limit, or "max".
            text = " ".join(Path("/sys/fs/cgroup", name).read_text() for name in files)
            quota, period = map(int, text.split())
            if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores
