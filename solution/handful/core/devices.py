"""Finds this machine's GPUs and cores without initialising CUDA, and checks learners' needs."""

import math
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from pathlib import Path

from pydantic import Field

from .errors import HandfulError
from .settings import Settings

_PROBE_SECONDS = 20
_GPU_POWER = 200
_MOST_USEFUL_CORES = 32
WORTH_MOVING = 0.7
"""A move to another device must cut the load that a learner suffers to this share."""


@dataclass(frozen=True)
class Device:
    """A GPU with the cores that serve it, or a machine's cores."""

    name: str
    cores: int
    gpu: str | None = None
    """As `CUDA_VISIBLE_DEVICES` names it, on this machine."""
    host: str = ""

    @property
    def slots(self) -> int:
        """How many workers compute at once."""
        return self.cores if self.gpu is None else 1

    @property
    def kind(self) -> str:
        return "cpu" if self.gpu is None else "cuda"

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
            best = max(
                devices, key=lambda device: (device.gpu is not None, device.cores), default=None
            )
            has = "no cores" if best is None else f"at best {best.cores}"
            if best is not None and (needs.gpu or best.gpu is not None):
                has += " and no GPU" if best.gpu is None else " for a GPU"
            wanted = f"{cores} and a GPU" if needs.gpu else cores
            raise HandfulError(f"{name} needs {wanted}, but {place} offers {has}.")


def detect_devices(seconds: float = _PROBE_SECONDS) -> list[Device]:
    """This machine's GPUs, or else its cores. `seconds` bounds the wait for torch's opinion."""
    gpus = visible_gpus()
    if gpus and _torch_can_use(gpus[0], min(seconds, _PROBE_SECONDS)):
        return [Device(f"GPU {gpu}", max(1, count_cores() // len(gpus)), gpu) for gpu in gpus]
    return [Device("CPU", count_cores())]


@cache
def _torch_can_use(gpu: str, seconds: float) -> bool:
    """A card is no use with a CPU build, an old driver or no kernels for it. Asked in a child."""
    try:
        subprocess.run(
            [sys.executable, "-c", "import torch; torch.ones(1, device='cuda').add(1).item()"],
            env=os.environ | {"CUDA_VISIBLE_DEVICES": gpu},
            capture_output=True,
            timeout=seconds,
            check=True,
        )
    except subprocess.TimeoutExpired:
        pass  # Slow is not broken.
    except subprocess.CalledProcessError:
        print("This build of torch cannot use the GPU, so the CPU is used.", file=sys.stderr)
        return False
    return True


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


def visible_gpus() -> tuple[str, ...]:
    try:
        listing = subprocess.run(
            ["nvidia-smi", "-L"], capture_output=True, text=True, timeout=5, check=True
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return ()
    present = [str(n) for n in range(sum(line.startswith("GPU") for line in listing.splitlines()))]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return tuple(present)
    # CUDA itself stops at the first entry that names no device.
    names = (name.strip() for name in visible.split(","))
    return tuple(takewhile(lambda name: name in present or name[:4] in ("GPU-", "MIG-"), names))
