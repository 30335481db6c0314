"""Gradients that shrink or grow from layer to layer, or from step to step."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..formulas import number
from ..graph import Graph, Vertex
from ..report import Finding, called, listed

FEWEST_STAGES = 4
CHANGE = 1e4  # from one end to the other
FORGOTTEN = 1e7  # if the late steps still teach every weight: here the early steps' share is lost in rounding

_LAYERS = ("linear", "matmul", "einsum", "conv")
_SQUASHING = ("sigmoid", "tanh")


def along_the_graph(graph: Graph) -> Iterator[Finding]:
    depth = _depths(graph)
    path = _longest_path(depth)
    stages = [stage for stage in _stages(path) if 0 < _size(stage) < np.inf]
    if len(stages) < FEWEST_STAGES:
        return
    logs = np.log10([_size(stage) for stage in stages])
    quarters = np.array_split(logs, 4)
    rises = np.diff([np.median(quarter) for quarter in quarters])  # one jump, as from a tiny factor, is no trend
    if (rises < -0.2).all() and quarters[0].max() - logs[-1] > np.log10(CHANGE):
        yield _finding(graph, path, stages[quarters[0].argmax() :], grows=True)
    elif (rises > 0.2).all() and not _is_gated(path, len(stages)):
        stages = stages[quarters[0].argmin() :]
        first, last = _size(stages[0]), _size(stages[-1])
        early = [each for each in depth if each.kind == "leaf" and depth[each] > depth[stages[len(stages) // 2]]]
        starved = any(_size(leaf) < (first * last) ** 0.5 for leaf in early)
        is_network = stages[0].op.startswith(_LAYERS) and any(each.op in (*_SQUASHING, "relu") for each in path)
        if last / first > (CHANGE if starved else FORGOTTEN if is_network else np.inf):
            yield _finding(graph, path, stages, grows=False)


def _size(vertex: Vertex) -> float:
    """The norm of the gradient."""
    return np.nan if vertex.grad is None else float(np.hypot.reduce(vertex.grad.astype(float), None, initial=0))


def _depths(graph: Graph) -> dict[Vertex, int]:
    """The most ops that a gradient passes on its way to each tensor."""
    depth = {output: 0 for output in graph.outputs if output.requires_grad}
    for vertex in reversed(graph.vertices):
        for edge in vertex.inputs:
            if edge.carries_grad and vertex in depth:
                depth[edge.source] = max(depth.get(edge.source, 0), depth[vertex] + 1)
    return depth


def _longest_path(depth: dict[Vertex, int]) -> list[Vertex]:
    path = sorted(depth, key=depth.__getitem__)[-1:]
    for vertex in path:
        path += [use.target for use in vertex.uses if depth.get(use.target) == depth[vertex] - 1][:1]
    return path


def _stages(path: list[Vertex]) -> list[Vertex]:
    """Like must be compared with like: the layers along the path, or else the op that comes up most."""
    groups: dict[tuple[str, int], list[Vertex]] = {}
    for vertex in path:
        groups.setdefault((vertex.op, len(vertex.shape)), []).append(vertex)
    long_enough = [group for group in groups.values() if len(group) >= FEWEST_STAGES]
    return max(long_enough, key=lambda group: (group[0].op.startswith(_LAYERS), len(group)), default=[])


def _is_gated(path: list[Vertex], stages: int) -> bool:
    """An LSTM or a GRU multiplies by gates. What those forget, it can learn to keep."""

    def is_gate(factor: Vertex, product: Vertex) -> bool:
        while factor.is_view:
            factor = factor.inputs[0].source
        return factor.op == "sigmoid" and factor.inputs[0].source not in [edge.source for edge in product.inputs]

    gated = [each for each in path if each.op == "mul" and any(is_gate(edge.source, each) for edge in each.inputs)]
    return len(gated) >= stages / 2


def _finding(graph: Graph, path: list[Vertex], stages: list[Vertex], grows: bool) -> Finding:
    first, last, count = stages[0], stages[-1], len(stages)
    leaves = [{edge.source for edge in stage.inputs if edge.carries_grad} for stage in stages[-2:]]
    is_layer = first.op.startswith(_LAYERS)
    unit = "layer" if is_layer and not leaves[0] & leaves[1] else "step"
    factor = number((_size(first) / _size(last)) ** (1 / (count - 1)), 2)
    samples = sorted({round(at) for at in np.linspace(0, count - 1, 4)}, reverse=True)
    sizes = listed(number(_size(stages[at]), 2) for at in samples)
    cause = (
        f"The chain rule multiplies the gradient by about {factor} at each {unit} on its way back. Over {count} "
        f"{unit}s, from {_stage(graph, last)} back to {_stage(graph, first)}, its norm goes {sizes}. "
    )
    if grows:
        cause += "One update can then throw the weights far off, and the loss to NaN."
        fix = "Scale the first weights down, to about `randn(n, n) / n**0.5`, or add `LayerNorm`. "
        fix += "`nn.utils.clip_grad_norm_` limits the harm of one step."
    elif unit == "step":
        cause += "So what happens in the early steps has almost no say in learning."
        fix = "Use an `LSTM` or a `GRU`, a shorter sequence, or a path that skips ahead, as in `h = h + f(h)`."
    else:
        cause += "So the early layers hardly learn."
        if any(each.op == "sigmoid" for each in path):
            cause += " A sigmoid's slope is at most 0.25."
        fix = "Use ReLU with `nn.init.kaiming_normal_`, add `LayerNorm`, or let each block be skipped: `x = x + f(x)`."
    marks = {stage: f"gradient norm {number(_size(stage), 2)}" for stage in (first, last)}
    kind, verb = ("exploding", "explodes") if grows else ("vanishing", "vanishes")
    title = f"The gradient {verb} with depth: × {factor} at each of {count} {unit}s"
    return Finding(kind, title, cause, fix, graph, marks, [("computed", first.line)])


def _stage(graph: Graph, vertex: Vertex) -> str:
    module = vertex.scope and graph.modules.get(id(vertex.scope.module))
    return f"`{module}`" if module else called(vertex)
