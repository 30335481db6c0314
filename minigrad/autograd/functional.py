"""Jacobians and Hessians of a function at a point. `minigrad.func` has the same as functions of functions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ..core.dispatch import is_tensor
from ..core.modes import switched
from ..ops.join import stack
from .gradients import grad

if TYPE_CHECKING:
    from .._tensor import Tensor

__all__ = ["hessian", "jacobian"]


def units(like: Tensor) -> Iterator[Tensor]:
    """For each element of a tensor: a 1 there, and zeros everywhere else."""
    for element in range(like.numel()):
        unit = like.new_zeros(like.shape)
        unit.view(-1)[element] = 1
        yield unit


def block(slices: Sequence[Tensor], dim: int, output: Tensor, input: Tensor) -> Tensor:
    """A Jacobian from its rows (dim 0) or its columns (dim -1)."""
    shape = output.shape + input.shape
    return stack(slices, dim).reshape(shape) if slices else input.new_zeros(shape)


def jacobians(
    output: Tensor, inputs: Sequence[Tensor], create_graph: bool = False, strict: bool = False
) -> list[Tensor]:
    """The Jacobian of a computed tensor by each input: one backward pass for each of its elements."""
    seeds = units(output) if output.requires_grad else ()
    rows = [grad(output, inputs, seed, True, create_graph, allow_unused=True) for seed in seeds]
    found = []
    for position, input in enumerate(inputs):
        slices = [row[position] for row in rows if row[position] is not None]
        if strict and not slices and output.numel():
            raise RuntimeError(f"an output is independent of input {position}, which strict=True does not allow")
        found.append(block(slices, 0, output, input))
    return found


def _tensors(values: Any, what: str) -> tuple[Tensor, ...]:
    values = values if isinstance(values, tuple) else (values,)
    for value in values:
        if not is_tensor(value):
            raise TypeError(f"{what} must be a Tensor or a tuple of Tensors, not {type(value).__name__}")
    return values


def _like(given: Any, items: Sequence[Any]) -> Any:
    return tuple(items) if isinstance(given, tuple) else items[0]


def jacobian(func: Callable[..., Any], inputs: Any, create_graph: bool = False, strict: bool = False) -> Any:
    """The derivative of every output element of `func(*inputs)` by every input element.

    Its shape is the output's followed by the input's. For tuples, result[i][j] is output i by input j.
    `create_graph` makes it differentiable. With `strict`, an input that is not used is an error.
    """
    with switched(grad=True, inference=False):
        points = [
            input.view_as(input) if create_graph and input.requires_grad else input.detach().requires_grad_()
            for input in _tensors(inputs, "the inputs")
        ]
        result = func(*points)
        blocks = [jacobians(output, points, create_graph, strict) for output in _tensors(result, "the result")]
    return _like(result, [_like(inputs, row) for row in blocks])


def hessian(func: Callable[..., Any], inputs: Any, create_graph: bool = False, strict: bool = False) -> Any:
    """The second derivatives of `func(*inputs)`, which has one element. The arguments are those of `jacobian`."""

    def gradient(*points: Tensor) -> Any:
        output = func(*points)
        if not is_tensor(output) or output.numel() != 1:
            raise RuntimeError("hessian needs a function that returns a Tensor with a single element. Sum its output.")
        return _like(inputs, jacobians(output.view(()), points, True, strict))

    return jacobian(gradient, inputs, create_graph, strict)
