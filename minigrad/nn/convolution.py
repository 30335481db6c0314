"""Layers that slide a window over sequences or images: convolution, pooling and resizing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from .._tensor import Tensor
from ..core.arguments import as_ints
from ..core.devices import Device
from ..ops.create import DType
from . import functional as F
from . import init
from .functional.convolution import Sizes, margins, per_dim
from .functional.resizing import PADDING_MODES
from .module import Module, settings
from .parameter import blank


class _Conv(Module):
    _shown = ("in_channels", "out_channels", "kernel_size", "stride", "padding", "dilation", "groups", "bias")
    _dims, _transposed = 2, False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        in_channels, out_channels, groups = as_ints([in_channels, out_channels, groups])
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(f"in_channels and out_channels must be divisible by groups, which is {groups}")
        if padding_mode not in ("zeros", *PADDING_MODES):
            raise ValueError(f"padding_mode must be 'zeros' or one of {PADDING_MODES}, not {padding_mode!r}")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = per_dim("kernel_size", kernel_size, self._dims)
        self.stride, self.dilation = per_dim("stride", stride, self._dims), per_dim("dilation", dilation, self._dims)
        if isinstance(padding, str) and padding != "valid" and (padding != "same" or max(self.stride) > 1):
            raise ValueError(f"padding must be ints, 'valid', or with a stride of 1 'same', not {padding!r}")
        self.padding = padding if isinstance(padding, str) else per_dim("padding", padding, self._dims, 0)
        self.padding_mode = padding_mode
        first, second = (in_channels, out_channels) if self._transposed else (out_channels, in_channels)
        self.weight = blank((first, second // groups, *self.kernel_size), device, dtype)
        self.register_parameter("bias", blank((out_channels,), device, dtype) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw new weights."""
        init._default(math.prod(self.weight.shape[1:]), self.weight, self.bias)

    def forward(self, input: Tensor) -> Tensor:
        padding: Sizes | str = self.padding
        if self.padding_mode != "zeros":
            sides = margins(padding, self.kernel_size, self.stride, self.dilation)
            input, padding = F.pad(input, sides, self.padding_mode), 0
        function = F.conv2d if self._dims == 2 else F.conv1d
        return function(input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups)


class Conv1d(_Conv):
    """Slide `out_channels` learned kernels along sequences of shape (batch, in_channels, length)."""

    _dims = 1


class Conv2d(_Conv):
    """Slide `out_channels` learned kernels over images of shape (batch, in_channels, height, width).

    A side of n elements becomes (n + 2 * padding - kernel_size) // stride + 1. `padding` may be "same".
    """


class ConvTranspose2d(_Conv):
    """A convolution run backwards: each pixel paints a learned kernel, so a stride enlarges the image.

    A side of n elements becomes (n - 1) * stride + kernel_size - 2 * padding + output_padding.
    """

    _shown = (*_Conv._shown, "output_padding")  # type: ignore[assignment]
    _transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        *,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias, "zeros", device, dtype
        )
        self.output_padding = per_dim("output_padding", output_padding, 2, 0)

    def forward(self, input: Tensor) -> Tensor:
        padding: Any = self.padding
        return F.conv_transpose2d(
            input, self.weight, self.bias, self.stride, padding, self.output_padding, self.groups, self.dilation
        )


@settings
class _Pool(Module):
    kernel_size: Sizes
    stride: Sizes | None = None
    padding: Sizes = 0

    def __post_init__(self) -> None:
        super().__init__()
        self.stride = self.kernel_size if self.stride is None else self.stride


@settings
class _MaxPool(_Pool):
    _function: ClassVar[Any]
    dilation: Sizes = 1
    return_indices: bool = False
    ceil_mode: bool = False

    def forward(self, input: Tensor) -> Any:
        return self._function(
            input, self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode, self.return_indices
        )


class MaxPool1d(_MaxPool):
    """The largest element of each window of a sequence. By default the windows lie side by side."""

    _function = staticmethod(F.max_pool1d)


class MaxPool2d(_MaxPool):
    """The largest element of each window of an image. By default the windows lie side by side."""

    _function = staticmethod(F.max_pool2d)


@settings
class _AvgPool(_Pool):
    _function: ClassVar[Any]
    ceil_mode: bool = False
    count_include_pad: bool = True

    def forward(self, input: Tensor) -> Tensor:
        return self._function(
            input, self.kernel_size, self.stride, self.padding, self.ceil_mode, self.count_include_pad
        )


class AvgPool1d(_AvgPool):
    """The mean of each window of a sequence. By default the windows lie side by side."""

    _function = staticmethod(F.avg_pool1d)


class AvgPool2d(_AvgPool):
    """The mean of each window of an image. By default the windows lie side by side."""

    _function = staticmethod(F.avg_pool2d)


@settings
class AdaptiveAvgPool2d(Module):
    """Average pooling to a given height and width. With 1, it is the mean of each channel."""

    output_size: int | Sequence[int | None]

    def forward(self, input: Tensor) -> Tensor:
        return F.adaptive_avg_pool2d(input, self.output_size)


@settings
class Upsample(Module):
    """Resize sequences or images, to `size` or by `scale_factor`. See `functional.interpolate`."""

    size: Sizes | None = None
    scale_factor: float | Sequence[float] | None = None
    mode: str = "nearest"
    align_corners: bool | None = None

    def forward(self, input: Tensor) -> Tensor:
        return F.interpolate(input, self.size, self.scale_factor, self.mode, self.align_corners)
