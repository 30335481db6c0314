"""Layers that bring their input to mean 0 and variance 1, and then learn a scale and a shift."""

from __future__ import annotations

from collections.abc import Sequence

from .._tensor import Tensor
from ..core.arguments import as_ints, as_shape
from ..core.devices import Device
from ..core.dtypes import int64
from ..ops.create import DType, ones, zeros
from . import functional as F
from . import init
from .module import Module
from .parameter import Parameter, blank


class _Norm(Module):
    def __init__(
        self, shape: Sequence[int], eps: float, weight: bool, bias: bool, device: Device, dtype: DType
    ) -> None:
        super().__init__()
        self.eps = eps
        self.register_parameter("weight", Parameter(ones(shape, device=device, dtype=dtype)) if weight else None)
        self.register_parameter("bias", blank(tuple(shape), device, dtype) if weight and bias else None)

    def reset_parameters(self) -> None:
        """Go back to a scale of 1 and a shift of 0."""
        for name, parameter in self.named_parameters(recurse=False):
            init.constant_(parameter, name == "weight")


class LayerNorm(_Norm):
    """Standardize each sample over its last dims, which have the sizes `normalized_shape`."""

    _shown = ("normalized_shape", "eps", "elementwise_affine")

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        self.normalized_shape, self.elementwise_affine = as_shape([normalized_shape]), elementwise_affine
        super().__init__(self.normalized_shape, eps, elementwise_affine, bias, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class GroupNorm(_Norm):
    """Standardize each sample over each of `num_groups` groups of its channels."""

    _shown = ("num_groups", "num_channels", "eps", "affine")

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        num_groups, num_channels = as_ints([num_groups, num_channels])
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(f"num_channels ({num_channels}) must be divisible by num_groups ({num_groups})")
        super().__init__((num_channels,), eps, affine, True, device, dtype)
        self.num_groups, self.num_channels, self.affine = num_groups, num_channels, affine

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class _BatchNorm(_Norm):
    _shown = ("num_features", "eps", "momentum", "affine", "track_running_stats")
    _ndims: tuple[int, ...]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__((num_features,), eps, affine, True, device, dtype)
        self.num_features, self.momentum, self.affine = num_features, momentum, affine
        self.track_running_stats = track_running_stats
        statistics = {
            "running_mean": zeros(num_features, device=device, dtype=dtype),
            "running_var": ones(num_features, device=device, dtype=dtype),
            "num_batches_tracked": zeros((), device=device, dtype=int64),
        }
        for name, start in statistics.items():
            self.register_buffer(name, start if track_running_stats else None)

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        for name, buffer in self.named_buffers(recurse=False):
            buffer.fill_(name == "running_var")

    def reset_parameters(self) -> None:
        """Go back to a scale of 1 and a shift of 0, and forget the batches seen so far."""
        super().reset_parameters()
        self.reset_running_stats()

    def forward(self, input: Tensor) -> Tensor:
        if isinstance(input, Tensor) and input.ndim not in self._ndims:
            wanted = " or ".join(f"{ndim}D" for ndim in self._ndims)
            raise ValueError(f"{type(self).__name__} expected {wanted} input, not shape {tuple(input.shape)}")
        if self.running_mean is None or (self.training and not self.track_running_stats):
            return F.batch_norm(input, None, None, self.weight, self.bias, True, eps=self.eps)
        # With no momentum, the running statistics are the plain average of all batches.
        momentum = 1 / (self.num_batches_tracked + 1).double() if self.momentum is None else self.momentum
        output = F.batch_norm(
            input, self.running_mean, self.running_var, self.weight, self.bias, self.training, momentum, self.eps
        )
        if self.training:
            self.num_batches_tracked.add_(1)
        return output


class BatchNorm1d(_BatchNorm):
    """Standardize each channel of (batch, channels) or (batch, channels, length) over the batch.

    Training uses the batch's own mean and variance, and keeps running averages of them for `eval()`.
    """

    _ndims = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Standardize each channel of (batch, channels, height, width) over the batch and the pixels.

    Training uses the batch's own mean and variance, and keeps running averages of them for `eval()`.
    """

    _ndims = (4,)
