"""Matrix products, and solving with matrices."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.arguments import public
from ..core.backend import Array, Backend
from ..core.dispatch import apply, as_operand, broadcast_shape
from ..core.primitive import primitive
from ..core.refusals import check_fits
from .reduce import floating, vector_norm

if TYPE_CHECKING:
    from .._tensor import Tensor


class LinAlgError(RuntimeError):
    """A matrix does not allow what was asked, as when a singular one is inverted."""


def _t(ops: Any, matrix: Array) -> Array:
    return ops.transpose(matrix, -2, -1)


def rows(ops: Any, batch: Array) -> Array:
    """All the rows of a batch of matrices, as one matrix."""
    return batch if batch.ndim == 2 else ops.reshape(batch, (math.prod(batch.shape[:-1]), batch.shape[-1]))


def _left_rule(ops: Any, grad: Array, y: Array, shape: tuple[int, ...]) -> Array:
    if y.ndim == 1:
        return grad * y if len(shape) == 1 else ops.unsqueeze(grad, (-1,)) * y
    if len(shape) == 1 and y.ndim > 2:
        return ops.matmul(ops.unsqueeze(grad, (-2,)), _t(ops, y))
    return ops.matmul(grad, _t(ops, y))


def _right_rule(ops: Any, grad: Array, x: Array, shape: tuple[int, ...]) -> Array:
    if x.ndim == 1:
        return grad * x if len(shape) == 1 else ops.unsqueeze(x, (1,)) * ops.unsqueeze(grad, (-2,))
    if len(shape) == 1:
        return ops.matmul(grad if x.ndim == 2 else ops.unsqueeze(grad, (-2,)), x)
    if len(shape) == 2:  # one product sums over the batch too
        return ops.matmul(_t(ops, rows(ops, x)), rows(ops, grad))
    return ops.matmul(_t(ops, x), grad)


def _explain_matmul(x: Array, y: Array) -> None:
    if not (x.ndim and y.ndim):
        raise RuntimeError(
            f"matmul needs at least 1-D tensors, not shapes {x.shape} and {y.shape}. Use * to scale."
        ) from None
    inner = y.shape[max(-2, -y.ndim)]
    if x.shape[-1] != inner:
        raise RuntimeError(
            f"matmul: shapes {x.shape} and {y.shape} cannot be multiplied: the first has {x.shape[-1]} columns, and "
            f"the second has {inner} rows. They must be equal: check whether one needs transposing."
        ) from None
    broadcast_shape("matmul's batch dims", x.shape[:-2], y.shape[:-2])


@primitive("multilinear", _left_rule, _right_rule, explain=_explain_matmul)
def _matmul(xp: Backend, x: Array, y: Array) -> Array:
    if y.ndim == 2 and x.ndim == 2:
        # dot starts sooner than matmul, but takes one element for a scale, by which 0 * inf is 0.
        is_small = x.size * y.shape[1] < 2**17 or len(y) == 1
        return x.dot(y) if is_small and x.size > 1 and y.size > 1 else xp.matmul(x, y)
    if y.ndim == 2 and x.ndim > 2:  # one large product is faster than many small ones
        return xp.kernels.matmul(rows(xp.kernels, x), y).reshape((*x.shape[:-1], y.shape[1]))
    if min(x.ndim, y.ndim) > 2 and y.strides[-1] != y.itemsize and x.shape[-2] >= 8 and math.prod(y.shape[-2:]) <= 4096:
        y = y.copy()  # BLAS is slow on small transposed matrices, as in attention's q @ k.mT
    return xp.matmul(x, y)


def same_dtype(name: str, first: Tensor, second: Tensor) -> None:
    if first._data.dtype != second._data.dtype:
        raise RuntimeError(
            f"{name}: both tensors must have the same dtype, but got {first.dtype} and {second.dtype}. "
            "Convert one, as with .float(). NumPy data is usually float64."
        )


@public
def matmul(input: Tensor, other: Tensor) -> Tensor:
    """The matrix product, input @ other. A vector acts as a row on the left and a column on the right.

    Dims before the last two are a batch, and broadcast.
    """
    input, other = as_operand(input, "matmul"), as_operand(other, "matmul")
    same_dtype("matmul", input, other)
    if input._data.dtype.kind == "b":
        raise RuntimeError("matmul is not defined for bool tensors. Convert with .float() or .long().")
    return apply(_matmul, input, other)


def _product(name: str, input: Tensor, other: Tensor, *ndims: int) -> Tensor:
    x, y = input._data, other._data
    if (x.ndim, y.ndim) != ndims or (name == "bmm" and x.shape[0] != y.shape[0]):
        raise RuntimeError(
            f"{name} takes a {ndims[0]}-D and a {ndims[1]}-D tensor and does not broadcast, but got shapes "
            f"{x.shape} and {y.shape}. matmul is more general."
        )
    return matmul(input, other)


@public
def dot(input: Tensor, tensor: Tensor) -> Tensor:
    """The dot product of two vectors."""
    return _product("dot", input, tensor, 1, 1)


@public
def mv(input: Tensor, vec: Tensor) -> Tensor:
    """A matrix times a vector."""
    return _product("mv", input, vec, 2, 1)


@public
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """A matrix times a matrix."""
    return _product("mm", input, mat2, 2, 2)


@public
def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """The products of two equally long batches of matrices."""
    return _product("bmm", input, mat2, 3, 3)


@public
def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """beta * input + alpha * (mat1 @ mat2). If `beta` is 0, even NaN in `input` is ignored."""
    product = mm(mat1, mat2)
    same_dtype("addmm", input, product)
    check_fits("addmm", input._data.shape, product._data.shape)
    beta, alpha = (beta, alpha) if input.is_floating_point() else (int(beta), int(alpha))
    start = input.masked_fill(input.new_ones((), dtype=bool), 0) if beta == 0 else input if beta == 1 else beta * input
    return start + (product if alpha == 1 else alpha * product)


@public
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """The matrix of every product of an element of `input` and an element of `vec2`."""
    if (input._data.ndim, vec2._data.ndim) != (1, 1):
        raise RuntimeError(f"outer takes two vectors, not shapes {input._data.shape} and {vec2._data.shape}")
    return input[:, None] * vec2


@public
def cdist(x1: Tensor, x2: Tensor, p: float = 2.0) -> Tensor:
    """The p-norm distance between each row of `x1` and each row of `x2`."""
    if min(x1._data.ndim, x2._data.ndim) < 2 or x1._data.shape[-1] != x2._data.shape[-1] or p < 0:
        raise RuntimeError(f"cdist needs p >= 0 and rows of one length, not shapes {x1._data.shape}, {x2._data.shape}")
    return vector_norm(x1.unsqueeze(-2) - x2.unsqueeze(-3), p, -1)


# Square matrices


def _square(name: str, matrix: Tensor) -> Tensor:
    shape = floating(name, matrix)._data.shape
    if len(shape) < 2 or shape[-1] != shape[-2]:
        raise RuntimeError(f"{name} needs a square matrix or a batch of them, not shape {shape}")
    return matrix


def _solver(xp: Backend, name: str, flaw: str, *arrays: Array) -> Array:
    try:
        return xp.linear_algebra(name, *arrays)
    except np.linalg.LinAlgError:
        raise LinAlgError(f"linalg.{name}: the matrix is {flaw}. Adding a little to its diagonal may help.") from None


@primitive("general", lambda ops, grad, out: -(_t(ops, out) @ grad @ _t(ops, out)))
def _inv(xp: Backend, x: Array) -> Array:
    return _solver(xp, "inv", "singular", x)


def _solve_rule(ops: Any, grad: Array, x: Array, out: Array) -> list[Array]:
    by_y = ops.solve(_t(ops, x), grad)
    return [-(by_y @ _t(ops, out)), by_y]


@primitive("general", joint=_solve_rule)
def _solve(xp: Backend, x: Array, y: Array) -> Array:
    return _solver(xp, "solve", "singular", x, y)


@primitive("general", lambda ops, grad, x: ops.unsqueeze(grad, (-2, -1)) * ops.cofactors(x))
def _det(xp: Backend, x: Array) -> Array:
    return xp.linear_algebra("det", x)


def _cofactors_rule(ops: Any, grad: Array, x: Array, out: Array) -> Array:
    inverse = _t(ops, ops.inv(x))
    return ops.sum(grad * out, (x.ndim - 2, x.ndim - 1), True) * inverse - out @ _t(ops, grad) @ inverse


@primitive("general", _cofactors_rule)
def _cofactors(xp: Backend, x: Array) -> Array:
    """det(x) * inv(x).T, by way of the SVD, so that a singular matrix has them too."""
    finite = xp.isfinite(x).all(axis=(-2, -1), keepdims=True)
    u, s, vt = xp.linear_algebra("svd", xp.where(finite, x, 0))
    others = xp.where(xp.eye(x.shape[-1], dtype=bool), 1, s[..., None, :]).prod(axis=-1)
    sign = xp.sign(xp.linear_algebra("det", u @ vt))[..., None, None]
    return xp.where(finite, sign * (u * others[..., None, :]) @ vt, np.nan)


def _cholesky_rule(ops: Any, grad: Array, out: Array) -> Array:
    upper = _t(ops, out)
    half = ops.solve(upper, _t(ops, ops.solve(upper, ops.lower_half(upper @ grad))))
    return (half + _t(ops, half)) / 2


@primitive("linear", lambda ops, grad: ops.lower_half(grad))
def _lower_half(xp: Backend, x: Array) -> Array:
    """The lower triangle, with the diagonal halved."""
    return (xp.tril(x) + xp.tril(x, -1)) / 2


@primitive("general", _cholesky_rule)
def _cholesky(xp: Backend, x: Array) -> Array:
    return _solver(xp, "cholesky", "not positive-definite", x)


@public
def inv(A: Tensor) -> Tensor:
    """The inverse of a square matrix, or of each in a batch."""
    return apply(_inv, _square("linalg.inv", A))


@public
def det(A: Tensor) -> Tensor:
    """The determinant of a square matrix, or of each in a batch."""
    return apply(_det, _square("linalg.det", A))


@public
def cholesky(input: Tensor, *, upper: bool = False) -> Tensor:
    """The lower triangular L with L @ L.mT equal to a symmetric, positive-definite matrix; L.mT if `upper`."""
    input = _square("linalg.cholesky", input)
    return apply(_cholesky, input.mT).mT if upper else apply(_cholesky, input)


@public
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """The X with A @ X equal to B; or with X @ A equal to B, if not `left`."""
    same_dtype("linalg.solve", _square("linalg.solve", A), B)
    if not left:
        return solve(A.mT, B.mT).mT
    vectors = B._data.ndim == 1 or B._data.shape == A._data.shape[:-1]
    columns = B.unsqueeze(-1) if vectors else B
    if columns._data.ndim < 2 or columns._data.shape[-2] != A._data.shape[-1]:
        raise RuntimeError(
            f"linalg.solve: A of shape {A._data.shape} and B of shape {B._data.shape} need equally many rows"
        )
    broadcast_shape("linalg.solve's batch dims", A._data.shape[:-2], columns._data.shape[:-2])
    result = apply(_solve, A, columns)
    return result.squeeze(-1) if vectors else result
