"""Largest, smallest and sorted. NaN counts as larger than every number."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from ..core.arguments import Dims, as_dim, as_dims, as_int, public
from ..core.backend import Array, Backend
from ..core.dispatch import apply, is_tensor
from ..core.dtypes import int64
from ..core.primitive import Primitive, primitive
from .index import picking
from .pointwise import maximum, minimum
from .reduce import Ints, count, restored

if TYPE_CHECKING:
    from .._tensor import Tensor

_PICK = {name: picking(name) for name in ("max", "min", "median", "sort", "topk")}


class Picked(NamedTuple):
    """Some elements, and where along the dim they were found."""

    values: Tensor
    indices: Tensor

    def __repr__(self) -> str:
        return f"Picked(\nvalues={self.values!r},\nindices={self.indices!r})"


def _shared_by_ties(ops: Any, grad: Array, x: Array, out: Array, dims: Ints, keepdim: bool) -> Array:
    tied = (x == restored(ops, out, dims, keepdim)) | ops.isnan(x)
    return ops.keep(restored(ops, grad, dims, keepdim), tied) / ops.count_true(tied, dims)


@primitive("general")
def _count_true(xp: Backend, x: Array, dims: Ints) -> Array:
    return xp.total(x.astype("int64"), dims, True)


@primitive("general", _shared_by_ties)
def _amax(xp: Backend, x: Array, dims: Ints, keepdim: bool) -> Array:
    return xp.largest(x, dims, keepdim)


@primitive("general", _shared_by_ties)
def _amin(x: Array, dims: Ints, keepdim: bool) -> Array:
    return x.min(axis=dims, keepdims=keepdim)


@primitive("general", _shared_by_ties)
def _median_of_all(xp: Backend, x: Array, dims: Ints, keepdim: bool) -> Array:
    ordered = xp.sort(x.ravel())
    return xp.where(xp.isnan(ordered[-1]), ordered[-1], ordered[(x.size - 1) // 2])


@primitive("general")
def _argmax(x: Array, dim: int | None, keepdim: bool) -> Array:
    return x.argmax(axis=dim, keepdims=keepdim)


@primitive("general")
def _argmin(x: Array, dim: int | None, keepdim: bool) -> Array:
    return x.argmin(axis=dim, keepdims=keepdim)


@primitive("general")
def _argsort(xp: Backend, x: Array, dim: int, descending: bool) -> Array:
    if not descending:
        return xp.argsort(x, axis=dim, kind="stable")
    # Reversed before and after, so that equal elements keep their order.
    return x.shape[dim] - 1 - xp.flip(xp.argsort(xp.flip(x, dim), axis=dim, kind="stable"), dim)


@primitive("general")
def _argtop(xp: Backend, x: Array, dim: int, k: int, largest: bool) -> Array:
    """The first k of `argsort`. Of a long dim, only those k are sorted."""
    before, length = (slice(None),) * dim, x.shape[dim]
    if length <= 32 or not k:
        return xp.kernels.argsort(x, dim, largest)[(*before, slice(k))].copy()
    parted = xp.argpartition(x, length - k if largest else k - 1, dim)
    chosen = xp.sort(parted[(*before, slice(-k, None) if largest else slice(k))], dim)
    return xp.take_along_axis(chosen, xp.kernels.argsort(xp.take_along_axis(x, chosen, dim), dim, largest), dim)


def _nonempty(name: str, input: Tensor, dim: Dims, whole: type[Exception] = RuntimeError) -> Ints:
    dims = as_dims(dim, input._data.ndim)
    if not count(input._data.shape, dims):
        raise (whole if dim in (None, (), []) else IndexError)(
            f"{name}: there is no element to choose in shape {input._data.shape}. Reduce over a dim that is not "
            "empty, or test numel() first."
        )
    return dims


@public
def amax(input: Tensor, dim: Dims = (), keepdim: bool = False) -> Tensor:
    """The largest element over `dim`, or of all. Tied elements share the gradient equally."""
    return apply(_amax, input, _nonempty("max", input, dim), keepdim)


@public
def amin(input: Tensor, dim: Dims = (), keepdim: bool = False) -> Tensor:
    """The smallest element over `dim`, or of all. Tied elements share the gradient equally."""
    return apply(_amin, input, _nonempty("min", input, dim), keepdim)


def _position(op: Primitive, input: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    dims = _nonempty(op.name, input, None if dim is None else as_int(dim, "dim"), IndexError)
    return apply(op, input, dims[0] if dims and dim is not None else None, keepdim)


@public
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Where the first largest element is: along `dim`, or in the flattened tensor."""
    return _position(_argmax, input, dim, keepdim)


@public
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Where the first smallest element is: along `dim`, or in the flattened tensor."""
    return _position(_argmin, input, dim, keepdim)


def _picked(name: str, input: Tensor, dim: int, indices: Tensor, keepdim: bool = True) -> Picked:
    if not input._data.ndim:
        return Picked(input.clone(), indices)
    dim = as_dim(dim, input._data.ndim)
    values = apply(_PICK[name], input, indices, dim)
    return Picked(values, indices) if keepdim else Picked(values.squeeze(dim), indices.squeeze(dim))


@public
def max(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Tensor | None = None) -> Any:
    """The largest element. With `dim`: (values, indices) along it. With another tensor: `maximum`.

    Along a dim, the first of several tied elements gets the whole gradient.
    """
    if other is not None or is_tensor(dim):
        return maximum(input, dim if other is None else other)
    return amax(input, (), keepdim) if dim is None else _picked("max", input, dim, argmax(input, dim, True), keepdim)


@public
def min(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Tensor | None = None) -> Any:
    """The smallest element. With `dim`: (values, indices) along it. With another tensor: `minimum`.

    Along a dim, the first of several tied elements gets the whole gradient.
    """
    if other is not None or is_tensor(dim):
        return minimum(input, dim if other is None else other)
    return amin(input, (), keepdim) if dim is None else _picked("min", input, dim, argmin(input, dim, True), keepdim)


@public
def argsort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """The indices that sort `input` along `dim`. Equal elements always keep their order."""
    dim = as_dim(dim, input._data.ndim)
    return apply(_argsort, input, dim, descending) if input._data.ndim else input.new_zeros((), dtype=int64)


@public
def sort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Picked:
    """(values, indices), sorted along `dim`. Equal elements always keep their order."""
    return _picked("sort", input, dim, argsort(input, dim, descending))


@public
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Picked:
    """(values, indices) of the `k` largest, or smallest, elements along `dim`. They always come sorted."""
    shape, dim = input._data.shape, as_dim(dim, input._data.ndim)
    length = shape[dim] if shape else 1
    if not 0 <= as_int(k, "k") <= length:
        raise RuntimeError(f"topk: k={k} is out of range, since dim {dim} has {length} elements")
    return _picked("topk", input, dim, apply(_argtop, input, dim, int(k), largest) if shape else argsort(input))


@public
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The middle element, or the lower of the two middle ones. With `dim`: (values, indices) along it."""
    if dim is None:
        if not input._data.size:
            return input.sum(dtype=input.dtype) + (float("nan") if input.is_floating_point() else 0)
        return apply(_median_of_all, input, as_dims(None, input._data.ndim), False)
    _nonempty("median", input, dim)
    order = argsort(input, dim)
    if order.ndim:
        missing = input.isnan()
        middle = order.narrow(dim, (order.size(dim) - 1) // 2, 1)
        order = argmax(missing, dim, True).where(missing.any(dim, True), middle)
    return _picked("median", input, dim, order, keepdim)
