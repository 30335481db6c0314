"""Convolution, as matrix products.

Note [Patches]
A convolution multiplies the weights by every patch of the image. Copying out each patch (im2col) takes
height * width times the image's memory, for a kernel of that size. Here only the width's shifted copies
are made, and stored image row by image row. The patches of one output row are then a few neighbouring
image rows: a matrix that is already in memory, and overlaps the next one.

Three primitives are each other's derivatives: `conv` makes the output from the input and the weight,
`conv_transpose` makes something like the input from the other two, and `conv_weight` like the weight.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from ..core.backend import Array, Backend
from ..core.primitive import primitive

Pair = tuple[int, int]
_COLUMNS = 768  # of one matrix product: enough to make it fast, and few enough to keep the copies small


class Window(NamedTuple):
    """How a kernel moves over an image. Each field is for (height, width)."""

    size: Pair
    stride: Pair
    padding: Pair
    dilation: Pair

    def span(self, dim: int) -> int:
        return self.dilation[dim] * (self.size[dim] - 1) + 1

    def places(self, dim: int, length: int) -> int:
        """At how many places it fits."""
        return (length + 2 * self.padding[dim] - self.span(dim)) // self.stride[dim] + 1

    def tap(self, dim: int, offset: int, count: int) -> slice:
        """What one element of the kernel meets in the padded image, at `count` places."""
        start = offset * self.dilation[dim]
        return slice(start, start + (count - 1) * self.stride[dim] + 1, self.stride[dim])


class _Rows:
    """Some images of a batch, in arrays indexed [group, row, ..., image, column].

    NumPy is slow on short runs of memory, so for narrow images the last two dims are stored swapped.
    """

    def __init__(self, xp: Backend, groups: int, start: int, stop: int, width: int) -> None:
        self.xp, self.groups, self.part, self.images = xp, groups, slice(start, stop), stop - start
        self.swapped = width < min(self.images, 20)

    def of(self, batch: Array) -> Array:
        """A view of these images in a (batch, channels, height, width) array."""
        _, channels, height, width = batch.shape
        return (
            batch[self.part]
            .reshape(self.images, self.groups, channels // self.groups, height, width)
            .transpose(1, 3, 2, 0, 4)
        )

    def new(self, make: Any, shape: tuple[int, ...], width: int, dtype: Any) -> Array:
        if self.swapped:
            return make((self.groups, *shape, width, self.images), dtype).swapaxes(-1, -2)
        return make((self.groups, *shape, self.images, width), dtype)

    def padded(self, batch: Array, above: int, beside: int) -> Array:
        """A copy of these images, in a frame of zeros."""
        _, channels, height, width = batch.shape
        make = self.xp.zeros if above or beside else self.xp.empty
        out = self.new(make, (height + 2 * above, channels // self.groups), width + 2 * beside, batch.dtype)
        out[:, above : above + height, :, :, beside : beside + width] = self.of(batch)
        return out

    def merged(self, rows: Array) -> Array:
        """Each row as a matrix, with a column for each column of each image."""
        shape = rows.shape
        rows = rows.swapaxes(-1, -2) if self.swapped else rows
        return rows.reshape(*shape[:2], math.prod(shape[2:-2]), shape[-2] * shape[-1])

    def parted(self, matrices: Array) -> Array:
        """The reverse of `merged`."""
        lead, width = matrices.shape[:-1], matrices.shape[-1] // self.images
        if self.swapped:
            return matrices.reshape(*lead, width, self.images).swapaxes(-1, -2)
        return matrices.reshape(*lead, self.images, width)

    def stacked(self, rows: Array, taps: int, stride: int, gap: int) -> Array:
        """For every `stride`th row, `taps` rows that are `gap` apart as one matrix. With no gaps, it is a view."""
        matrices = self.merged(rows)
        (groups, length, depth, columns), (by_group, by_row, *rest) = matrices.shape, matrices.strides
        count = (length - gap * (taps - 1) - 1) // stride + 1
        shape, strides = (groups, count, taps, depth, columns), (by_group, by_row * stride, by_row * gap, *rest)
        return self.xp.as_strided(matrices, shape, strides).reshape(groups, count, taps * depth, columns)

    def patches(self, batch: Array, window: Window) -> Array:
        """For each output row, the matrix whose columns are its patches. See Note [Patches]."""
        image, width = self.padded(batch, *window.padding), window.places(1, batch.shape[3])
        shifted = self.new(self.xp.empty, (*image.shape[1:3], window.size[1]), width, batch.dtype)
        for offset in range(window.size[1]):
            shifted[:, :, :, offset] = image[..., window.tap(1, offset, width)]
        return self.stacked(shifted, window.size[0], window.stride[0], window.dilation[0])


def _portions(xp: Backend, groups: int, images: int, width: int) -> list[_Rows]:
    step = math.ceil(_COLUMNS / width)
    return [_Rows(xp, groups, start, min(start + step, images), width) for start in range(0, images, step)]


@primitive(
    "general",
    lambda ops, grad, weight, window, groups, shape: ops.conv_transpose(grad, weight, window, groups, shape[2:]),
    lambda ops, grad, x, window, groups: ops.conv_weight(x, grad, window, groups),
    lambda ops, grad: ops.sum(grad, (0, 2, 3), False),
)
def conv(xp: Backend, x: Array, weight: Array, bias: Array | None, window: Window, groups: int) -> Array:
    images, _, height, width = x.shape
    out = xp.empty((images, weight.shape[0], window.places(0, height), window.places(1, width)), x.dtype)
    matrix = weight.swapaxes(1, 2).reshape(groups, 1, weight.shape[0] // groups, math.prod(weight.shape[1:]))
    for rows in _portions(xp, groups, images, out.shape[3]):
        product = xp.matmul(matrix, rows.patches(x, window))
        if bias is not None:
            product += bias.reshape(groups, 1, -1, 1)
        rows.of(out)[...] = rows.parted(product)
    return out


@primitive(
    "multilinear",
    lambda ops, grad, y, window, groups, shape: ops.conv_transpose(y, grad, window, groups, shape[2:]),
    lambda ops, grad, x, window, groups: ops.conv(x, grad, None, window, groups),
)
def _conv_weight(xp: Backend, x: Array, y: Array, window: Window, groups: int) -> Array:
    inputs, outputs, (height, width) = x.shape[1] // groups, y.shape[1] // groups, window.size
    total = xp.zeros((groups, height * inputs * width, outputs), x.dtype)
    for rows in _portions(xp, groups, x.shape[0], y.shape[3]):
        products = xp.matmul(rows.patches(x, window), rows.merged(rows.padded(y, 0, 0)).swapaxes(2, 3))
        total += xp.total(products, (1,), False)
    by_output = total.reshape(groups, height, inputs, width, outputs).transpose(0, 4, 2, 1, 3)
    return by_output.reshape(groups * outputs, inputs, height, width)


@primitive(
    "multilinear",
    lambda ops, grad, weight, window, groups: ops.conv(grad, weight, None, window, groups),
    lambda ops, grad, y, window, groups: ops.conv_weight(grad, y, window, groups),
)
def conv_transpose(xp: Backend, y: Array, weight: Array, window: Window, groups: int, size: Pair) -> Array:
    """Each element of y adds its multiple of the kernel to the patch that it would have come from."""
    (images, _, height, width), (outputs, inputs, tall, wide) = y.shape, weight.shape
    (above, beside), stride, dilation = window.padding, window.stride[0], window.dilation[0]
    out = xp.empty((images, groups * inputs, *size), y.dtype)
    kernel = weight.reshape(groups, 1, outputs // groups, inputs, tall, wide).transpose(0, 1, 3, 5, 4, 2)
    # Kernel rows that are `period` apart fall on the same image rows, so one product sums over them.
    period, gap = stride // math.gcd(stride, dilation), dilation // math.gcd(stride, dilation)
    for rows in _portions(xp, groups, images, width):
        image = rows.new(xp.zeros, (size[0] + 2 * above, inputs), size[1] + 2 * beside, y.dtype)
        for first in range(min(period, tall)):
            taps = kernel[..., first::period, :][..., ::-1, :]
            count, reach = taps.shape[4], (taps.shape[4] - 1) * gap
            matrix = taps.reshape(groups, 1, inputs * wide, count * outputs // groups)
            shifted = rows.parted(xp.matmul(matrix, rows.stacked(rows.padded(y, reach, 0), count, 1, gap)))
            for offset in range(wide):
                met = image[:, window.tap(0, first, height + reach), :, :, window.tap(1, offset, width)]
                met += shifted[:, :, offset::wide]
        rows.of(out)[...] = image[:, above : above + size[0], :, :, beside : beside + size[1]]
    return out
