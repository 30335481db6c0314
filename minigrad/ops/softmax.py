"""softmax, log_softmax and logsumexp. Each subtracts the largest element first, so that exp cannot overflow."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.arguments import Dims, as_dim, as_dims, public
from ..core.backend import Array, Backend
from ..core.dispatch import apply
from ..core.dtypes import get_default_dtype
from ..core.primitive import primitive
from .create import DType
from .reduce import Ints, floating, restored

if TYPE_CHECKING:
    from .._tensor import Tensor


def _peak(xp: Backend, x: Array, dims: Ints) -> Array:
    return xp.largest(x, dims, True) if x.size else xp.total(x, dims, True)


@primitive("general", lambda ops, grad, out, dims: out * (grad - ops.sum(grad * out, dims, True)))
def _softmax(xp: Backend, x: Array, dims: Ints) -> Array:
    powers = xp.exp(x - _peak(xp, x, dims))
    return powers / xp.total(powers, dims, True)


@primitive("general", lambda ops, grad, out, dims: grad - ops.exp(out) * ops.sum(grad, dims, True))
def _log_softmax(xp: Backend, x: Array, dims: Ints) -> Array:
    shifted = x - _peak(xp, x, dims)
    return shifted - xp.log(xp.total(xp.exp(shifted), dims, True))


# The usual rule, grad * exp(x - out), loses all accuracy when x is large.
@primitive("general", lambda ops, grad, x, dims, keepdim: restored(ops, grad, dims, keepdim) * ops.softmax(x, dims))
def _logsumexp(xp: Backend, x: Array, dims: Ints, keepdim: bool) -> Array:
    peak = _peak(xp, x, dims)
    peak = xp.where(xp.isfinite(peak), peak, 0)  # inf - inf would be NaN
    out = peak + xp.log(xp.total(xp.exp(x - peak), dims, True))
    return out if keepdim else out.squeeze(dims)


def _one_dim(input: Tensor, dim: int) -> Ints:
    return (as_dim(dim, input._data.ndim),)[: input._data.ndim]


@public
def softmax(input: Tensor, dim: int, dtype: DType = None) -> Tensor:
    """exp(input), scaled to add up to 1 along `dim`."""
    return apply(_softmax, floating("softmax", input, dtype), _one_dim(input, dim))


@public
def log_softmax(input: Tensor, dim: int, dtype: DType = None) -> Tensor:
    """log(softmax(input)), which stays finite where the softmax would round to 0."""
    return apply(_log_softmax, floating("log_softmax", input, dtype), _one_dim(input, dim))


@public
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """log(sum(exp(input))) over `dim`, without overflow."""
    input = input if input.is_floating_point() else input.to(get_default_dtype())
    return apply(_logsumexp, input, as_dims(dim, input._data.ndim), keepdim)
