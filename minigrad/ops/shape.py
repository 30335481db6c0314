"""Views that arrange the same elements in another shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..core import views
from ..core.arguments import Dims, as_dim, as_dims, as_input, as_int, as_ints, as_shape, public
from ..core.backend import Array, Backend
from ..core.dispatch import broadcast_shape
from ..core.primitive import primitive
from ..core.size import Size

if TYPE_CHECKING:
    from .._tensor import Tensor

Ints = tuple[int, ...]


@primitive("linear", lambda ops, grad, shape: ops.reshape(grad, shape), view=True)
def _reshape(x: Array, size: Ints) -> Array:
    return x.reshape(size)


@primitive("linear", lambda ops, grad, dims: ops.unsqueeze(grad, dims), view=True)
def _squeeze(x: Array, dims: Ints) -> Array:
    return x.squeeze(dims)


@primitive("linear", lambda ops, grad, dims: ops.squeeze(grad, dims), view=True)
def _unsqueeze(x: Array, dims: Ints) -> Array:
    size = list(x.shape)
    for dim in dims:
        size.insert(dim % (x.ndim + len(dims)), 1)
    return x.reshape(size)


@primitive("linear", lambda ops, grad, dim0, dim1: ops.transpose(grad, dim0, dim1), view=True)
def _transpose(x: Array, dim0: int, dim1: int) -> Array:
    return x.T if x.ndim == 2 and (dim0 - dim1) % 2 else x.swapaxes(dim0, dim1)


@primitive("linear", lambda ops, grad, dims: ops.permute(grad, tuple(map(dims.index, sorted(dims)))), view=True)
def _permute(x: Array, dims: Ints) -> Array:
    return x.transpose(dims)


@primitive("linear", lambda grad: grad, view=True)  # the engine undoes broadcasting
def _expand(xp: Backend, x: Array, size: Ints) -> Array:
    return xp.expand(x, size)


def _resolved(name: str, input: Tensor, size: Ints, count: int) -> Ints:
    """Work out the one size that may be given as -1."""
    resolved = size
    if size and min(size) < 0:
        if size.count(-1) > 1 or min(size) < -1 or 0 in size:
            raise RuntimeError(f"{name}: the shape {size} is ambiguous. One size may be -1, if no other is 0.")
        at = size.index(-1)
        resolved = (*size[:at], count // -math.prod(size), *size[at + 1 :])
    if math.prod(resolved) != count or (not count and max(resolved) >= 2**31):
        raise RuntimeError(
            f"{name}: shape {list(size)} is invalid for input of size {count} (its shape is {input._data.shape}). "
            "The sizes must multiply to the number of elements."
        )
    return resolved


def _can_view(data: Array, size: Ints) -> bool:
    """Dims can be merged only where a step in one spans the whole of the next."""
    if data.flags.c_contiguous:
        return True
    cuts, count = {1}, 1
    for length in reversed(size):
        cuts.add(count := count * length)
    count, span = 1, None
    for length, stride in zip(data.shape[::-1], data.strides[::-1]):
        if length > 1:
            if stride != span and count not in cuts:
                return False
            count, span = count * length, stride * length
    return True


@public
def reshape(input: Tensor, *sizes: Any, shape: Sequence[int] | None = None) -> Tensor:
    """The same elements in a new shape, in which one size may be -1. A view if possible, else a copy."""
    size = _resolved("reshape", input, as_ints(sizes, shape), input._data.size)
    return views.view(_reshape, input if _can_view(input._data, size) else input.contiguous(), size)


@public
def view(input: Tensor, *sizes: Any, size: Sequence[int] | None = None) -> Tensor:
    """Like `reshape`, but always on the same memory; it fails where the strides do not allow that."""
    size = _resolved("view", input, as_ints(sizes, size), input._data.size)
    if not _can_view(input._data, size):
        raise RuntimeError(
            f"view size is not compatible with input tensor's size and stride: shape {input._data.shape} with "
            f"strides {input.stride()} cannot be seen as {size} without a copy. Use .reshape(...) instead."
        )
    return views.view(_reshape, input, size)


@public
def reshape_as(input: Tensor, other: Tensor) -> Tensor:
    """`reshape` to the shape of `other`."""
    return reshape(input, other._data.shape)


@public
def view_as(input: Tensor, other: Tensor) -> Tensor:
    """`view` in the shape of `other`."""
    return view(input, other._data.shape)


@public
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge the dims from `start_dim` to `end_dim` into one."""
    shape = input._data.shape
    start, end = as_dim(start_dim, len(shape)), as_dim(end_dim, len(shape))
    if start > end:
        raise RuntimeError(f"flatten: start_dim {start_dim} cannot come after end_dim {end_dim}")
    if start == end and shape:
        return input
    return reshape(input, (*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :]))


