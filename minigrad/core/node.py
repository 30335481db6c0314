"""The graph: one node for each op, with edges to the nodes of its inputs.

A node never holds a Tensor, only arrays. So the graph has no cycles, and is freed as soon as the
last tensor that leads to it is dropped.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .backend import Array, Backend
from .memory import SMALL, Memory, quote_line, tick
from .primitive import OUT

if TYPE_CHECKING:
    from .._tensor import Tensor

_new = object.__new__


class Outline:
    """What a graph remembers of a large array that it did not keep."""

    __slots__ = ("shape", "dtype")

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.shape, self.dtype = shape, dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Node(Outline):
    """One step of a computation. A tensor's `grad_fn` is the node that made it."""

    __slots__ = ("op", "edges", "saved", "kept", "memories", "backend", "time", "notes", "grad", "sweep")

    op: Any  # a Primitive or a Function's call; None in a leaf
    edges: Sequence[Node | None]  # for each argument, where its gradient goes
    saved: Sequence[Any] | None  # (*arguments, out) for the rules; None once backward has freed it
    kept: Sequence[Any]  # the same for pictures, less the large arrays; never freed
    memories: Sequence[Memory | None]  # of each of those that came from a tensor
    backend: Backend
    time: int  # see Note [One clock]
    notes: dict[str, Any] | None  # what few nodes have: "hooks", "retained", "tangents", "in_place"...
    # Unset until a backward pass comes by:
    grad: Array  # the gradient that it brought, or None if too large to keep
    sweep: int  # the time at which that pass began

    @property
    def shown(self) -> Sequence[Any]:
        """(*arguments, out), with an Outline for each array that was too large to keep."""
        return self.kept if self.kept[OUT] is not None else [*self.kept[:OUT], Outline(self.shape, self.dtype)]

    def name(self) -> str:
        """The name of the op."""
        return self.op.name

    @property
    def next_functions(self) -> tuple[tuple[Node | None, int], ...]:
        """For each tensor that went in, (its node, 0), or (None, 0) if it needs no gradient."""
        operands = zip(self.edges, self.memories)
        return tuple((edge, 0) for edge, memory in operands if edge is not None or memory is not None)

    def note(self, key: str, default: Any) -> Any:
        """The note under `key`, which starts as `default`."""
        if self.notes is None:
            self.notes = {}
        return self.notes.setdefault(key, default)

    def noted(self, key: str) -> Any:
        """The note under `key`, or None."""
        return self.notes.get(key) if self.notes else None

    def value(self, slot: int = OUT) -> Array | None:
        """An argument or the result, as the op saw it. None if it is gone or has been overwritten."""
        value, memory = self.shown[slot], self.memories[slot]
        if memory is None or isinstance(value, np.generic):
            return value
        if isinstance(value, Outline):
            live = self.saved[slot] if self.saved else value
            memory = memory.behind or memory
            changed = memory.touched > self.time or memory.exported
            return None if changed or isinstance(live, Outline) else live
        return memory.original if memory.shared > self.time and memory.original is not None else value

    def __repr__(self) -> str:
        return f"<{self.name()}>"


class Leaf(Node):
    """Where a graph begins: stands for a tensor that the user asked gradients for."""

    __slots__ = ("tensor",)

    def __init__(self, tensor: Tensor) -> None:
        self.op, self.edges, self.notes, self.time = None, (), None, tick()
        self.tensor = weakref.ref(tensor)
        self.follow(tensor)

    def follow(self, tensor: Tensor) -> None:
        data = tensor._data
        self.saved = self.kept = (data,)
        self.memories, self.backend = (tensor._memory,), tensor._memory.backend
        self.shape, self.dtype = data.shape, data.dtype

    def name(self) -> str:
        return "leaf"

    def value(self, slot: int = OUT) -> Array:
        """The tensor's value now. The value that an op saw is in that op's node."""
        tensor = self.tensor()
        return self.shown[OUT] if tensor is None else tensor._data

    @property
    def variable(self) -> Tensor | None:
        """The tensor, if it is still in use."""
        return self.tensor()


def link(op: Any, edges: Sequence[Any], values: Sequence[Any], memories: Sequence[Any], backend: Backend) -> Node:
    """Add a node to the graph. This runs for every op, and is quicker than an __init__."""
    node = _new(Node)
    out = values[OUT]
    node.op = op
    node.edges = edges
    node.saved = node.kept = values
    node.memories = memories
    node.shape = out.shape
    node.dtype = out.dtype
    node.backend = backend
    node.time = tick()
    node.notes = None
    return node


def trim(node: Node, keep_all: bool = False) -> None:
    """Let go of large arrays that no rule reads, and copy for pictures the small ones that can change.

    A node whose values are all small and private does not need this.
    """
    values, edges = node.kept, node.edges
    node.kept = kept = [*values]
    slot, holds_more = -1, False
    for memory in node.memories:
        slot += 1  # noqa: SIM113 (quicker than enumerate)
        if memory is not None:
            value = values[slot]
            if value.size > SMALL:
                holds_more = True
                if keep_all:
                    kept[slot] = value.copy()
                else:  # the node that made an array is an outline of it already
                    kept[slot] = None if slot == len(edges) else edges[slot] or Outline(value.shape, value.dtype)
            elif memory.shared:
                kept[slot] = value.copy()
                holds_more = holds_more or not value.flags.owndata
    if holds_more:
        node.saved = saved = [*kept]
        for slot, read in node.op.needs:
            if slot is None or edges[slot] is not None:
                saved[read] = values[read]


def walk(roots: Iterable[Node | None], since: int = 0) -> list[Node]:
    """Every node that the roots depend on, oldest first, leaving out those made before `since`."""
    seen: set[Node] = set()
    stack = list(roots)
    while stack:
        node = stack.pop()
        if node is not None and node not in seen and node.time >= since:
            seen.add(node)
            stack += node.edges
    return sorted(seen, key=lambda node: node.time)


def check_unchanged(memory: Memory, since: int, needed_by: str, role: str, shape: tuple[int, ...]) -> None:
    """The version check."""
    if memory.written > since:
        place = quote_line(memory.line) if memory.line else ""
        raise RuntimeError(
            "one of the variables needed for gradient computation has been modified by an inplace operation: "
            f"{needed_by} saved its {role} of shape {shape} for backward, and it was then overwritten at\n"
            f"{place}Make a new tensor there (y = y + 1 for y += 1), write to a clone(), or call backward() "
            "before the write."
        )


def freed_error(name: str) -> RuntimeError:
    return RuntimeError(
        f"Trying to backward through the graph a second time: the first pass freed what {name} had saved. "
        "Run the forward computation again, or pass retain_graph=True to the first backward(). If a tensor "
        "is carried from one training step to the next, detach() it."
    )
