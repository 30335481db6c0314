"""Looking at a gradient as backward passes by."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..core.dispatch import node_of
from ..core.memory import tick
from ..core.node import Leaf, Node

if TYPE_CHECKING:
    from .._tensor import Tensor


class RemovableHandle:
    """Adds a hook to a table of them. `remove()`, or the end of a `with` block, takes it out again."""

    def __init__(self, hooks: dict[int, Any], hook: Callable[..., Any]) -> None:
        if not callable(hook):
            raise TypeError(f"a hook must be a function, not {type(hook).__name__}")
        self._hooks, self.id = hooks, tick()
        hooks[self.id] = hook

    def remove(self) -> None:
        """Stop calling the hook."""
        self._hooks.pop(self.id, None)

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()


def register_hook(input: Tensor, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
    """Call `hook(grad)` whenever this tensor's gradient is complete. A tensor that it returns replaces it."""
    return RemovableHandle(_node_for(input, "register a hook on").note("hooks", {}), hook)


def retain_grad(input: Tensor) -> None:
    """Have `backward()` fill this tensor's `.grad`, although it is not a leaf."""
    node = _node_for(input, "retain_grad on")
    if not isinstance(node, Leaf):
        node.note("retained", weakref.ref(input))


def _node_for(tensor: Tensor, action: str) -> Node:
    node = node_of(tensor)
    if node is None:
        raise RuntimeError(f"cannot {action} a tensor that doesn't require grad. Call requires_grad_() first.")
    return node
