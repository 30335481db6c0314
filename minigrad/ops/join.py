"""Copies that join, repeat or rearrange elements."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.arguments import Dims, as_dim, as_dims, as_int, as_ints, as_shape, public
from ..core.backend import Array, Backend
from ..core.dispatch import apply, is_tensor, tensor_ops
from ..core.dtypes import DTYPES
from ..core.primitive import primitive
from .convert import cast
from .create import arange, upload

if TYPE_CHECKING:
    from .._tensor import Tensor


def _pieces(ops: Any, grad: Array, dim: int, parts: Sequence[int | slice]) -> list[Any]:
    """Each input gets back its own piece of the gradient. The first two arguments are not tensors."""
    before = (slice(None),) * dim
    return [None, None] + [ops.index(grad, (*before, part, ...)) for part in parts]


@primitive("linear", joint=_pieces)
def _cat(xp: Backend, dim: int, parts: Sequence[slice], *xs: Array) -> Array:
    return xp.concatenate(xs, axis=dim)


@primitive("linear", joint=_pieces)
def _stack(xp: Backend, dim: int, parts: Sequence[int], *xs: Array) -> Array:
    shape = xs[0].shape
    if dim == len(shape):
        return xp.stack(xs, axis=dim)
    return xp.concatenate(xs, axis=dim).reshape(*shape[:dim], len(xs), *shape[dim:])  # which is far less Python


def _alike(name: str, tensors: Sequence[Tensor], empty: type[Exception] = RuntimeError) -> list[Tensor]:
    """The tensors in the widest of their dtypes."""
    if not isinstance(tensors, (list, tuple)):
        raise TypeError(f"{name} takes a list or tuple of tensors, not {type(tensors).__name__}")
    if not tensors:
        raise empty(f"{name} expected a non-empty list of Tensors")
    found = {tensor._data.dtype for tensor in tensors}
    return list(tensors) if len(found) == 1 else [cast(each, max(found, key=list(DTYPES).index)) for each in tensors]


@public
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors along a dim that they already have. For 0-dim tensors, which have none, use `stack`."""
    tensors = _alike("cat", tensors, ValueError)
    shapes = [tensor._data.shape for tensor in tensors]
    if () in shapes:
        raise RuntimeError(
            f"zero-dimensional tensor (at position {shapes.index(())}) cannot be concatenated: it has no dim to "
            "join along. Use stack, which makes a new dim."
        )
    first = next((shape for shape in shapes if shape != (0,)), None)
    dim = as_dim(dim, len(first)) if first else 0
    for position, shape in enumerate(shapes):
        if first is None or shape == (0,):  # joins anything, so that a result can start as tensor([])
            if first and len(first) > 1:
                tensors[position] = tensors[position].view(*first[:dim], 0, *first[dim + 1 :])
        elif len(shape) != len(first) or shape[:dim] + shape[dim + 1 :] != first[:dim] + first[dim + 1 :]:
            raise RuntimeError(
                f"cat: Sizes of tensors must match except in dimension {dim}, but the tensor at position "
                f"{position} has shape {shape}, and an earlier one {first}."
            )
    ends = itertools.accumulate((tensor._data.shape[dim] for tensor in tensors), initial=0)
    return apply(_cat, dim, tuple(itertools.starmap(slice, itertools.pairwise(ends))), *tensors)


@public
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors of one shape along a new dim."""
    tensors = _alike("stack", tensors)
    first = tensors[0]._data.shape
    for position, tensor in enumerate(tensors):
        if tensor._data.shape != first:
            raise RuntimeError(
                f"stack expects each tensor to be equal size, but got {first} at entry 0 and "
                f"{tensor._data.shape} at entry {position}. To join along a dim that they have, use cat."
            )
    return apply(_stack, as_dim(dim, len(first) + 1), range(len(tensors)), *tensors)


@public
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join vectors end to end, or matrices side by side."""
    pieces = [tensor if tensor.ndim else tensor.view(1) for tensor in _alike("hstack", tensors)]
    return cat(pieces, 0 if pieces[0].ndim == 1 else 1)


