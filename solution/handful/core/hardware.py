"""This machine's devices, found without initialising CUDA."""

import math
import os
import subprocess
import sys
from contextlib import suppress
from functools import cache
from itertools import takewhile
from pathlib import Path

from .devices import Device

_PROBE_SECONDS = 20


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
