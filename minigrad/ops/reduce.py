"""Sums, means, products, norms and their kin: ops that combine the elements along some dims."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from ..core.arguments import Dims, as_dim, as_dims, as_int, public
from ..core.backend import Array, Backend
from ..core.dispatch import apply
from ..core.dtypes import int64, numpy_dtype
from ..core.primitive import primitive
from .convert import cast
from .create import DType
from .join import cat
from .shape import real_dim

if TYPE_CHECKING:
    from .._tensor import Tensor

Ints = tuple[int, ...]


def restored(ops: Any, reduced: Array, dims: Ints, keepdim: bool) -> Array:
    """Put back the dims that a reduction dropped, with size 1, so that it broadcasts against the input."""
    return reduced if keepdim or not reduced.ndim else ops.unsqueeze(reduced, dims)


def count(shape: Ints, dims: Ints) -> int:
    return math.prod([shape[dim] for dim in dims])


@primitive("linear", lambda ops, grad, shape, dims, keepdim: ops.spread(restored(ops, grad, dims, keepdim), shape))
def _sum(xp: Backend, x: Array, dims: Ints, keepdim: bool) -> Array:
    return xp.total(x, dims, keepdim)


@primitive(
    "linear",
    lambda ops, grad, shape, dims, keepdim: ops.spread(restored(ops, grad, dims, keepdim) / count(shape, dims), shape),
)
def _mean(xp: Backend, x: Array, dims: Ints, keepdim: bool) -> Array:
    return xp.total(x, dims, keepdim) / count(x.shape, dims)


@primitive("linear", lambda grad: grad)  # the engine undoes broadcasting
def _spread(xp: Backend, x: Array, size: Ints) -> Array:
    """Broadcast into memory of its own."""
    out = xp.empty(tuple(size), x.dtype)
    out[...] = x
    return out


@primitive("linear", lambda ops, grad, shape: ops.spread(grad, shape))
def _sum_to(xp: Backend, x: Array, size: Ints) -> Array:
    """Undo a broadcast: sum over every dim that was added or stretched to get from `size` to x."""
    added = x.ndim - len(size)
    if x.shape[added:] == size:
        return xp.total(x, tuple(range(added)), False)
    stretched = [added + dim for dim, length in enumerate(size) if length == 1]
    return xp.total(x, (*range(added), *stretched), False).reshape(size)


def _summable(input: Tensor, dtype: DType) -> Tensor:
    """Integers and bools add up as int64, unless `dtype` says otherwise."""
    own = input._data.dtype
    return input if dtype is None and own.kind == "f" else cast(input, numpy_dtype(dtype, int64.numpy))


def floating(name: str, input: Tensor, dtype: DType = None) -> Tensor:
    input = input if dtype is None else cast(input, numpy_dtype(dtype))
    if input._data.dtype.kind != "f":
        raise RuntimeError(f"{name} needs a floating point tensor, not {input.dtype}. Convert it with .float().")
    return input


@public
def sum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType = None) -> Tensor:
    """The sum over `dim`, or over everything. With `keepdim` the summed dims stay, with size 1."""
    return apply(_sum, _summable(input, dtype), as_dims(dim, input._data.ndim), keepdim)


@public
def mean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType = None) -> Tensor:
    """The average over `dim`, or over everything. The mean of nothing is NaN."""
    return apply(_mean, floating("mean", input, dtype), as_dims(dim, input._data.ndim), keepdim)


@public
def trace(input: Tensor) -> Tensor:
    """The sum of the diagonal of a matrix."""
    if input._data.ndim != 2:
        raise RuntimeError(f"trace expected a matrix, but got shape {input._data.shape}")
    return sum(input.diagonal())


@public
def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    """How many elements are not 0."""
    return sum(input.bool(), dim)


def _truth(input: Tensor, dim: Dims, keepdim: bool, wanted: bool) -> Tensor:
    """Whether some element is `wanted`. For these two ops alone, dim=() reduces nothing."""
    matches = input.bool() if wanted else input.logical_not()
    return matches.clone() if dim in ((), []) else sum(matches, dim, keepdim) > 0


@public
def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether any element is nonzero."""
    found = _truth(input, dim, keepdim, True)
    return found.byte() if input._data.dtype.kind == "u" else found


