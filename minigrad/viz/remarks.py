"""The words in a picture that say what its numbers cannot: what is a view, what has changed, what is missing."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..core.memory import SMALL
from .folding import Box, View
from .formulas import Label, number
from .graph import Vertex, same, to_host

_RECORD = "draw(fn_or_module, *inputs), or compute inside `with minigrad.record():`"
_MOST_TERMS = 5


def remarks(box: Box, label: Label, full: bool) -> Iterator[str]:
    """The notes in a box."""
    head = box.head
    if box.copies > 1:
        yield f"one of {box.copies} tensors"
    if box.call:
        if full:
            ops = sum(vertex.kind == "op" for vertex in box.vertices)
            weights = sum(vertex.size for vertex in box.vertices if vertex.kind == "leaf")
            yield f"{ops} op{'s' * (ops != 1)}" + (f", {weights:,} parameters" if weights else "")
    elif head.in_place:
        yield f"written in place, by {head.in_place}" if full else "in place"
    elif head.is_view and full:
        yield f"view: shares the memory of {label(head.inputs[0].source)}"
    if head.kind != "op" and head.size <= SMALL and head.uses and not same(head.value, head.uses[-1].value):
        yield "changed between its uses; this is the first value" if full else "changed between uses"
    elif head.changed:
        now = f" to {number(head.now)}" if head.now is not None and head.now.size == 1 else ""
        yield f"as it was used; since changed{now}" if full and head.value is not None else "since changed"
    if full and head.sweep and head.grad is not None and head.tensor is not None and head.tensor._grad is not None:
        held = to_host(head.tensor._grad._memory.backend, head.tensor._grad._data)
        if held is not None and not same(held, head.grad):
            yield f".grad now holds {number(held) if held.size == 1 else 'other numbers'}"
    if full and head.has_hooks and head.grad is not None:
        yield "gradient after its hook" if head.sweep else "its hook was not run"


def sum_of_parts(vertex: Vertex) -> str:
    """How the gradient of a tensor with several uses adds up."""
    edges = [edge for edge in vertex.uses if edge.carries_grad]
    if vertex.grad is None or not edges:
        return ""
    parts = [edge.part for edge in edges] if len(edges) <= _MOST_TERMS and vertex.size <= SMALL else [None]
    known = [part for part in parts if part is not None]
    if len(known) < len(parts):
        return f"sum of {len(edges)} parts" if len(edges) > 1 else ""
    with np.errstate(all="ignore"):
        rounding = 1e-4 * np.nan_to_num(sum(abs(part) for part in known))
        complete = vertex.has_hooks or np.isclose(sum(known), vertex.grad, atol=rounding, rtol=0, equal_nan=True).all()
    terms = [number(part) for part in known] if vertex.size == 1 else []
    words = " + ".join(f"({term})" if at and term[0] == "−" else term for at, term in enumerate(terms))
    words = words or f"sum of {len(known)} part{'s' * (len(known) > 1)}"
    return f"{words} + more from outside the picture" if not complete else words if len(known) > 1 else ""


def captions(view: View, full: bool, blank: str, marked: bool) -> Iterator[str]:
    """The lines under a picture."""
    graph, heads = view.graph, [box.head for box in view.boxes if box.head.dtype != object]
    outputs = " and ".join(view.label(vertex) for vertex in graph.outputs[:3] if vertex.requires_grad)
    if blank:
        yield f"Fill in {'the values, then ' * (blank == 'all')}the rule on each arrow and the gradients of {outputs}."
    elif graph.error:
        yield f"Backward fails here: {str(graph.error).splitlines()[0]}"
    elif graph.has_gradients and full:
        yield "Gradients flow against the arrows. On each arrow, g is the gradient of the box that it points to."
    elif graph.has_gradients:
        yield 'grad is the gradient, or its norm if it has several elements. detail="full" shows the rules.'
    elif outputs and not marked:
        yield "No gradients yet: call backward(), and draw again."
    elif not outputs and not any(vertex.trace for vertex in graph.outputs):
        yield f"Nothing here requires grad, so no graph was kept. To see the ops anyway, use {_RECORD}."
    if not full and any(box.head.is_view and not box.call for box in view.boxes):
        yield "A dashed box is a view: it shares the memory of its input."
    if graph.summed and not graph.error:
        yield f"The gradients are those of the sum of the elements of {outputs}."
    if len({getattr(vertex.node, "sweep", 0) for vertex in graph.outputs} - {0}) > 1 and graph.outputs[0].sweep:
        yield "The outputs had separate backward passes. The gradients are those of the last one."

    reached = [each for each in heads if each.sweep and each.requires_grad and each.grad is None]
    if any(getattr(each.node, "sweep", 0) > each.sweep for each in reached):
        yield "A later backward pass has replaced some gradients, which are left out."
    if any(each.size > SMALL for each in reached) or any(each.value is None for each in heads):
        yield f"Large values and gradients are not all kept. To see them, use {_RECORD}."
    if hidden := len(graph.vertices) - len(view.box_of):
        yield f"Cut to the budget of {view.budget} boxes (max_nodes): {hidden:,} nodes are left out."
