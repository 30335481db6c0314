"""Gradient checkpointing: forget a function's intermediate values, and compute them again in backward.

The graph is built as usual and stays. Only what its nodes saved is dropped. When backward first
needs some of that, the function runs again, and each node takes the values of its twin in the new graph.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from ..core.dispatch import is_tensor, node_of
from ..core.memory import tick
from ..core.modes import switched, thread
from ..core.node import Node, check_unchanged, walk
from ..core.primitive import OUT
from ..func import leaves
from ..ops.random import get_rng_state, set_rng_state

__all__ = ["CheckpointError", "checkpoint", "checkpoint_sequential"]


class CheckpointError(RuntimeError):
    """A checkpointed function did something else when it ran again."""


class _Segment:
    """One checkpointed call. It holds no node of its own graph, since those hold it."""

    def __init__(self, call: Callable[[], Any], same_random_numbers: bool) -> None:
        self.call = call
        self.random_state = get_rng_state() if same_random_numbers else None
        self.recomputed: dict[int, Any] = {}

    def run(self) -> tuple[Any, list[Node]]:
        began = tick()
        result = self.call()
        roots = [node_of(each) for each in leaves(result) if is_tensor(each)]
        return result, [node for node in walk(roots, since=began) if node.op is not None]

    def forget(self, arguments: list[Any]) -> Any:
        began = tick()
        result, nodes = self.run()
        ended, made = tick(), {node.memories[OUT] for node in nodes if not node.op.view}
        made |= {write[1] for node in nodes if (write := node.noted("in_place"))}
        used = [pair for node in nodes for pair in zip(node.memories, node.shown)]
        # What the second run will read from outside, and since when it must not have changed.
        self.inputs = {memory: (ended, value.shape) for memory, value in used if memory and memory not in made}
        self.inputs |= {each._memory: (began, each._data.shape) for each in arguments if is_tensor(each)}
        self.steps = _steps(nodes := _saving(nodes))
        for position, node in enumerate(nodes):
            node.saved = None
            node.note("recompute", functools.partial(self.saved, position))
        return result

    def saved(self, position: int) -> tuple[Any, ...]:
        if position not in self.recomputed:
            self._recompute()
        return self.recomputed.pop(position)

    def _recompute(self) -> None:
        for memory, (since, shape) in self.inputs.items():
            check_unchanged(memory, since, "checkpoint", "input", shape)
        now = get_rng_state()
        try:
            set_rng_state(now if self.random_state is None else self.random_state)
            with switched(grad=True, inference=False, levels=(), observers=()):
                nodes = _saving(self.run()[1])
        finally:
            if self.random_state is not None:
                set_rng_state(now)
        if _steps(nodes) != self.steps:
            raise CheckpointError(
                "checkpoint: the function ran other ops, or on other shapes, when backward called it again. "
                "It must do the same both times: do not change its mode or its data in between."
            )
        self.recomputed = dict(enumerate(node.saved for node in nodes))


def _saving(nodes: list[Node]) -> list[Node]:
    """The nodes that hold a tensor's values for backward."""
    return [node for node in nodes if node.saved and any(node.memories[slot] for slot in node.op.reads(node.edges))]


def _steps(nodes: list[Node]) -> list[tuple[Any, ...]]:
    return [(node.op.name, node.shape, node.dtype) for node in nodes]


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Any:
    """Call `function(*args, **kwargs)`, keep none of its intermediate values, and call it again during backward.

    This saves memory and costs time. The second call draws the same random numbers, if `preserve_rng_state`.
    `use_reentrant` picks between two algorithms in PyTorch; the one here serves for both.
    """
    mode = thread.mode
    if not (mode.grad and mode.plain):  # no graph, or someone is watching and needs all of it
        return function(*args, **kwargs)
    segment = _Segment(functools.partial(function, *args, **kwargs), preserve_rng_state)
    return segment.forget(leaves((args, kwargs)))


def checkpoint_sequential(
    functions: Sequence[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Run the layers of a Sequential or a list in turn, as `segments` groups. All but the last are checkpointed."""
    layers = list(functions)
    if not 1 <= segments <= len(layers):
        raise ValueError(f"segments must be from 1 to {len(layers)}, the number of layers, not {segments}")

    def run(group: list[Callable[[Any], Any]], value: Any) -> Any:
        for layer in group:
            value = layer(value)
        return value

    size = len(layers) // segments
    last = size * (segments - 1)
    for start in range(0, last, size):
        input = checkpoint(run, layers[start : start + size], input, preserve_rng_state=preserve_rng_state)
    return run(layers[last:], input)
