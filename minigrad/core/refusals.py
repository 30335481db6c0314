"""The writes that must not happen. Each is refused before anything has changed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .backend import Array
from .dispatch import is_tensor, node_of
from .modes import thread
from .node import Leaf

if TYPE_CHECKING:
    from .._tensor import Tensor


def is_tracked(name: str, target: Tensor, sources: tuple[Any, ...]) -> bool:
    """Whether a write must enter the graph. Refuses one that cannot."""
    mode = thread.mode
    if mode.tracer is not None:
        mode.tracer.begin_op(None, (target, *sources))
    if not mode.grad:
        return bool(mode.levels) and target._node is None
    view = target._view
    base = target if view is None else view.root()
    if base._node is None and not any(is_tensor(each) and node_of(each) for each in sources):
        return bool(mode.levels)
    if isinstance(base._node, Leaf):
        raise RuntimeError(
            f"{name}: {'a' if view is None else 'a view of a'} leaf Variable that requires grad is being used in "
            "an in-place operation, which would destroy the value that its gradient belongs to. To update a "
            "parameter, write inside `with minigrad.no_grad():`. Otherwise write to a clone()."
        )
    if view is not None and not view.tracked:
        raise RuntimeError(
            f"{name}: this view was created in no_grad mode and is being modified inplace with grad mode "
            "enabled. Put the view and the write both inside the no_grad block, or both outside."
        )
    if view is not None and view.sibling_of:
        raise view.sibling_error()
    return True


def check_target(name: str, target: Tensor, sources: tuple[Any, ...], repeats_allowed: bool = False) -> None:
    """Refuse a write whose outcome would depend on the order of the elements."""
    memory, data = target._memory, target._data
    if not memory.shared:
        return
    xp = memory.backend
    xp.check_writable(data)
    may_repeat = 0 in data.strides and data.size and not repeats_allowed
    if may_repeat and any(stride == 0 and length > 1 for stride, length in zip(data.strides, data.shape)):
        raise RuntimeError(
            f"{name}: more than one element of the written-to tensor refers to a single memory location, "
            "as after expand(). Write to a clone() of it."
        )
    for source in sources:
        if may_overlap(target, source) and _is_dense(data) and _is_dense(source._data):
            layouts = [(xp.address(each), each.size, each.squeeze().strides) for each in (data, source._data)]
            if layouts[0] != layouts[1]:
                raise RuntimeError(
                    f"{name}: some elements of the input tensor and the written-to tensor refer to a single "
                    "memory location. Use a clone() of the input."
                )


def check_fits(name: str, shape: tuple[int, ...], target: tuple[int, ...]) -> None:
    """Refuse values that do not broadcast to the place they are meant for."""
    if shape != target and (
        len(shape) > len(target) or any(have not in (1, want) for have, want in zip(shape[::-1], target[::-1]))
    ):
        raise RuntimeError(
            f"{name}: shape mismatch: a tensor of shape {tuple(shape)} cannot be broadcast to shape "
            f"{tuple(target)}. Lined up from the right, each of its sizes must match or be 1."
        ) from None


def check_number(name: str, number: float, dtype: np.dtype) -> None:
    if dtype.kind in "iu" and not np.iinfo(dtype).min <= number <= np.iinfo(dtype).max:
        raise RuntimeError(f"{name}: {number} cannot be converted to {dtype} without overflow. Use a wider dtype.")


def may_overlap(target: Tensor, source: Any) -> bool:
    if not (target._memory.shared and is_tensor(source) and source._memory.shared):
        return False
    xp = target._memory.backend
    return source._memory.backend is xp and xp.may_share_memory(target._data, source._data)


def _is_dense(data: Array) -> bool:
    span = sum((length - 1) * stride for length, stride in zip(data.shape, data.strides))
    return span + data.itemsize == data.nbytes
