"""The plain model of a computation, which the picture, the explorer, the worksheet and the diagnoses all read.

A Vertex is one tensor at one moment. An Edge is one use of it. Values and gradients are NumPy arrays,
fetched on first use, or None where they are not known.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ..core.backend import Array, Backend
from ..core.dispatch import node_of
from ..core.memory import SMALL, Line, Memory
from ..core.node import Leaf, Node, link
from ..core.primitive import OUT, Primitive
from .recorder import Cut, Scope, Trace, origin, trace_of, untouched

if TYPE_CHECKING:
    from .._tensor import Tensor

MOST_ELEMENTS = 2**30  # an expanded tensor costs nothing, however large, until a viewer copies it


def to_host(backend: Backend, array: Array | None) -> np.ndarray | None:
    """A NumPy copy of an array. None for what is none, such as the bundle of a Function's outputs."""
    if isinstance(array, (np.ndarray, np.generic)):
        return np.array(array)
    return backend.to_host(array) if hasattr(array, "strides") else None


def same(first: np.ndarray | None, second: np.ndarray | None) -> bool:
    return first is not None and second is not None and np.array_equal(first, second, equal_nan=True)


class Vertex:
    """A tensor: a "leaf" that requires grad, a "constant" that does not, or the result of an "op"."""

    id = ""
    name: str | None = None  # the user's
    label = ""  # the name, or else one that is made up
    tensor: Tensor | None = None  # if it is among the user's variables
    sweep = 0  # the backward pass whose gradient is shown

    def __init__(self, node: Node) -> None:
        self.node, self.shape = node, node.shape
        self.trace: Trace | None = trace_of(node)
        self.kind: Literal["leaf", "constant", "op"] = "op" if node.op else "leaf" if type(node) is Leaf else "constant"
        self.requires_grad = self.kind != "constant" and not (self.trace and self.trace.shadow)
        self.inputs: list[Edge] = []
        self.uses: list[Edge] = []

    @property
    def op(self) -> str:
        return self.node.op.name if self.kind == "op" else self.kind

    @property
    def dtype(self) -> np.dtype:
        return self.node.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def line(self) -> Line | None:
        return self.trace.line if self.trace else None

    @property
    def scope(self) -> Scope | None:
        return self.trace.scope if self.trace else None

    @property
    def is_view(self) -> bool:
        return self.kind == "op" and self.node.op.view

    @property
    def in_place(self) -> str | None:
        """The name of the in-place op that this stands for, such as "add_"."""
        note = self.node.noted("in_place")
        return note and note[0]

    @property
    def cut(self) -> str | None:
        """How the gradient's way ends here: "no_grad", or one of the names in `Cut`."""
        if isinstance(self.node.op, Cut):
            return self.op
        stopped = self.trace and not self.trace.grad_mode and any(edge.source.requires_grad for edge in self.inputs)
        return "no_grad" if stopped else None

    @cached_property
    def value(self) -> np.ndarray | None:
        """The value as the computation made it, or as it first used it."""
        if self.kind != "op" and self.uses:
            first = self.uses[0]
            node, slot = first.target.node, first.slot
        else:
            node, slot = self.node, OUT
        seen = to_host(node.backend, node.value(slot))
        if seen is None and self.kind == "op":  # a later op may have saved it
            seen = next((value for edge in self.uses if (value := edge.saved_value()) is not None), None)
        tensor, memory = self.tensor, node.memories[slot]
        if seen is None and tensor is not None and tensor._memory is memory and untouched(tensor._memory, node.time):
            return self.now if self.kind != "constant" or not tensor._memory.shared else None
        return None if seen is None else seen.astype(self.dtype, copy=False)

    @property
    def now(self) -> np.ndarray | None:
        """What the user's tensor holds at present."""
        return None if self.tensor is None else to_host(self.tensor._memory.backend, self.tensor._data)

    @cached_property
    def changed(self) -> bool:
        """Whether the user's tensor has been overwritten since the computation used it."""
        if self.tensor is None:
            return False
        if self.value is not None:
            return not same(self.value, self.now)
        if self.kind == "op":
            return False
        first, memory = self.uses[0], self.tensor._memory
        node = first.target.node
        return node.memories[first.slot] is not memory or (memory.behind or memory).touched > node.time

    @cached_property
    def grad(self) -> np.ndarray | None:
        """The gradient that the graph's backward pass brought here."""
        visited = getattr(self.node, "sweep", 0)
        if not self.sweep or visited < self.sweep:
            return None
        if visited == self.sweep:
            return to_host(self.node.backend, self.node.grad)
        # A later pass has replaced it. Only a leaf's is worked out again, which takes no recursion.
        parts = [edge.part for edge in self.uses if edge.carries_grad] if self.kind == "leaf" else []
        known = [part for part in parts if part is not None]
        return np.asarray(sum(known)) if known and len(known) == len(parts) and not self.has_hooks else None

    @property
    def has_hooks(self) -> bool:
        return bool(self.node.noted("hooks"))

    def __repr__(self) -> str:
        return f"<{self.id} {self.label}: {self.op} {self.shape}>"


