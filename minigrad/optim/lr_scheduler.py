"""Schedules for the learning rate. Call `scheduler.step()` after `optimizer.step()`, usually once an epoch."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any

from .optimizer import Optimizer


class LRScheduler:
    """The base of all schedules. A subclass defines `get_lr`."""

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"a scheduler takes an Optimizer, not {type(optimizer).__name__}")
        if last_epoch != -1 and not all("initial_lr" in group for group in optimizer.param_groups):
            raise KeyError("to resume at last_epoch, first load the optimizer's state, which holds 'initial_lr'")
        self.optimizer, self.last_epoch, self._step_count = optimizer, last_epoch, 0
        self.base_lrs: list[Any] = [group.setdefault("initial_lr", group["lr"]) for group in optimizer.param_groups]
        self.step()

    def get_lr(self) -> list[float]:
        """The learning rate of each parameter group for the epoch `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} needs a get_lr method")

    def get_last_lr(self) -> list[float]:
        """The learning rate that each parameter group was last given."""
        return self._last_lr

    def step(self) -> None:
        """Go on to the next epoch."""
        self.last_epoch, self._step_count = self.last_epoch + 1, self._step_count + 1
        self._last_lr = self.get_lr()
        for group, lr in zip(self.optimizer.param_groups, self._last_lr):
            group["lr"] = lr

    def state_dict(self) -> dict[str, Any]:
        """Everything but the optimizer and any functions."""
        return copy.deepcopy(
            {name: value for name, value in vars(self).items() if name not in ("optimizer", "lr_lambdas")}
        )

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Go on from where `state_dict()` was taken."""
        if missing := self.state_dict().keys() - state_dict.keys():
            raise ValueError(f"this is not the state of a {type(self).__name__}: it lacks {sorted(missing)}")
        vars(self).update({name: copy.deepcopy(state_dict[name]) for name in self.state_dict()})

    def _scaled(self, factor: float) -> list[float]:
        """Working from the current rates, not the first ones, lets schedules be chained."""
        return [group["lr"] * factor for group in self.optimizer.param_groups]


def _positive(name: str, value: int) -> int:
    if not value > 0:
        raise ValueError(f"{name} must be a positive number of epochs, not {value}")
    return value


class StepLR(LRScheduler):
    """Multiply the learning rate by `gamma` every `step_size` epochs."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1) -> None:
        self.step_size, self.gamma = _positive("step_size", step_size), gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._scaled(self.gamma if self.last_epoch and self.last_epoch % self.step_size == 0 else 1)


class ExponentialLR(StepLR):
    """Multiply the learning rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        super().__init__(optimizer, 1, gamma, last_epoch)


class CosineAnnealingLR(LRScheduler):
    """Lower the learning rate to `eta_min` along half a cosine wave, in `T_max` epochs."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        self.T_max, self.eta_min = _positive("T_max", T_max), eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        now, before = (
            (1 + math.cos(math.pi * epoch / self.T_max)) / 2 for epoch in (self.last_epoch, self.last_epoch - 1)
        )
        rates, floor = self._scaled(1), self.eta_min
        if self.last_epoch == 0:
            return rates
        if self._step_count == 1:  # resumed
            return [floor + (base - floor) * now for base in self.base_lrs]
        if (self.last_epoch - 1 - self.T_max) % (2 * self.T_max) == 0:  # rising from the floor, where `before` is 0
            return [lr + (base - floor) * now for lr, base in zip(rates, self.base_lrs)]
        return [floor + (lr - floor) * now / before for lr in rates]


class LambdaLR(LRScheduler):
    """Set the learning rate to the first one times `lr_lambda(epoch)`. Each group may have its own function."""

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        groups = len(optimizer.param_groups)
        self.lr_lambdas = [lr_lambda] * groups if callable(lr_lambda) else list(lr_lambda)
        if len(self.lr_lambdas) != groups:
            raise ValueError(f"Expected {groups} lr_lambdas, one for each group, but got {len(self.lr_lambdas)}")
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [base * factor(self.last_epoch) for base, factor in zip(self.base_lrs, self.lr_lambdas)]
