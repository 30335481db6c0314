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


# GELU is x * P(a standard normal number < x). That probability is close to (1 + tanh(an odd polynomial)) / 2,
# which NumPy computes ten times faster than erf. These are the polynomial's coefficients, for x, x³ and so on.
_ROUGH = (math.sqrt(2 / math.pi), 0.044715 * math.sqrt(2 / math.pi))  # approximate="tanh"
_FINE = (0.797884493, 0.0363339113, -3.29547246e-5, -5.52779531e-5, 3.97311483e-6, -1.33646971e-7, 1.80936562e-9)


def _in_squares(square: Array, coefficients: tuple[float, ...]) -> Array:
    """A polynomial by Horner's rule. Working in place, as these kernels do, keeps large arrays in the cache."""
    total = square * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        total += coefficient
        total *= square
    total += coefficients[0]
    return total


def _one_in(xp: Backend, x: Array, coefficients: tuple[float, ...]) -> Array:
    """1 / the probability. (1 + tanh(u)) / 2 is 1 / (1 + exp(-2u)), and exp is the faster."""
    out = _in_squares(x * x, tuple([-2 * coefficient for coefficient in coefficients]))
    out *= x
    out = xp.exp(out)
    out += 1
    return out


@primitive("pointwise", lambda grad, x, out: grad * -x * out)
def _normal_pdf(xp: Backend, x: Array) -> Array:
    out = x * x
    out *= -0.5
    out = xp.exp(out)
    out *= 1 / math.sqrt(2 * math.pi)
    return out


@primitive("pointwise", lambda ops, grad, x: grad * ops.normal_pdf(x))
def _normal_cdf(xp: Backend, x: Array) -> Array:
    if x.dtype == "float32":  # the fit is within 7e-8, which is as near as float32 gets
        return 1 / _one_in(xp, x, _FINE)
    return 0.5 + 0.5 * xp.special("erf", x * math.sqrt(0.5))


@primitive("pointwise", lambda ops, grad, x: grad * (ops.normal_cdf(x) + x * ops.normal_pdf(x)))
def gelu(xp: Backend, x: Array) -> Array:
    out = xp.kernels.normal_cdf(x)
    out *= x
    return out


@primitive("pointwise", lambda ops, grad, x: grad * ops.gelu_tanh_slope(x))
def gelu_tanh(xp: Backend, x: Array) -> Array:
    return x / _one_in(xp, x, _ROUGH)


def _gelu_tanh_curvature(ops: Any, grad: Array, x: Array) -> Array:
    a, b = _ROUGH
    bent, rate = ops.tanh(x * (a + b * x * x)), a + 3 * b * x * x
    return grad * ((1 - bent * bent) * (rate + x * (3 * b * x - bent * rate * rate)))


@primitive("pointwise", _gelu_tanh_curvature)
def _gelu_tanh_slope(xp: Backend, x: Array) -> Array:
    """p + x * p * (1 - p) * 2 * (the polynomial's slope), where p is the probability."""
    p = 1 / _one_in(xp, x, _ROUGH)
    out = 1 - p
    out *= p
    out *= x
    out *= _in_squares(x * x, (2 * _ROUGH[0], 6 * _ROUGH[1]))
    out += p
    return out


@primitive("pointwise", lambda ops, grad, mask, scale: ops.dropout(grad, mask, scale))
def dropout(x: Array, mask: Array, scale: float) -> Array:
    return x * mask * scale
