"""Values that an op saved for backward, and that have been overwritten or freed since."""

from __future__ import annotations

from collections.abc import Iterator

from ..._tensor import Tensor
from ...autograd.function import Call
from ...core.memory import Line, Memory, tick, user_line
from ...core.modes import Observer
from ...core.primitive import OUT
from ..graph import Graph, Vertex
from ..report import Finding, called, capital, op_of
from .missing import upstream


class Writes(Observer):
    """Each write during a call. A Memory knows only its last, and forgets that too when the call is undone."""

    def __init__(self) -> None:
        self.to: dict[Memory, list[tuple[int, Line | None, bool]]] = {}

    def wrote(self, tensor: Tensor) -> None:
        memory = tensor._memory
        self.to.setdefault(memory.behind or memory, []).append((tick(), user_line(), memory.behind is not None))

    def first(self, memory: Memory, since: int) -> tuple[Line | None, bool] | None:
        """The line of a write after `since`, and whether it went through `.data`, unseen by the version check."""
        known = [*self.to.get(memory, ()), (memory.written, memory.line, False), (memory.touched, None, True)]
        return next(((line, unseen) for time, line, unseen in known if time > since), None)


def _saved(vertex: Vertex) -> list[tuple[Vertex, Memory, int]]:
    """What an op's backward reads: each tensor, its memory, and when it was saved."""
    node, sources = vertex.node, {edge.slot: edge.source for edge in vertex.inputs} | {OUT: vertex}
    if isinstance(node.op, Call):
        owners = {node.memories[slot]: source for slot, source in sources.items()}
        memories = [kept._memory for kept, _ in node.op.saved or () if kept is not None]
        return [(owners.get(memory, vertex), memory, node.op.time) for memory in memories]
    slots = node.op.reads(node.edges)
    return [(sources[slot], memory, node.time) for slot in slots if (memory := node.memories[slot])]


def _ahead_of_backward(graph: Graph) -> set[Vertex]:
    """What backward has yet to get through: all if it has not run, and the rest if it stopped with an error."""
    live = upstream(graph.outputs, by_gradient=True)
    if any(output.node.saved is not None for output in graph.outputs):
        return live
    sweep = max(output.node.sweep for output in graph.outputs)
    visited = [vertex for vertex in live if getattr(vertex.node, "sweep", 0) >= sweep]
    if any(vertex.kind == "leaf" for vertex in visited):
        return set()  # it finished, so the optimizer's step has harmed nothing
    stopped = min(vertex.node.time for vertex in visited)
    return {vertex for vertex in live if vertex.node.time <= stopped}


def in_saved(graph: Graph, writes: Writes) -> Iterator[Finding]:
    ahead, reported = _ahead_of_backward(graph), set()
    for vertex in reversed(graph.vertices):
        if vertex.kind != "op" or vertex not in ahead or vertex.node.noted("recompute"):
            continue
        for source, memory, since in _saved(vertex):
            if vertex.node.saved is None:
                yield _freed(graph, vertex)
                return
            if (write := writes.first(memory, since)) and write not in reported:
                reported.add(write)
                yield _overwritten(graph, vertex, source, *write)


def _overwritten(graph: Graph, vertex: Vertex, source: Vertex, line: Line | None, unseen: bool) -> Finding:
    name = (source.name or "y").rstrip("₀₁₂₃₄₅₆₇₈₉")
    saved = "its own result" if source is vertex else "its input"
    cause = (
        f"{op_of(vertex, graph)} saved {saved}{f', `{name}`,' if source.name else ''} to work out its slope from. "
        "It was then changed in place, so the numbers that backward needs are gone"
    )
    if unseen:
        cause += ". The write went through `.data`, so `backward()` will not notice, and will give wrong gradients."
    else:
        cause += ", and `backward()` will raise an error."
    fix = (
        f"Make a new tensor there: `{name} = {name} + 1` in place of `{name} += 1`, and no `inplace=True`. To assign "
        "to elements, write to a `clone()`, or collect the pieces in a list and `stack` them."
    )
    if source.kind == "leaf" or source.is_view and source.inputs[0].source.kind == "leaf":
        fix = "Call `backward()` before the update, or compute the loss again after it."
    title = f"{capital(f'`{name}`' if source.name else called(source))} was overwritten after `{vertex.op}` saved it"
    marks = {vertex: "needs the old value", source: "overwritten since"}
    return Finding("overwritten", title, cause, fix, graph, marks, [("saved", vertex.line), ("overwritten", line)])


def _freed(graph: Graph, vertex: Vertex) -> Finding:
    return Finding(
        "freed",
        "Part of this graph was used up by an earlier backward pass",
        f"That pass freed what {op_of(vertex, graph)} had saved, so `backward()` will fail when it gets there.",
        "If a tensor is carried from one step to the next, such as a hidden state or a running total, `detach()` it. "
        "If it is computed once before the loop, compute it inside. For two losses of one forward pass, add them up.",
        graph,
        {vertex: "freed"},
        [("computed", vertex.line)],
    )
