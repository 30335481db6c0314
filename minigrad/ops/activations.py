"""The kernels of the activation functions, each one node with its slope beside it."""

from __future__ import annotations

import math
from typing import Any

from ..core.backend import Array, Backend
from ..core.primitive import primitive


@primitive("pointwise", lambda ops, grad, x, slope: ops.keep(grad, x > 0) + ops.keep(grad, ~(x > 0)) * slope)
def leaky_relu(xp: Backend, x: Array, slope: float) -> Array:
    return xp.maximum(x, 0) + slope * xp.minimum(x, 0)


def _elu_rule(ops: Any, grad: Array, x: Array, alpha: float) -> Array:
    return ops.keep(grad, x > 0) + ops.keep(grad, ~(x > 0)) * (alpha * ops.exp(ops.clamp_max(x, 0)))


@primitive("pointwise", _elu_rule)
def elu(xp: Backend, x: Array, alpha: float) -> Array:
    return xp.maximum(x, 0) + alpha * xp.expm1(xp.minimum(x, 0))


@primitive("pointwise", lambda ops, grad, x, low, high: ops.keep(grad, ~((x <= low) | (x >= high))))
def hardtanh(xp: Backend, x: Array, low: float, high: float) -> Array:
    return xp.minimum(xp.maximum(x, low), high)


@primitive("pointwise", lambda ops, grad, x: grad * ops.sigmoid(-x))
def logsigmoid(xp: Backend, x: Array) -> Array:
    return xp.minimum(x, 0) - xp.log1p(xp.exp(-xp.abs(x)))


def _softplus_rule(ops: Any, grad: Array, x: Array, beta: float, threshold: float) -> Array:
    return ops.where(beta * x > threshold, grad, grad * ops.sigmoid(beta * x))


@primitive("pointwise", _softplus_rule)
def softplus(xp: Backend, x: Array, beta: float, threshold: float) -> Array:
    return xp.where(beta * x > threshold, x, xp.kernels.logsigmoid(-beta * x) / -beta)


def _silu_rule(ops: Any, grad: Array, x: Array) -> Array:
    gate = ops.sigmoid(x)
    return grad * (gate * (1 + x * (1 - gate)))


@primitive("pointwise", _silu_rule)
def silu(xp: Backend, x: Array) -> Array:
    return x / (1 + xp.exp(-x))


def _bell(ops: Any, x: Array) -> Array:
    return ops.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)


@primitive("pointwise", lambda ops, grad, x: grad * _bell(ops, x))
def _normal_cdf(xp: Backend, x: Array) -> Array:
    return 0.5 + 0.5 * xp.special("erf", x * math.sqrt(0.5))


@primitive("pointwise", lambda ops, grad, x: grad * (ops.normal_cdf(x) + x * _bell(ops, x)))
def gelu(xp: Backend, x: Array) -> Array:
    return x * xp.kernels.normal_cdf(x)


_A = math.sqrt(2 / math.pi)
_B = 0.044715 * _A


def _gelu_tanh_rule(ops: Any, grad: Array, x: Array) -> Array:
    square = x * x
    bent = ops.tanh(x * (_A + _B * square))
    return grad * (0.5 * (1 + bent) * (1 + x * (1 - bent) * (_A + 3 * _B * square)))


@primitive("pointwise", _gelu_tanh_rule)
def gelu_tanh(xp: Backend, x: Array) -> Array:
    return 0.5 * x * (1 + xp.tanh(x * (_A + _B * x * x)))


@primitive("pointwise", lambda ops, grad, mask, scale: ops.dropout(grad, mask, scale))
def dropout(x: Array, mask: Array, scale: float) -> Array:
    return x * mask * scale
