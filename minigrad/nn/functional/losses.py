"""Losses. `reduction` is "mean", "sum", or "none" for a loss for each element."""

from __future__ import annotations

import math
import warnings

from ..._tensor import Tensor
from ...core.arguments import as_int, public
from ...core.dispatch import apply, broadcast_shape
from ...core.dtypes import int64, uint8
from ...core.refusals import check_fits
from ...ops import losses
from ...ops.linalg import same_dtype
from ...ops.pointwise import where
from ...ops.random import require
from ...ops.reduce import floating
from .activations import logsigmoid


def _check_reduction(reduction: str) -> None:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"{reduction!r} is not a valid value for reduction. Use 'mean', 'sum' or 'none'.")


def _reduced(loss: Tensor, reduction: str, weight: Tensor | None = None) -> Tensor:
    _check_reduction(reduction)
    if weight is not None:
        check_fits("the loss's weight", weight._data.shape, loss._data.shape)
        loss = loss * weight.to(loss.dtype)
    return loss.mean() if reduction == "mean" else loss.sum() if reduction == "sum" else loss


def _weighted(share: Tensor, log: Tensor) -> Tensor:
    """share * log, where a share of 0 outweighs even the log of 0."""
    return share * log.masked_fill((share == 0) & log.isinf(), 0)


# Regression


def _paired(name: str, input: Tensor, target: Tensor) -> tuple[int, ...]:
    """The shape of the errors."""
    ours, theirs = input._data.shape, target._data.shape
    floating(name, target if target._data.dtype.kind == "f" else input)
    if ours == theirs:
        return ours
    shape = broadcast_shape(name, ours, theirs)
    warnings.warn(
        f"{name}: Using a target size {theirs} that is different to the input size {ours}. They broadcast to "
        f"{shape}, which will likely lead to incorrect results. Give them one shape, as with squeeze or unsqueeze.",
        stacklevel=4,
    )
    return shape


@public
def mse_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    """The mean of (input - target)²."""
    shape = _paired("mse_loss", input, target)
    if reduction in ("mean", "sum"):
        return apply(losses.mse_loss, input, target, math.prod(shape) if reduction == "mean" else 1)
    return _reduced((input - target) ** 2, reduction)


@public
def l1_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    """The mean of |input - target|."""
    _paired("l1_loss", input, target)
    return _reduced((input - target).abs(), reduction)


def _huber(error: Tensor, delta: float) -> Tensor:
    near = error.clamp(-delta, delta)
    return near * (error - 0.5 * near)


@public
def huber_loss(input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0) -> Tensor:
    """Half the squared error up to `delta`, and a straight line from there."""
    if delta <= 0:
        raise RuntimeError(f"huber_loss: delta must be positive, not {delta}")
    _paired("huber_loss", input, target)
    return _reduced(_huber(input - target, delta), reduction)


@public
def smooth_l1_loss(input: Tensor, target: Tensor, *, reduction: str = "mean", beta: float = 1.0) -> Tensor:
    """Like `l1_loss`, but a parabola for errors below `beta`: the Huber loss over beta."""
    if beta < 0:
        raise RuntimeError(f"smooth_l1_loss: beta cannot be negative, but is {beta}")
    _paired("smooth_l1_loss", input, target)
    return _reduced(_huber(input - target, beta) / beta if beta else (input - target).abs(), reduction)


# Yes or no


def _same_shape(input: Tensor, target: Tensor) -> None:
    if input._data.shape != target._data.shape:
        raise ValueError(
            f"Target size {target._data.shape} must be the same as input size {input._data.shape}. "
            "Use squeeze or unsqueeze on one of them."
        )


@public
def binary_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: str = "mean"
) -> Tensor:
    """-(target * log(input) + (1 - target) * log(1 - input)), for probabilities. Each log stops at -100."""
    _same_shape(input, target)
    same_dtype("binary_cross_entropy", floating("binary_cross_entropy", input), target)
    require(
        (input >= 0) & (input <= 1) & (target >= 0) & (target <= 1),
        "binary_cross_entropy: all elements of input and target should be between 0 and 1. For raw logits, use "
        "binary_cross_entropy_with_logits.",
    )
    return _reduced(apply(losses.binary_cross_entropy, input, target), reduction, weight)


