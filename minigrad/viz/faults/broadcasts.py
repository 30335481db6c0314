"""Broadcasts that run without an error, and are probably not what was meant."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ...core.memory import read_line
from ..graph import Edge, Graph, Vertex
from ..report import Finding, called, capital, op_of
from .trails import is_pointwise

_TOTALS = ("sum", "mean", "norm")


def in_shapes(graph: Graph) -> Iterator[Finding]:
    crossed = {vertex: pair for vertex in graph.vertices if (pair := _crossed(vertex))}
    inflated: set[Vertex] = set()  # those, and what is computed from them alone
    for vertex in graph.vertices:
        full = [edge.source for edge in vertex.inputs if edge.source.size == vertex.size]
        if vertex in crossed or is_pointwise(vertex) and full and inflated.issuperset(full):
            inflated.add(vertex)
    reported = set()
    for vertex in graph.vertices:
        place = read_line(vertex.line) if vertex.line else tuple(sorted(edge.source.shape for edge in vertex.inputs))
        if place not in reported:
            accident = vertex in crossed and not _on_purpose(vertex, *crossed[vertex], inflated)
            if finding := _every_pair(graph, vertex, *crossed[vertex]) if accident else _lost_dim(graph, vertex):
                reported.add(place)
                yield finding


def _operands(vertex: Vertex) -> list[Edge]:
    """The two operands of a broadcasting op, the one with more dims first."""
    if len(vertex.inputs) != 2 or not (is_pointwise(vertex) or vertex.op == "mse_loss"):
        return []
    edges = sorted(vertex.inputs, key=lambda edge: -len(edge.source.shape))
    return edges if len(edges[0].source.shape) > len(edges[1].source.shape) else []


def _stretched(first: Vertex, second: Vertex) -> tuple[int, ...]:
    padded = (1,) * (len(first.shape) - len(second.shape)) + second.shape
    return tuple(map(max, first.shape, padded))


def _crossed(vertex: Vertex) -> tuple[Edge, Edge] | None:
    """Operands that differ only by dims of size 1, yet stretch each other: (4, 1) and (4,)."""
    if not (edges := _operands(vertex)):
        return None
    column, row = (edge.source for edge in edges)
    alike = [size for size in column.shape if size != 1] == [size for size in row.shape if size != 1]
    return (edges[0], edges[1]) if alike and math.prod(_stretched(column, row)) > column.size > 0 else None


def _on_purpose(vertex: Vertex, column: Edge, row: Edge, inflated: set[Vertex]) -> bool:
    """Whether this looks like an outer product or a table of pairs."""
    made, memories = column.source, vertex.node.memories
    is_view = bool(getattr(memories[column.slot], "shared", 0))
    if vertex.op == "mse_loss":
        return False
    if memories[column.slot] is memories[row.slot]:  # x[:, None] - x
        return True
    right_here = read_line(made.line) == read_line(vertex.line) if made.line and vertex.line else made.requires_grad
    adds_dim = made.op == "unsqueeze" or made.op == "index" and None in made.node.shown[1]
    if right_here and (adds_dim or made.op == "reshape" and vertex.op == "mul"):
        return True
    # An accident goes on element by element until it is added up. A real table gets used as one.
    table, seen = [vertex], {vertex}
    for each in table:
        for user in {use.target for use in each.uses} - seen:
            seen.add(user)
            if user in inflated:
                table.append(user)
            elif user.op not in _TOTALS or user.size > 1 and is_view:
                return True
    return False


def _every_pair(graph: Graph, vertex: Vertex, column_edge: Edge, row_edge: Edge) -> Finding:
    column, row = column_edge.source, row_edge.source
    shape = _stretched(column, row)
    first, second = (edge.source for edge in vertex.inputs)
    cause = (
        f"{op_of(vertex, graph)} combines {_with_shape(first)} and {_with_shape(second)}. Shapes line up from the "
        f"right, so each is stretched, and every element of one meets every element of the other: {math.prod(shape)} "
        f"pairs, where you probably meant {column.size}. No error is raised, but a loss like this teaches a model to "
        "give the same answer for every sample."
    )
    ones = [dim for dim, size in enumerate(column.shape) if size == 1]
    change = f"squeeze({ones[0]})" if len(column.shape) == len(row.shape) + 1 == len(row.shape) + len(ones) else ""
    fix = (
        f"Give both one shape, as with `{column.name or ''}.{change or f'reshape{row.shape}'}`. If you do want "
        "every pair, say so by giving both the same number of dims: `a[:, None] - b[None, :]`."
    )
    title = f"A likely accidental broadcast: {first.shape} with {second.shape} gives {shape}"
    return Finding("broadcast", title, cause, fix, graph, {vertex: f"stretched to {shape}"}, [("done", vertex.line)])


def _with_shape(vertex: Vertex) -> str:
    return called(vertex) + f", of shape {vertex.shape}," * bool(vertex.name or vertex.inputs)


def _lost_dim(graph: Graph, vertex: Vertex) -> Finding | None:
    """x / x.sum(1), which runs if x is square, and divides each column by the sum of a row."""
    if vertex.op not in ("sub", "div") or not (edges := _operands(vertex)):
        return None
    whole, step, dims = edges[0].source, edges[1].source, ()
    for _ in range(5):  # x.std(1) + 1e-5 is a few ops
        if step is whole or not step.inputs:
            break
        if len(step.inputs[0].source.shape) > len(step.shape):
            dims = dict(zip(getattr(step.node.op, "parameters", ()), step.node.shown)).get("dims", ())
        step = step.inputs[0].source
    summary = edges[1].source
    lined_up = tuple(1 if dim in dims else size for dim, size in enumerate(whole.shape))
    if step is not whole or not dims or lined_up == (1,) * len(dims) + summary.shape:
        return None
    cause = (
        f"{capital(called(summary))} sums up {called(whole)} along dim {', '.join(map(str, dims))}, and has shape "
        f"{summary.shape}. Shapes line up from the right, so {op_of(vertex, graph)} reads that as "
        f"{(1,) * len(dims) + summary.shape} and not as {lined_up}: each row's number is applied to a column. It runs "
        "only because the sizes happen to match."
    )
    title = f"A likely accidental broadcast: {summary.shape} lines up with the wrong dim of {whole.shape}"
    marks = {summary: "lost a dim", vertex: "lined up wrongly"}
    return Finding("broadcast", title, cause, "Reduce with `keepdim=True`.", graph, marks, [("done", vertex.line)])
