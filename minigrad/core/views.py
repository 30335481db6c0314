"""Views: tensors that show another tensor's memory.

Note [Views and writes]
Memory is really overwritten, but the graph stays functional: a write gives the tensor a new node.
A view remembers its base and the steps that lead from there to it. Writing through a view gives
the base a `put` node, and each view of that base then gets a new node, by taking its steps again,
when it is next used.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .backend import Array
from .dispatch import apply, wrap
from .memory import Memory, share
from .modes import switched, thread
from .primitive import Primitive

if TYPE_CHECKING:
    from .._tensor import Tensor

Steps = tuple[tuple[Primitive, tuple[Any, ...]], ...]


class View:
    """How a tensor derives from its base."""

    __slots__ = ("base", "steps", "seen", "tracked", "sibling_of")

    def __init__(self, base: Tensor, steps: Steps, tracked: bool) -> None:
        self.base, self.steps = base, steps
        self.seen = base._memory.rewrites
        self.tracked = tracked  # False if made under no_grad
        self.sibling_of: str | None = None  # the op, if it returned several views at once

    def root(self) -> Tensor:
        while self.base._view is not None:  # squeeze_ or its kin made the base itself a view
            self.base = self.base._view.base
        return self.base

    def refresh(self, tensor: Tensor) -> None:
        """Give `tensor` the history that its base has now."""
        rewrites = tensor._memory.rewrites
        if self.seen == rewrites:
            return
        fresh = self.root()
        if fresh._memory is tensor._memory:  # else `base.data = ...` has parted them
            if self.sibling_of and self.tracked and fresh._node is not None:
                raise self.sibling_error()
            with switched(grad=self.tracked):
                for op, arguments in self.steps:
                    fresh = apply(op, fresh, *arguments)
            adopt(tensor, fresh)
        self.seen = rewrites

    def sibling_error(self) -> RuntimeError:
        return RuntimeError(
            f"this tensor is one of several views made by {self.sibling_of}, and it or its base is being or has "
            "been modified inplace, which autograd does not allow. Index the base (x[i]), or clone() the piece."
        )


def view(op: Primitive, input: Tensor, *arguments: Any) -> Tensor:
    """Run a primitive whose result shares the memory of `input`."""
    data = share(input)
    result = apply(op, input, *arguments)
    parent, step, tracked = input._view, ((op, arguments),), thread.mode.grad
    if parent is None:
        result._view = View(input, step, tracked)
    else:
        result._view = View(parent.root(), parent.steps + step, tracked and parent.tracked)
        result._view.sibling_of = parent.sibling_of
    result._root = data if input._root is None else input._root
    return result


def siblings(name: str, pieces: list[Tensor]) -> tuple[Tensor, ...]:
    """Mark views that one op returns together. PyTorch refuses to differentiate writes to those."""
    for piece in pieces:
        if piece._view is not None:
            piece._view.sibling_of = name
    return tuple(pieces)


def replay(ops: Any, value: Array, steps: Steps) -> Array:
    """Take a view's steps on any value of its base's shape."""
    for op, arguments in steps:
        value = getattr(ops, op.name)(value, *arguments)
    return value


def alias(tensor: Tensor, memory: Memory | None = None) -> Tensor:
    """A tensor on the same elements, with no history."""
    data = share(tensor)
    twin = wrap(data, memory or tensor._memory)
    twin._root = data if tensor._root is None else tensor._root
    return twin


def adopt(tensor: Tensor, source: Tensor) -> None:
    """Give `tensor` the history of `source`."""
    old, new = tensor._node, source._node
    if old is not None and new is not None and old.notes and "retained" in old.notes:
        new.note("retained", old.notes.pop("retained"))
    tensor._node, tensor._tangents = new, source._tangents
