"""Forward mode: each tensor carries a tangent along, and each op pushes it on at once.

No op has a forward rule of its own. The tangent comes from the op's kind:

    pointwise     the Jacobian is diagonal, so the backward rule works in this direction too
    linear        the op is its own derivative: run it on the tangents
    multilinear   the same, one input at a time
    general       a backward rule is linear in `grad`, so its derivative by `grad` is the forward rule
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ..core.dispatch import is_tensor, node_of, tensor_ops
from ..core.modes import switched, thread
from ..core.primitive import Primitive
from .engine import Sweep

if TYPE_CHECKING:
    from .._tensor import Tensor


class Level:
    """One `jvp` in progress. Nested ones each have their own tangents, so they cannot be confused."""

    def __init__(self, outer: tuple[Level, ...]) -> None:
        self.outer = outer

    def tangent(self, value: Any) -> Tensor | None:
        if not is_tensor(value):
            return None
        node_of(value)  # a view's tangent goes stale along with its node
        return value._tangents.get(self) if value._tangents else None

    def attach(self, tensor: Tensor, tangent: Tensor) -> None:
        with switched(levels=self.outer, observers=()):
            tangent = tangent.to(tensor)
            if tangent.shape != tensor.shape:
                tangent = tangent.expand(tensor.shape)
        tensor._tangents = {**(tensor._tangents or {}), self: tangent}

    def push(self, op: Primitive, args: tuple[Any, ...], result: Tensor) -> None:
        if result.is_floating_point():
            rules = op.rules or [op.joint and is_tensor(arg) for arg in args]
            tangents = {slot: self.tangent(arg) for slot, (arg, rule) in enumerate(zip(args, rules)) if rule}
            moving = {slot: tangent for slot, tangent in tangents.items() if tangent is not None}
            if moving:
                with switched(levels=self.outer, observers=()):
                    tangent = _tangent_of(op, args, result, moving, list(tangents))
                self.attach(result, tangent)
        keep_tangents(args, result)


def keep_tangents(args: tuple[Any, ...], result: Tensor) -> None:
    """Save tangents beside a node's values, for a backward pass that runs inside forward mode."""
    if result._node is not None:
        result._node.note("tangents", [])[:] = [getattr(each, "_tangents", None) for each in (*args, result)]


@contextmanager
def forward_level() -> Iterator[Level]:
    outer = thread.mode.levels
    level = Level(outer)
    with switched(levels=(*outer, level)):
        yield level


def _tangent_of(
    op: Primitive, args: tuple[Any, ...], result: Tensor, moving: dict[int, Tensor], inputs: list[int]
) -> Tensor:
    def rerun(changes: dict[int, Any]) -> Tensor:
        return getattr(tensor_ops, op.name)(*(changes.get(slot, arg) for slot, arg in enumerate(args)))

    def pull(slot: int, grad: Tensor) -> Tensor:
        rule: Any = op.rules[slot]
        return rule((*args, result), tensor_ops, grad, args[slot].shape)

    if op.kind == "linear":
        still = [slot for slot in inputs if slot not in moving]
        zeros = {slot: args[slot].new_zeros(args[slot].shape) if is_tensor(args[slot]) else 0 for slot in still}
        return rerun(zeros | moving)
    if op.kind == "multilinear":
        terms = [rerun({slot: tangent}) for slot, tangent in moving.items()]
    elif op.kind == "pointwise":
        terms = [pull(slot, tangent.to(result).expand(result.shape)) for slot, tangent in moving.items()]
    else:
        probe = result.new_zeros(result.shape, requires_grad=True)
        with switched(grad=True):
            parts = op.joint and op.joint((*args, result), tensor_ops, probe, None)
            parts = parts or {slot: pull(slot, probe) for slot in moving}
            pulled = [tensor_ops.sum_to(parts[slot], tangent.shape) for slot, tangent in moving.items()]
        target: Any = probe._node
        sweep = Sweep({target}, retain_graph=True, create_graph=thread.mode.grad)
        seeds = [(each._node, tangent) for each, tangent in zip(pulled, moving.values()) if each._node]
        terms = [sweep.result(target) if target in sweep.run(seeds) else probe.detach()]
    return sum(terms[1:], terms[0])
