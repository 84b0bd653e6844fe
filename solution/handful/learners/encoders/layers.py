"""Layers that take a cheaper route wherever no gradient has to pass through them."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class Prepared(nn.Module):
    """Keeps a form of its weights that is quick to apply, until they may have changed."""

    weight: Tensor
    precision = "fp32"
    _prepared: Any = None

    def reset_parameters(self) -> None:
        """Weights always follow, and drawing random ones first would cost half a second."""

    def forget(self) -> None:
        self._prepared = None

    def needs_plain_route(self, inputs: Tensor) -> bool:
        if torch.is_grad_enabled() and (self.weight.requires_grad or inputs.requires_grad):
            self.forget()
            return True
        return torch.compiler.is_exporting()


class Linear(Prepared, nn.Linear):
    """In int8 every token has a scale of its own, so no image's result depends on another."""

    quantizable = True

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.needs_plain_route(inputs):
            if self.precision == "int8" and self.quantizable:
                return self._in_int8(inputs.flatten(0, -2)).view(*inputs.shape[:-1], -1)
            if self.precision == "bf16":  # Autocast would convert the weights on every call.
                self._prepared = self._prepared or (self.weight.bfloat16(), self.bias.bfloat16())
                return functional.linear(inputs, *self._prepared)
        return functional.linear(inputs, self.weight, self.bias)

    @torch.no_grad()
    def _in_int8(self, rows: Tensor) -> Tensor:
        if self._prepared is None:
            weight, steps = _quantize(self.weight)
            self._prepared = weight.T.contiguous(), steps.ravel()
        weight, weight_steps = self._prepared
        whole, steps = _quantize(rows)
        outputs = torch._int_mm(whole, weight).float().mul_(steps)
        return torch.addcmul(self.bias, outputs, weight_steps, out=outputs)


def _quantize(rows: Tensor) -> tuple[Tensor, Tensor]:
    largest = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True))
    steps = largest.clamp_min_(1e-12) / 127
    return (rows * steps.reciprocal()).round_().to(torch.int8), steps


class Conv(Prepared, nn.Conv2d):
    """A convolution without bias, into which the batch normalisation after it is folded."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1) -> None:
        super().__init__(inputs, outputs, kernel, stride, kernel // 2, bias=False)

    def normalised(self, inputs: Tensor, norm: Any) -> Tensor:
        if self.needs_plain_route(inputs) or norm.training:
            outputs: Tensor = norm(self(inputs))
            return outputs
        if self._prepared is None:
            with torch.no_grad():
                gain = norm.weight * (norm.running_var + norm.eps).rsqrt()
                folded = self.weight * gain.view(-1, 1, 1, 1), norm.bias - norm.running_mean * gain
            kind = torch.bfloat16 if self.precision == "bf16" else torch.float32
            self._prepared = [part.to(kind) for part in folded]
        weight, bias = self._prepared
        return functional.conv2d(inputs, weight, bias, self.stride, self.padding)
