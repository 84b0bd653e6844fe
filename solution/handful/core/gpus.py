"""Finds this machine's GPUs, and checks each in a child, so that this process never starts one."""

import os
import platform
import runpy
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from .system import python_command

APPLE_GPU = "mps"
_LISTING_SECONDS = 30.0  # A driver that nothing keeps loaded takes seconds for each GPU.
_AMD_NODES = Path("/sys/class/kfd/kfd/topology/nodes")


class Check(NamedTuple):
    """The result of `device_check.py`. It has neither field if it took too long."""

    difference: float | None = None
    fault: str | None = None


def visible_gpus() -> tuple[str, ...]:
    """As `only_gpus` takes them: by their numbers or UUIDs, or else as `APPLE_GPU`."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible in ("", "-1"):
        return ()
    if (platform.system(), platform.machine()) == ("Darwin", "arm64"):
        return (APPLE_GPU,)
    if count := _count_amd():
        # ROCm applies its own mask first, numbers the rest from 0, and prefers HIP's to CUDA's.
        mask = os.environ.get("ROCR_VISIBLE_DEVICES")
        count = count if mask is None else min(count, len(list(filter(None, mask.split(",")))))
        visible = os.environ.get("HIP_VISIBLE_DEVICES", visible)
    else:
        count = _count_nvidia(shutil.which("nvidia-smi"))
    present = [str(number) for number in range(count)]
    if visible is None or not present:
        return tuple(present)
    # CUDA itself stops at the first entry that names no device.
    names = (name.strip() for name in visible.split(","))
    return tuple(takewhile(lambda name: name in present or name[:4] in ("GPU-", "MIG-"), names))


def only_gpus(*gpus: str | None) -> dict[str, str]:
    """The environment in which a child sees no other GPU, whoever made it."""
    names = ",".join(filter(None, gpus))
    return {"CUDA_VISIBLE_DEVICES": names, "HIP_VISIBLE_DEVICES": names or "-1"}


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
            env=os.environ | only_gpus(gpu),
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


@cache
def _count_nvidia(tool: str | None) -> int:
    if tool is None:
        return 0
    try:
        listing = subprocess.run(
            [tool, "-L"], capture_output=True, errors="replace", timeout=_LISTING_SECONDS
        )
    except subprocess.TimeoutExpired:
        cause = f"nvidia-smi did not answer in {_LISTING_SECONDS:g} s"
    except OSError as error:
        cause = f"nvidia-smi cannot be run ({error.strerror})"
    else:
        if count := sum(line.startswith("GPU") for line in listing.stdout.splitlines()):
            return count
        said = (listing.stdout + listing.stderr).strip().partition("\n")[0]
        cause = f"nvidia-smi lists none ({said})"
    print(f"No GPU is used: {cause}. Set CUDA_VISIBLE_DEVICES=-1 not to ask it.", file=sys.stderr)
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
