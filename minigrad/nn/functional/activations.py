"""Activation functions. With `inplace`, the result overwrites the input."""

from __future__ import annotations

import warnings
from typing import Any

from ..._tensor import Tensor
from ...core.arguments import public
from ...core.dispatch import apply
from ...core.primitive import Primitive
from ...core.writes import update
from ...ops import activations, pointwise
from ...ops import softmax as softmaxes
from ...ops.create import DType
from ...ops.reduce import floating


def activate(op: Primitive, input: Tensor, inplace: bool, *arguments: Any) -> Tensor:
    floating(op.name, input)
    if inplace:
        return update(f"{op.name}_", input, lambda old: apply(op, old, *arguments))
    return apply(op, input, *arguments)


@public
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(input, 0). Its slope at 0 is taken to be 0."""
    return input.relu_() if inplace else pointwise.relu(input)


@public
def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """input where that is positive, and negative_slope * input elsewhere."""
    return activate(activations.leaky_relu, input, inplace, float(negative_slope))


@public
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """input where that is positive, and alpha * (exp(input) - 1) elsewhere."""
    return activate(activations.elu, input, inplace, float(alpha))


@public
def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """The input, limited to the range from `min_val` to `max_val`. Its slope at either end is taken to be 0."""
    if min_val > max_val:
        raise ValueError(f"hardtanh: min_val ({min_val}) cannot be greater than max_val ({max_val})")
    return activate(activations.hardtanh, input, inplace, float(min_val), float(max_val))


@public
def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """min(max(input, 0), 6)."""
    return hardtanh(input, 0, 6, inplace)


@public
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """input * sigmoid(input), also called swish."""
    return activate(activations.silu, input, inplace)


@public
def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """input * P(a standard normal number < input). With approximate="tanh", the formula that GPT-2 uses for that."""
    if approximate not in ("none", "tanh"):
        raise RuntimeError(f"gelu: approximate must be 'none' or 'tanh', not {approximate!r}")
    return activate(activations.gelu_tanh if approximate == "tanh" else activations.gelu, input, False)


@public
def logsigmoid(input: Tensor) -> Tensor:
    """log(sigmoid(input)), which stays finite where the sigmoid would round to 0."""
    return activate(activations.logsigmoid, input, False)


@public
def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """log(1 + exp(beta * input)) / beta: a smooth ReLU. Where beta * input passes `threshold`, the input itself."""
    return activate(activations.softplus, input, False, float(beta), float(threshold))


def _chosen(name: str, input: Tensor, dim: int | None) -> int:
    if dim is None:
        dim = 0 if input.ndim in (0, 1, 3) else 1
        warnings.warn(f"Implicit dimension choice for {name}: it uses dim={dim}. Say which you mean.", stacklevel=4)
    return dim


@public
def softmax(input: Tensor, dim: int | None = None, *, dtype: DType = None) -> Tensor:
    """exp(input), scaled to add up to 1 along `dim`."""
    return softmaxes.softmax(input, _chosen("softmax", input, dim), dtype)


@public
def log_softmax(input: Tensor, dim: int | None = None, *, dtype: DType = None) -> Tensor:
    """log(softmax(input)), which stays finite where the softmax would round to 0."""
    return softmaxes.log_softmax(input, _chosen("log_softmax", input, dim), dtype)
