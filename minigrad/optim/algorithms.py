"""SGD, Adam, AdamW and RMSprop, with PyTorch's formulas. flat.py does the bookkeeping and the weight decay."""

from __future__ import annotations

import math
from typing import Any

from ..core.backend import Array, Backend
from .flat import FlatOptimizer
from .optimizer import Group, Params


def _blend(average: Array, new: Array, decay: float) -> None:
    """average = decay * average + (1 - decay) * new, in place."""
    average *= float(decay)
    average += float(1 - decay) * new


class SGD(FlatOptimizer):
    """Gradient descent: p -= lr * grad. With `momentum`, a running sum of gradients takes the place of grad."""

    counts_steps = False

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        options = dict(momentum=momentum, dampening=dampening, weight_decay=weight_decay, nesterov=nesterov)
        super().__init__(params, dict(lr=lr, **options, maximize=maximize))

    def _check(self, group: Group) -> None:
        super()._check(group)
        if group["nesterov"] and (not group["momentum"] or group["dampening"]):
            raise ValueError("Nesterov momentum requires a momentum and zero dampening")

    def _state_names(self, group: Group) -> tuple[str, ...]:
        return ("momentum_buffer",) if group["momentum"] else ()

    def _rates(self, group: Group, step: float) -> dict[str, float]:
        rates = {"lr": float(group["lr"])}
        if group["dampening"]:
            rates["share"] = 1.0 if step == 1 else float(1 - group["dampening"])
        return rates

    def _change(self, xp: Backend, group: Group, grad: Array, rates: dict[str, Any], *state: Array) -> Array:
        if momentum := float(group["momentum"]):
            (velocity,) = state
            velocity *= momentum
            velocity += rates["share"] * grad if "share" in rates else grad
            grad = grad + momentum * velocity if group["nesterov"] else velocity
        return rates["lr"] * grad


class Adam(FlatOptimizer):
    """Steps by the running mean of the gradient, over the root of the running mean of its square."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
    ) -> None:
        options = dict(lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, amsgrad=amsgrad, maximize=maximize)
        super().__init__(params, dict(options, decoupled_weight_decay=decoupled_weight_decay))

    def _check(self, group: Group) -> None:
        super()._check(group)
        if len(group["betas"]) != 2 or not all(0 <= beta < 1 for beta in group["betas"]):
            raise ValueError(f"Invalid betas: {group['betas']}. Give two numbers, each at least 0 and below 1.")

    def _state_names(self, group: Group) -> tuple[str, ...]:
        return ("exp_avg", "exp_avg_sq", "max_exp_avg_sq") if group["amsgrad"] else ("exp_avg", "exp_avg_sq")

    def _rates(self, group: Group, step: float) -> dict[str, float]:
        # Both means start at 0, and so run low at first. Correcting lr and eps spares two passes over the arrays.
        lr, (beta1, beta2) = float(group["lr"]), group["betas"]
        low1, low2 = float(1 - beta1**step), math.sqrt(1 - beta2**step)
        rates = {"step_size": lr * low2 / low1, "eps": float(group["eps"]) * low2}
        if group["decoupled_weight_decay"] and group["weight_decay"]:
            rates["shrink"] = 1 - lr * float(group["weight_decay"])
        return rates

    def _change(self, xp: Backend, group: Group, grad: Array, rates: dict[str, Any], *state: Array) -> Array:
        mean, square, *largest = state
        _blend(mean, grad, group["betas"][0])
        _blend(square, grad * grad, group["betas"][1])
        if group["amsgrad"]:
            square = xp.maximum(largest[0], square, out=largest[0])
        change = xp.sqrt(square)
        change += rates["eps"]
        xp.divide(mean, change, out=change)
        change *= rates["step_size"]
        return change


class AdamW(Adam):
    """Adam in which weight decay shrinks the parameters directly, and does not enter the gradient."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize, decoupled_weight_decay=True)


class RMSprop(FlatOptimizer):
    """Steps by the gradient, over the root of the running mean of its square."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        options = dict(momentum=momentum, alpha=alpha, eps=eps, centered=centered, weight_decay=weight_decay)
        super().__init__(params, dict(lr=lr, **options, maximize=maximize))

    def _state_names(self, group: Group) -> tuple[str, ...]:
        return "square_avg", *["momentum_buffer"] * bool(group["momentum"]), *["grad_avg"] * bool(group["centered"])

    def _change(self, xp: Backend, group: Group, grad: Array, rates: dict[str, Any], *state: Array) -> Array:
        square, mean = state[0], state[-1]
        _blend(square, grad * grad, group["alpha"])
        if group["centered"]:
            _blend(mean, grad, group["alpha"])
            square = square - mean * mean
        direction = grad / (xp.sqrt(square) + float(group["eps"]))
        if group["momentum"]:
            velocity = state[1]
            velocity *= float(group["momentum"])
            velocity += direction
            direction = velocity
        return rates["lr"] * direction
