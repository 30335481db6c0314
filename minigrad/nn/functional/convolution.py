"""Convolutions. One over sequences is one over images that are a single row high."""

from __future__ import annotations

from collections.abc import Sequence

from ..._tensor import Tensor
from ...core.arguments import as_ints, as_shape, public
from ...core.dispatch import apply
from ...ops import conv
from ...ops.conv import Pair, Window
from ...ops.linalg import same_dtype
from .resizing import pad

Sizes = int | Sequence[int]


def per_dim(what: str, value: Sizes, dims: int, least: int = 1) -> tuple[int, ...]:
    """One int for each dim, from one for all."""
    sizes = (value,) if type(value) is int else as_ints([value])
    if len(sizes) not in (1, dims) or min(sizes) < least:
        raise RuntimeError(f"{what} must be one int or {dims} of them, each at least {least}, not {value}")
    return sizes * (dims // len(sizes))


def pair(what: str, value: Sizes, dims: int, least: int = 1) -> Pair:
    sizes = per_dim(what, value, dims, least)
    return (sizes[0] if dims == 2 else least), sizes[-1]


def as_window(dims: int, size: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes) -> Window:
    return Window(
        pair("the kernel size", size, dims),
        pair("stride", stride, dims),
        pair("padding", padding, dims, 0),
        pair("dilation", dilation, dims),
    )


def check_images(name: str, input: Tensor, dims: int) -> None:
    shape = input._data.shape
    if len(shape) - dims not in (1, 2) or 0 in shape[-dims - 1 :] or input._data.dtype.kind == "b":
        layout = "channels, height, width" if dims == 2 else "channels, length"
        raise RuntimeError(
            f"{name} expected numbers of shape (batch, {layout}) or ({layout}), in which only the batch may be "
            f"empty, but got {input.dtype} of shape {shape}. unsqueeze adds a missing dim."
        )


def _as_batch(input: Tensor, dims: int) -> Tensor:
    input = input if input._data.ndim == dims + 2 else input.unsqueeze(0)
    return input if dims == 2 else input.unsqueeze(2)


def _like(input: Tensor, output: Tensor, dims: int) -> Tensor:
    output = output if dims == 2 else output.squeeze(2)
    return output if input._data.ndim == dims + 2 else output.squeeze(0)


def _check(name: str, dims: int, input: Tensor, weight: Tensor, bias: Tensor | None, groups: int) -> None:
    check_images(name, input, dims)
    same_dtype(name, input, weight)
    shape = weight._data.shape
    if len(shape) != dims + 2 or 0 in shape or groups < 1 or shape[0] % groups:
        raise RuntimeError(
            f"{name}: the weight needs {dims + 2} dims, none empty, the first divisible by groups={groups}, "
            f"but has shape {shape}"
        )
    inputs, outputs = (shape[0], shape[1] * groups) if "transpose" in name else (shape[1] * groups, shape[0])
    if input._data.shape[-dims - 1] != inputs:
        raise RuntimeError(
            f"{name}: a weight of shape {shape} with groups={groups} expected the input {input._data.shape} to have "
            f"{inputs} channels, but got {input._data.shape[-dims - 1]}. Channels come right after the batch."
        )
    if bias is not None:
        same_dtype(name, input, bias)
        if bias._data.shape != (outputs,):
            raise RuntimeError(f"{name}: the bias must have shape ({outputs},), not {bias._data.shape}")


def margins(padding: Sizes | str, size: Sequence[int], stride: Sizes, dilation: Sizes) -> list[int]:
    """A convolution's padding, as `pad` takes it."""
    dims = len(size)
    if not isinstance(padding, str):
        totals = [2 * each for each in per_dim("padding", padding, dims, 0)]
    elif padding == "valid":
        totals = [0] * dims
    elif padding == "same" and max(per_dim("stride", stride, dims)) == 1:
        totals = [gap * (length - 1) for gap, length in zip(per_dim("dilation", dilation, dims), size)]
    else:
        raise RuntimeError(f"padding must be ints, 'valid', or with a stride of 1 'same', not {padding!r}")
    return [side for total in reversed(totals) for side in (total // 2, total - total // 2)]


def _convolve(
    dims: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes | str,
    dilation: Sizes,
    groups: int,
) -> Tensor:
    _check(f"conv{dims}d", dims, input, weight, bias, groups)
    size = weight._data.shape[2:]
    if isinstance(padding, str):
        sides = margins(padding, size, stride, dilation)
        input, padding = (input, sides[::-2]) if sides[::2] == sides[1::2] else (pad(input, sides), 0)
    window, images = as_window(dims, size, stride, padding, dilation), _as_batch(input, dims)
    if min(window.places(dim, images._data.shape[2 + dim]) for dim in (0, 1)) < 1:
        raise RuntimeError(
            f"conv{dims}d: Kernel size can't be greater than the padded input size: the kernel spans "
            f"{(window.span(0), window.span(1))[-dims:]}, and the input has shape {input._data.shape}. Add padding."
        )
    return _like(input, apply(conv.conv, images, _as_batch(weight, dims), bias, window, groups), dims)


@public
def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Slide kernels along sequences of shape (batch, channels, length). See `conv2d`."""
    return _convolve(1, input, weight, bias, stride, padding, dilation, groups)


@public
def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Slide kernels over images of shape (batch, channels, height, width), taking a dot product at each place.

    The weight has shape (out_channels, channels / groups, height, width). `padding` adds zeros on each side, and
    may be "same" or "valid". `dilation` spreads the kernel's elements apart.
    """
    return _convolve(2, input, weight, bias, stride, padding, dilation, groups)


@public
def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """The gradient of `conv2d` by its input, as a layer: with a stride, it enlarges images.

    The weight has shape (channels, out_channels / groups, height, width). Several sizes shrink to the same
    one under a stride, and `output_padding` chooses among them.
    """
    _check("conv_transpose2d", 2, input, weight, bias, groups)
    window = as_window(2, weight._data.shape[2:], stride, padding, dilation)
    extra = pair("output_padding", output_padding, 2, 0)
    size = tuple(
        (length - 1) * window.stride[dim] + window.span(dim) - 2 * window.padding[dim] + extra[dim]
        for dim, length in enumerate(input._data.shape[-2:])
    )
    if min(size) < 1 or any(extra[dim] >= max(window.stride[dim], window.dilation[dim]) for dim in (0, 1)):
        raise RuntimeError(
            f"conv_transpose2d: output_padding {extra} must be smaller than the stride or the dilation, and the "
            f"output size {size} must be positive"
        )
    # Output padding that is as wide as a stride makes room for one more window, which is given zeros.
    missing = [extra[dim] // window.stride[dim] for dim in (0, 1)]
    images = _as_batch(pad(input, (0, missing[1], 0, missing[0])) if any(missing) else input, 2)
    output = apply(conv.conv_transpose, images, weight, window, groups, as_shape(size))
    return _like(input, output if bias is None else output + bias.view(-1, 1, 1), 2)
