"""Picking and filling by name: select, split, gather, scatter, masked_fill and their kin."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..core.arguments import as_dim, as_input, as_int, public
from ..core.backend import Array, Backend
from ..core.dispatch import apply, as_operand, broadcast_shape, is_tensor
from ..core.dtypes import int64
from ..core.primitive import primitive
from ..core.refusals import check_number
from ..core.views import siblings
from ..core.writes import assign
from .index import checked, picking, written_at
from .shape import broadcast_tensors, real_dim

if TYPE_CHECKING:
    from .._tensor import Tensor
    from .pointwise import Operand

_index_select, _gather = picking("index_select"), picking("gather")


def _along(input: Tensor, dim: int, entry: int | slice) -> Tensor:
    return input[(slice(None),) * dim + (entry,)]


@public
def select(input: Tensor, dim: int, index: int) -> Tensor:
    """A view of one position along `dim`, without that dim."""
    return _along(input, real_dim("select", input, dim), as_int(index, "index"))


@public
def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """A view of `length` positions along `dim`, from `start` on."""
    if is_tensor(start) and (start._data.ndim or start._data.dtype.kind not in "iu"):
        raise RuntimeError("narrow: start must be an int or a 0-dim integer tensor")
    dim, start = real_dim("narrow", input, dim, RuntimeError), as_int(start, "start")
    size = input._data.shape[dim]
    if not -size <= start <= size:
        raise IndexError(f"narrow: start {start} is out of range for dimension {dim} with size {size}")
    start += size if start < 0 else 0
    if not 0 <= length <= size - start:
        raise RuntimeError(f"narrow: from {start} on, dimension {dim} has {size - start} positions, not {length}")
    return _along(input, dim, slice(start, start + length))


@public
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """A view of each position along `dim`."""
    dim = real_dim("unbind", input, dim)
    return siblings("unbind", [_along(input, dim, at) for at in range(input._data.shape[dim])])


@public
def split(tensor: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Views of pieces along `dim`: of one size (the last may be shorter), or of each size in a list."""
    dim, sizes = real_dim("split", tensor, dim, RuntimeError), split_size_or_sections
    total = tensor._data.shape[dim]
    if not isinstance(sizes, (list, tuple)):
        size = as_int(sizes, "the split size")
        if size < 0 or (size == 0 and total):
            raise RuntimeError(f"split: the size of a piece must be positive, not {size}")
        sizes = [min(size, total - start) for start in range(0, total, size or 1)] or [0]
    if sum(sizes) != total or min(sizes, default=0) < 0:
        raise RuntimeError(
            f"split: the sizes {list(sizes)} must be 0 or more and add up to {total}, the size of dim {dim}"
        )
    ends = itertools.accumulate(sizes)
    return siblings("split", [_along(tensor, dim, slice(end - size, end)) for size, end in zip(sizes, ends)])


