"""Following one NaN or inf through a graph, element by element."""

from __future__ import annotations

import bisect
import contextlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...core.primitive import OUT, Primitive
from ..graph import Edge, Vertex, to_host
from ..looking import DataGone
from ..report import called

Index = tuple[int, ...]


class Spot(NamedTuple):
    """One element of a tensor, or of its gradient."""

    vertex: Vertex
    at: Index
    value: float


def first_bad(vertex: Vertex, array: np.ndarray) -> Spot | None:
    found = _bad_elements(array)
    return spot_at(vertex, array, found[0]) if found.size else None


def _bad_elements(array: np.ndarray) -> np.ndarray:
    """Flat positions, those of NaN first."""
    return np.concatenate([np.flatnonzero(np.isnan(array)), np.flatnonzero(np.isinf(array))])


def spot_at(vertex: Vertex, array: np.ndarray, position: int) -> Spot:
    return Spot(vertex, tuple(map(int, np.unravel_index(position, array.shape))), array.flat[position].item())


def known(array: np.ndarray | None, vertex: Vertex) -> np.ndarray:
    if array is None:
        raise DataGone(f"the numbers in {called(vertex)} are needed to look for NaN and inf", "diagnose")
    return array


def _culprit(vertex: Vertex, array: np.ndarray, effect: Callable[[np.ndarray], np.ndarray]) -> Spot | None:
    """The bad element that makes `effect(array)` bad, found by bisection. None if it is bad without any."""
    bad = _bad_elements(array)

    def spoilt(kept: int) -> bool:
        healed = array.copy()
        healed.flat[bad[kept:]] = 1
        return not np.isfinite(effect(healed))

    needed = bisect.bisect_left(range(bad.size), True, key=spoilt)
    return spot_at(vertex, array, bad[needed - 1]) if needed else None


def is_pointwise(vertex: Vertex) -> bool:
    return getattr(vertex.node.op, "kind", None) == "pointwise"


def element(edge: Edge, at: Index) -> Spot:
    """The element of a pointwise op's input that goes into element `at` of its result."""
    value = known(edge.value, edge.source)
    own = tuple(min(place, length - 1) for place, length in zip(at[len(at) - value.ndim :], value.shape))
    return Spot(edge.source, own, value[own].item())


# Forward


def bad_input(vertex: Vertex, at: Index) -> Spot | None:
    """The bad element of an input from which element `at` of the result has its own."""
    node, edges = vertex.node, vertex.inputs
    if edges and edges[0].source.dtype == object:  # one of a Function's several outputs
        edges = edges[0].source.inputs
    if is_pointwise(vertex) or vertex.cut and len(edges) == 1 and edges[0].source.shape == vertex.shape:
        spots = [element(edge, at) for edge in edges]
        if vertex.op in ("where", "masked_fill"):
            slot = (1 if spots[0].value else 2) if vertex.op == "where" else 2 if spots[1].value else 0
            spots = [spot for spot, edge in zip(spots, edges) if edge.slot == slot]
        bad = [spot for spot in spots if not np.isfinite(spot.value)]
        return max(bad, key=lambda spot: bool(np.isnan(spot.value)), default=None)

    arrays = {edge: known(edge.value, edge.source) for edge in edges}
    suspects = [edge for edge in edges if not np.isfinite(arrays[edge]).all()]
    if not suspects or not isinstance(node.op, Primitive):
        return first_bad(suspects[0].source, arrays[suspects[0]]) if suspects else None
    xp, arguments = node.backend, list(node.shown[:OUT])
    for edge, array in arrays.items():
        arguments[edge.slot] = xp.from_host(np.nan_to_num(array, nan=1, posinf=1, neginf=1))

    def rerun(array: np.ndarray) -> np.ndarray:
        arguments[edge.slot] = xp.from_host(array)
        return known(to_host(xp, node.op.bind(xp)(*arguments)), vertex)[at]

    for edge in suspects:  # let the bad inputs back in, one at a time
        with np.errstate(all="ignore"), contextlib.suppress(RuntimeError):  # a healed matrix may be singular
            if np.isfinite(rerun(arrays[edge])):
                continue
            return _culprit(edge.source, arrays[edge], rerun)
    return first_bad(suspects[0].source, arrays[suspects[0]])


def trail(spot: Spot) -> list[Spot]:
    """The bad elements that lead to this one, first to last."""
    spots = [spot]
    while earlier := bad_input(spots[-1].vertex, spots[-1].at):
        spots.append(earlier)
    return spots[::-1]


# Backward


def sender(spot: Spot) -> Edge | None:
    """The use of a tensor that spoilt this element of its gradient."""
    parts = [(edge.part[spot.at], edge) for edge in spot.vertex.uses if edge.part is not None]
    bad = [(part, edge) for part, edge in parts if not np.isfinite(part)]
    return max(bad, key=lambda pair: bool(np.isnan(pair[0])))[1] if bad else None


def bad_arrival(edge: Edge, at: Index) -> Spot | None:
    """The bad element of the gradient that came to an op, if that is why the op sent one on."""
    target = edge.target
    if isinstance(target.node.op, Primitive):
        return _culprit(target, known(target.grad, target), lambda grad: known(edge.pull(grad), target)[at])
    outputs = [use.target for use in target.uses] if target.dtype == object else [target]
    spots = (first_bad(output, output.grad) for output in outputs if output.grad is not None)
    return next(filter(None, spots), None)
