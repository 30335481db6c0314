"""In-place writes. See Note [Views and writes] in views.py."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate

import numpy as np

from .backend import Array, Backend
from .dispatch import apply, as_operand, device_error, is_tensor, node_of, tensor_ops, wrap
from .dtypes import can_hold
from .memory import SMALL, memory_on, share, user_line
from .modes import thread
from .node import Leaf
from .primitive import primitive
from .refusals import check_fits, check_number, check_target, is_tracked, may_overlap
from .views import Steps, adopt, alias, replay

if TYPE_CHECKING:
    from .._tensor import Tensor

_ARITHMETIC = {"add": operator.iadd, "sub": operator.isub, "mul": operator.imul, "div": operator.itruediv}


@primitive(
    "linear",
    lambda ops, grad, steps: ops.put(grad, 0, steps),  # by assignment, since 0 * inf would be NaN
    lambda ops, grad, steps: replay(ops, grad, steps),
)
def _put(xp: Backend, x: Array, y: Array, steps: Steps) -> Array:
    """A copy of x with y in the region that the view steps lead to."""
    out = xp.array(x, order="C")
    region = replay(xp.kernels, out, steps)
    if xp.may_share_memory(region, out) and 0 not in region.strides:
        region[...] = y
    else:  # a reshape among the steps had to copy, so ask the steps for positions
        positions = replay(xp.kernels, xp.arange(out.size).reshape(out.shape), steps)
        xp.assign_at(out.reshape(-1), (positions,), y)
    return out


def in_place[**P](function: Callable[Concatenate[Tensor, P], Tensor]) -> Callable[Concatenate[Tensor, P], Tensor]:
    """The in-place form of an op: `add_` from `add`."""
    name, kernel = function.__name__ + "_", _ARITHMETIC.get(function.__name__)

    @functools.wraps(function)
    def method(self: Tensor, /, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        if kernel and len(args) == 1 and not kwargs and _write_directly(kernel, self, args[0]):
            return self
        return update(name, self, function, *args, **kwargs)

    method.__name__ = method.__qualname__ = name
    method.__doc__ = f"`{function.__name__}`, written into this tensor.\n\n{function.__doc__}"
    return method


def _takes_short_cut(target: Tensor, source_tracked: bool = False) -> bool:
    """Whether a write goes to an ordinary float tensor, and concerns no graph."""
    mode = thread.mode
    if mode.grad and (source_tracked or target._node is not None or target._view is not None):
        return False
    return mode.plain and not target._memory.unusual and target._data.dtype.kind == "f"


def _write_directly(kernel: Callable[[Array, Any], Array], target: Tensor, source: Any) -> bool:
    """The short cut for `w -= lr * w.grad` and its kin: no graph, no change of dtype and no overlap."""
    mode, data, memory = thread.mode, target._data, target._memory
    value, tracked = source, False
    if type(source) is not float and type(source) is not int:
        if not is_tensor(source) or source._memory.shared:
            return False
        value, tracked = source._data, source._node is not None
        if value.dtype is not data.dtype or (value.ndim and value.shape != data.shape):
            return False
    if not _takes_short_cut(target, tracked):
        return False
    if isinstance(data, np.generic):
        target._data = mode.quietly(kernel, data, value)
    elif data.flags.carray:  # contiguous and writable
        mode.quietly(kernel, share(target), value)
    else:
        return False
    memory.note_write(user_line(3))
    return True


def fill_directly(target: Tensor, key: tuple[Any, ...], number: Any) -> bool:
    """The short cut for `x[i, j] = 1.0` outside any graph."""
    mode, data, memory = thread.mode, target._data, target._memory
    if not (type(number) in (float, int) and _takes_short_cut(target) and data.ndim and data.flags.carray):
        return False
    try:
        mode.quietly(share(target).__setitem__, key, number)
    except IndexError, OverflowError:
        return False  # the long way says why
    memory.note_write(user_line(3))
    return True


def update(name: str, target: Tensor, compute: Callable[..., Tensor], /, *args: Any, **kwargs: Any) -> Tensor:
    """Replace the elements of `target` by `compute(target, *args)`."""
    sources = (*args, *kwargs.values()) if kwargs else args
    tracked = is_tracked(name, target, sources)
    check_target(name, target, sources)
    result = compute(_stand_in(target) if tracked else target, *args, **kwargs)
    old, new = target._data, result._data
    if new.shape != old.shape:
        raise RuntimeError(
            f"{name}: the result has shape {new.shape}, which doesn't match the shape {old.shape} of the tensor "
            "to be overwritten. Make a new tensor instead, as in x = x + y."
        )
    if new.dtype is not old.dtype:
        if not can_hold(old.dtype, new.dtype):
            raise RuntimeError(
                f"{name}: the result type {new.dtype} can't be cast to the tensor's own type {old.dtype}. "
                "Make a new tensor instead, as in x = x / y, or convert first with .float()."
            )
        result = tensor_ops.cast(result, old.dtype)
    if not tracked:
        _store(target, result)
    elif target._view is not None:
        _put_through(name, target, result)
    else:
        _store(target, result)
        _rewrite(name, target, result)
    if tracked:
        target._memory.echo = result._memory
    return target


def assign(name: str, target: Tensor, source: Any, repeats_allowed: bool = False) -> Tensor:
    """Replace the elements of `target` by a number, or by a tensor that broadcasts to its shape."""
    source = as_operand(source, name)
    if is_tensor(source):
        check_fits(name, source._data.shape, target._data.shape)
    else:
        check_number(name, source, target._data.dtype)
    tracked = is_tracked(name, target, (source,))
    check_target(name, target, (source,), repeats_allowed)
    if is_tensor(source) and source._memory.backend.real is not target._memory.backend.real:
        source = source.to(target.device)
    if not tracked:
        _store(target, source)
    elif not _same_view(target, source):  # x[i] += 1 ends by assigning x[i] to itself
        _put_through(name, target, source)
    return target


def reshape_in_place[**P](
    function: Callable[Concatenate[Tensor, P], Tensor],
) -> Callable[Concatenate[Tensor, P], Tensor]:
    """The in-place form of a view op: `squeeze_` from `squeeze`."""
    name = function.__name__ + "_"

    @functools.wraps(function)
    def method(self: Tensor, /, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        is_tracked(name, self, ())
        former = alias(self)
        former._node, former._view, former._tangents = node_of(self), self._view, self._tangents
        result = function(former, *args, **kwargs)
        if self._node is not None and not thread.mode.grad:
            if not isinstance(self._node, Leaf):
                raise RuntimeError(f"{name} under no_grad would part this tensor from its graph. detach() it first.")
            self._data, self._grad = result._data, None
            self._node.follow(self)
        else:
            self._data, self._view = result._data, result._view
            adopt(self, result)
        self._root = former._root
        self._memory.note_write(user_line())
        return self

    method.__name__ = method.__qualname__ = name
    method.__doc__ = f"`{function.__name__}`, changing the shape of this tensor itself."
    return method


def finish_write(target: Tensor) -> None:
    """Count a write that has been made to `share(target)`."""
    target._memory.note_write(user_line(4))  # every write is made at least that deep in minigrad
    for observer in thread.mode.observers:
        observer.wrote(target)


def _store(target: Tensor, source: Any) -> None:
    value = source
    if is_tensor(source):
        value, memory = source._data, source._memory
        if memory.shared and may_overlap(target, source):
            value = value.copy()
        if memory.backend is not target._memory.backend:
            raise device_error("an in-place op", memory.backend)
    if isinstance(value, np.generic) and value.__class__ is target._data.__class__:
        target._data = value  # nothing else can see a NumPy scalar: see Note [Private memory]
    else:
        thread.mode.quietly(share(target).__setitem__, ..., value)
    finish_write(target)


def _put_through(name: str, target: Tensor, source: Any) -> None:
    view = target._view
    base, steps = (target, ()) if view is None else (view.root(), view.steps)
    share(base)
    before = base
    if base._data.size <= SMALL or thread.mode.observers:  # pictures show it
        before = _stand_in(base)
    if may_overlap(target, source):
        source = _stand_in(source)
    _store(target, source)
    _rewrite(name, base, apply(_put, before, source, steps, into=base))


def _rewrite(name: str, base: Tensor, result: Tensor) -> None:
    share(base)
    adopt(base, result)
    base._memory.rewrites += 1
    base._memory.unusual = True
    if result._node is not None:
        result._node.note("in_place", (name, base._memory))


def _stand_in(tensor: Tensor) -> Tensor:
    """A copy that has the tensor's place in the graph, to outlive a write."""
    copy = wrap(tensor._data.copy(), memory_on(tensor._memory.backend), node_of(tensor))
    copy._tangents = tensor._tangents
    return copy


def _same_view(target: Tensor, source: Any) -> bool:
    if not is_tensor(source) or target._view is None or source._view is None:
        return False
    ours, theirs = target._view, source._view
    return theirs.tracked and ours.root() is theirs.root() and ours.steps == theirs.steps
