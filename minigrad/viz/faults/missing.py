"""Tensors whose `.grad` backward will leave at None."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from typing import TYPE_CHECKING

from ..graph import Graph, Vertex, build
from ..names import name_vertices
from ..recorder import history, origin, trace_of
from ..report import Finding, capital, listed

if TYPE_CHECKING:
    from ..._tensor import Tensor

_AS_TENSOR = "Keep the value a tensor all the way to the loss, and take it out only to print or plot it."
# For each way out of the graph: how it is written, what it does, and the fix.
_CUTS = {
    "detach": ("`detach()`", "keeps the value and drops its history", "Remove the `detach()`."),
    "data": ("`.data`", "keeps the value and drops its history", "Use the tensor itself, and not its `.data`."),
    "item": ("`item()`", "gives a Python number, as `float()` and `math` functions do, with no history", _AS_TENSOR),
    "tolist": ("`tolist()`", "gives Python numbers, which have no history", _AS_TENSOR),
    "numpy": (
        "`numpy()`",
        "gives a NumPy array, which has no history",
        "Use minigrad's functions in place of NumPy's.",
    ),
    "tensor": (
        "re-wrapping in `tensor(...)`",
        "copies the numbers into a new tensor with no history",
        "Use the tensor as it is. Join several with `stack` or `cat`, and copy one with `clone()`.",
    ),
    "no_grad": ("`no_grad`", "records nothing for backward", "Move that line out of the `no_grad` block."),
}
_NO_SLOPE = (
    "gives whole numbers or booleans, which have no derivative",
    "Train on something smooth, such as the logits, `softmax` or `sigmoid`. Keep the hard decision for scoring.",
)
_RECORD = "To find the line, call `minigrad.diagnose(fn, *inputs)`, or compute inside `with minigrad.record():`."


def in_tensors(graph: Graph, watched: dict[str, Tensor], asked: Container[str]) -> Iterator[Finding]:
    """Unless they were `asked` about, tensors are taken to be frozen or intermediate on purpose."""
    live = upstream(graph.outputs, by_gradient=True)
    strays: dict[str, Tensor] = {}
    frozen: dict[str, Tensor] = {}
    for name, tensor in watched.items():
        vertex = graph.vertex_of(tensor)
        if not tensor.requires_grad:
            frozen |= {name: tensor} if name in asked else {}
        elif vertex not in live:
            strays[name] = tensor
        elif name in asked and vertex and not (tensor.is_leaf or tensor.retains_grad):
            yield _not_a_leaf(graph, name, vertex)
    if frozen:
        yield _not_required(graph, frozen)
    if strays:
        yield from _strays(graph, strays)
    elif not frozen and not any(vertex.kind == "op" for vertex in live):
        yield _no_history(graph)


def upstream(ends: Iterable[Vertex], by_gradient: bool = False) -> set[Vertex]:
    """All that the ends were computed from; or only what a gradient from them reaches."""
    found = {end for end in ends if end.requires_grad or not by_gradient}
    stack = list(found)
    while stack:
        for edge in stack.pop().inputs:
            if edge.source not in found and (edge.carries_grad or not by_gradient):
                found.add(edge.source)
                stack.append(edge.source)
    return found


def no_gradient(names: Iterable[str], kind: str = "no gradient") -> str:
    quoted = [f"`{name}`" for name in names]
    return f"{listed(quoted)} {'gets' if len(quoted) == 1 else 'get'} {kind}"


def _not_a_leaf(graph: Graph, name: str, vertex: Vertex) -> Finding:
    return Finding(
        "no gradient",
        f"`{name}.grad` stays None: `{name}` is not a leaf",
        f"`{name}` is the result of `{vertex.op}`. Backward passes through it, but fills `.grad` only for leaves: the "
        "tensors that you made yourself with `requires_grad=True`.",
        f"To see its gradient, call `{name}.retain_grad()` before `backward()`. To train it, ask for gradients "
        "last, after any scaling or `.to()`: `(randn(3) * 0.1).requires_grad_()`.",
        graph,
        {vertex: "not a leaf"},
        [("made", vertex.line)],
    )


def _not_required(graph: Graph, tensors: dict[str, Tensor]) -> Finding:
    name, tensor = next(iter(tensors.items()))
    marks = {vertex: "does not require grad" for each in tensors.values() if (vertex := graph.vertex_of(each))}
    cause = "Backward works out gradients only for the tensors that ask for them."
    fix = f"Call `{name}.requires_grad_()` before computing the loss, or create it with `requires_grad=True`."
    if not tensor.is_floating_point():
        cause += f" `{name}` cannot ask, since it is {tensor.dtype}: whole numbers have no derivative."
        fix = f"Make it floating point first: `{name} = {name}.float().requires_grad_()`."
    elif (node := origin(tensor)) and (trace := trace_of(node)) and not trace.grad_mode:
        cause += f" `{name}` was computed under `no_grad`, so it is a new tensor that does not ask."
        fix = f"If that line is an update, write it in place: `{name} -= lr * {name}.grad`. "
        fix += f"Otherwise call `{name}.requires_grad_()` on it."
    places = [("made", each.line) if each.inputs else ("used", each.uses[0].target.line) for each in marks if each.uses]
    title = f"{no_gradient(tensors)}: `requires_grad` is False"
    return Finding("no gradient", title, cause, fix, graph, marks, places[:1])


def _is_cut(vertex: Vertex) -> bool:
    return not vertex.requires_grad and any(edge.source.requires_grad for edge in vertex.inputs)


def _with_dead_ends(graph: Graph, tensors: dict[str, Tensor]) -> tuple[Graph, set[Vertex]]:
    """A graph that also has what does not lead to the loss, and the part of it that does."""
    ends = [output.node for output in graph.outputs]
    wide = build([*ends, *tensors.values(), *history(graph.last)])
    name_vertices(wide, [], tensors)
    for vertex in graph.vertices:
        if twin := wide.by_node.get(vertex.node):
            twin.name, twin.label = vertex.name or twin.name, vertex.name or twin.label
    return wide, upstream(wide.by_node[end] for end in ends)


def _strays(graph: Graph, tensors: dict[str, Tensor]) -> Iterator[Finding]:
    wide, used = _with_dead_ends(graph, tensors)

    def blame(cut: Vertex) -> tuple[bool, bool, int]:
        """Most to blame is a cut whose result the loss uses, then one whose result may have gone there unseen."""
        return cut in used, cut.dtype.kind == "f", cut.node.time

    cut_after: dict[Vertex, Vertex | None] = {}
    for vertex in reversed(wide.vertices):
        later = [use.target if _is_cut(use.target) else cut_after[use.target] for use in vertex.uses]
        cut_after[vertex] = max((cut for cut in later if cut and (cut in used or cut.cut)), key=blame, default=None)
    groups: dict[Vertex | None, dict[str, Vertex]] = {}
    for name, tensor in tensors.items():
        if start := wide.vertex_of(tensor):
            groups.setdefault(cut_after[start], {})[name] = start
    for cut, starts in groups.items():
        shown = [*graph.outputs, *starts.values(), *([cut] if cut else [])]
        part = build([vertex.node for vertex in shown])
        part.modules = graph.modules
        for vertex in part.vertices:
            twin = wide.by_node.get(vertex.node, vertex)
            vertex.name, vertex.label = twin.name, twin.label
        marks = {part.by_node[start.node]: "gets no gradient" for start in starts.values()}
        if cut:
            yield _cut(part, no_gradient(starts), cut, cut in used, marks)
        else:
            yield _unused(part, starts, graph.recorded and graph.last is not None, marks)


def _cut(graph: Graph, subject: str, cut: Vertex, reaches_loss: bool, marks: dict[Vertex, str]) -> Finding:
    # In x.detach().numpy(), to remove the detach() would be no fix.
    way_out = next((use.target for use in cut.uses if use.target.cut in _CUTS and not reaches_loss), cut)
    how, effect, fix = _CUTS.get(way_out.cut or "", (f"`{cut.op}`", *_NO_SLOPE))
    source = next((edge.source.name for edge in cut.inputs if edge.source.requires_grad), None)
    cause = f"{capital(how)} {effect}, so backward cannot get past it{f' to `{source}`' if source else ''}."
    if not reaches_loss:
        cause += " No other way leads to the loss."
    if way_out.cut in ("detach", "no_grad"):
        fix += " If that part is meant to stay fixed, say so with `requires_grad_(False)`."
    marks = marks | {graph.by_node[cut.node]: "the gradient stops here"}
    return Finding("no gradient", f"{subject}: cut off by {how}", cause, fix, graph, marks, [("cut", way_out.line)])


def _unused(graph: Graph, starts: dict[str, Vertex], recorded: bool, marks: dict[Vertex, str]) -> Finding:
    name, start = next(iter(starts.items()))
    title, cause = f"{no_gradient(starts)}: unused", f"The loss was not computed from `{name}`."
    fix = (
        "Look for a layer that is never called, a result that is not assigned, or a name that now means another tensor."
    )
    places = [("last used", use.target.line) for use in start.uses[-1:]]
    if not recorded:
        title = f"{no_gradient(starts)}: unused, or cut off"
        cause = (
            f"No path leads from `{name}` to the loss. Either the loss does not use it, or it left the graph on the "
            "way: by `detach()`, `item()`, `numpy()`, `no_grad`, or re-wrapping in `tensor(...)`."
        )
        fix = _RECORD
    elif start.uses:
        cause += f" It goes into `{start.uses[-1].target.op}`, but that result never reaches the loss."
    return Finding("no gradient", title, cause, fix, graph, marks, places)


def _no_history(graph: Graph) -> Finding:
    subject = "Nothing gets a gradient"
    wide, used = _with_dead_ends(graph, {})
    if cuts := [vertex for vertex in wide.vertices if _is_cut(vertex) and (vertex in used or vertex.cut)]:
        cut = max(cuts, key=lambda cut: (cut in used, cut.node.time))
        return _cut(wide, subject, cut, cut in used, {})
    cause = "The loss was not computed from any tensor that requires grad"
    fix = "Create the tensors to train with `requires_grad=True`, before computing the loss."
    if not (graph.recorded and graph.last):
        cause += ", or its history was cut: by `detach()`, `item()`, `no_grad`, or re-wrapping in `tensor(...)`"
        fix += f" {_RECORD}"
    marks = dict.fromkeys(graph.outputs, "has no history")
    return Finding("no gradient", f"{subject}: the loss has no history", f"{cause}.", fix, graph, marks)