class Edge:
    """The use of `source` as argument number `slot` of the op that made `target`."""

    def __init__(self, source: Vertex, target: Vertex, slot: int) -> None:
        self.source, self.target, self.slot = source, target, slot
        self.carries_grad = target.node.edges[slot] is not None

    @property
    def id(self) -> str:
        return f"e{self.target.id[1:]}_{self.slot}"

    def saved_value(self) -> np.ndarray | None:
        return to_host(self.target.node.backend, self.target.node.value(self.slot))

    @property
    def value(self) -> np.ndarray | None:
        """The source as this op saw it. A leaf may have been updated between two uses."""
        saved = self.saved_value()
        return self.source.value if saved is None and (self.source.kind == "op" or not self.source.changed) else saved

    @cached_property
    def part(self) -> np.ndarray | None:
        """What this edge adds to the gradient of its source."""
        grad = self.target.grad
        return None if grad is None else self.pull(grad)

    def pull(self, grad: np.ndarray, summed: bool = True) -> np.ndarray | None:
        """Run this edge's rule on any gradient of the target. Unless `summed`, a broadcast is not undone."""
        node, shape = self.target.node, self.source.shape
        if not self.carries_grad or not isinstance(node.op, Primitive):
            return None
        only_this = [edge if slot == self.slot else None for slot, edge in enumerate(node.edges)]
        values = values_seen(self.target, node.op.reads(only_this))
        if values is None:
            return None
        ops, seed = node.backend.kernels, node.backend.from_host(np.array(grad, node.dtype))
        with np.errstate(all="ignore"):
            part = run_rule(node.op, self.slot, values, ops, seed, shape)
            if part is not None and summed and part.shape != shape:
                part = ops.sum_to(part, shape)
            part = to_host(node.backend, part)
            return None if part is None else part.astype(self.source.dtype, copy=False)

    def __repr__(self) -> str:
        return f"<{self.id} {self.source.label} -> {self.target.label}>"


def run_rule(op: Primitive, slot: int, values: tuple[Any, ...], ops: Any, grad: Any, shape: tuple[int, ...]) -> Any:
    if op.joint:
        return op.joint(values, ops, grad, None)[slot]
    rule = op.rules[slot]
    return rule and rule(values, ops, grad, shape)


def values_seen(vertex: Vertex, needed: Iterable[int]) -> tuple[Any, ...] | None:
    """An op's (*arguments, out) for its rules, even after backward has freed them. None if a needed one is gone."""
    node, values = vertex.node, list(vertex.node.shown)
    for slot in needed:
        if node.memories[slot] is not None:
            values[slot] = node.value(slot)
            if values[slot] is None:
                holder = vertex if slot == OUT else next(edge for edge in vertex.inputs if edge.slot == slot)
                if holder.value is None:
                    return None
                values[slot] = node.backend.from_host(holder.value.astype(node.shown[slot].dtype, copy=False))
    return tuple(values)


