"""The kernels of the losses that are faster or safer as one node than as a chain of ops."""

from __future__ import annotations

from typing import Any

from ..core.backend import Array, Backend
from ..core.primitive import primitive


def _mse_rule(grad: Array, x: Array, y: Array, count: int) -> Array:
    return (x - y) * (grad * 2 / count)


@primitive("general", _mse_rule, lambda grad, x, y, count: _mse_rule(grad, y, x, count), promotes="x y")
def mse_loss(xp: Backend, x: Array, y: Array, count: int) -> Array:
    error = x - y
    return xp.total(error * error, tuple(range(error.ndim)), False) / count


@primitive(
    "pointwise",
    lambda ops, grad, x, y: grad * ((x - y) / ops.clamp_min(x * (1 - x), 1e-12)),
    lambda ops, grad, x: grad * (ops.log1p(-x) - ops.log(x)),
)
def binary_cross_entropy(xp: Backend, x: Array, y: Array) -> Array:
    return (y - 1) * xp.maximum(xp.log1p(-x), -100) - y * xp.maximum(xp.log(x), -100)


@primitive("pointwise", lambda ops, grad, x, y: grad * (ops.sigmoid(x) - y), lambda grad, x: -grad * x, promotes="x y")
def binary_cross_entropy_with_logits(xp: Backend, x: Array, y: Array) -> Array:
    miss = (x > 0) - y
    return xp.keep(miss * x, miss != 0) + xp.log1p(xp.exp(-xp.abs(x)))  # an infinite logit that is right costs 0


def _labels(xp: Backend, target: Array, ignore: int, classes: int) -> tuple[Array, Array, Array]:
    """Which rows count, their labels (0 in the others), and where those are in the flattened rows."""
    counted = target != ignore
    labels = target * counted
    return counted, labels, labels + xp.arange(0, target.size * classes, classes)


def _nll_rule(ops: Any, grad: Array, shape: Any, target: Array, weight: Array, ignore: int, reduction: str) -> Array:
    return ops.at_labels(grad, target, weight, ignore, reduction, shape[1])


@primitive("linear", _nll_rule)
def nll_loss(xp: Backend, x: Array, target: Array, weight: Array | None, ignore: int, reduction: str) -> Array:
    """Minus each row's element at its label, weighted and reduced."""
    counted, labels, places = _labels(xp, target, ignore, x.shape[1])
    message = f"Target {{}} is out of bounds: with {x.shape[1]} classes, each label must be from 0 to {x.shape[1] - 1}"
    xp.check_range(labels, 0, x.shape[1], IndexError, message)
    picked, shares = x.take(places), counted
    if weight is not None:
        shares = xp.keep(weight.take(labels), counted)
        picked, counted = picked * shares, shares != 0
    picked = xp.keep(picked, counted)
    if reduction == "none":
        return -picked
    total = -xp.total(picked, (0,), False)
    return total / xp.total(shares.astype(x.dtype), (0,), False) if reduction == "mean" else total


@primitive(
    "linear",
    lambda ops, grad, target, weight, ignore, reduction: ops.nll_loss(grad, target, weight, ignore, reduction),
)
def _at_labels(
    xp: Backend, x: Array, target: Array, weight: Array | None, ignore: int, reduction: str, classes: int
) -> Array:
    """The transpose of nll_loss: zeros, with minus each row's share of x at its label."""
    counted, labels, places = _labels(xp, target, ignore, classes)
    shares = counted.astype(x.dtype) if weight is None else xp.keep(weight.take(labels), counted)
    scale = -x / xp.total(shares, (0,), False) if reduction == "mean" else -x
    out = xp.zeros((target.size, classes), x.dtype)
    out.reshape(-1)[places] = xp.keep(scale * shares, counted)
    return out
