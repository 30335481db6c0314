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


def _labels(target: Array, ignore: int) -> tuple[Array, Array]:
    """Which rows count, and their labels, with 0 in the others."""
    counted = target != ignore
    return counted, target * counted


def _is_plain_mean(xp: Backend, target: Array, weight: Array | None, ignore: int, reduction: str, classes: int) -> bool:
    """The usual case, in which every row counts alike, takes a third of the operations."""
    return weight is None and reduction == "mean" and ignore < 0 and xp.surely_within(target, 0, classes)


def _places(xp: Backend, labels: Array, classes: int) -> Array:
    """Where the labels are in the flattened rows."""
    return labels + xp.arange(0, labels.size * classes, classes)


def _nll_rule(ops: Any, grad: Array, shape: Any, target: Array, weight: Array, ignore: int, reduction: str) -> Array:
    return ops.at_labels(grad, target, weight, ignore, reduction, shape[1])


@primitive("linear", _nll_rule)
def nll_loss(xp: Backend, x: Array, target: Array, weight: Array | None, ignore: int, reduction: str) -> Array:
    """Minus each row's element at its label, weighted and reduced."""
    count, classes = x.shape
    if _is_plain_mean(xp, target, weight, ignore, reduction, classes):
        return xp.total(x.take(_places(xp, target, classes)), (0,), False) / -count
    counted, labels = _labels(target, ignore)
    message = f"Target {{}} is out of bounds: with {classes} classes, each label must be from 0 to {classes - 1}"
    xp.check_range(labels, 0, classes, IndexError, message)
    picked, shares = x.take(_places(xp, labels, classes)), counted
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
    out = xp.zeros((target.size, classes), x.dtype)
    if _is_plain_mean(xp, target, weight, ignore, reduction, classes):
        out.reshape(-1)[_places(xp, target, classes)] = x / -target.size
        return out
    counted, labels = _labels(target, ignore)
    shares = counted.astype(x.dtype) if weight is None else xp.keep(weight.take(labels), counted)
    scale = -x / xp.total(shares, (0,), False) if reduction == "mean" else -x
    out.reshape(-1)[_places(xp, labels, classes)] = xp.keep(scale * shares, counted)
    return out