@public
def ravel(input: Tensor) -> Tensor:
    """All the elements as a contiguous vector."""
    return view(input.contiguous(), -1)


@public
def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """Split one dim into several, of the given sizes."""
    shape, dim = input._data.shape, real_dim("unflatten", input, dim)
    if not sizes:
        raise RuntimeError("unflatten: sizes must be non-empty")
    return view(input, (*shape[:dim], *_resolved("unflatten", input, as_ints([sizes]), shape[dim]), *shape[dim + 1 :]))


def real_dim(name: str, input: Tensor, dim: int, error: type[Exception] = IndexError) -> int:
    """`as_dim`, for an op that a 0-dim tensor cannot take part in."""
    if not input._data.ndim:
        raise error(f"{name} needs a tensor with at least one dim, not a 0-dim tensor. Use unsqueeze(0) first.")
    return as_dim(dim, input._data.ndim)


@public
def squeeze(input: Tensor, dim: Dims = None, *more: int) -> Tensor:
    """Remove dims of size 1: all of them, or only those among `dim`. Shape (1,) becomes ()."""
    shape = input._data.shape
    asked = () if dim in ((), []) else as_dims((dim, *more) if more else dim, len(shape))  # type: ignore[arg-type]
    return views.view(_squeeze, input, tuple(each for each in asked if shape[each] == 1))


@public
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """Insert a dim of size 1 at position `dim`."""
    return views.view(_unsqueeze, input, (as_dim(dim, input._data.ndim + 1),))


@public
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Swap two dims."""
    ndim = input._data.ndim
    dim0, dim1 = as_dim(dim0, ndim), as_dim(dim1, ndim)
    return views.view(_transpose, input, dim0, dim1) if ndim else permute(input, ())


@public
def permute(input: Tensor, *order: Any, dims: Sequence[int] | None = None) -> Tensor:
    """Reorder the dims: dim i of the result is dim `dims[i]` of the input."""
    given, ndim = as_ints(order, dims), input._data.ndim
    if len(given) != ndim or len(set(found := [as_dim(dim, ndim) for dim in given])) != ndim:
        raise RuntimeError(f"permute: {given} must name each dim of the shape {input._data.shape} exactly once")
    return views.view(_permute, input, tuple(found))


@public
def t(input: Tensor) -> Tensor:
    """The transpose of a matrix. A vector or a 0-dim tensor stays as it is."""
    if input._data.ndim > 2:
        raise RuntimeError(f"t() expects at most 2 dims, not shape {input._data.shape}. Use transpose(dim0, dim1).")
    return transpose(input, 0, -1)


def reversed_dims(input: Tensor) -> Tensor:
    """A view with the dims in reverse order: for a matrix, its transpose."""
    return t(input) if input._data.ndim <= 2 else permute(input, *reversed(range(input._data.ndim)))


def matrix_transpose(input: Tensor) -> Tensor:
    """A view with the last two dims swapped."""
    if input._data.ndim == 1:
        raise RuntimeError("mT needs a matrix or a batch of them, not a vector. Use unsqueeze to make a column.")
    return transpose(input, -2, -1) if input._data.ndim else t(input)


@public
def movedim(input: Tensor, source: int | Sequence[int], destination: int | Sequence[int]) -> Tensor:
    """Move the dims at `source` to `destination`, keeping the others in order."""
    ndim = input._data.ndim
    old, new = ([as_dim(dim, ndim) for dim in as_ints([dims])] for dims in (source, destination))
    if not len(old) == len(new) == len(set(old)) == len(set(new)):
        raise RuntimeError(f"movedim: {source} and {destination} must be equally long, and repeat no dim")
    order = [dim for dim in range(ndim) if dim not in old]
    for place, dim in sorted(zip(new, old)):
        order.insert(place, dim)
    return permute(input, order[:ndim])


@public
def expand(input: Tensor, *sizes: Any, size: Sequence[int] | None = None) -> Tensor:
    """Stretch dims of size 1, and add dims in front, without copying. -1 keeps a size."""
    shape, size = input._data.shape, as_ints(sizes, size)
    added = len(size) - len(shape)
    wanted = size[:added] + tuple(have if want == -1 else want for have, want in zip(shape, size[added:]))
    if added < 0:
        raise RuntimeError(f"expand: shape {shape} has more dims than {size}. It can add dims, but not remove them.")
    if any(have not in (1, want) for have, want in zip(shape, wanted[added:])):
        raise RuntimeError(f"expand: shape {shape} cannot stretch to {size}. Only dims of size 1 can; see repeat.")
    return views.view(_expand, input, as_shape(wanted))


@public
def expand_as(input: Tensor, other: Tensor) -> Tensor:
    """`expand` to the shape of `other`."""
    return expand(input, other._data.shape)


@public
def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    """The same as `expand`."""
    return expand(input, size)


@public
def broadcast_shapes(*shapes: int | Sequence[int]) -> Size:
    """The shape that tensors of these shapes broadcast to."""
    return Size(broadcast_shape("broadcast_shapes", *(as_shape([shape]) for shape in shapes)))


@public
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of all the tensors, stretched to one shape."""
    shape = broadcast_shape("broadcast_tensors", *(tensor._data.shape for tensor in tensors))
    return tuple(expand(tensor, shape) for tensor in tensors)


