"""Tools that treat all of a model's parameters or gradients as one long vector."""

from __future__ import annotations

from collections.abc import Iterable

from .._tensor import Tensor
from ..core.arguments import as_input
from ..core.modes import no_grad
from ..ops.create import tensor
from ..ops.join import cat, stack
from ..ops.random import require


def _listed(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    return [parameters] if isinstance(parameters, Tensor) else [as_input(each) for each in parameters]


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    return [each.grad for each in _listed(parameters) if each.grad is not None]


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: float, norm_type: float = 2.0, error_if_nonfinite: bool = False
) -> Tensor:
    """Scale all gradients down together, if need be, until their joint norm is `max_norm`. Returns it as it was."""
    grads, order = _gradients(parameters), float(norm_type)
    if not grads:
        return tensor(0.0)
    with no_grad():
        total = stack([grad.norm(order).to(grads[0].device) for grad in grads]).norm(order)
        if error_if_nonfinite:
            require(total.isfinite(), "the total norm of the gradients is non-finite, so it cannot be clipped")
        scale = (float(max_norm) / (total + 1e-6)).clamp(max=1.0)
        for grad in grads:
            grad.mul_(scale.to(grad.device))
    return total


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Limit each element of each gradient to the range from -clip_value to clip_value."""
    with no_grad():
        for grad in _gradients(parameters):
            grad.clamp_(-clip_value, clip_value)


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """All the parameters, flattened and joined."""
    return cat([each.reshape(-1) for each in _listed(parameters)])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """The reverse of `parameters_to_vector`: give each parameter its piece of the vector."""
    targets = _listed(parameters)
    for target, piece in zip(targets, as_input(vec).split([each.numel() for each in targets])):
        target.data = piece.view_as(target)