@public
def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether every element is nonzero."""
    found = ~_truth(input, dim, keepdim, False)
    return found.byte() if input._data.dtype.kind == "u" else found


# Running sums and products


@primitive("general", lambda ops, grad, dim, by: ops.shift(grad, dim, -by, 0))
def _shift(xp: Backend, x: Array, dim: int, by: int, fill: int) -> Array:
    """Move the elements `by` places along `dim`, and fill the gap."""
    out, before, length = xp.full(x.shape, fill, x.dtype), (slice(None),) * dim, x.shape[dim]
    if abs(by) < length:
        out[(*before, slice(max(by, 0), length + min(by, 0)))] = x[(*before, slice(max(-by, 0), length - max(by, 0)))]
    return out


def _product_before(ops: Any, x: Array, dim: int) -> Array:
    return ops.shift(ops.cumprod(x, dim), dim, 1, 1)


def _prod_rule(ops: Any, grad: Array, x: Array, dim: int, keepdim: bool) -> Array:
    # The product of all the others. out / x would be simpler, and wrong where x is 0.
    after = ops.flip(_product_before(ops, ops.flip(x, (dim,)), dim), (dim,))
    return restored(ops, grad, (dim,), keepdim) * (_product_before(ops, x, dim) * after)


def _cumprod_rule(ops: Any, grad: Array, x: Array, dim: int, shape: Ints) -> Array:
    # later[i] = grad[i] + x[i + 1] * later[i + 1], found by doubling the reach. It never divides by x.
    later, factor, reach = grad, ops.shift(x, dim, -1, 0), 1
    while reach < shape[dim]:
        later = later + factor * ops.shift(later, dim, -reach, 0)
        factor, reach = factor * ops.shift(factor, dim, -reach, 0), 2 * reach
    return _product_before(ops, x, dim) * later


@primitive("general", _prod_rule)
def _prod(x: Array, dim: int, keepdim: bool) -> Array:
    return x.prod(axis=dim, dtype=x.dtype, keepdims=keepdim)


@primitive("general", _cumprod_rule)
def _cumprod(x: Array, dim: int) -> Array:
    return x.cumprod(axis=dim, dtype=x.dtype)


@primitive("linear", lambda ops, grad, dim: ops.flip(ops.cumsum(ops.flip(grad, (dim,)), dim), (dim,)))
def _cumsum(x: Array, dim: int) -> Array:
    return x.cumsum(axis=dim, dtype=x.dtype)


@public
def prod(input: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: DType = None) -> Tensor:
    """The product over `dim`, or over everything."""
    input, ndim = _summable(input, dtype), input._data.ndim
    along = 0 if dim is None else as_dim(dim, ndim)
    if dim is None or not ndim:
        whole = apply(_prod, input.flatten(), 0, False)
        return whole.view((1,) * ndim) if keepdim else whole
    return apply(_prod, input, along, keepdim)


@public
def cumsum(input: Tensor, dim: int, *, dtype: DType = None) -> Tensor:
    """The running sum along `dim`."""
    input, dim = _summable(input, dtype), as_dim(dim, input._data.ndim)
    return apply(_cumsum, input, dim) if input._data.ndim else input.clone()


@public
def cumprod(input: Tensor, dim: int, *, dtype: DType = None) -> Tensor:
    """The running product along `dim`."""
    input, dim = _summable(input, dtype), as_dim(dim, input._data.ndim)
    return apply(_cumprod, input, dim) if input._data.ndim else input.clone()


@public
def diff(
    input: Tensor, n: int = 1, dim: int = -1, prepend: Tensor | None = None, append: Tensor | None = None
) -> Tensor:
    """The difference between each element and the one before it along `dim`, taken `n` times."""
    dim = real_dim("diff", input, dim, RuntimeError)
    if as_int(n, "n") < 0:
        raise RuntimeError(f"diff: n must be 0 or more, not {n}")
    before = (slice(None),) * dim
    result = cat([each for each in (prepend, input, append) if each is not None] if n else [input], dim)
    for _ in range(min(n, result._data.shape[dim])):
        later, earlier = result[(*before, slice(1, None))], result[(*before, slice(-1))]
        result = later ^ earlier if input._data.dtype.kind == "b" else later - earlier
    return result


# Norms and spread


def _norm_rule(ops: Any, grad: Array, x: Array, out: Array, dims: Ints, keepdim: bool) -> Array:
    length = restored(ops, out, dims, keepdim)
    return restored(ops, grad, dims, keepdim) * ops.keep(x / (length + (length == 0)), length != 0)


@primitive("general", _norm_rule)
def _norm(xp: Backend, x: Array, dims: Ints, keepdim: bool) -> Array:
    return xp.sqrt(xp.total(x * x, dims, keepdim))


@public
def vector_norm(x: Tensor, ord: float = 2, dim: Dims = None, keepdim: bool = False, *, dtype: DType = None) -> Tensor:
    """(sum of |x| ** ord) ** (1 / ord), over `dim` or everything. Its slope at the origin is taken to be 0."""
    x = floating("norm", floating("norm", x), dtype)
    dims = as_dims(dim, x._data.ndim)
    if ord == 2:
        return apply(_norm, x, dims, keepdim)
    if (ord < 0 or ord == math.inf) and not count(x._data.shape, dims):
        raise RuntimeError(f"the {ord}-norm of no elements is not defined: the shape is {x._data.shape}")
    size = x.abs()
    if math.isinf(ord):
        return size.amax(dims, keepdim) if ord > 0 else size.amin(dims, keepdim)
    if ord in (0, 1):
        return sum(size if ord else size.sign(), dims, keepdim)
    # Zeros are kept away from the powers, whose slope there may be infinite.
    total = sum((size + (size == 0)).pow(ord).masked_fill(size == 0, 0 if ord > 0 else math.inf), dims, keepdim)
    return (total + (total == 0)).pow(1 / ord).masked_fill(total == 0, 0)


@public
def norm(input: Tensor, p: Any = "fro", dim: Dims = None, keepdim: bool = False, *, dtype: DType = None) -> Tensor:
    """The p-norm over `dim`, or over everything: by default the Euclidean length."""
    if isinstance(p, str) and p != "fro":
        raise RuntimeError(f"norm: p must be a number or 'fro' in minigrad, not {p!r}")
    return vector_norm(input, 2 if p is None or isinstance(p, str) else p, dim, keepdim, dtype=dtype)


@public
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """The p-norm of input - other."""
    return vector_norm(input - other, p)


@public
def linalg_norm(
    input: Tensor, ord: Any = None, dim: Dims = None, keepdim: bool = False, *, dtype: DType = None
) -> Tensor:
    """The norm of a vector, or along one `dim`. Of a matrix, or over two dims, only the Frobenius norm."""
    dims = len(as_dims(dim, input._data.ndim))
    if (dims > 2 and dim is not None) or (ord is not None and dims != 1 + (ord == "fro")):
        raise RuntimeError(
            f"linalg.norm: minigrad has no norm of order {ord!r} over {dims} dims. "
            "To treat the elements as one vector, use linalg.vector_norm."
        )
    return norm(input, ord, dim, keepdim, dtype=dtype)


def _deviations(
    name: str, input: Tensor, dim: Any, unbiased: bool | None, correction: float | None
) -> tuple[Tensor, Ints, float]:
    """Each element's distance from the mean, the dims to reduce, and the degrees of freedom."""
    if isinstance(dim, bool):  # x.var(False)
        dim, unbiased = None, dim
    if unbiased is not None and correction is not None:
        raise TypeError(f"{name} takes unbiased or correction, not both")
    dims = as_dims(dim, floating(name, input)._data.ndim)
    lost = int(unbiased is None or unbiased) if correction is None else correction
    return input - mean(input, dims, True), dims, max(count(input._data.shape, dims) - lost, 0)


@public
def var(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The variance over `dim`: the sum of squared deviations, over n - correction (1 by default)."""
    deviations, dims, freedom = _deviations("var", input, dim, unbiased, correction)
    return sum(deviations**2, dims, keepdim) / freedom


@public
def std(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The standard deviation: the square root of `var`."""
    deviations, dims, freedom = _deviations("std", input, dim, unbiased, correction)
    return apply(_norm, deviations, dims, keepdim) / math.sqrt(freedom)
