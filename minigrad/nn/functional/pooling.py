"""Pooling: one number for each window of each channel. The stride is by default the window's size."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ..._tensor import Tensor
from ...core.arguments import as_shape, public
from ...core.dispatch import apply
from ...ops import pool
from ...ops.conv import Window
from ...ops.join import stack
from ...ops.reduce import floating
from .convolution import Sizes, as_window, check_images
from .resizing import pad


def _plan(
    name: str, dims: int, input: Tensor, size: Sizes, stride: Sizes | None, padding: Sizes, dilation: Sizes, ceil: bool
) -> tuple[Tensor, Window, list[range]]:
    """The input as images, the window, and where along each dim it starts."""
    check_images(name, input, dims)
    window = as_window(dims, size, size if stride in (None, (), []) else stride, padding, dilation)  # type: ignore[arg-type]
    images, starts = input if dims == 2 else input.unsqueeze(-2), []
    for dim, length in enumerate(images._data.shape[-2:]):
        margin, step = window.padding[dim], window.stride[dim]
        count = window.places(dim, length + (step - 1) * ceil)
        places = range(-margin, min(count * step - margin, length), step)  # none starts beyond the image
        if 2 * margin > window.size[dim] or not places:
            raise RuntimeError(
                f"{name}: a kernel of size {size} with padding {padding} does not fit the input {input._data.shape}. "
                "It must be no larger than the padded input, and the padding at most half of its size."
            )
        starts.append(places)
    return images, window, starts


def _max_pool(
    dims: int,
    input: Tensor,
    size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    dilation: Sizes,
    ceil_mode: bool,
    return_indices: bool,
) -> Any:
    images, window, starts = _plan(f"max_pool{dims}d", dims, input, size, stride, padding, dilation, ceil_mode)
    lengths = images._data.shape[-2:]
    for places, gap, length in zip(starts, window.dilation, lengths):
        if gap > length and any(start % gap >= length for start in places):
            raise RuntimeError(f"max_pool{dims}d: with dilation {dilation}, a window holds nothing but padding")
    peaks = apply(pool.peaks, images, window, tuple(map(len, starts)))
    peaks = peaks if dims == 2 else peaks.squeeze(-2)
    output = apply(pool.max_pool, input, peaks)
    return (output, peaks % math.prod(lengths)) if return_indices else output


@public
def max_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest element of each window of (batch, channels, length). See `max_pool2d`."""
    return _max_pool(1, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


@public
def max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest element of each window. In a tie, the first gets the whole gradient.

    `ceil_mode` also counts a window that hangs over the edge. `return_indices` adds where each element was.
    """
    return _max_pool(2, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def _avg_pool(
    dims: int, input: Tensor, size: Sizes, stride: Sizes | None, padding: Sizes, ceil_mode: bool, count_pad: bool
) -> Tensor:
    total, window, starts = _plan(f"avg_pool{dims}d", dims, input, size, stride, padding, 1, ceil_mode)
    sides: list[int] = []
    counts = []
    for places, span, length in zip(starts, window.size, total.shape[-2:]):
        sides = [-places.start, max(places[-1] + span - length, 0), *sides]
        low, high = (places.start, length - places.start) if count_pad else (0, length)
        counts.append([min(start + span, high) - max(start, low) for start in places])
    total = pad(total, sides) if any(sides) else total
    for dim, places, span in zip((total.ndim - 2, total.ndim - 1), starts, window.size):
        total = apply(pool.sum_pool, total, dim, span, places.step)
        total = total if total.shape[dim] == len(places) else total.narrow(dim, 0, len(places))
    divisor: Any = counts[0][0] * counts[1][0]
    if any(len(set(each)) > 1 for each in counts):
        divisor = total.new_tensor(counts[0]).outer(total.new_tensor(counts[1]))
    output = total.div(divisor, rounding_mode=None if total.is_floating_point() else "trunc")
    return output if dims == 2 else output.squeeze(-2)


@public
def avg_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window of (batch, channels, length). See `avg_pool2d`."""
    return _avg_pool(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad)


@public
def avg_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window. The padding counts as zeros if `count_include_pad`, and otherwise not at all."""
    return _avg_pool(2, input, kernel_size, stride, padding, ceil_mode, count_include_pad)


@public
def adaptive_avg_pool2d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    """Average pooling, with windows chosen to give `output_size`. A size of None stays as it is."""
    check_images("adaptive_avg_pool2d", floating("adaptive_avg_pool2d", input), 2)
    wanted = output_size if isinstance(output_size, Sequence) else (output_size, output_size)
    if len(wanted) != 2:
        raise RuntimeError(f"adaptive_avg_pool2d: output_size must be one size or two, not {output_size}")
    lengths = input._data.shape[-2:]
    counts = as_shape([length if count is None else count for length, count in zip(lengths, wanted)])
    if counts == (1, 1):
        return input.mean((-2, -1), keepdim=True)
    if 0 in counts:
        return input[..., :1, :1].expand(*input.shape[:-2], *counts).clone()
    if not any(length % count for length, count in zip(lengths, counts)):
        return avg_pool2d(input, [length // count for length, count in zip(lengths, counts)])
    for dim, length, count in zip((-2, -1), lengths, counts):
        bounds = [(at * length // count, math.ceil((at + 1) * length / count)) for at in range(count)]
        input = stack([input.narrow(dim, start, stop - start).mean(dim) for start, stop in bounds], dim)
    return input
