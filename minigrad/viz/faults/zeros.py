"""Gradients that arrive, but are 0 in every element: find the op that lets nothing through."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...core.primitive import Primitive
from ..formulas import number
from ..graph import Edge, Graph, Vertex
from ..report import Finding, called, capital, op_of
from .missing import no_gradient

_STEPS = ("round", "floor", "ceil", "trunc", "sign", "floor_divide", "trunc_divide")
_PRODUCTS = ("mul", "matmul", "linear", "einsum", "conv")


class Block(NamedTuple):
    """An op that stops the gradient. Unless it `is_fault`, healthy code does the same now and then."""

    vertex: Vertex
    is_fault: bool
    title: str
    cause: str
    fix: str


def in_gradients(graph: Graph, watched: dict[Vertex, str], asked: set[Vertex]) -> Iterator[Finding]:
    """Tensors that were not `asked` about get the benefit of the doubt."""
    leaves = [vertex for vertex in graph.vertices if vertex.kind == "leaf" and vertex.grad is not None]
    names = {leaf: leaf.label for leaf in leaves} | watched
    nothing_learns = all(_is_zero(leaf.grad) for leaf in leaves)
    blocks: dict[Vertex, Block | None] = {}
    for vertex in reversed(graph.vertices):
        if vertex.requires_grad and (vertex.grad is None or not vertex.grad.any()):
            uses = [use for use in vertex.uses if use.carries_grad]
            found = [blocks[use.target] if use.target in blocks else _block(graph, use) for use in uses]
            if any(use.part is not None and use.part.any() for use in uses):
                found = [_cancelled(vertex)]
            blocks[vertex] = _empty(vertex) or max(filter(None, found), key=lambda block: block.is_fault, default=None)

    groups: dict[tuple[str, object], tuple[Block, dict[Vertex, str]]] = {}
    for vertex, name in names.items():
        block = blocks.get(vertex)
        # One unit of a network is often off for one sample.
        if block and vertex.size and (vertex in asked or block.is_fault and (block.vertex.size != 1 or nothing_learns)):
            groups.setdefault((block.title, block.vertex.line or block.vertex), (block, {}))[1][vertex] = name
    for block, victims in groups.values():
        title = f"{no_gradient(victims.values(), 'a gradient of 0')}: {block.title}"
        marks = dict.fromkeys(list(victims)[:3], "gradient 0") | {block.vertex: block.title}
        yield Finding("zero gradient", title, block.cause, block.fix, graph, marks, [("stopped", block.vertex.line)])


def _is_zero(array: np.ndarray | None) -> bool:
    return array is not None and not array.any()


def _span(array: np.ndarray | None) -> str:
    if array is None or not array.size:
        return ""
    low, high = number(array.min()), number(array.max())
    return f" ({low})" if low == high else f" (from {low} to {high})"


def _empty(vertex: Vertex) -> Block | None:
    if vertex.size or not vertex.inputs or not vertex.inputs[0].source.size:
        return None
    cause = (
        f"The index, mask or slice picks nothing from {called(vertex.inputs[0].source)}: the result has shape "
        f"{vertex.shape}. Only elements that are picked get a gradient."
    )
    return Block(vertex, True, "an empty select", cause, "Check the condition or the bounds that chose the elements.")


def _cancelled(vertex: Vertex) -> Block:
    cause = f"{capital(called(vertex))} is used more than once, and the gradients from its uses add up to exactly 0."
    fix = "At a minimum that is as it should be. Otherwise, look for a term that is added and then taken away."
    return Block(vertex, False, "its parts cancel", cause, fix)


def _dead_relu(graph: Graph, relu: Vertex) -> Block:
    cause = (
        f"Every input of {op_of(relu, graph)} is 0 or less{_span(relu.inputs[0].value)}. So its result is 0 and its "
        "slope is 0: no gradient passes back through it, and weights that multiply its result get none either."
    )
    fix = (
        "Start from small random weights and a bias near 0. If it died in training, lower the learning rate. "
        "`LeakyReLU` and `GELU` keep a slope below 0."
    )
    return Block(relu, True, "a dead ReLU", cause, fix)


def _block(graph: Graph, edge: Edge) -> Block:
    """Why an op that got a gradient sends none along this edge."""
    vertex, op, inputs = edge.target, op_of(edge.target, graph), _span(edge.value)
    if not isinstance(vertex.node.op, Primitive):
        cause = f"`{vertex.op}.backward` returns None or zeros for input {edge.slot}."
        return Block(vertex, True, "a Function sends none", cause, "Return that input's gradient, in its position.")
    if vertex.op == "relu" and _is_zero(vertex.value):
        return _dead_relu(graph, vertex)
    if vertex.op in _STEPS:
        cause = f"{op} is a staircase: a small change of its input changes nothing, so its slope is 0."
        fix = "Use something smooth while training, or pass the gradient straight through: `x + (f(x) - x).detach()`."
        return Block(vertex, True, "a step function", cause, fix)
    if vertex.op in ("sigmoid", "tanh", "clamp", "clamp_min", "clamp_max", "hardtanh") and not edge.slot:
        cause = f"The inputs of {op}{inputs} lie where it is flat, so its slope is 0."
        fix = "Scale the inputs or the first weights down, or normalise them, so that they fall where it has a slope."
        return Block(vertex, True, f"`{vertex.op}` is saturated", cause, fix)
    if "softmax" in vertex.op and all(vertex.shape[dim] == 1 for dim in vertex.node.shown[1]):
        cause = f"{op} runs along a dim of size 1 in shape {vertex.shape}. The only choice always has probability 1."
        fix = "Check `dim`. For yes or no, use one logit with `sigmoid` or `BCEWithLogitsLoss`, or else two logits."
        return Block(vertex, True, "a softmax of one element", cause, fix)
    if vertex.op.startswith(_PRODUCTS) and edge.slot < 2:
        for other in vertex.inputs:
            if other.slot == 1 - edge.slot and other.source is not edge.source and _is_zero(other.value):
                return _zero_factor(graph, vertex, other.source)
    if vertex.op in ("where", "masked_fill", "maximum", "minimum", "put", "put_at"):
        cause = f"{op} takes none of the elements that matter from {called(edge.source)}."
        return Block(vertex, False, "a branch not taken", cause, "If it should be taken here, check the condition.")
    cause = f"The gradient reaches {op}, but its slope is 0 at these values of {called(edge.source)}{inputs}."
    fix = "At a minimum that is as it should be. Otherwise start from other values, such as small random ones."
    return Block(vertex, False, f"`{vertex.op}` is flat here", cause, fix)


def _zero_factor(graph: Graph, product: Vertex, factor: Vertex) -> Block:
    root = factor
    while root.op != "relu" and root.inputs and _is_zero(root.inputs[0].value):
        root = root.inputs[0].source
    if root.op == "relu":
        return _dead_relu(graph, root)
    cause = (
        f"In a product, each factor's gradient is scaled by the other. At {op_of(product, graph)} the other is "
        f"{called(factor)}, which is all 0."
    )
    stuck = factor.requires_grad and all(_is_zero(each.source.grad) for each in product.inputs[:2])
    fix = "Start from small random weights, and not from zeros." if factor.requires_grad else "Check why it is 0."
    return Block(product, stuck, "a factor of 0", cause, fix)
