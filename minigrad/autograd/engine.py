"""The backward pass.

Nodes are visited newest first. Every use of a value is newer than the value, so by the time a
node comes up, its gradient is complete. Each rule then passes a part of it on along one edge.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from heapq import heappop, heappush
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.backend import CPU, Array, Backend
from ..core.dispatch import is_tensor, tensor_ops, wrap
from ..core.memory import SMALL, clock, memory_on, tick
from ..core.modes import Observer, thread
from ..core.node import Node, check_unchanged, freed_error, walk
from ..core.primitive import OUT

if TYPE_CHECKING:
    from .._tensor import Tensor

Gradient = Any  # a raw array, or a Tensor in a pass that is itself differentiated


class Sweep:
    """One backward pass.

    targets:      the only nodes whose gradients are wanted; None means every leaf.
    create_graph: hand the rules Tensors, so that the gradients get a graph of their own.
    watcher:      makes it a dry run, which reports to this alone, calls no hook and changes nothing.
    """

    def __init__(
        self,
        targets: Collection[Node] | None = None,
        retain_graph: bool = False,
        create_graph: bool = False,
        watcher: Observer | None = None,
    ) -> None:
        self.targets, self.create_graph, self.dry = targets, create_graph, watcher is not None
        self.retain_graph = retain_graph or self.dry
        self.on_tensors = create_graph or bool(thread.mode.levels)
        self.observers = (watcher,) if watcher else thread.mode.observers
        self.pending: dict[Node, Gradient] = {}  # sums that are still being collected
        self.buffers: dict[Node, Array] = {}  # those of them that may be added to in place
        self.found: dict[Node, Gradient] = {}
        self.lent: dict[int, Array] = {}  # arrays that someone outside this pass holds

    def run(self, seeds: list[tuple[Node, Tensor]]) -> dict[Node, Gradient]:
        """Return the gradients of the leaves, the targets and the nodes that retain theirs."""
        mode = thread.mode
        grad_before = mode.grad
        if mode.tracer is not None:
            mode.tracer.begin_backward(self)
        try:
            mode.grad = self.create_graph
            with np.errstate(all="ignore"):
                for node, seed in seeds:
                    grad = self.conform(self.take(seed), node, seed._memory.backend)
                    self.pending[node] = self.pending[node] + grad if node in self.pending else grad
                self._propagate()
        finally:
            mode.grad = grad_before
        return self.found

    def _propagate(self) -> None:
        pending, on_tensors, observers = self.pending, self.on_tensors, self.observers
        targets, needed = self.targets, self._leading_to_targets()
        began, frees = tick(), not self.retain_graph
        on_arrays = not (self.dry or on_tensors or observers)
        plain = on_arrays and targets is None
        if thread.mode.tracer is not None:
            observers = (thread.mode.tracer,)  # only to name the gradients
        waiting = {-node.time: node for node in pending if node.op is not None}
        heap = sorted(waiting)

        while heap:
            node = waiting.pop(heappop(heap))
            grad = pending.pop(node)
            edges = node.edges
            if plain and node.notes is None:
                node.grad = grad if grad.size <= SMALL else None
                node.sweep = began
            else:
                grad = self._arrive(node, grad, began)
                if needed is not None:
                    edges = [edge if edge in needed else None for edge in edges]
                    if not any(edges):
                        continue

            op = node.op
            values = node.saved
            if values is None or node.time < clock.last_write or on_tensors:
                values = self._unpack(node, edges)
            backend = node.backend
            ops = tensor_ops if on_tensors else backend.kernels
            parts = None
            if op.joint is not None:
                parts = op.joint(values, ops, grad, None) if op.kind else op.backward(self, node, edges, grad)

            slot = -1
            for edge in edges:
                slot += 1  # noqa: SIM113 (enumerate costs a tenth of a scalar op)
                if edge is None:
                    continue
                if parts is not None:
                    part = parts[slot]
                    if part is None:
                        continue
                elif op.add_into is not None and edge in pending and on_arrays:
                    op.add_into(backend, self._buffer(edge), grad, *values[1:OUT])
                    continue
                else:
                    run = op.rules[slot].run
                    part = run(values, ops, grad, edge.shape)
                if part.shape != edge.shape or part.dtype is not edge.dtype or edge.backend is not backend:
                    part = self.conform(part, edge, backend)
                if edge in pending:
                    pending[edge] = pending[edge] + part
                else:
                    pending[edge] = part
                    if edge.op is not None:
                        waiting[turn := -edge.time] = edge
                        heappush(heap, turn)
                if observers:
                    for observer in observers:
                        observer.gradient(node, grad, slot, part)
            if frees:
                node.saved = None

        for leaf, grad in pending.items():
            if plain and leaf.notes is None:
                leaf.grad = grad if grad.size <= SMALL else None
                leaf.sweep = began
            else:
                pending[leaf] = self._arrive(leaf, grad, began)
        self.found |= pending

    def _leading_to_targets(self) -> set[Node] | None:
        if self.targets is None:
            return None
        needed = set(self.targets)
        for node in walk(self.pending, since=min(target.time for target in needed)):
            if not needed.isdisjoint(node.edges):
                needed.add(node)
        return needed

    def _arrive(self, node: Node, grad: Gradient, began: int) -> Gradient:
        """Run a node's hooks on its finished gradient, and keep that for whoever wants it."""
        hooks = None if self.dry else node.noted("hooks")
        for hook in list(hooks.values()) if hooks else ():
            if thread.mode.tracer is not None:
                raise thread.mode.tracer.hook_error(hook)
            given = self.give(grad, node.backend)
            changed = hook(given)
            changed = given if changed is None else changed
            if not is_tensor(changed) or changed._data.shape != node.shape or changed._data.dtype != node.dtype:
                raise RuntimeError(
                    f"a hook must return None or a {node.dtype} tensor of shape {node.shape}, not {changed!r}"
                )
            grad = self.take(changed)
        if node.noted("retained") if self.targets is None else node in self.targets:
            self.found[node] = grad
        self._remember(node, grad, began)
        return grad

    def _remember(self, node: Node, grad: Gradient, began: int) -> None:
        """Leave the gradient on the node, for pictures."""
        if not self.dry:
            array = grad._data if is_tensor(grad) else grad
            if self.observers or (self.on_tensors and array.size <= SMALL):
                node.grad = array.copy()
            else:
                node.grad = array if array.size <= SMALL else None
            node.sweep = began

    def _unpack(self, node: Node, edges: Sequence[Node | None]) -> tuple[Any, ...]:
        """A node's saved values, checked, and as Tensors if the pass runs on those."""
        op, memories, saved = node.op, node.memories, node.saved
        if saved is None and node.notes and "recompute" in node.notes:  # see utils/checkpoint.py
            saved = node.notes["recompute"]()
            if not self.retain_graph:
                del node.notes["recompute"]
        values = list(saved or node.shown)
        for slot in set(op.reads(edges)):
            memory = memories[slot]
            if saved is None and (memory is not None or slot in op.promotes):
                raise freed_error(op.name)
            if memory is None:
                continue
            value = values[slot]
            check_unchanged(memory, node.time, op.name, "result" if slot == OUT else "input", value.shape)
            if isinstance(value, np.generic):
                value, memory = (value, None) if memory.scalar is None else (memory.scalar[()], None)
            if self.on_tensors:
                if memory is None or memory.backend is not node.backend:
                    memory = memory_on(node.backend)
                value = wrap(value, memory, node if slot == OUT else node.edges[slot])
                value._tangents = tangents[slot] if (tangents := node.noted("tangents")) else None
            values[slot] = value
        return tuple(values)

    def conform(self, part: Gradient, edge: Node, backend: Backend) -> Gradient:
        """Give a gradient the shape, dtype and device of its input. Summing undoes broadcasting."""
        ops = tensor_ops if self.on_tensors else backend.kernels
        array = part._data if is_tensor(part) else part
        if array.shape != edge.shape:
            part = ops.sum_to(part, edge.shape)
        if array.dtype != edge.dtype:
            part = ops.cast(part, edge.dtype)
        if backend is not edge.backend:
            part = part.to(edge.backend.device_name) if self.on_tensors else ops.move(part, edge.backend)
        return part

    def _buffer(self, node: Node) -> Array:
        """The sum so far, in memory that this pass owns: x[i] in a loop then costs no full-size array each."""
        if self.buffers.get(node) is not self.pending[node]:
            self.buffers[node] = self.pending[node] = node.backend.array(self.pending[node], order="C")
        return self.pending[node]

    def take(self, tensor: Tensor) -> Gradient:
        """Bring a user's tensor into the pass."""
        if self.on_tensors:
            return tensor
        data = tensor._data
        if isinstance(data, np.generic):
            return data
        if data.size <= SMALL:
            return data.copy()  # pictures will show it
        self.lent[id(data)] = data
        return data

    def give(self, grad: Gradient, backend: Backend) -> Tensor:
        """A gradient as a tensor that shares memory with nothing."""
        return grad.clone() if self.on_tensors else wrap(grad.copy(), memory_on(backend))

    def result(self, node: Node) -> Tensor:
        """A found gradient as a tensor. A large array that nothing else holds is handed over uncopied."""
        grad, backend = self.found[node], node.backend
        if self.on_tensors:
            return grad.clone()
        if not isinstance(grad, np.generic):  # which cannot be changed
            if grad.size <= SMALL or id(grad) in self.lent or not (grad.flags.owndata and grad.flags.c_contiguous):
                grad = grad.copy()
            else:
                self.lent[id(grad)] = grad
        return wrap(grad, None if backend is CPU else memory_on(backend))