@public
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`binary_cross_entropy` of sigmoid(input), accurate for large logits. `pos_weight` scales the yes part."""
    _same_shape(input, target)
    for tensor in (input, target):
        floating("binary_cross_entropy_with_logits", tensor)
    if pos_weight is None:
        loss = apply(losses.binary_cross_entropy_with_logits, input, target)
    else:
        check_fits("pos_weight", pos_weight._data.shape, target._data.shape)
        loss = -_weighted(pos_weight * target, logsigmoid(input)) - _weighted(1 - target, logsigmoid(-input))
    return _reduced(loss.to(target.dtype), reduction, weight)


# One of several classes


def _class_dim(name: str, input: Tensor, weight: Tensor | None) -> int:
    shape = floating(name, input)._data.shape
    dim = int(len(shape) > 1)
    if not shape or not shape[dim]:
        raise ValueError(f"{name} needs an input of shape (batch, classes), with at least one class, not {shape}")
    if weight is not None:
        same_dtype(name, input, weight)
        if weight._data.shape != (shape[dim],):
            raise RuntimeError(
                f"{name}: weight needs one element for each of {shape[dim]} classes, not {weight._data.shape}"
            )
    return dim


def _at_labels(name: str, input: Tensor, target: Tensor, weight: Tensor | None, ignore: int, reduction: str) -> Tensor:
    _check_reduction(reduction)
    shape, labels = input._data.shape, target._data.shape
    wanted = shape[:1] + shape[2:] if len(shape) > 1 else ()
    if labels != wanted and not (len(shape) == 1 and labels == (1,)):
        raise (ValueError if len(labels) == len(wanted) and labels[:1] != wanted[:1] else RuntimeError)(
            f"{name}: an input of shape {shape} needs a target of shape {wanted}, with one label for each sample, "
            f"not {labels}. The classes go in dim 1 of the input."
        )
    if target._data.dtype != int64.numpy:
        if target._data.dtype != uint8.numpy:
            raise RuntimeError(f"{name}: the labels must be int64, not {target.dtype}. Convert them with .long().")
        target = target.long()
    if weight is not None and weight.requires_grad:
        raise RuntimeError(f"{name} is not differentiable by its weight. Pass weight.detach().")
    ignore = as_int(ignore, "ignore_index")
    if len(shape) == 2:
        return apply(losses.nll_loss, input, target, weight, ignore, reduction)
    rows = input.movedim(1, -1).flatten(0, -2) if wanted else input.unsqueeze(0)
    loss = apply(losses.nll_loss, rows, target.flatten(), weight, ignore, reduction)
    return loss.view(wanted) if reduction == "none" else loss


@public
def nll_loss(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, ignore_index: int = -100, reduction: str = "mean"
) -> Tensor:
    """Minus the log-probability of the right class: -input[i, target[i]].

    `weight` has an element for each class. Samples labelled `ignore_index` do not count.
    """
    _class_dim("nll_loss", input, weight)
    return _at_labels("nll_loss", input, target, weight, ignore_index, reduction)


@public
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The loss of a classifier: `nll_loss` of the `log_softmax` of raw logits, of shape (batch, classes).

    The target holds labels, or probabilities in the input's shape. `label_smoothing` is the share of each
    target that is spread evenly over all classes.

    >>> minigrad.nn.functional.cross_entropy(minigrad.zeros(1, 4), minigrad.tensor([2]))  # log(4)
    tensor(1.3863)
    """
    if not 0 <= label_smoothing <= 1:
        raise RuntimeError(f"label_smoothing must be between 0 and 1, not {label_smoothing}")
    dim = _class_dim("cross_entropy", input, weight)
    logs = input.log_softmax(dim)
    soft = target._data.shape == input._data.shape and target._data.dtype.kind == "f"
    if not soft:
        loss = _at_labels("cross_entropy", logs, target, weight, ignore_index, reduction)
        if not label_smoothing:
            return loss
    classes = input.shape[dim]
    logs = logs if weight is None else _weighted(weight.view(classes, *[1] * (input.ndim - dim - 1)), logs)
    if soft:
        if ignore_index >= 0:
            raise RuntimeError("cross_entropy: ignore_index needs a target of labels, not of probabilities")
        shares = target * (1 - label_smoothing) + label_smoothing / classes if label_smoothing else target
        return _reduced(-_weighted(shares, logs).sum(dim), reduction)
    # Every class gets the row's average, so that the label picks that, whichever class it names.
    average = logs.mean(dim, keepdim=True).expand_as(logs)
    smooth = _at_labels(
        "cross_entropy", average, target, None, ignore_index, "sum" if reduction == "mean" else reduction
    )
    if reduction == "mean":
        smooth = smooth / _at_labels(
            "cross_entropy", logs.new_full(logs.shape, -1), target, weight, ignore_index, "sum"
        )
    return (1 - label_smoothing) * loss + label_smoothing * smooth


@public
def kl_div(input: Tensor, target: Tensor, *, reduction: str = "mean", log_target: bool = False) -> Tensor:
    """target * (log(target) - input), where the input is log-probabilities, and the target too if `log_target`.

    The Kullback-Leibler divergence is reduction="batchmean": the sum, over the size of the batch.
    """
    for tensor in (input, target):
        floating("kl_div", tensor)
    if log_target:
        loss = _weighted(target.exp(), target) - _weighted(target.exp(), input)
    else:
        loss = target * where(target == 0, 1, target).log() - _weighted(target, input)
    if reduction == "batchmean":
        return loss.sum() / (len(input) if input.ndim else 1)
    return _reduced(loss, reduction)
