"""Runs an encoder as suits the hardware at hand: its precision, batch size and threads."""

import gc
import math
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any, TypeVar

import torch
from torch import Tensor

from handful.core.arrays import Floats, Pixels, Tensors
from handful.core.devices import count_cores
from .kernels import instructions, int8

# A CPU is fastest when a batch reuses each weight and its activations still fit the cache.
_PIXELS_A_BATCH = {"cpu": 2 * 224 * 224, "cuda": 128 * 224 * 224, "mps": 32 * 224 * 224}
_MOST_PARALLEL_BATCHES = 8  # More would queue for the interpreter's lock.
# Only torch's own GPU allocator raises a type of its own. The rest are its libraries' words.
_OUT_OF_MEMORY = re.compile(
    "out of memory|can't allocate memory|not enough memory|bad_alloc|ALLOC(ATION)?_FAILED"
    "|unable to find (an engine|a valid cuDNN algorithm)|could not (create|execute) a primitive$"
)
_AMD_WITHOUT_BF16 = re.compile("gfx(8|90[0-79c]|10)")  # Before the MI100, and RDNA 1 and 2.
_threads_lock = threading.Lock()  # A new thread inherits whichever thread count was set last.

T = TypeVar("T")
U = TypeVar("U")


def torch_device(kind: str) -> torch.device:
    """The CPU if torch cannot use that kind."""
    is_apple = kind == "mps" and torch.backends.mps.is_available()
    is_usable = is_apple or (kind == "cuda" and torch.cuda.is_available())
    return torch.device(kind if is_usable else "cpu")


def choose_precision(wanted: str, device: torch.device) -> str:
    if device.type != "cpu":
        if wanted in ("fp32", "bf16"):
            return wanted
        return "bf16" if device.type == "cuda" and _gpu_has_bf16() else "fp32"
    if wanted != "auto":
        return wanted
    if instructions.has_amx():  # Its products are too quick to repay quantising their inputs.
        return "bf16"
    return "int8" if int8.is_available() else "bf16" if instructions.has_bf16() else "fp32"


def _gpu_has_bf16() -> bool:
    if torch.version.hip:  # There, torch says yes for every GPU.
        return not _AMD_WITHOUT_BF16.match(torch.cuda.get_device_properties().gcnArchName)
    return bool(torch.cuda.is_bf16_supported(including_emulation=False))


@contextmanager
def without_tf32(device: torch.device, precision: str) -> Iterator[None]:
    """In fp32 on CUDA, where convolutions would otherwise keep only 10 bits of their inputs."""
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    with ExitStack() as stack:
        for backend in (cudnn, matmul) if (device.type, precision) == ("cuda", "fp32") else ():
            try:
                stack.enter_context(_changed(backend, "allow_tf32", True, False))
            except RuntimeError:  # The caller has used the newer setting, and torch allows no mix.
                owner = getattr(backend, "conv") if backend is cudnn else backend  # noqa: B009
                stack.enter_context(_changed(owner, "fp32_precision", "tf32", "ieee"))
        yield


@contextmanager
def _changed(owner: Any, name: str, old: object, new: object) -> Iterator[None]:
    if is_old := getattr(owner, name) == old:
        setattr(owner, name, new)
    try:
        yield
    finally:
        if is_old:
            setattr(owner, name, old)


def arithmetic(wanted: str, kind: str) -> tuple[str, str, bool]:
    """The kind of device, its precision, and whether int8 is mixed with bf16 there."""
    precision = choose_precision(wanted, torch_device(kind))
    is_narrow = precision == "int8" and not instructions.has_vnni()
    return kind, "int7" if is_narrow else precision, precision == "int8" and instructions.has_bf16()


def to_device(images: Pixels, device: torch.device) -> Tensor:
    """On CUDA the copy has a stream of its own, so it overlaps with the batch before it."""
    if device.type != "cuda":
        return torch.tensor(images, device=device)
    with torch.cuda.stream(copying := _copying_stream()):
        copy = torch.tensor(images).pin_memory().to(device, non_blocking=True)
    (computing := torch.cuda.current_stream()).wait_stream(copying)
    copy.record_stream(computing)  # Or its memory could go to the next copy while it is read.
    return copy


@cache
def _copying_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()  # type: ignore[no-untyped-call]


def run_in_batches(
    compute: Callable[[Pixels], Tensor], images: Pixels, side: int, device: torch.device
) -> Floats:
    """Apply `compute` to the images in batches."""
    with _threads_lock:
        jobs = _jobs_for(device)[0]
    size = max(1, min(_PIXELS_A_BATCH[device.type] // side**2, math.ceil(len(images) / jobs)))
    batches = [images[start : start + size] for start in range(0, len(images), size)]
    rows = run_each(partial(_within_memory, compute, device), batches, device)
    return torch.cat(rows).cpu().numpy()


def run_each(compute: Callable[[T], U], batches: Sequence[T], device: torch.device) -> list[U]:
    """On a CPU, batches run in parallel threads.

    That beats threads that share every operation. A lone image gets no more threads than a batch
    does, since their number changes the last digits.
    """
    with _threads_lock:
        callers, (jobs, each) = torch.get_num_threads(), _jobs_for(device)
        if jobs == 1 and (each == callers or device.type != "cpu"):
            return list(map(compute, batches))
        try:
            with ThreadPoolExecutor(jobs, initializer=_limit_threads, initargs=(each,)) as pool:
                return list(pool.map(compute, batches))
        finally:
            torch.set_num_threads(callers)


def _jobs_for(device: torch.device) -> tuple[int, int]:
    """How many batches run at once, and the threads of each."""
    threads = min(torch.get_num_threads(), count_cores())  # Torch does not see a container's quota.
    each = math.ceil(threads / _MOST_PARALLEL_BATCHES)
    return threads // each if device.type == "cpu" else 1, each


def _limit_threads(threads: int) -> None:
    torch.get_num_threads()  # A thread's first use would otherwise undo the next line.
    torch.set_num_threads(threads)


def _within_memory(
    compute: Callable[[Pixels], Tensor], device: torch.device, images: Pixels
) -> Tensor:
    """Compute a batch, in halves if memory runs out: other workers may hold much of it."""
    try:
        return compute(images)
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error) or len(images) == 1:
            raise
    free_cached_memory(device)
    halves = images[: len(images) // 2], images[len(images) // 2 :]
    return torch.cat([_within_memory(compute, device, half) for half in halves])


def is_out_of_memory(error: Exception) -> bool:
    typed = isinstance(error, MemoryError | torch.OutOfMemoryError)
    return typed or bool(_OUT_OF_MEMORY.search(str(error)))


def free_cached_memory(device: torch.device) -> None:
    """Call it outside the `except` block, whose traceback holds the failed batch's tensors."""
    gc.collect()
    if device.type != "cpu":
        getattr(torch, device.type).empty_cache()


def to_arrays(tensors: dict[str, Tensor]) -> Tensors:
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}
