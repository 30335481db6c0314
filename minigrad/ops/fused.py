"""The kernels of the layers that are faster as one node than as a chain of ops."""

from __future__ import annotations

from typing import Any

from ..core.backend import Array, Backend
from ..core.primitive import primitive
from .linalg import rows
from .reduce import Ints, count


def _explain_linear(x: Array, weight: Array, bias: Array | None) -> None:
    raise RuntimeError(
        f"linear: an input of shape {x.shape} and a weight of shape {weight.shape} cannot be multiplied. The "
        f"input's last dim must have in_features={weight.shape[1]} elements: flatten it, or resize the layer."
    ) from None


@primitive(
    "general",
    lambda ops, grad, weight: ops.matmul(grad, weight),
    lambda ops, grad, x: ops.matmul(ops.transpose(rows(ops, grad), 0, 1), rows(ops, x)),
    lambda grad: grad,
    explain=_explain_linear,
)
def linear(xp: Backend, x: Array, weight: Array, bias: Array | None) -> Array:
    out = xp.kernels.matmul(x, weight.T)
    if bias is not None:
        out += bias
    return out


def _embedding_rule(ops: Any, grad: Array, shape: Ints, index: Array, padding: int | None) -> Array:
    if padding is not None:
        grad = ops.keep(grad, ops.unsqueeze(index != padding, (-1,)))
    return ops.add_at(grad, shape, index, (0,))


@primitive("linear", _embedding_rule)
def embedding(xp: Backend, weight: Array, index: Array, padding: int | None) -> Array:
    length = weight.shape[0]
    message = f"embedding: index {{}} is out of range for a table of {length} rows. Raise num_embeddings."
    xp.check_range(index, 0, length, IndexError, message)
    return xp.take(weight, index, axis=0)


def _centered(xp: Backend, x: Array, dims: Ints, eps: float) -> tuple[Array, Array]:
    """x less its mean, and one over its standard deviation."""
    size = count(x.shape, dims)
    centered = x - xp.total(x, dims, True) / size
    return centered, 1 / xp.sqrt(xp.total(centered * centered, dims, True) / size + eps)


def _inverse_std_rule(ops: Any, grad: Array, x: Array, out: Array, dims: Ints, eps: float) -> Array:
    return ops.standardize(x, dims, eps) * (-grad * out * out / count(x.shape, dims))


@primitive("general", _inverse_std_rule)
def _inverse_std(xp: Backend, x: Array, dims: Ints, eps: float) -> Array:
    return _centered(xp, x, dims, eps)[1]


def _standardize_rule(ops: Any, grad: Array, x: Array, out: Array, dims: Ints, eps: float) -> Array:
    # Shifting or stretching x changes nothing, so the gradient loses its parts in those two directions.
    return (grad - ops.mean(grad, dims, True) - out * ops.mean(grad * out, dims, True)) * ops.inverse_std(x, dims, eps)


@primitive("general", _standardize_rule)
def standardize(xp: Backend, x: Array, dims: Ints, eps: float) -> Array:
    """(x - mean) / sqrt(variance + eps), over `dims`."""
    centered, scale = _centered(xp, x, dims, eps)
    centered *= scale
    return centered