@dataclass(eq=False)
class Graph:
    """The vertices in the order of the forward pass. Backward takes the ops in the reverse order."""

    vertices: list[Vertex]
    outputs: list[Vertex]
    has_gradients: bool = False
    summed: bool = False  # the gradients are those of the sum of the outputs' elements
    error: Exception | None = None  # why a backward pass on the side failed
    last: Node | None = None  # the end of the recording: see `recorder.history`
    modules: dict[int, str] = field(default_factory=dict)  # their names, by id

    @property
    def edges(self) -> list[Edge]:
        return [edge for vertex in self.vertices for edge in vertex.inputs]

    @property
    def recorded(self) -> bool:
        return all(vertex.trace for vertex in self.vertices if vertex.kind == "op")

    @cached_property
    def by_node(self) -> dict[Node, Vertex]:
        return {vertex.node: vertex for vertex in self.vertices}

    def vertex_of(self, tensor: Tensor) -> Vertex | None:
        node = origin(tensor)
        if node in self.by_node:
            return self.by_node[node]
        return next((vertex for vertex in self.vertices if vertex.tensor is tensor), None)


def build(outputs: Sequence[Tensor | Node]) -> Graph:
    """The graph that leads to the outputs, with the gradients of the last backward pass through them."""
    vertices: dict[Node, Vertex] = {}
    constants: dict[Any, Node] = {}
    ends = [each if isinstance(each, Node) else _node_for(each) for each in outputs]
    sources: dict[Node, Sequence[Node | None]] = {}
    stack = list(ends)
    while stack:
        node = stack.pop()
        if node not in sources:
            _refuse_huge(node.shape)
            sources[node] = found = _sources(node, constants)
            stack += filter(None, found)

    # A leaf or a constant takes its place just before its first use.
    def vertex(node: Node) -> Vertex:
        if node not in vertices:
            made = vertices[node] = Vertex(node)
            made.id, made.sweep = f"n{len(vertices) - 1}", sweep
        return vertices[node]

    sweep = max(getattr(node, "sweep", 0) for node in ends)
    for node in sorted((node for node in sources if node.op), key=lambda node: node.time):
        inputs = [(slot, vertex(source)) for slot, source in enumerate(sources[node]) if source]
        target = vertex(node)
        for slot, source in inputs:
            target.inputs.append(edge := Edge(source, target, slot))
            source.uses.append(edge)
    results = list(dict.fromkeys(map(vertex, ends)))
    for node, output in zip(ends, outputs):
        if not isinstance(output, Node):
            vertices[node].tensor = output
    for node, each in vertices.items():
        if isinstance(node, Leaf):
            each.tensor = node.tensor()
            each.shape = each.uses[0].target.node.shown[each.uses[0].slot].shape if each.uses else each.shape
    last = max((node for node in ends if trace_of(node)), key=lambda node: node.time, default=None)
    return Graph(list(vertices.values()), results, has_gradients=bool(sweep), last=last)


def _refuse_huge(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MOST_ELEMENTS:
        raise ValueError(
            f"this graph has a tensor of shape {shape}, and the limit for looking at one is {MOST_ELEMENTS:,} "
            "elements. Run the computation on smaller inputs."
        )


def _node_for(tensor: Tensor) -> Node:
    _refuse_huge(tensor._data.shape)
    return node_of(tensor) or origin(tensor) or _constant(tensor._data.copy(), tensor._memory)


def _constant(value: Any, memory: Memory) -> Node:
    return link(None, (), (value,), (memory,), memory.backend)


def _sources(node: Node, constants: dict[Any, Node]) -> Sequence[Node | None]:
    """For each argument that was a tensor, a node. A constant has none, so it is known by its memory and value."""
    if trace := trace_of(node):
        return trace.sources
    found = list(node.edges)
    for slot, (edge, memory) in enumerate(zip(node.edges, node.memories)):
        if edge is None and memory is not None:
            shown, value = node.shown[slot], node.value(slot)
            small = to_host(node.backend, value) if shown.size <= SMALL else None
            view = id(value) if memory.shared else None
            key = memory, shown.shape, view if small is None else small.tobytes()
            found[slot] = constants.get(key) or constants.setdefault(key, _constant(shown, memory))
    return found