@public
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of at most `chunks` equal pieces along `dim`. The last may be shorter."""
    total = input._data.shape[real_dim("chunk", input, dim, RuntimeError)] if input._data.ndim else 0
    if as_int(chunks, "chunks") < 1:
        raise RuntimeError(f"chunk expects chunks to be greater than 0, not {chunks}")
    return split(input, -(-total // chunks) if total else [0] * chunks, dim)


def _boxed(input: Tensor) -> Tensor:
    """These ops treat a 0-dim tensor as a vector of one element."""
    return input if input._data.ndim else input.view(1)


def _unboxed(result: Tensor, like: Tensor) -> Tensor:
    return result if like._data.ndim else result.view(())


def _integers(name: str, index: Tensor) -> Tensor:
    if index._data.dtype.kind == "i":
        return _boxed(index)
    if index._data.size:
        raise RuntimeError(f"{name}: the index must be int64 or int32, not {index.dtype}. Convert it with .long().")
    return index.to(int64)


def _vector(
    name: str, input: Tensor, dim: int, index: Tensor, wraps: bool = False
) -> tuple[Tensor, Tensor, tuple[int]]:
    dim, boxed = as_dim(dim, input._data.ndim), _boxed(input)
    if index._data.ndim > 1:
        raise IndexError(f"{name}: the index is supposed to be a vector, not of shape {index._data.shape}. Flatten it.")
    return boxed, checked(_integers(name, index), boxed, dim, -boxed._data.shape[dim] * wraps), (dim,)


@public
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """Copy the positions along `dim` that a vector of indices names. An empty one empties only that dim."""
    if not input._data.ndim and index._data.size != 1:
        raise RuntimeError(f"index_select: a 0-dim tensor takes exactly one index, not {index._data.size}")
    return _unboxed(apply(_index_select, *_vector("index_select", input, dim, index)), input)


@public
def index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    """A copy of `input` with position i of `alpha * source` added to position index[i], along `dim`."""
    boxed, index, (dim,) = _vector("index_add", input, dim, index)
    shape = boxed._data.shape
    wanted = (*shape[:dim], index._data.size, *shape[dim + 1 :])
    if _boxed(source)._data.shape != wanted or source.dtype != input.dtype:
        raise RuntimeError(
            f"index_add: source must be {input.dtype} of shape {wanted}, not {source.dtype} of {source._data.shape}"
        )
    source = source if alpha == 1 else (source * (alpha if input.is_floating_point() else int(alpha))).to(input.dtype)
    return _unboxed(written_at("index_add", boxed, index, (dim,), source, accumulate=True), input)


def _fill_value(name: str, input: Tensor, value: Any) -> Any:
    value = as_operand(value, name)
    if not is_tensor(value):
        check_number(name, value, input._data.dtype)
        return value if input.is_floating_point() else input._data.dtype.type(value).item()
    if value._data.ndim:
        raise RuntimeError(
            f"{name} takes a number or a 0-dimensional tensor as the value, not shape {value._data.shape}"
        )
    return value.to(input.dtype)


@public
def index_fill(input: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
    """A copy of `input` with `value` at the positions along `dim` that `index` names."""
    place = _vector("index_fill", input, dim, index, wraps=True)
    return _unboxed(written_at("index_fill", *place, _fill_value("index_fill", input, value)), input)


def _gathering(name: str, input: Tensor, dim: int, index: Tensor) -> tuple[Tensor, Tensor, int]:
    dim, boxed, index = as_dim(dim, input._data.ndim), _boxed(input), _integers(name, index)
    have, want = boxed._data.shape, index._data.shape
    if len(want) != len(have) or any(want[at] > have[at] for at in range(len(have)) if at != dim):
        raise RuntimeError(
            f"{name}: an index of shape {want} does not fit a tensor of shape {have}. It needs as many dims, "
            f"and may be longer only in dim {dim}."
        )
    return boxed, checked(index, boxed, dim, 0, RuntimeError), dim


@public
def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """Pick along `dim` with an index for every element: for dim=1, out[i, j] = input[i, index[i, j]]."""
    if not index._data.size:
        as_dim(dim, input._data.ndim)
        return input.flatten()[:0].view(index.shape).clone()
    return _unboxed(apply(_gather, *_gathering("gather", input, dim, index)), index)


@public
def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """`gather`, with the other dims broadcast. With no `dim`, both tensors are flattened."""
    if dim is None:
        return gather(input.flatten(), 0, indices.flatten())
    if input._data.ndim != indices._data.ndim:
        raise RuntimeError(
            f"take_along_dim: shapes {input._data.shape} and {indices._data.shape} need equally many dims"
        )
    dim = as_dim(dim, input._data.ndim)
    others = broadcast_shape(
        "take_along_dim", *((*each.shape[:dim], 1, *each.shape[dim + 1 :]) for each in (input, indices))
    )
    shape = (*others[:dim], -1, *others[dim + 1 :])[: input._data.ndim]
    length = _boxed(input)._data.shape[dim]
    return gather(input.expand(shape), dim, indices.where(indices >= 0, indices + length).expand(shape))


def _scattered(name: str, input: Tensor, dim: int, index: Tensor, src: Any, accumulate: bool) -> Tensor:
    if is_tensor(src) and src.dtype != input.dtype:
        raise RuntimeError(f"{name}: src is {src.dtype} but the tensor is {input.dtype}. Convert with .to(dtype).")
    if not index._data.size:
        as_dim(dim, input._data.ndim)
        return input.clone()
    boxed, index, dim = _gathering(name, input, dim, index)
    if is_tensor(src):
        src, want = _boxed(src), index._data.shape
        if src._data.ndim != len(want) or any(need > have for need, have in zip(want, src._data.shape)):
            raise RuntimeError(f"{name}: src of shape {src._data.shape} must cover the index, of shape {want}")
        src = src if src._data.shape == want else src[tuple(map(slice, want))]
    return _unboxed(written_at(name, boxed, index, dim, src, accumulate), input)


@public
def scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Operand | None = None,
    *,
    value: float | None = None,
    reduce: str | None = None,
) -> Tensor:
    """The reverse of `gather`: for dim=1, a copy with out[i, index[i, j]] = src[i, j]. `reduce` may be "add"."""
    if reduce not in (None, "add"):
        raise RuntimeError(f"scatter: minigrad supports reduce=None or 'add', not {reduce!r}")
    if (src is None) == (value is None):
        raise TypeError("scatter takes either src or value")
    return _scattered("scatter", input, dim, index, value if src is None else src, reduce == "add")


@public
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """Like `scatter`, but adds, once for each time that an index occurs."""
    return _scattered("scatter_add", input, dim, index, as_input(src), True)


@primitive(
    "pointwise", lambda ops, grad, mask: ops.keep(grad, ~mask), None, lambda ops, grad, mask: ops.keep(grad, mask),
    promotes="x value",
)  # fmt: skip
def _masked_fill(xp: Backend, x: Array, mask: Array, value: Array) -> Array:
    return xp.where(mask, value, x)


def _mask(name: str, mask: Tensor) -> Tensor:
    if mask._data.dtype.kind != "b":
        raise RuntimeError(f"{name}: the mask must be a bool tensor, such as x > 0, not {mask.dtype}")
    return mask


@public
def masked_fill(input: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """A copy of `input` with `value` wherever `mask` is true."""
    return apply(_masked_fill, as_input(input), _mask("masked_fill", mask), _fill_value("masked_fill", input, value))


@public
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """A vector of the elements at which `mask` is true."""
    input, mask = broadcast_tensors(input, _mask("masked_select", mask))
    return input[mask]


@public
def fill_(input: Tensor, value: Operand) -> Tensor:
    """Set every element to `value`."""
    return assign("fill_", input, _fill_value("fill_", input, value), repeats_allowed=not is_tensor(value))


@public
def fill_diagonal_(input: Tensor, fill_value: float) -> Tensor:
    """Set the diagonal of a matrix to `fill_value`."""
    if input._data.ndim != 2:
        raise RuntimeError(f"fill_diagonal_ needs a matrix, not shape {input._data.shape}")
    fill_(input.diagonal(), fill_value)
    return input


@public
def zero_(input: Tensor) -> Tensor:
    """Set every element to 0."""
    return assign("zero_", input, 0, repeats_allowed=True)


@public
def copy_(input: Tensor, src: Operand, non_blocking: bool = False) -> Tensor:
    """Overwrite the elements with those of `src`, which is broadcast and converted to fit."""
    return assign("copy_", input, src)
