"""What the user calls each tensor, found by looking through their variables."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from types import FrameType, FunctionType, MethodType, ModuleType
from typing import Any

from .._tensor import Tensor
from ..core.memory import PACKAGE, Memory
from ..core.primitive import OUT
from ..nn import Module
from .graph import Graph, Vertex, same, to_host
from .recorder import origin

Named = tuple[str, Any]

_MAX_DEPTH, _MAX_ITEMS, _MAX_OBJECTS = 5, 1_000, 20_000  # a notebook may hold a whole data set in lists
_JUPYTER_HISTORY = ("In", "Out", "exit", "quit", "get_ipython")
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


def is_module(value: Any) -> bool:
    return issubclass(type(value), Module)


def caller_variables() -> list[Named]:
    """The variables of the code that called into minigrad."""
    frame: FrameType = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(PACKAGE):
        frame = frame.f_back
    variables = [*frame.f_locals.items(), *frame.f_globals.items()]
    return [(name, value) for name, value in variables if name[0] not in "_.@" and name not in _JUPYTER_HISTORY]


def reachable(variables: Iterable[Named], into_functions: bool = False) -> list[Named]:
    """Each object within a few steps of the variables, once, under its shortest path: `layers[0].w`."""
    found: dict[int, Named] = {}
    queue = deque((name, value, 0) for name, value in variables)
    allowance = _MAX_OBJECTS
    while queue:
        name, value, depth = queue.popleft()
        if id(value) not in found:
            found[id(value)] = name, value
            if depth < _MAX_DEPTH and allowance > 0:
                parts = list(itertools.islice(_parts(name, value, into_functions), _MAX_ITEMS))
                allowance -= len(parts)
                queue.extend((path, part, depth + 1) for path, part in parts)
    return list(found.values())


def _parts(name: str, value: Any, into_functions: bool) -> Iterator[Named]:
    kind = type(value)  # isinstance would run a proxy's own code
    if issubclass(kind, (list, tuple)):
        yield from ((f"{name}[{position}]", item) for position, item in enumerate(value))
    elif issubclass(kind, dict):
        yield from ((f"{name}[{key!r}]", item) for key, item in dict.items(value) if type(key) in (str, int))
    elif kind is MethodType and into_functions:
        yield from (("", value.__self__), ("", value.__func__))
    elif kind is FunctionType and into_functions:
        yield from _mentioned(value)
    elif kind.__dictoffset__ and not issubclass(kind, (type, ModuleType, FunctionType, Tensor)):
        with contextlib.suppress(AttributeError):  # some built-in types hide theirs
            fields = object.__getattribute__(value, "__dict__").items()
            yield from ((dotted(name, key), item) for key, item in fields if not str(key).startswith("_"))


def _mentioned(function: FunctionType) -> Iterator[Named]:
    """The variables from outside that a function, or a function or comprehension inside it, uses."""
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # not assigned yet
            yield name, cell.cell_contents
    codes = [function.__code__]
    for code in codes:
        codes += filter(inspect.iscode, code.co_consts)
        yield from ((name, function.__globals__[name]) for name in code.co_names if name in function.__globals__)
    yield from (("", default) for default in function.__defaults__ or ())


def dotted(*parts: str) -> str:
    return ".".join(part for part in parts if part)


def tensors_among(objects: list[Named]) -> list[Named]:
    """The tensors, with the best names first. A parameter's own beats the `p` that a loop left behind."""
    owned = [
        (dotted(name, path), tensor)
        for name, module in objects
        if is_module(module)
        for path, tensor in (*module.named_parameters(), *module.named_buffers())
    ]
    return owned + [(name, value) for name, value in objects if issubclass(type(value), Tensor)]


def name_vertices(graph: Graph, variables: list[Named], chosen: Mapping[str, Tensor]) -> None:
    """Give each vertex its name and label. The `chosen` names come first."""
    modules = [("", vertex.scope.root.module) for vertex in graph.vertices if vertex.scope]
    objects = reachable([*variables, *modules])
    for name, value in objects:
        if is_module(value):
            for path, module in value.named_modules():
                graph.modules.setdefault(id(module), dotted(name, path))

    constants: dict[Memory | None, list[Vertex]] = {}
    for vertex in graph.vertices:
        if vertex.kind == "constant":
            constants.setdefault(vertex.node.memories[OUT], []).append(vertex)
    tensors = [*chosen.items(), *tensors_among(objects)]
    for name, tensor in tensors:
        node = origin(tensor)
        on_its_memory = (each for each in constants.get(tensor._memory, ()) if _stands_for(each, tensor))
        for vertex in [graph.by_node[node]] if node in graph.by_node else on_its_memory:
            if vertex.name is None:
                vertex.name, vertex.tensor = name or None, tensor
    for name, tensor in tensors:
        for vertex in constants.get(tensor._memory, ()) if name and tensor._view is None else ():
            vertex.name = vertex.name or f"{name}[…]"

    local_names: dict[int, str] = {}
    for table in {id(vertex.trace.names): vertex.trace.names for vertex in graph.vertices if vertex.trace}.values():
        local_names |= table
    for vertex in graph.vertices:
        vertex.name = vertex.name or local_names.get(vertex.node.time)
    _name_earlier_versions(graph)
    for vertex, label in make_labels(graph.vertices).items():
        vertex.label = label


def _stands_for(constant: Vertex, tensor: Tensor) -> bool:
    """Whether a constant is this tensor, and not another view of the same memory."""
    shape, memory = tensor._data.shape, tensor._memory
    if constant.shape != shape:
        return False
    seen = constant.uses[0].saved_value() if constant.uses else None
    if not memory.shared or same(seen, to_host(memory.backend, tensor._data)):
        return True
    may_be_transposed = len(set(shape)) < len(shape)
    return not may_be_transposed and (tensor._view is None or seen is None)


def _name_earlier_versions(graph: Graph) -> None:
    """After `y += 1` the name y has moved on. What it was before is y₀, y₁..."""
    for vertex in reversed(graph.vertices):
        versions, at = [], vertex
        while vertex.name and at.in_place and at.inputs[0].slot == 0:
            at = at.inputs[0].source
            if at.name not in (None, vertex.name):
                break
            versions.append(at)
        for number, version in enumerate(reversed(versions)):
            version.name = f"{vertex.name}{subscript(number)}"


def subscript(number: int) -> str:
    return str(number).translate(_SUBSCRIPTS)


def make_labels(vertices: Iterable[Vertex]) -> dict[Vertex, str]:
    """Each vertex's name, or t1, t2... for those that have none."""
    vertices = list(vertices)
    taken = {vertex.name for vertex in vertices}
    spare = (label for number in itertools.count(1) if (label := f"t{number}") not in taken)
    return {vertex: vertex.name or next(spare) for vertex in vertices}
