"""NaN and inf: the op and the element where one was born, and the arithmetic."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...core.primitive import OUT, Primitive
from ..formulas import expression, number, rule_with
from ..graph import Edge, Graph, Vertex
from ..report import Finding, called, capital, op_of
from .advice import ALL_MASKED, GIVEN, HANDED, INFINITE, OVERFLOW, USERS, advice
from .trails import Spot, bad_arrival, bad_input, element, first_bad, is_pointwise, known, sender, spot_at, trail

_SELECTS = ("where", "masked_fill", "take", "index", "put", "put_at", "nan_to_num", "clamp", "clamp_min", "clamp_max")


def in_values(graph: Graph) -> Iterator[Finding]:
    for output in graph.outputs:
        if spot := first_bad(output, known(output.value, output)):
            yield _forward(graph, spot)


def in_gradients(graph: Graph) -> Iterator[Finding]:
    seen: set[Vertex] = set()
    for leaf in graph.vertices:
        spot = leaf.kind == "leaf" and leaf.grad is not None and first_bad(leaf, leaf.grad)
        if spot and (finding := from_gradient(graph, spot, seen)):
            yield finding


def _as_maths(text: str) -> str:
    return text.replace(" * ", " × ").replace("-", "−")


def _inputs(spot: Spot) -> dict[Edge, str]:
    return {edge: number(element(edge, spot.at).value) for edge in spot.vertex.inputs}


def _arithmetic(spot: Spot) -> str:
    """How an element was computed: "log(0) = −inf"."""
    vertex = spot.vertex
    if not is_pointwise(vertex):
        return f"{f'`{vertex.op}` gives' if vertex.inputs else 'there is'} {number(spot.value)}"
    texts = {edge.source: text for edge, text in _inputs(spot).items()}
    if vertex.op == "pow":
        texts = {source: f"({text})" if text[0] == "−" else text for source, text in texts.items()}
    return f"{_as_maths(expression(vertex, lambda each: texts.get(each, '')))} = {number(spot.value)}"


def _event(spot: Spot) -> str:
    """The arithmetic, and the element by a name that the user can look up: "At `p[2]`, log(0) = −inf"."""
    vertex = spot.vertex
    inputs = [element(edge, spot.at) for edge in vertex.inputs] if is_pointwise(vertex) else []
    named = next((each for each in [*inputs[: len(inputs) == 1], spot, *inputs] if each.vertex.name), None)
    place = called(named.vertex, named.at) if named else f"element {list(spot.at)}" if spot.at else ""
    return f"At {place}, {_arithmetic(spot)}" if place else f"Here {_arithmetic(spot)}"


def _forward(graph: Graph, end: Spot, sequel: str = "") -> Finding:
    spots = trail(end)
    first, turn = spots[0], next((spot for spot in spots if np.isnan(spot.value)), spots[0])
    handed = [each for each in first.vertex.node.shown[:OUT] if isinstance(each, float) and not np.isfinite(each)]
    given = first.vertex.kind != "op" or bool(handed)
    born = turn if given else first  # an inf that was put there on purpose is no fault until it turns to NaN
    vertex, what = born.vertex, number(born.value)
    title, place = f"{what} is born in {op_of(vertex, graph)}, in the forward pass", ("born", vertex.line)
    if vertex.kind != "op":
        title, place = f"{capital(called(vertex))} already holds {what}", ("first used", spots[:2][-1].vertex.line)
        cause, fix = f"{capital(called(vertex, born.at))} is {what}. {GIVEN[0]}", GIVEN[1]
    elif born is not first:
        why, fix = ALL_MASKED if "softmax" in vertex.op and first.value < 0 else INFINITE
        cause = f"{_event(born)}. {why} The {number(first.value)} comes from {called(first.vertex, first.at)}."
    else:
        why, fix = advice(vertex, born.at) if not given else HANDED if what in map(number, handed) else INFINITE
        cause = f"{_event(born)}. {why}"
        if turn is not first:
            cause += f" Later {op_of(turn.vertex, graph)} turns it into NaN" + (
                f": {_arithmetic(turn)}." if is_pointwise(turn.vertex) else "."
            )
    if not sequel and end.vertex is not vertex:
        sequel = f"It spreads from there, until {called(end.vertex, end.at)} is {number(end.value)}."
    marks = {spot.vertex: f"{number(spot.value)} starts here" for spot in (first, turn)}
    return Finding("not finite", title, f"{cause} {sequel}".strip(), fix, graph, marks, [place])


def from_gradient(graph: Graph, end: Spot, seen: set[Vertex]) -> Finding | None:
    """Explain a bad element of a gradient. None if its way leads through a tensor that has been `seen`."""
    spot, turn = end, None
    while (edge := sender(spot)) and (earlier := bad_arrival(edge, spot.at)):
        if earlier.vertex in seen:
            return None
        seen.add(earlier.vertex)
        if np.isnan(spot.value) and not np.isnan(earlier.value):
            turn = f"Backward through {op_of(edge.target, graph)} turns that into NaN, "
            turn += f"since {number(earlier.value)} × 0 = NaN. " if is_pointwise(edge.target) else "as 0 × inf does. "
        spot = earlier
    sequel = f"{turn or ''}So the gradient of {called(end.vertex, end.at)} is {number(end.value)}."
    if edge is not None:
        return _born_in_rule(graph, edge, spot, sequel)
    vertex, what = spot.vertex, number(spot.value)
    why = (
        "A hook returned it" if vertex.has_hooks else "It was passed to `backward`, or finite parts overflowed in a sum"
    )
    cause = f"No rule made the {what} in the gradient of {called(vertex, spot.at)}. {why}. {sequel}"
    fix = "Check what the hook returns." if vertex.has_hooks else OVERFLOW[1]
    title = f"{what} is born in the gradient of {called(vertex)}"
    return Finding("not finite", title, cause, fix, graph, {vertex: f"{what} starts here"}, [("made", vertex.line)])


def _born_in_rule(graph: Graph, edge: Edge, spot: Spot, sequel: str) -> Finding:
    vertex, what = edge.target, number(spot.value)
    title, marks = f"{what} is born in {op_of(vertex, graph)}, in the backward pass", {vertex: f"{what} starts here"}
    places = [("born", vertex.line)]
    if not is_pointwise(vertex):
        for each in vertex.inputs:
            if each.value is not None and (bad := first_bad(each.source, each.value)):
                sequel = f"The loss does not show it, but backward through {op_of(vertex, graph)} uses it. {sequel}"
                own = vertex.value is not None and "softmax" in vertex.op and first_bad(vertex, vertex.value)
                return _forward(graph, own or bad, sequel)
        why, fix = OVERFLOW if isinstance(vertex.node.op, Primitive) else USERS
        cause = f"The backward of `{vertex.op}` sends {what} to {called(spot.vertex, spot.at)}. {why} {sequel}"
        return Finding("not finite", title, cause, fix, graph, marks, places)

    grad = np.nan_to_num(known(vertex.grad, vertex), nan=1, posinf=1, neginf=1)
    parts, slopes = (
        np.broadcast_to(known(edge.pull(each, summed=False), vertex), grad.shape) for each in (grad, np.ones_like(grad))
    )
    feeds = np.zeros(edge.source.shape, bool)
    feeds[spot.at] = True
    at = spot_at(vertex, parts, int(np.where(feeds, np.nan_to_num(abs(parts), nan=np.inf), -1).argmax())).at
    result = Spot(vertex, at, known(vertex.value, vertex)[at].item())
    product = f"{number(grad[at])} × {number(slopes[at])} = {number(parts[at])}"
    bad = bad_input(vertex, at)
    if grad[at] == 0:
        origin = trail(bad)[0] if bad else result
        return _branch_not_taken(graph, origin, result, slopes[at], product, sequel)
    if bad or np.isnan(result.value):
        return _forward(graph, bad or result, f"Backward through `{vertex.op}` uses it: {product}. {sequel}")
    why, fix = advice(vertex, at) if not np.isfinite(slopes[at]) else OVERFLOW
    cause = (
        f"{_event(result)}, and the slope is {_slope(edge, result, slopes[at])}. "
        f"Backward multiplies the incoming gradient by the slope: {product}. {why} {sequel}"
    )
    return Finding("not finite", title, cause, fix, graph, marks, places)


def _slope(edge: Edge, result: Spot, slope: float) -> str:
    """The op's own rule, in numbers: "1 / (2 × 0) = inf"."""
    texts = {each.slot: text for each, text in _inputs(result).items()} | {OUT: number(result.value)}
    formula = _as_maths(rule_with(edge, "1", texts) or "").removeprefix("1 × ")
    return f"{formula} = {number(slope)}" if len(number(slope)) + 2 < len(formula) <= 32 else number(slope)