@public
def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join vectors as rows, or matrices one below the other."""
    return cat(
        [tensor if tensor.ndim > 1 else tensor.reshape(1, tensor.numel()) for tensor in _alike("vstack", tensors)]
    )


@primitive("linear", lambda ops, grad, dims: ops.flip(grad, dims))
def _flip(xp: Backend, x: Array, dims: tuple[int, ...]) -> Array:
    return xp.flip(x, dims).copy()


@public
def flip(input: Tensor, *which: Any, dims: Sequence[int] | None = None) -> Tensor:
    """A copy with the order along `dims` reversed."""
    given = as_ints(which, dims)
    return apply(_flip, input, as_dims(given, input._data.ndim) if given else ())


@public
def roll(input: Tensor, shifts: int | Sequence[int], dims: Dims = None) -> Tensor:
    """Shift elements along `dims`; those that fall off one end come in at the other. No `dims` flattens."""
    shifts, axes = as_ints([shifts]), () if dims is None else as_ints([dims])
    if not axes and len(shifts) == 1:
        rolled = roll(input.flatten(), shifts, 0)
        return rolled if input._data.ndim == 1 else rolled.view(input.shape)
    if len(shifts) != len(axes) or not shifts:
        raise RuntimeError(f"roll needs one shift for each dim, but got shifts {shifts} and dims {dims}")
    if not input._data.ndim:
        raise IndexError("roll: a 0-dim tensor has no dim to roll along")
    for shift, dim in zip(shifts, axes):
        length = input._data.shape[as_dim(dim, input._data.ndim)]
        cut = -shift % (length or 1)
        input = cat([input.narrow(dim, cut, length - cut), input.narrow(dim, 0, cut)], dim)
    return input


@public
def repeat(input: Tensor, *sizes: Any, repeats: Sequence[int] | None = None) -> Tensor:
    """Lay copies of the whole tensor side by side, so many times along each dim."""
    times = as_shape(sizes, repeats)
    if len(times) < input._data.ndim:
        raise RuntimeError(f"repeat needs a count for each dim of the shape {input._data.shape}, not {times}")
    shape = (1,) * (len(times) - input._data.ndim) + input._data.shape
    pairs = [(count, length) for count, length in zip(times, shape)]
    copies = input.reshape([each for length in shape for each in (1, length)]).expand(sum(pairs, ()))
    return tensor_ops.contiguous(copies).view([math.prod(pair) for pair in pairs])


@public
def tile(input: Tensor, *sizes: Any, dims: Sequence[int] | None = None) -> Tensor:
    """Like `repeat`, but the counts for leading dims may be left out."""
    times = as_ints(sizes, dims)
    return repeat(input, (1,) * (input._data.ndim - len(times)) + times)


@public
def repeat_interleave(
    input: Tensor,
    repeats: int | Tensor | None = None,
    dim: int | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Repeat each position along `dim`: [1, 2] becomes [1, 1, 2, 2]. `repeats` may give a count for each."""
    if repeats is None:
        input, repeats = arange(input.numel(), dtype=input.dtype, device=input.device), input
    input, dim = (input.flatten(), 0) if dim is None else (input, as_dim(dim, input._data.ndim))
    length = input.size(dim)
    counts = repeats.tolist() if is_tensor(repeats) else repeats
    counts = [as_int(count, "each repeat") for count in (counts if isinstance(counts, list) else [counts])]
    if len(counts) not in (1, length) or min(counts, default=0) < 0:
        raise RuntimeError(f"repeat_interleave needs one count, or {length} of them, and none negative")
    as_shape([sum(counts) * length])
    index = upload(np.repeat(np.arange(length), counts[0] if len(counts) == 1 else counts), "cpu")
    if output_size not in (None, len(index)):
        raise RuntimeError(f"repeat_interleave: the output has size {len(index)}, not output_size={output_size}")
    return input.index_select(dim, index)


def _above_diagonal(name: str, input: Tensor, diagonal: int) -> Tensor:
    """How far above that diagonal each place of the matrix is."""
    if input._data.ndim < 2:
        raise RuntimeError(f"{name}: the input must have at least 2 dimensions, not shape {input._data.shape}")
    rows, columns = (arange(length, device=input.device) for length in input._data.shape[-2:])
    return columns - rows[:, None] - as_int(diagonal, "diagonal")


@public
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """The lower triangle of each matrix, with zeros above. A positive `diagonal` keeps more."""
    return input.masked_fill(_above_diagonal("tril", input, diagonal) > 0, 0).contiguous()


@public
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """The upper triangle of each matrix, with zeros below. A negative `diagonal` keeps more."""
    return input.masked_fill(_above_diagonal("triu", input, diagonal) < 0, 0).contiguous()


@public
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """The matrix that has a vector on its diagonal; or a copy of the diagonal of a matrix."""
    if input._data.ndim == 2:
        return input.diagonal(diagonal).clone()
    if input._data.ndim != 1:
        raise RuntimeError(f"diag needs a vector or a matrix, not shape {input._data.shape}")
    return diag_embed(input, diagonal)


@public
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """A diagonal matrix from each vector along the last dim. The matrices lie along `dim1` and `dim2`."""
    side = input.size(-1) + abs(as_int(offset, "offset"))
    matrices = tensor_ops.on_diagonal(input, as_shape([*input.shape[:-1], side, side]), offset, -2, -1)
    return matrices if (dim1, dim2) == (-2, -1) else matrices.movedim((-2, -1), (dim1, dim2)).contiguous()
