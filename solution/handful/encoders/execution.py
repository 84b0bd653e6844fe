"""What suits the hardware that is present: precision, batch size and threads."""

import math
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch
from torch import Tensor

from ..core.arrays import Floats, Pixels, Tensors
from .kernels import instructions

# A CPU is fastest when a pass reuses each weight and its activations still fit the cache.
_PIXELS_A_PASS = {"cpu": 2 * 224 * 224, "cuda": 128 * 224 * 224}
_MOST_LANES = 8  # More would queue for the interpreter's lock.
_threads_lock = threading.Lock()  # A thread that first meets torch takes the count last set.


def choose_precision(wanted: str, device: torch.device) -> str:
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return wanted if wanted in ("fp32", "bf16") else "bf16" if native else "fp32"
    if wanted != "auto":
        return wanted
    if instructions.has_amx():  # Its products are too quick to repay quantising their inputs.
        return "bf16"
    return "int8" if instructions.has_int8() else "fp32"


def to_device(images: Pixels, device: torch.device) -> Tensor:
    """On a GPU the copy overlaps with the pass before it."""
    if device.type == "cpu":
        return torch.tensor(images)
    return torch.tensor(images).pin_memory().to(device, non_blocking=True)


def in_passes(
    compute: Callable[[Pixels], Tensor], images: Pixels, side: int, device: torch.device
) -> Floats:
    """On a CPU, threads that each take whole passes beat threads that share every operation.

    A lone image gets no more threads than a batch's, since their number changes the last digits.
    """
    with _threads_lock:
        threads = torch.get_num_threads()
        each = math.ceil(threads / _MOST_LANES)
        lanes = threads // each if device.type == "cpu" else 1
        size = max(1, min(_PIXELS_A_PASS[device.type] // side**2, math.ceil(len(images) / lanes)))
        passes = [images[start : start + size] for start in range(0, len(images), size)]
        if lanes == 1:
            return torch.cat([_halving(compute, part) for part in passes]).cpu().numpy()
        try:
            with ThreadPoolExecutor(lanes, initializer=_narrow, initargs=(each,)) as pool:
                return torch.cat(list(pool.map(partial(_halving, compute), passes))).numpy()
        finally:
            torch.set_num_threads(threads)


def _narrow(threads: int) -> None:
    torch.get_num_threads()  # A thread's first use would otherwise undo the next line.
    torch.set_num_threads(threads)


def _halving(compute: Callable[[Pixels], Tensor], images: Pixels) -> Tensor:
    """Other workers may hold much of the memory."""
    try:
        return compute(images)
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error) or len(images) == 1:
            raise
    middle = len(images) // 2
    return torch.cat([_halving(compute, images[:middle]), _halving(compute, images[middle:])])


def is_out_of_memory(error: Exception) -> bool:
    typed = isinstance(error, MemoryError | torch.OutOfMemoryError)
    return typed or "can't allocate memory" in str(error)


def to_arrays(tensors: dict[str, Tensor]) -> Tensors:
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}