@public
def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """Coordinate grids from vectors. With indexing="xy" the first two dims swap, as plots expect."""
    axes = list(tensors[0] if len(tensors) == 1 and isinstance(tensors[0], (list, tuple)) else tensors)
    if indexing not in (None, "ij", "xy"):
        raise RuntimeError(f"meshgrid: indexing must be 'ij' or 'xy', not {indexing!r}")
    if not axes or any(as_input(axis).ndim > 1 or axis.dtype != axes[0].dtype for axis in axes):
        raise RuntimeError("meshgrid needs one or more vectors or 0-dim tensors, all of the same dtype")
    dims = list(range(len(axes)))
    if indexing == "xy" and len(axes) > 1:
        dims[:2] = 1, 0
    lengths = [axes[dim].numel() for dim in dims]
    return tuple(
        axis.view([length if at == dim else 1 for at, length in enumerate(lengths)]).expand(lengths)
        for axis, dim in zip(axes, dims)
    )


@primitive(
    "linear",
    lambda ops, grad, shape, offset, dim1, dim2: ops.on_diagonal(grad, shape, offset, dim1, dim2),
    view=True,
)
def _diagonal(xp: Backend, x: Array, offset: int, dim1: int, dim2: int) -> Array:
    # NumPy's own diagonal is read-only.
    corner = xp.moveaxis(x, (dim1, dim2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    shape, strides = corner.shape, corner.strides
    return xp.as_strided(corner, (*shape[:-2], min(shape[-2:])), (*strides[:-2], strides[-2] + strides[-1]))


@primitive("linear", lambda ops, grad, offset, dim1, dim2: ops.diagonal(grad, offset, dim1, dim2))
def _on_diagonal(xp: Backend, x: Array, size: Ints, offset: int, dim1: int, dim2: int) -> Array:
    out = xp.zeros(size, x.dtype)
    xp.kernels.diagonal(out, offset, dim1, dim2)[...] = x
    return out


@public
def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A view of the diagonal of two dims, as a new last dim. A positive `offset` moves it up."""
    dim1, dim2 = as_dim(dim1, input._data.ndim), as_dim(dim2, input._data.ndim)
    if dim1 == dim2:
        raise RuntimeError(f"diagonal needs two different dims, but both are {dim1}")
    return views.view(_diagonal, input, as_int(offset, "offset"), dim1, dim2)


@primitive("linear", lambda ops, grad, shape, dim, step: ops.overlap_add(grad, shape, dim, step), view=True)
def _unfold(xp: Backend, x: Array, dim: int, length: int, step: int) -> Array:
    shape, strides = [*x.shape, length], [*x.strides, x.strides[dim]]
    shape[dim], strides[dim] = (x.shape[dim] - length) // step + 1, x.strides[dim] * step
    return xp.as_strided(x, tuple(shape), tuple(strides))


@primitive("linear", lambda ops, grad, shape, dim, step: ops.unfold(grad, dim, shape[-1], step))
def _overlap_add(xp: Backend, x: Array, size: Ints, dim: int, step: int) -> Array:
    out = xp.zeros(size, x.dtype)
    windows = xp.kernels.unfold(out, dim, x.shape[-1], step)
    for start in range(0, x.shape[-1], step):  # within `step` places, no two windows overlap
        windows[..., start : start + step] += x[..., start : start + step]
    return out


@public
def unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """A view of every window of `size` elements along a dim, `step` apart. Each window lies along a new last dim."""
    dim, shape = as_dim(dimension, input._data.ndim), input._data.shape or (1,)
    if not 0 <= as_int(size, "size") <= shape[dim] or as_int(step, "step") < 1:
        raise RuntimeError(f"unfold needs a size from 0 to {shape[dim]} and a step of 1 or more, not {size} and {step}")
    return views.view(_unfold, input, dim, size, min(step, shape[dim] + 1)) if input._data.ndim else expand(input, size)
