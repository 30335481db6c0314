"""Bringing values to a standard size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..._tensor import Tensor
from ...core.arguments import Dims, as_dim, as_ints, public
from ...core.dispatch import apply
from ...core.modes import switched
from ...ops import fused
from ...ops.linalg import same_dtype
from ...ops.reduce import count, floating, vector_norm
from ...ops.shape import broadcast_tensors


def _check_fit(name: str, input: Tensor, shape: tuple[int, ...], **given: Tensor | None) -> None:
    floating(name, input)
    for role, tensor in given.items():
        if tensor is not None:
            same_dtype(name, input, tensor)
            if tensor._data.shape != shape:
                raise RuntimeError(
                    f"{name}: for an input of shape {input._data.shape}, {role} must have shape {shape}, not "
                    f"{tensor._data.shape}. Check the size that the layer was made with."
                )


def _scaled(input: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    scaled = input if weight is None else input * weight
    return scaled if bias is None else scaled + bias


def _by_channel(input: Tensor, vector: Tensor | None) -> Any:
    """Line a vector up with dim 1 of the input."""
    return vector if vector is None or input.ndim == 2 else vector.view(len(vector), *[1] * (input.ndim - 2))


@public
def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """(input - mean) / sqrt(variance + eps) * weight + bias, with the statistics taken over the last dims."""
    shape, ndim = as_ints([normalized_shape]), input._data.ndim
    if not shape or input._data.shape[-len(shape) :] != shape:
        raise RuntimeError(
            f"layer_norm: normalized_shape {shape} must be the last one or more sizes of the input's shape, "
            f"{input._data.shape}"
        )
    _check_fit("layer_norm", input, shape, weight=weight, bias=bias)
    return apply(fused.layer_norm, input, weight, bias, tuple(range(ndim - len(shape), ndim)), float(eps))


@public
def group_norm(
    input: Tensor, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    """Layer norm over each of `num_groups` groups of channels, with a weight and a bias for each channel."""
    shape = input._data.shape
    if len(shape) < 2 or num_groups < 1 or shape[1] % num_groups:
        raise RuntimeError(f"group_norm: dim 1 of the shape {shape} must be divisible by num_groups ({num_groups})")
    _check_fit("group_norm", input, shape[1:2], weight=weight, bias=bias)
    groups = input.flatten(1).unflatten(1, (num_groups, -1))
    standard = apply(fused.group_norm, groups, None, None, (2,), float(eps)).view(shape)
    return _scaled(standard, _by_channel(input, weight), _by_channel(input, bias))


@public
def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """(input - mean) / sqrt(variance + eps) * weight + bias, for each channel (dim 1).

    If `training`, the statistics are the batch's own, and the running ones move towards them by `momentum`.
    Otherwise the running ones are used.
    """
    shape = input._data.shape
    if shape == (0,):
        return input.clone()
    if len(shape) < 2:
        raise ValueError(f"batch_norm needs an input of shape (batch, channels, ...), not {shape}")
    if (running_mean is None) != (running_var is None):
        raise ValueError("batch_norm: running_mean and running_var must either both be None or neither be None")
    if eps < 0 or (training and eps == 0):
        raise ValueError(f"batch_norm: eps must be positive, not {eps}")
    _check_fit(
        "batch_norm", input, shape[1:2], running_mean=running_mean, running_var=running_var, weight=weight, bias=bias
    )
    dims, weight, bias = (0, *range(2, len(shape))), _by_channel(input, weight), _by_channel(input, bias)
    if not training:
        if running_mean is None or running_var is None:
            raise RuntimeError("batch_norm: running_mean and running_var must be given in evaluation mode")
        factor = _scaled(_by_channel(input, (running_var + eps).rsqrt()), weight, None)
        return _scaled(input - _by_channel(input, running_mean), factor, bias)
    if count(shape, dims) == 1:
        raise ValueError(
            f"Expected more than 1 value per channel when training, but the input has shape {shape}. Call "
            "model.eval() to predict one sample, or pass drop_last=True to the DataLoader."
        )
    output = apply(fused.batch_norm, input, weight, bias, dims, float(eps))
    if running_mean is not None and running_var is not None and input.numel():
        with switched(grad=False, levels=()):  # the running statistics are no part of any derivative
            running_mean.lerp_(input.mean(dims), momentum)
            running_var.lerp_(input.var(dims), momentum)
    return output


@public
def normalize(input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12) -> Tensor:
    """Scale each vector along `dim` to a p-norm of 1."""
    return input / vector_norm(input, p, dim, keepdim=True).clamp(min=eps)


@public
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between the vectors along `dim`."""
    if eps < 0:
        raise RuntimeError(f"cosine_similarity: eps must be non-negative, not {eps}")
    x1, x2 = (each if each.is_floating_point() else each.to(other.dtype) for each, other in ((x1, x2), (x2, x1)))
    x1, x2 = broadcast_tensors(x1, x2)
    return (normalize(x1, 2, as_dim(dim, x1.ndim), eps) * normalize(x2, 2, dim, eps)).sum(dim)
