"""Finds this machine's GPUs, and checks each in a child, so that this process never starts one."""

import os
import platform
import runpy
import subprocess
from contextlib import suppress
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from .system import python_command

APPLE_GPU = "mps"
_AMD_NODES = Path("/sys/class/kfd/kfd/topology/nodes")


class Check(NamedTuple):
    """The result of `device_check.py`. It has neither field if it took too long."""

    difference: float | None = None
    fault: str | None = None


def visible_gpus() -> tuple[str, ...]:
    """As `CUDA_VISIBLE_DEVICES` names them, which ROCm follows too, or else `APPLE_GPU`."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if (platform.system(), platform.machine()) == ("Darwin", "arm64"):
        return () if visible in ("", "-1") else (APPLE_GPU,)
    present = [str(number) for number in range(_count_nvidia() or _count_amd())]
    if visible is None or not present:
        return tuple(present)
    # CUDA itself stops at the first entry that names no device.
    names = (name.strip() for name in visible.split(","))
    return tuple(takewhile(lambda name: name in present or name[:4] in ("GPU-", "MIG-"), names))


def kind_of(gpu: str | None) -> str:
    """As torch names it."""
    return "cpu" if gpu is None else APPLE_GPU if gpu == APPLE_GPU else "cuda"


def check(gpu: str | None, seconds: float) -> Check:
    """Of a GPU or, with None, of the CPU."""
    if kind_of(gpu) == "cuda" and not any(map(_torch_build().get, ("cuda", "hip"))):
        return Check(fault="this build of torch cannot use it")
    try:
        result = subprocess.run(
            [*python_command("handful.methods.learners.device_check"), kind_of(gpu)],
            env=os.environ | {"CUDA_VISIBLE_DEVICES": gpu or ""},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        return Check()
    if result.returncode:
        said = result.stderr.strip().rpartition("\n")[2]
        return Check(fault=said or f"the check ended with status {result.returncode}")
    return Check(float(result.stdout.split()[-1]))


def _count_nvidia() -> int:
    with suppress(OSError, subprocess.SubprocessError):
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, timeout=5, check=True)
        return sum(line.startswith(b"GPU") for line in listing.stdout.splitlines())
    return 0


def _count_amd() -> int:
    """Its driver lists CPUs too, with no SIMD units. Most laptops that have it lack ROCm."""
    with suppress(OSError):
        nodes = [path.read_text().splitlines() for path in _AMD_NODES.glob("*/properties")]
        if nodes and _torch_build().get("hip"):
            return sum("simd_count 0" not in lines for lines in nodes)
    return 0


def _torch_build() -> dict[str, Any]:
    """`torch.version`, read without the seconds that importing torch takes."""
    if (spec := find_spec("torch")) and spec.origin:
        return runpy.run_path(str(Path(spec.origin).with_name("version.py")))
    return {}
