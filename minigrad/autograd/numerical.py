"""Checking derivatives against finite differences: (f(x + eps) - f(x - eps)) / (2 eps)."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.dispatch import is_tensor
from ..core.dtypes import float64
from ..core.modes import switched
from ..ops.random import Generator, rand_like
from .forward import forward_level
from .functional import block, jacobians, units
from .gradients import as_tuple, grad

if TYPE_CHECKING:
    from .._tensor import Tensor

Function = Callable[..., Any]
SHOWN = 8  # entries in the message of a failure


class GradcheckError(RuntimeError):
    """A derivative does not match finite differences."""


def gradcheck(
    func: Function,
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    check_forward_ad: bool = False,
    check_backward_ad: bool = True,
) -> bool:
    """Check the derivatives of `func(*inputs)` by each input that requires grad. Use float64 inputs.

    Returns True, or raises an error that lists the entries of the Jacobian that differ from finite
    differences by more than atol + rtol * |numerical|. No `.grad` changes.

    >>> x = minigrad.tensor([1.0, 2.0], dtype=minigrad.float64, requires_grad=True)
    >>> minigrad.autograd.gradcheck(minigrad.sin, x)
    True
    """
    inputs = as_tuple(inputs)
    places = [at for at, input in enumerate(inputs) if is_tensor(input) and input.requires_grad]
    if not places or not (check_forward_ad or check_backward_ad):
        raise ValueError("gradcheck has nothing to check: it needs a mode, and an input with requires_grad=True")
    if any(inputs[at].dtype is not float64 for at in places):
        warnings.warn("gradcheck will likely fail: float32 is too coarse for it. Use .double() inputs.", stacklevel=2)
    with switched(grad=True, inference=False):
        outputs = _outputs(func, inputs)
        for at in places:
            found = (
                {"backward": [jacobians(output, [inputs[at]])[0] for output in outputs]} if check_backward_ad else {}
            )
            found |= {"forward mode": _by_forward_mode(func, inputs, at, outputs)} if check_forward_ad else {}
            expected = _by_differences(func, inputs, inputs[at], outputs, eps)
            for mode, blocks in found.items():
                for position, (got, want) in enumerate(zip(blocks, expected)):
                    if table := _differences(got, want, outputs[position].ndim, mode, atol, rtol):
                        if not raise_exception:
                            return False
                        raise GradcheckError(
                            f"Jacobian mismatch for output {position} with respect to input {at}: {table}"
                        )
    return True


def gradgradcheck(func: Function, inputs: Any, grad_outputs: Any = None, **options: Any) -> bool:
    """`gradcheck` for second derivatives: checks the gradient of `func` as a function of its own.

    `grad_outputs` weight the outputs, and are random if left out. Takes the keywords of `gradcheck`.
    """
    inputs = as_tuple(inputs)
    if grad_outputs is None:
        generator = Generator().manual_seed(0)
        grad_outputs = [
            (rand_like(each, generator=generator) + 0.5).requires_grad_() for each in _outputs(func, inputs)
        ]

    def gradient(*both: Any) -> tuple[Tensor, ...]:
        points, seeds = both[: len(inputs)], both[len(inputs) :]
        pairs = [(output, seed) for output, seed in zip(_outputs(func, points), seeds) if output.requires_grad]
        wanted = [point for point in points if is_tensor(point) and point.requires_grad]
        outputs, weights = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        return grad(outputs, wanted, weights, create_graph=True, materialize_grads=True)

    return gradcheck(gradient, inputs + as_tuple(grad_outputs), **options)


def _outputs(func: Function, inputs: Sequence[Any]) -> list[Tensor]:
    results = as_tuple(func(*inputs))
    return [result for result in results if is_tensor(result) and result.is_floating_point()]


def _blocks(columns: list[list[Tensor]], outputs: list[Tensor], input: Tensor) -> list[Tensor]:
    return [block([column[at] for column in columns], -1, output, input) for at, output in enumerate(outputs)]


def _by_differences(
    func: Function, inputs: Sequence[Any], input: Tensor, outputs: list[Tensor], eps: float
) -> list[Tensor]:
    # The input itself is nudged, not a copy, since `func` may reach it another way: as a module's parameter.
    live, original, columns = input.data, input.detach().clone(), []
    try:
        for unit in units(input):
            sides = []
            for step in (eps, -eps):
                live.copy_(original + step * unit)
                sides.append([output.detach().clone() for output in _outputs(func, inputs)])
            columns.append([(above - below) / (2 * eps) for above, below in zip(*sides)])
    finally:
        live.copy_(original)
    return _blocks(columns, outputs, input)


def _by_forward_mode(func: Function, inputs: Sequence[Any], at: int, outputs: list[Tensor]) -> list[Tensor]:
    input, columns = inputs[at], []
    for unit in units(input):
        with forward_level() as level:
            moving = input.clone()
            level.attach(moving, unit)
            tangents = map(level.tangent, _outputs(func, [moving if each is input else each for each in inputs]))
            columns.append([y.new_zeros(y.shape) if each is None else each for y, each in zip(outputs, tangents)])
    return _blocks(columns, outputs, input)


def _differences(analytical: Tensor, numerical: Tensor, ndim: int, mode: str, atol: float, rtol: float) -> str:
    """A table of the entries in which two Jacobians differ; empty if none does."""
    got, want = analytical.numpy(force=True), numerical.numpy(force=True)
    wrong = np.argwhere(~np.isclose(got, want, rtol, atol)).tolist()
    lines = [
        f"  d output{at[:ndim] or ''} / d input{at[ndim:] or ''}: "
        f"{mode} gives {got[tuple(at)]:.6g}, finite differences give {want[tuple(at)]:.6g}"
        for at in wrong[:SHOWN]
    ]
    more = [f"  and {len(wrong) - SHOWN} more"] * (len(wrong) > SHOWN)
    return "\n".join([f"{len(wrong)} of {got.size} entries differ.", *lines, *more]) if wrong else ""
