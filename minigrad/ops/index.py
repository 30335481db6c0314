"""Square brackets: reading and writing parts of a tensor.

A key is applied in two stages. Ints, slices, None and ... give a view. Then any index tensors pick
elements out of that view, into a copy. (NumPy treats ints as index arrays there; PyTorch does not.)
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.arguments import as_input, public
from ..core.backend import CPU, Array, Backend
from ..core.dispatch import apply, as_operand, broadcast_shape, is_tensor
from ..core.dtypes import int64
from ..core.memory import share
from ..core.primitive import Primitive, primitive
from ..core.refusals import check_fits, check_number, check_target, is_tracked
from ..core.views import view
from ..core.writes import assign, fill_directly, finish_write, update
from .convert import move
from .create import tensor
from .join import stack

if TYPE_CHECKING:
    from .._tensor import Tensor

Key = tuple[Any, ...]
# The dims that an index picks from. With several, the index has a row for each.
# A bare int means `gather`: the index picks along that dim, and the other dims keep their places.
Place = tuple[int, ...] | int
_ENDS = (type(None), int)


def _add_to_slice(xp: Backend, buffer: Array, x: Array, key: Key) -> None:
    part = buffer[key]
    part += x


@primitive("linear", lambda ops, grad, shape, key: ops.embed(grad, shape, key), view=True, add_into=_add_to_slice)
def _index(x: Array, key: Key) -> Array:
    return x[key]  # every key ends in ..., which makes even one element a view


@primitive("linear", lambda ops, grad, key: ops.index(grad, key))
def _embed(xp: Backend, x: Array, size: tuple[int, ...], key: Key) -> Array:
    """Zeros, with x at `key`."""
    out = xp.zeros(size, x.dtype)
    out[key] = x
    return out


def _array_key(xp: Backend, index: Array, place: Place) -> Key:
    if isinstance(place, int):
        last = index.ndim - 1
        ramps = [xp.arange(length).reshape((-1,) + (1,) * (last - dim)) for dim, length in enumerate(index.shape)]
        return (*ramps[:place], index, *ramps[place + 1 :])
    key: list[Any] = [slice(None)] * (place[-1] + 1)
    for row, dim in enumerate(place):
        key[dim] = xp.asarray(index if len(place) == 1 else index[row])
    return tuple(key)


def _add_at(xp: Backend, buffer: Array, x: Array, index: Array, place: Place) -> None:
    xp.add_at(buffer, _array_key(xp, index, place), x)


def picking(name: str) -> Primitive:
    """A primitive that picks by index. Several ops share this one, each under its own name in pictures."""
    return Primitive(
        name,
        "linear",
        lambda xp, x, index, place: xp.take_at(x, _array_key(xp, index, place)),
        lambda ops, grad, shape, index, place: ops.add_at(grad, shape, index, place),
        add_into=_add_at,
    )


take = picking("take")


@primitive("linear", lambda ops, grad, index, place: ops.take(grad, index, place))
def add_at(xp: Backend, x: Array, size: tuple[int, ...], index: Array, place: Place) -> Array:
    """Zeros, with x added at the index. An element picked twice gets both."""
    out = xp.zeros(size, x.dtype)
    _add_at(xp, out, x, index, place)
    return out


@primitive(
    "linear",
    lambda ops, grad, index, place: ops.put_at(grad, 0, index, place),
    lambda ops, grad, index, place: ops.keep(ops.take(grad, index, place), ops.survives(index, grad.shape, place)),
)
def put_at(xp: Backend, x: Array, y: Array, index: Array, place: Place) -> Array:
    """A copy of x with y at the index."""
    out = xp.array(x, order="C")
    xp.assign_at(out, _array_key(xp, index, place), y)
    return out


@primitive("general")
def _survives(xp: Backend, index: Array, size: tuple[int, ...], place: Place) -> Array:
    """Which writes no later one overwrites. Only those get a gradient."""
    board, key = xp.zeros(tuple(size), np.int64), _array_key(xp, index, place)
    turns = xp.take_at(board, key)
    turns = xp.arange(turns.size).reshape(turns.shape)
    xp.assign_at(board, key, turns)
    return xp.take_at(board, key) == turns


@primitive("general")
def _nonzero(xp: Backend, x: Array) -> Array:
    return xp.stack(xp.nonzero(x))


@public
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """The indices of the nonzero elements, a row each; or with `as_tuple`, a vector for each dim."""
    found = apply(_nonzero, input if input._data.ndim else input[None])
    return tuple(found) if as_tuple else found[: input._data.ndim].T


def checked(index: Tensor, input: Tensor, dim: int, low: int, error: type[Exception] = IndexError) -> Tensor:
    """An index for one dim of `input`, within bounds and on its device."""
    length, xp = input._data.shape[dim], index._memory.backend
    message = f"index {{}} is out of bounds for dimension {dim} with size {length}"
    xp.check_range(index._data, low, length, error, message)
    return _beside(index, input)


def _beside(index: Tensor, input: Tensor) -> Tensor:
    if index._memory.backend.real is not CPU and input._memory.backend.real is CPU:
        raise RuntimeError(f"the index is on {index.device}, but the tensor is on cpu. Use index.cpu().")
    return move(index, input._memory.backend)


def _as_entry(entry: Any) -> Any:
    """One part of a key as an int, a slice of ints, None, ..., a bool or an index tensor."""
    if entry is None or entry is ... or type(entry) in (int, bool):
        return entry
    if isinstance(entry, slice):
        parts = (entry.start, entry.stop, entry.step)
        if not all(part is None or hasattr(part, "__index__") for part in parts):
            raise TypeError(f"slice indices must be integers or None, not {entry}. Use // or int(...).")
        return slice(*(None if part is None else operator.index(part) for part in parts))
    if isinstance(entry, (np.integer, np.bool_)):
        return entry.item()
    if isinstance(entry, np.ndarray) and entry.dtype.kind in "iu" and entry.dtype != np.uint8:
        entry = tensor(entry, dtype=int64, device="cpu")
    elif isinstance(entry, (list, tuple, range, np.ndarray)):
        entry = tensor(entry, device="cpu")
        entry = entry.long() if not entry._data.size and entry.is_floating_point() else entry
    if not is_tensor(entry) or entry.is_floating_point():
        what = f"a {entry.dtype} tensor" if is_tensor(entry) else type(entry).__name__
        raise IndexError(
            f"an index must be an int, a slice, ..., None, or a list or tensor of ints or bools, not {what}. "
            "Convert with int(...) or .long()."
        )
    entry = entry.bool() if entry._data.dtype.kind == "u" else entry
    return entry if entry._data.ndim else entry.item()


def _dims_used(entry: Any) -> int:
    if is_tensor(entry):
        return entry._data.ndim if entry._data.dtype.kind == "b" else 1
    return 0 if entry is None or entry is ... or type(entry) is bool else 1


def _parse(input: Tensor, key: Any) -> tuple[Key, dict[int, Tensor]]:
    """Split a key into that of a view, and the index tensors for dims of that view."""
    shape = input._data.shape
    if type(key) is int and shape and -shape[0] <= key < shape[0]:
        return (key, ...), {}
    if isinstance(key, list) and len(key) < 32:  # PyTorch reads a short list of lists as a tuple of them
        nested = any(isinstance(each, (list, tuple, slice)) or getattr(each, "ndim", 0) for each in key)
        key = tuple(key) if nested else key
    entries = [_as_entry(entry) for entry in (key if isinstance(key, tuple) else (key,))]
    spare = len(shape) - sum(map(_dims_used, entries))
    if spare < 0:
        hint = "Use .item() to get its number." if not shape else f"Its shape is {shape}."
        raise IndexError(f"too many indices for a {len(shape)}-dim tensor. {hint}")

    basic: list[Any] = []
    picks: dict[int, Tensor] = {}
    dim = view_dim = 0
    for entry in entries:
        if type(entry) is int:
            if not -shape[dim] <= entry < shape[dim]:
                raise IndexError(f"index {entry} is out of bounds for dimension {dim} with size {shape[dim]}")
            basic.append(entry)
            dim += 1
        elif entry is None or type(entry) is bool:
            if entry is not None:
                picks[view_dim] = input.new_zeros(int(entry), dtype=int64)
            basic.append(None)
            view_dim += 1
        else:
            count = spare if entry is ... else _dims_used(entry)
            if entry is ...:
                spare = 0
            elif is_tensor(entry):
                picks.update(enumerate(_indices(entry, input, dim), view_dim))
            elif entry.step is not None and entry.step < 1:
                raise ValueError(f"a slice's step must be greater than zero, not {entry.step}. To reverse, use flip.")
            basic += [entry] if isinstance(entry, slice) else [slice(None)] * count
            dim, view_dim = dim + count, view_dim + count
    while basic and basic[-1] == slice(None):
        basic.pop()
    return (*basic, ...), picks


def _indices(entry: Tensor, input: Tensor, dim: int) -> Sequence[Tensor]:
    """An index for each dim, from `dim` on, that an index tensor or a mask stands for."""
    lengths = input._data.shape[dim : dim + _dims_used(entry)]
    if entry._data.dtype.kind != "b":
        return [checked(entry, input, dim, -lengths[0])]
    if entry._data.shape != lengths:
        raise IndexError(
            f"The shape of the mask {entry._data.shape} does not match the dims that it indexes, {lengths}"
        )
    return nonzero(_beside(entry, input), as_tuple=True)


def _picked(input: Tensor, basic: Key, picks: dict[int, Tensor]) -> tuple[Tensor, Tensor, tuple[int, ...]]:
    """The view to pick from, one index for all of its indexed dims, and those dims."""
    part = input if basic == (...,) else view(_index, input, basic)
    indices = list(picks.values())
    if len(indices) == 1:
        return part, indices[0], tuple(picks)
    try:
        shape = broadcast_shape("index", *(index._data.shape for index in indices))
    except RuntimeError as error:
        raise IndexError(str(error)) from None
    indices = [index if index._data.shape == shape else index.expand(shape) for index in indices]
    return part, stack(indices), tuple(picks)


def _plain(key: Any) -> Key | None:
    """A key of ints and slices without a step means the same to NumPy, and needs no parsing."""
    entries = key if type(key) is tuple else (key,)
    for entry in entries:
        if type(entry) is not int and not (
            type(entry) is slice and entry.step is None and type(entry.start) in _ENDS and type(entry.stop) in _ENDS
        ):
            return None
    return (*entries, ...)


def getitem(input: Tensor, key: Any) -> Tensor:
    """input[key]. One element is a 0-dim tensor, which stays in the graph."""
    if (basic := _plain(key)) is not None:
        try:
            return view(_index, input, basic)
        except IndexError:
            pass  # _parse says why
    basic, picks = _parse(input, key)
    return apply(take, *_picked(input, basic, picks)) if picks else view(_index, input, basic)


def setitem(input: Tensor, key: Any, value: Any) -> None:
    """input[key] = value."""
    if (plain := _plain(key)) is not None and fill_directly(input, plain, value):
        return
    basic, picks = _parse(input, key)
    if picks:
        write_at("assignment", *_picked(input, basic, picks), value)
    else:
        part = view(_index, input, basic)
        value = _without_leading_ones(as_operand(value, "assignment"), part._data.ndim)
        assign("assignment", part, value, repeats_allowed=not is_tensor(value) or not value._data.ndim)


def _without_leading_ones(value: Any, ndim: int) -> Any:
    while is_tensor(value) and value._data.ndim > ndim and value._data.shape[0] == 1:
        value = value.squeeze(0)
    return value


def _picked_shape(shape: tuple[int, ...], index: Tensor, place: Place) -> tuple[int, ...]:
    if isinstance(place, int):
        return index._data.shape
    picked = index._data.shape[len(place) > 1 :]
    rest = tuple(length for dim, length in enumerate(shape) if dim not in place)
    at = place[0] if place[-1] - place[0] == len(place) - 1 else 0  # dims that are apart go to the front
    return rest[:at] + picked + rest[at:]


def _fitted(name: str, input: Tensor, index: Tensor, place: Place, value: Any) -> Any:
    value, shape = as_operand(value, name), _picked_shape(input._data.shape, index, place)
    if not is_tensor(value):
        check_number(name, value, input._data.dtype)
        return value
    value = _without_leading_ones(value, len(shape))
    check_fits(name, value._data.shape, shape)
    if value._data.ndim and value._data.dtype != input._data.dtype:
        raise RuntimeError(
            f"{name}: the source and destination dtypes must match, but are {value.dtype} and {input.dtype}. "
            "Convert the values with .to(dtype)."
        )
    return value if value._data.ndim else value.to(input)


def written_at(name: str, input: Tensor, index: Tensor, place: Place, value: Any, accumulate: bool = False) -> Tensor:
    """A copy of `input`, with `value` put or added at the index."""
    value = _fitted(name, input, index, place, value)
    if not accumulate:
        return apply(put_at, input, value, index, place)
    shape = _picked_shape(input._data.shape, index, place)
    value = value.expand(shape) if is_tensor(value) else input.new_full(shape, value)
    return input + apply(add_at, value, input._data.shape, index, place)


def write_at(name: str, target: Tensor, index: Tensor, place: Place, value: Any) -> None:
    value = _fitted(name, target, index, place, value)
    if is_tracked(name, target, (value,)) or (is_tensor(value) and value.device != target.device):
        update(name, target, lambda old, new: apply(put_at, old, new, index, place), value)
        return
    check_target(name, target, ())  # outside the graph, only the picked elements need touching
    xp, data = target._memory.backend, share(target)
    new = value._data.copy() if is_tensor(value) else value
    xp.assign_at(data, _array_key(xp, index._data, place), new)
    finish_write(target)


@public
def index_put(input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False) -> Tensor:
    """A copy of `input` after `input[indices] = values`; with `accumulate`, repeated indices add up."""
    key = tuple(
        as_input(index)[None] if not index._data.ndim and index._data.dtype.kind == "i" else index for index in indices
    )
    basic, picks = _parse(input, key)
    if not picks:
        raise RuntimeError("index_put needs at least one index tensor")
    return written_at("index_put", *_picked(input, basic, picks), as_input(values), accumulate).view(input.shape)
