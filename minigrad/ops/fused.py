"""The kernels of the layers that are faster as one node than as a chain of ops."""

from __future__ import annotations

from typing import Any

from ..core.backend import Array, Backend
from ..core.primitive import Primitive, primitive
from .linalg import rows
from .reduce import Ints


def _explain_linear(x: Array, weight: Array, bias: Array | None) -> None:
    raise RuntimeError(
        f"linear: an input of shape {x.shape} and a weight of shape {weight.shape} cannot be multiplied. The "
        f"input's last dim must have in_features={weight.shape[1]} elements: flatten it, or resize the layer."
    ) from None


def _weight_rule(ops: Any, grad: Array, x: Array) -> Array:
    if grad.ndim != 2:
        grad, x = rows(ops, grad), rows(ops, x)
    return ops.matmul(grad.T, x)


@primitive(
    "general",
    lambda ops, grad, weight: ops.matmul(grad, weight),
    _weight_rule,
    lambda ops, grad: ops.sum(grad if grad.ndim == 2 else rows(ops, grad), (0,), False),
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


def _standardized(ops: Any, x: Array, dims: Ints, eps: float) -> tuple[Array, Array]:
    """(x - mean) / sqrt(variance + eps), and the factor in that."""
    centered = x - ops.mean(x, dims, True)
    factor = ops.rsqrt(ops.mean(centered * centered, dims, True) + eps)
    return centered * factor, factor


def _normalize(xp: Backend, x: Array, weight: Array | None, bias: Array | None, dims: Ints, eps: float) -> Array:
    out, _ = _standardized(xp.kernels, x, dims, eps)
    if weight is not None:
        out *= weight
    if bias is not None:
        out += bias
    return out


def _normalize_rule(
    ops: Any, grad: Array, x: Array, weight: Array | None, dims: Ints, eps: float
) -> list[Array | None]:
    standard, factor = _standardized(ops, x, dims, eps)  # again, which is cheaper than keeping it
    by_weight = None if weight is None else ops.sum_to(grad * standard, weight.shape)
    by_standard = grad if weight is None else grad * weight
    # Stretching or shifting x changes nothing, so the gradient loses its parts in those two directions.
    stretch, shift = ops.mean(by_standard * standard, dims, True), ops.mean(by_standard, dims, True)
    return [(by_standard - shift - standard * stretch) * factor, by_weight, grad]


# One primitive under three names. They differ only in the dims over which the statistics are taken.
layer_norm, batch_norm, group_norm = (
    Primitive(f"{over}_norm", "general", _normalize, joint=_normalize_rule) for over in ("layer", "batch", "group")
)
