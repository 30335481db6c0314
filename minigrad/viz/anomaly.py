"""`detect_anomaly`: stop a real backward pass at its first bad gradient, with the explanation of `diagnose`."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from .._tensor import Tensor
from ..core.dispatch import is_tensor
from ..core.modes import switched, thread
from ..core.node import Node
from .faults import nonfinite
from .faults.trails import first_bad
from .graph import build, to_host
from .looking import DataGone
from .names import caller_variables, name_vertices
from .recorder import record


class _Detector(record):
    """Records what an explanation needs and no more, so that it can stay on for a whole training run."""

    def __init__(self, check_nan: bool) -> None:
        super().__init__()
        self.check_nan, self.sweep = check_nan, 0
        self.root: Node | None = None
        self.bad_parts: dict[tuple[Node, int], np.ndarray] = {}

    def op(self, op: Any, args: tuple[Any, ...], result: Tensor) -> None:
        if any(type(observer) is record for observer in thread.mode.observers):
            return
        if result._node is not None or not result._memory.backend.isfinite(result._data).all():
            super().op(op, args, result)
            self.last = None  # no link to earlier steps

    def cut(self, how: str, tensor: Tensor, result: Any) -> None:
        """What has been detached must not keep its graph alive."""

    def gradient(self, node: Node, grad: Any, slot: int, part: Any) -> None:
        if node.sweep != self.sweep:
            self.sweep, self.root, self.bad_parts, self._names, self._copies = node.sweep, node, {}, {}, {}
        source = node.edges[slot]
        assert source is not None
        values = to_host(source.backend, part._data if is_tensor(part) else part)
        if self.check_nan and values is not None and not np.isfinite(values).all():
            self.bad_parts[node, slot] = values
            if source.op is None or np.isnan(values).any():  # an inf on its way may yet be masked
                with switched(observers=()):
                    raise RuntimeError(self._explanation(node, slot, values))

    def _explanation(self, node: Node, slot: int, values: np.ndarray) -> str:
        graph = build([self.root or node, node])
        del graph.outputs[1:]
        name_vertices(graph, caller_variables(), {})
        for edge in graph.edges:  # only those that backward has already been along
            edge.part = self.bad_parts.get((edge.target.node, edge.slot))
        source = next(edge.source for edge in graph.by_node[node].inputs if edge.slot == slot)
        opening = f"backward returned {'nan' if np.isnan(values).any() else 'inf'} values."
        try:
            spot = first_bad(source, values)
            assert spot is not None
            finding = next(nonfinite.in_values(graph), None) or nonfinite.from_gradient(graph, spot, set())
        except DataGone:
            return f"{opening} They showed at {node.name()}. For the cause, run forward inside detect_anomaly() too."
        return f"{opening}\n\n{finding}"


def _switch(detectors: tuple[_Detector, ...]) -> tuple[_Detector, ...]:
    """Put these in place of this thread's detectors, and return those."""
    observers = thread.mode.observers
    before = tuple(each for each in observers if isinstance(each, _Detector))
    thread.mode.set(observers=(*(each for each in observers if each not in before), *detectors))
    return before


class detect_anomaly(contextlib.ContextDecorator):
    """Inside `with detect_anomaly():`, backward raises at the first NaN, and says where it was born and why.

    So does an inf that reaches a leaf. No `.grad` has changed by then. Run the forward pass inside the block
    too: it is recorded, which is slow. `check_nan=False` only records.

    >>> x = minigrad.tensor([4.0], requires_grad=True)
    >>> with minigrad.autograd.detect_anomaly():
    ...     x.sqrt().backward()
    """

    def __init__(self, check_nan: bool = True) -> None:
        self.check_nan = check_nan
        self._before: list[tuple[_Detector, ...]] = []

    def __enter__(self) -> None:
        self._before.append(_switch((_Detector(self.check_nan),)))

    def __exit__(self, *error: object) -> None:
        _switch(self._before.pop())


class set_detect_anomaly:
    """Turn `detect_anomaly` on or off in this thread: from now on, or for a `with` block."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._before = _switch((_Detector(check_nan),) if mode else ())

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        _switch(self._before)


def is_anomaly_enabled() -> bool:
    """Whether this thread is inside `detect_anomaly()`, or has called `set_detect_anomaly(True)`."""
    return any(isinstance(observer, _Detector) for observer in thread.mode.observers)
