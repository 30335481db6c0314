"""Gradients that shrink or grow from layer to layer, or from step to step."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..formulas import number
from ..graph import Graph, Vertex
from ..report import Finding, called, listed, op_of

FEWEST_STAGES = 4
CHANGE = 4  # powers of ten, from one end to the other
FORGOTTEN = 7  # if the late steps still teach every weight: here the early steps' share is lost in rounding

_LAYERS = ("linear", "matmul", "einsum", "conv")
_SQUASHING = ("sigmoid", "tanh")


def along_the_graph(graph: Graph) -> Iterator[Finding]:
    depth = _depths(graph)
    path = _longest_path(depth)
    stages = [stage for stage in _stages(path) if 0 < _size(stage.grad) < np.inf]
    start, decades = _trend([_size(stage.grad) for stage in stages])
    if decades < 0 and not _is_gated(path, len(stages)):
        middle, first, last = stages[(start + len(stages)) // 2], stages[start], stages[-1]
        early = [each for each in depth if each.kind == "leaf" and depth[each] > depth[middle]]
        starved = any(_size(leaf.grad) < (_size(first.grad) * _size(last.grad)) ** 0.5 for leaf in early)
        is_network = first.op.startswith(_LAYERS) and any(each.op in (*_SQUASHING, "relu") for each in path)
        if -decades > (CHANGE if starved else FORGOTTEN if is_network else np.inf):
            yield _between_stages(graph, path, stages[start:])
    elif decades > CHANGE:
        yield _between_stages(graph, path, stages[start:])


def inside_recurrent_layers(graph: Graph) -> Iterator[Finding]:
    """A whole sequence is one op there, but the gradient of its input has a row for each step."""
    for vertex in graph.vertices:
        if vertex.op in ("rnn", "gru", "lstm") and (part := vertex.inputs[0].part) is not None:
            sizes = [size for size in map(_size, part) if 0 < size < np.inf]
            start, decades = _trend(sizes)
            if decades > CHANGE or (-decades > FORGOTTEN and vertex.op == "rnn"):
                marks = {vertex: f"gradient norm {number(sizes[-1], 2)} to {number(sizes[start], 2)}"}
                yield _finding(graph, sizes[start:], "step", f"of {op_of(vertex, graph)}", marks)
                return


def _trend(sizes: list[float]) -> tuple[int, float]:
    """Where a steady change of the gradient ends, and by how many powers of ten it has grown on its way back there."""
    if len(sizes) < FEWEST_STAGES:
        return 0, 0
    logs = np.log10(sizes)
    quarters = np.array_split(logs, 4)
    rises = np.diff([np.median(quarter) for quarter in quarters])
    if not ((rises > 0.2).all() or (rises < -0.2).all()):
        return 0, 0
    start = int(quarters[0].argmin() if rises[0] > 0 else quarters[0].argmax())
    steps = np.diff(logs[start:])
    steps[np.abs(steps).argmax()] = np.median(steps)  # one jump, as from a tiny factor, is no trend
    return start, -steps.sum()


def _size(grad: np.ndarray | None) -> float:
    return np.nan if grad is None else float(np.hypot.reduce(grad.astype(float), None, initial=0))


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


def _between_stages(graph: Graph, path: list[Vertex], stages: list[Vertex]) -> Finding:
    first, last = stages[0], stages[-1]
    leaves = [{edge.source for edge in stage.inputs if edge.carries_grad} for stage in stages[-2:]]
    unit = "layer" if first.op.startswith(_LAYERS) and not leaves[0] & leaves[1] else "step"
    marks = {stage: f"gradient norm {number(_size(stage.grad), 2)}" for stage in (first, last)}
    span = f"from {_stage(graph, last)} back to {_stage(graph, first)}"
    finding = _finding(graph, [_size(stage.grad) for stage in stages], unit, span, marks)
    if finding.kind == "vanishing" and any(each.op == "sigmoid" for each in path):
        finding.cause += " A sigmoid's slope is at most 0.25."
    return finding


def _finding(graph: Graph, sizes: list[float], unit: str, span: str, marks: dict[Vertex, str]) -> Finding:
    count, grows = len(sizes), sizes[0] > sizes[-1]
    factor = number((sizes[0] / sizes[-1]) ** (1 / (count - 1)), 2)
    samples = sorted({round(at) for at in np.linspace(0, count - 1, 4)}, reverse=True)
    cause = (
        f"The chain rule multiplies the gradient by about {factor} at each {unit} on its way back. Over {count} "
        f"{unit}s {span}, its norm goes {listed(number(sizes[at], 2) for at in samples)}. "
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
        fix = "Use ReLU with `nn.init.kaiming_normal_`, add `LayerNorm`, or let each block be skipped: `x = x + f(x)`."
    kind, verb = ("exploding", "explodes") if grows else ("vanishing", "vanishes")
    title = f"The gradient {verb} with depth: × {factor} at each of {count} {unit}s"
    return Finding(kind, title, cause, fix, graph, marks, [("computed", next(iter(marks)).line)])


def _stage(graph: Graph, vertex: Vertex) -> str:
    module = vertex.scope and graph.modules.get(id(vertex.scope.module))
    return f"`{module}`" if module else called(vertex)
