"""The losses, as layers. `reduction` is "mean", "sum", or "none" for a loss for each element."""

from __future__ import annotations

from dataclasses import KW_ONLY, field

from .._tensor import Tensor
from . import functional as F
from .module import Module, settings


@settings
class _Loss(Module):
    _: KW_ONLY
    reduction: str = "mean"

    def __post_init__(self) -> None:
        super().__init__()
        for name in ("weight", "pos_weight"):  # as buffers, these move with the model
            if name in vars(self):
                self._enrol(name, getattr(self, name), "buffer")


class MSELoss(_Loss):
    """The mean of (input - target)²."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.mse_loss(input, target, reduction=self.reduction)


class L1Loss(_Loss):
    """The mean of |input - target|."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.l1_loss(input, target, reduction=self.reduction)


@settings
class SmoothL1Loss(_Loss):
    """Like L1Loss, but a parabola for errors below `beta`."""

    _: KW_ONLY
    beta: float = 1.0

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.smooth_l1_loss(input, target, reduction=self.reduction, beta=self.beta)


@settings
class HuberLoss(_Loss):
    """Half the squared error up to `delta`, and a straight line from there."""

    _: KW_ONLY
    delta: float = 1.0

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.huber_loss(input, target, self.reduction, self.delta)


@settings
class NLLLoss(_Loss):
    """Minus the log-probability of the right class. The input comes from LogSoftmax."""

    weight: Tensor | None = field(default=None, repr=False)
    _: KW_ONLY
    ignore_index: int = -100

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.nll_loss(input, target, self.weight, ignore_index=self.ignore_index, reduction=self.reduction)


@settings
class CrossEntropyLoss(NLLLoss):
    """The loss of a classifier: NLLLoss after LogSoftmax. The input is raw logits, of shape (batch, classes)."""

    _: KW_ONLY
    label_smoothing: float = 0.0

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.cross_entropy(
            input,
            target,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )


@settings
class BCELoss(_Loss):
    """The cross-entropy of yes-or-no answers, from probabilities. BCEWithLogitsLoss is more accurate."""

    weight: Tensor | None = field(default=None, repr=False)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.binary_cross_entropy(input, target, self.weight, reduction=self.reduction)


@settings
class BCEWithLogitsLoss(_Loss):
    """BCELoss after Sigmoid, in a form that stays accurate for large logits."""

    weight: Tensor | None = field(default=None, repr=False)
    _: KW_ONLY
    pos_weight: Tensor | None = field(default=None, repr=False)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(
            input, target, self.weight, reduction=self.reduction, pos_weight=self.pos_weight
        )


@settings
class KLDivLoss(_Loss):
    """target * (log(target) - input), where the input is log-probabilities. Use reduction="batchmean"."""

    _: KW_ONLY
    log_target: bool = False

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.kl_div(input, target, reduction=self.reduction, log_target=self.log_target)
