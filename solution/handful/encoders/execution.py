"""Runs an encoder as suits the hardware at hand: its precision, batch size and threads."""

import math
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch
from torch import Tensor

from ..core.arrays import Floats, Pixels, Tensors
from .kernels import instructions

# A CPU is fastest when a batch reuses each weight and its activations still fit the cache.
_PIXELS_A_BATCH = {"cpu": 2 * 224 * 224, "cuda": 128 * 224 * 224}
_MOST_PARALLEL_BATCHES = 8  # More would queue for the interpreter's lock.
_threads_lock = threading.Lock()  # A new thread inherits whichever thread count was set last.


def choose_precision(wanted: str, device: torch.device) -> str:
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return wanted if wanted in ("fp32", "bf16") else "bf16" if native else "fp32"
    if wanted != "auto":
        return wanted
    if instructions.has_amx():  # Its products are too quick to repay quantising their inputs.
        return "bf16"
    return "int8" if instructions.has_int8() else "fp32"


def arithmetic(wanted: str, device: str) -> tuple[str, str, bool]:
    """The device, the precision that it runs in, and whether int8 is mixed with bf16 there."""
    precision = choose_precision(wanted, torch.device(device))
    return device, precision, precision == "int8" and instructions.has_bf16()


def to_device(images: Pixels, device: torch.device) -> Tensor:
    """Copy images to the device. On a GPU the copy overlaps with the batch before it."""
    if device.type == "cpu":
        return torch.tensor(images)
    return torch.tensor(images).pin_memory().to(device, non_blocking=True)


def run_in_batches(
    compute: Callable[[Pixels], Tensor], images: Pixels, side: int, device: torch.device
) -> Floats:
    """Apply `compute` to the images in batches. On a CPU, batches run in parallel threads.

    That beats threads that share every operation. A lone image gets no more threads than a batch
    does, since their number changes the last digits.
    """
    with _threads_lock:
        threads = torch.get_num_threads()
        each = math.ceil(threads / _MOST_PARALLEL_BATCHES)
        jobs = threads // each if device.type == "cpu" else 1
        size = max(1, min(_PIXELS_A_BATCH[device.type] // side**2, math.ceil(len(images) / jobs)))
        batches = [images[start : start + size] for start in range(0, len(images), size)]
        if jobs == 1:
            return torch.cat([_within_memory(compute, part) for part in batches]).cpu().numpy()
        try:
            with ThreadPoolExecutor(jobs, initializer=_limit_threads, initargs=(each,)) as pool:
                return torch.cat(list(pool.map(partial(_within_memory, compute), batches))).numpy()
        finally:
            torch.set_num_threads(threads)


def _limit_threads(threads: int) -> None:
    torch.get_num_threads()  # A thread's first use would otherwise undo the next line.
    torch.set_num_threads(threads)


def _within_memory(compute: Callable[[Pixels], Tensor], images: Pixels) -> Tensor:
    """Compute a batch, in halves if memory runs out: other workers may hold much of it."""
    try:
        return compute(images)
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error) or len(images) == 1:
            raise
    halves = images[: len(images) // 2], images[len(images) // 2 :]
    return torch.cat([_within_memory(compute, half) for half in halves])


def is_out_of_memory(error: Exception) -> bool:
    typed = isinstance(error, MemoryError | torch.OutOfMemoryError)
    return typed or "can't allocate memory" in str(error)


def to_arrays(tensors: dict[str, Tensor]) -> Tensors:
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}