def _branch_not_taken(graph: Graph, origin: Spot, result: Spot, slope: float, product: str, sequel: str) -> Finding:
    """An element whose gradient is 0 because the loss ignores it, and whose slope is not finite."""
    vertex, later = origin.vertex, [result.vertex]
    for each in later:
        later += [use.target for use in each.uses if use.carries_grad and len(later) < 50]
    chooser = next((each for each in later[1:] if each.op in _SELECTS), None)
    dropped = f"`{chooser.op}` drops that element" if chooser else "That element has no effect on the loss here"
    cause = (
        f"{_event(origin)}, and the slope of `{result.vertex.op}` is {number(slope)}. {dropped}, so the loss is fine "
        f"and a gradient of 0 comes back. But backward still multiplies that by the slope, and {product}. {sequel}"
    )
    title = f"NaN is born in {op_of(vertex, graph) if vertex.inputs else called(vertex)}: 0 × {number(abs(slope))}"
    marks, places = {vertex: f"0 × {number(slope)} = NaN"}, [("born", vertex.line)]
    fix = advice(vertex, origin.at)[1] if vertex.inputs else GIVEN[1]
    if chooser:
        title, marks[chooser] = f"{title} in the branch not taken", "sends 0 back"
        places += [("dropped", chooser.line)]
        fix = (
            "Mask the input, and not only the result, so that no bad number is ever made: "
            "`safe = where(ok, x, 1)`, and then `where(ok, f(safe), 0)`."
        )
    return Finding("not finite", title, cause, fix, graph, marks, places)
