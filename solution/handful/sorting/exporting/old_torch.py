"""Spells out in plain arithmetic the operators that torch 2.6 cannot export."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_CUBIC = -0.75  # Torch's coefficient.


def for_old_torch() -> AbstractContextManager[object]:
    return _SpeltOut() if torch.__version__ < "2.7" else nullcontext()


class _SpeltOut(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is functional.batch_norm and not kwargs["training"]:
            return _batch_norm(args, kwargs["weight"], kwargs["bias"], kwargs["eps"])
        if func in (torch.addcmul, Tensor.addcmul) and not kwargs:  # It fails on sizes that vary.
            return args[0] + args[1] * args[2]
        if (
            func is functional.interpolate
            and kwargs["mode"] == "bicubic"
            and not kwargs["antialias"]
        ):
            (image,), size = args, kwargs["size"]
            if isinstance(size, tuple) and isinstance(size[0], torch.SymInt):
                return _cubic(size[0], image.shape[2]) @ image @ _cubic(size[1], image.shape[3]).T
        return func(*args, **kwargs or {})


def _batch_norm(tensors: tuple[Tensor, ...], weight: Any, bias: Any, eps: float) -> Any:
    """From 0.5.4, onnxscript makes a node of it that this torch cannot take."""
    inputs, mean, variance = tensors
    scale = (1 if weight is None else weight) * (variance + eps).rsqrt()
    shift, shape = (0 if bias is None else bias) - mean * scale, (-1, *[1] * (inputs.ndim - 2))
    return inputs * scale.view(shape) + shift.view(shape)


def _cubic(new: Any, old: int) -> Tensor:
    """The matrix that resizes one axis. Its own operator needs a size that never varies."""
    middles = torch.arange(new).float() + 0.5
    places = middles * old / torch.ones_like(middles).sum() - 0.5
    sources = torch.arange(-2, old + 2)
    gap = (places[:, None] - sources.float()).abs().clamp(max=2)
    near = ((_CUBIC + 2) * gap - (_CUBIC + 3)) * gap * gap + 1
    far = _CUBIC * (((gap - 5) * gap + 8) * gap - 4)
    edges = (sources.clamp(0, old - 1)[:, None] == torch.arange(old)).float()
    return torch.where(gap <= 1, near, far) @ edges
