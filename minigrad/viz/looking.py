"""From what the user hands a viewer to a Graph, changing nothing on the way."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from .._tensor import Tensor
from ..autograd.engine import Sweep
from ..core.dispatch import is_tensor, wrap
from ..core.memory import memory_on
from ..core.modes import Observer, switched, thread
from ..core.node import Leaf, Node, check_unchanged
from ..core.primitive import OUT
from ..ops.random import Generator, default_generator
from ..optim import Optimizer
from ..optim.lr_scheduler import LRScheduler
from .graph import Graph, Vertex, build, to_host, values_seen
from .names import Named, caller_variables, is_module, name_vertices, reachable, tensors_among
from .recorder import record


class DataGone(RuntimeError):
    """A value that a viewer needs is no longer in the graph."""

    def __init__(self, what: str, viewer: str = "explore") -> None:
        super().__init__(
            f"{what}. A graph keeps only small values, unless it is recorded. Either pass the function or module "
            f"and its inputs:\n    minigrad.{viewer}(model, x)\nor compute inside a record block:\n"
            f"    with minigrad.record():\n        y = model(x)\n    minigrad.{viewer}(y)"
        )
        self.what = what


def look(*subject: Any, names: Mapping[str, Tensor] | None = None) -> Graph:
    """The graph of some tensors, or of a call `(fn_or_module, *inputs)`, which gets a backward pass on the side."""
    chosen = _checked(names)
    variables = caller_variables()
    if not subject or not callable(subject[0]):
        graph = build(_tensors(subject, "expected tensors, or a function or module and its inputs"))
        name_vertices(graph, variables, chosen)
        return graph

    function, *inputs = subject
    within_reach = reachable([("", function), *(("", each) for each in inputs)], into_functions=True)
    with _undisturbed(within_reach):
        with record() as recording, switched(grad=True, inference=False):
            returned = function(*inputs)
        graph = build(_tensors(returned, "the function must return a tensor, or several", skip_others=True))
        graph.last = recording.last
        own = [("", function)] if is_module(function) else [each for each in within_reach if each[0].isidentifier()]
        keyed = list(returned.items()) if isinstance(returned, dict) else []
        name_vertices(graph, [*own, *variables, *((str(key), each) for key, each in keyed)], chosen)
        for vertex in graph.outputs:
            vertex.label = vertex.name = vertex.name or ("output" if len(graph.outputs) == 1 else vertex.label)
        # If the call has run backward itself, a later optimizer step has spoilt nothing.
        side_backward(graph, check_versions=any(output.node.saved is not None for output in graph.outputs))
    return graph


def _checked(names: Any) -> Mapping[str, Tensor]:
    names = {} if names is None else names
    if not isinstance(names, Mapping) or not all(isinstance(key, str) and is_tensor(names[key]) for key in names):
        raise TypeError('names must map each label to a tensor, as in names={"weights": w}')
    return names


def _tensors(value: Any, complaint: str, skip_others: bool = False) -> list[Tensor]:
    """The tensors in nested lists, tuples and dicts."""
    items, stack, opened = [], [value], {}
    while stack:
        item = stack.pop()
        if not isinstance(item, (Mapping, list, tuple)):
            items.append(item)
        elif id(item) not in opened:  # a list may hold itself
            opened[id(item)] = item
            stack += reversed(list(item.values() if isinstance(item, Mapping) else item))
    found = [item for item in items if is_tensor(item)]
    if not found or (len(found) < len(items) and not skip_others):
        other = next((type(item).__name__ for item in items if not is_tensor(item)), "nothing")
        raise TypeError(f"{complaint}, but got {other}")
    return found


class _SidePass(Sweep, Observer):
    """The real engine on the values as each op saw them, leaving its results on the Graph."""

    def __init__(self, graph: Graph, check_versions: bool) -> None:
        super().__init__(watcher=self)
        self.vertices, self.check_versions = graph.by_node, check_versions

    def _remember(self, node: Node, grad: Any, began: int) -> None:
        self.vertices[node].grad = to_host(node.backend, grad)

    def gradient(self, node: Node, grad: Any, slot: int, part: Any) -> None:
        if not node.op.kind:  # a Function's backward is called only here. Other parts are worked out on demand.
            next(edge for edge in self.vertices[node].inputs if edge.slot == slot).part = to_host(node.backend, part)

    def _unpack(self, node: Node, edges: Sequence[Node | None]) -> tuple[Any, ...]:
        needed = node.op.reads(edges)
        for slot in needed if self.check_versions else ():
            if memory := node.memories[slot]:
                role = "result" if slot == OUT else "input"
                check_unchanged(memory, node.time, node.op.name, role, node.shown[slot].shape)
        values = values_seen(self.vertices[node], needed)
        if values is None:
            raise DataGone(f"what {node.op.name} saved for backward has been freed or overwritten")
        return values


def side_backward(graph: Graph, check_versions: bool = False, seed: Callable[[Vertex], Any] = lambda output: 1) -> None:
    """Fill the graph with the gradients of the sum of its outputs. No `.grad` changes, and no hook is called.

    A failure is left in `graph.error`. With `check_versions` an overwritten value is one, as in `backward()`.
    `seed` gives the gradient that each output starts with.
    """
    seeds = []
    for output in graph.outputs:
        if output.requires_grad:
            xp = output.node.backend
            start = xp.from_host(np.full(output.shape, seed(output), output.dtype))
            seeds.append((output.node, wrap(start[()], memory_on(xp))))
    for vertex in graph.vertices:
        vertex.grad, vertex.sweep = None, 0
        for edge in vertex.inputs:
            vars(edge).pop("part", None)
    graph.has_gradients, graph.error = bool(seeds), None
    graph.summed = len(seeds) > 1 or any(start._data.size != 1 for _, start in seeds)
    try:
        with _undisturbed([]), switched(observers=(), levels=()):
            _SidePass(graph, check_versions).run(seeds)
    except RuntimeError as error:
        graph.error = error


@contextmanager
def _undisturbed(objects: list[Named]) -> Iterator[None]:
    """Afterwards, put back the random state, and the tensors, modules and optimizers among `objects`."""
    with ExitStack() as undo:
        values: list[Any] = [default_generator, *(value for _, value in objects)]
        for value in values:
            if type(value) is Generator:
                undo.callback(value.set_state, value.get_state())
            elif is_module(value):
                for module in value.modules():
                    undo.callback(_refill, vars(module), dict(vars(module)))
            elif issubclass(type(value), (Optimizer, LRScheduler)):
                undo.callback(value.load_state_dict, copy.deepcopy(value.state_dict()))
        for tensor in {id(tensor): tensor for _, tensor in tensors_among(objects)}.values():
            undo.callback(_snapshot(tensor))
        with switched(observers=(*thread.mode.observers, _LeafGuard(undo))):
            yield


class _LeafGuard(Observer):
    """Protects the `.grad` of any leaf that a `backward()` inside the call is about to reach."""

    def __init__(self, undo: ExitStack) -> None:
        self.undo = undo
        self.seen: set[Node] = set()

    def gradient(self, node: Node, grad: Any, slot: int, part: Any) -> None:
        leaf = node.edges[slot]
        if isinstance(leaf, Leaf) and leaf not in self.seen and (tensor := leaf.tensor()) is not None:
            self.seen.add(leaf)
            self.undo.callback(_snapshot(tensor))


def _refill(table: dict[str, Any], contents: dict[str, Any]) -> None:
    table.clear()
    table.update(contents)


def _snapshot(tensor: Tensor) -> Callable[[], None]:
    """A function that makes the tensor as it is now: its elements, history, version and `.grad`."""
    data, memory, node, fields = tensor._data, tensor._memory, tensor._node, dict(vars(tensor))
    elements, history = data.copy(), memory.behind or memory
    counters = {name: getattr(memory, name) for name in ("version", "written", "line", "rewrites")}
    touched = history.touched
    restore_grad = None if tensor._grad is None else _snapshot(tensor._grad)

    def restore() -> None:
        if history.touched != touched or tensor._memory is not memory or tensor._node is not node:
            array = data if not isinstance(data, np.generic) or memory.scalar is None else memory.scalar
            if not isinstance(array, np.generic):
                array[...] = elements
            tensor._data, tensor._memory, tensor._node = array, memory, node
            vars(memory).update(counters)
            _refill(vars(tensor), fields)
        tensor._grad = fields.get("_grad")
        if restore_grad:
            restore_grad()

    return restore
