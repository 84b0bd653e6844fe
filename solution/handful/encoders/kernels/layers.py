"""Layers that take a cheaper route wherever no gradient has to pass through them."""

from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from . import fused, int8


class Prepared(nn.Module):
    """Keeps a form of its weights that is quick to apply, until they may have changed."""

    float_type = torch.float32
    quantized = False
    _prepared: Any = None

    def reset_parameters(self) -> None:
        """Weights always follow, and drawing random ones first would cost half a second."""

    def forget(self) -> None:
        self._prepared = None

    def needs_plain_route(self, *operands: Tensor | None) -> bool:
        if torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in operands):
            self.forget()
            return True
        return torch.compiler.is_exporting()


class Linear(Prepared, nn.Linear):
    """With its activation, if any. It may overwrite its inputs."""

    quantizable = True

    def __init__(self, inputs: int, outputs: int, gelu: bool = False) -> None:
        super().__init__(inputs, outputs)
        self._gelu = gelu

    def forward(self, inputs: Tensor) -> Tensor:
        if self.needs_plain_route(self.weight, inputs):
            outputs = functional.linear(inputs, self.weight, self.bias)
            return functional.gelu(outputs) if self._gelu else outputs
        with torch.no_grad():
            if self._prepared is None:
                self._prepared = (
                    int8.Linear(self.weight, self.bias, self._gelu)
                    if self.quantized and self.quantizable
                    else fused.Linear(self.weight, self.bias, self._gelu, self.float_type)
                )
            return cast(Tensor, self._prepared(inputs))


class Conv(Prepared, nn.Conv2d):
    """A convolution without bias, into which the batch normalisation after it is folded."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1) -> None:
        super().__init__(inputs, outputs, kernel, stride, kernel // 2, bias=False)

    def normalised(
        self, inputs: Tensor, norm: Any, relu: bool = True, shortcut: Tensor | None = None
    ) -> Tensor:
        """Convolves, normalises, adds the shortcut and rectifies."""
        if self.needs_plain_route(self.weight, inputs, shortcut) or norm.training:
            return fused.finish(norm(self(inputs)), relu, shortcut)
        with torch.no_grad():
            if self._prepared is None:
                gain = norm.weight * (norm.running_var + norm.eps).rsqrt()
                folded = self.weight * gain.view(-1, 1, 1, 1), norm.bias - norm.running_mean * gain
                self._prepared = fused.Conv(*folded, self.stride[0], self.float_type)
            return cast(Tensor, self._prepared(inputs, relu, shortcut))
