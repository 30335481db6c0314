"""The activation functions, as layers."""

from __future__ import annotations

from .._tensor import Tensor
from . import functional as F
from .module import Module, settings


@settings
class ReLU(Module):
    """max(input, 0)."""

    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return input.relu_() if self.inplace else F.relu(input)

    def extra_repr(self) -> str:
        return "inplace=True" if self.inplace else ""


class ReLU6(ReLU):
    """min(max(input, 0), 6)."""

    def forward(self, input: Tensor) -> Tensor:
        return F.relu6(input, self.inplace)


@settings
class LeakyReLU(Module):
    """input where that is positive, and negative_slope * input elsewhere."""

    negative_slope: float = 0.01
    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return F.leaky_relu(input, self.negative_slope, self.inplace)


@settings
class ELU(Module):
    """input where that is positive, and alpha * (exp(input) - 1) elsewhere."""

    alpha: float = 1.0
    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return F.elu(input, self.alpha, self.inplace)


@settings
class GELU(Module):
    """input * P(a standard normal number < input). `approximate` is "none" or "tanh"."""

    approximate: str = "none"

    def forward(self, input: Tensor) -> Tensor:
        return F.gelu(input, self.approximate)


@settings
class SiLU(Module):
    """input * sigmoid(input), also called swish."""

    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return F.silu(input, self.inplace)


@settings
class Softplus(Module):
    """log(1 + exp(beta * input)) / beta: a smooth ReLU."""

    beta: float = 1.0
    threshold: float = 20.0

    def forward(self, input: Tensor) -> Tensor:
        return F.softplus(input, self.beta, self.threshold)


@settings
class Hardtanh(Module):
    """The input, limited to the range from `min_val` to `max_val`."""

    min_val: float = -1.0
    max_val: float = 1.0
    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return F.hardtanh(input, self.min_val, self.max_val, self.inplace)


class Tanh(Module):
    """The hyperbolic tangent, which squeezes each element to between -1 and 1."""

    def forward(self, input: Tensor) -> Tensor:
        return F.tanh(input)


class Sigmoid(Module):
    """1 / (1 + exp(-input)), which squeezes each element to between 0 and 1."""

    def forward(self, input: Tensor) -> Tensor:
        return F.sigmoid(input)


class LogSigmoid(Module):
    """log(sigmoid(input)), which stays finite where the sigmoid would round to 0."""

    def forward(self, input: Tensor) -> Tensor:
        return F.logsigmoid(input)


@settings
class Softmax(Module):
    """exp(input), scaled to add up to 1 along `dim`. Do not put it before CrossEntropyLoss, which has its own."""

    dim: int | None = None

    def forward(self, input: Tensor) -> Tensor:
        return F.softmax(input, self.dim)


@settings
class LogSoftmax(Module):
    """log(softmax(input)) along `dim`: what NLLLoss takes."""

    dim: int | None = None

    def forward(self, input: Tensor) -> Tensor:
        return F.log_softmax(input, self.dim)
