"""The Jacobian of one edge, for the explorer to trace a gradient cell by cell."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..core.primitive import Primitive
from .graph import Edge
from .scene import Json, packed

MOST_TRACED, MOST_TRACED_PAIRS = 4_096, 2**24  # a result's elements, and those times an input's
MOST_ENTRIES = 200_000


def jacobian(edge: Edge) -> Json:
    """Which cells of an op's gradient reach which cells of an input's, and with what weight.

    These are the entries of the Jacobian, found by running the op's own rule on one cell at a time.
    """
    source, target, grad = edge.source, edge.target, edge.target.grad
    too_large = {"error": f"{target.label} is too large to trace cell by cell. Try a smaller batch or layer."}
    if grad is None or not isinstance(target.node.op, Primitive):
        return {"error": f"{target.op} has a backward of its own, which cannot be traced cell by cell."}
    if target.node.op.kind == "pointwise":
        # Each cell has one slope. That keeps a slope of 0 in sight, and an infinite one in its own cell.
        if target.size > MOST_ENTRIES:
            return too_large
        inputs = np.broadcast_to(np.arange(source.size).reshape(source.shape), target.shape).ravel()
        outputs = np.arange(target.size)
        slopes: Any = edge.pull(np.ones_like(grad), summed=False)
        weights = np.broadcast_to(slopes, target.shape)
    else:
        if target.size > MOST_TRACED or target.size * source.size > MOST_TRACED_PAIRS:
            return too_large
        matrix = np.empty((target.size, source.size), source.dtype)
        for cell in range(target.size):
            matrix[cell] = np.ravel(edge.pull((np.arange(target.size) == cell).reshape(target.shape)))  # type: ignore[arg-type]
        if np.count_nonzero(matrix) > MOST_ENTRIES:
            return too_large
        outputs, inputs = np.nonzero(matrix)
        weights = matrix[outputs, inputs]
    columns = dict(inputs=inputs, outputs=outputs, weights=weights, grads=grad.ravel()[outputs])
    return {name: packed(column, "<f8") for name, column in columns.items()}
