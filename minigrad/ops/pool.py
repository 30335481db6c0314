"""Pooling and padding."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..core.backend import Array, Backend
from ..core.primitive import primitive
from .conv import Pair, Window
from .reduce import Ints


@primitive("general", lambda ops, grad, key: ops.index(grad, key))
def pad(xp: Backend, x: Array, size: Ints, key: tuple[Any, ...], value: float) -> Array:
    """An array full of `value`, with x at `key`."""
    out = xp.full(size, value, x.dtype)
    out[key] = x
    return out


def _windows(xp: Backend, planes: Array, window: Window, counts: Pair, fill: float) -> Array:
    """[element of the window, plane, row, column]. With the short dim first, NumPy reduces it fast."""
    lengths, (above, beside) = planes.shape[1:], window.padding
    ends = [window.tap(dim, window.size[dim] - 1, counts[dim]).stop for dim in (0, 1)]
    size = (max(ends[0], above + lengths[0]), max(ends[1], beside + lengths[1]))
    if size != lengths:
        inside = (..., slice(above, above + lengths[0]), slice(beside, beside + lengths[1]))
        planes = xp.kernels.pad(planes, (planes.shape[0], *size), inside, fill)
    out = xp.empty((math.prod(window.size), planes.shape[0], *counts), planes.dtype)
    for at, (down, across) in enumerate(np.ndindex(window.size)):
        out[at] = planes[:, window.tap(0, down, counts[0]), window.tap(1, across, counts[1])]
    return out


@primitive("general")
def peaks(xp: Backend, x: Array, window: Window, counts: Pair) -> Array:
    """For each window, where in the flattened x its first largest element is, or its first NaN."""
    height, width = x.shape[-2:]
    planes = x.reshape(-1, height, width)
    values = _windows(xp, planes, window, counts, -math.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min)
    wins = values == xp.largest(values, (0,), False)
    wins |= values != values
    if any(window.padding):
        wins &= _windows(xp, xp.ones((1, height, width), bool), window, counts, False)
    # The first winner has the highest rank. This is several times faster than argmax.
    size = values.shape[0]
    ranks = xp.arange(size - 1, -1, -1).astype(np.min_scalar_type(size)).reshape(size, 1, 1, 1)
    rank = xp.largest(wins * ranks, (0,), False)

    def grid(lengths: Pair, steps: Pair) -> Array:
        return xp.arange(lengths[0])[:, None] * (steps[0] * width) + xp.arange(lengths[1]) * steps[1]

    places = xp.take(grid(window.size, window.dilation).reshape(-1)[::-1], rank)
    places += grid(counts, window.stride) - (window.padding[0] * width + window.padding[1])
    places += xp.arange(0, x.size, height * width)[:, None, None]
    return places.reshape(*x.shape[:-2], *counts)


@primitive("linear", lambda ops, grad, places, shape: ops.max_unpool(grad, places, shape))
def max_pool(xp: Backend, x: Array, places: Array) -> Array:
    return xp.take(x, places)


@primitive("linear", lambda ops, grad, places: ops.max_pool(grad, places))
def _max_unpool(xp: Backend, x: Array, places: Array, size: Ints) -> Array:
    out = xp.zeros(size, x.dtype)
    xp.add_at(out.reshape(-1), (places.reshape(-1),), x.reshape(-1))
    return out


def _taps(dim: int, size: int, stride: int, count: int) -> list[tuple[slice, ...]]:
    before = (slice(None),) * dim
    return [(*before, slice(start, start + (count - 1) * stride + 1, stride)) for start in range(size)]


@primitive("linear", lambda ops, grad, dim, size, stride, shape: ops.sum_unpool(grad, dim, size, stride, shape[dim]))
def sum_pool(x: Array, dim: int, size: int, stride: int) -> Array:
    """The sum of each window along one dim."""
    first, *others = _taps(dim, size, stride, (x.shape[dim] - size) // stride + 1)
    out = x[first].copy()
    for tap in others:
        out += x[tap]
    return out


@primitive("linear", lambda ops, grad, dim, size, stride: ops.sum_pool(grad, dim, size, stride))
def _sum_unpool(xp: Backend, x: Array, dim: int, size: int, stride: int, length: int) -> Array:
    out = xp.zeros((*x.shape[:dim], length, *x.shape[dim + 1 :]), x.dtype)
    for tap in _taps(dim, size, stride, x.shape[dim]):
        met = out[tap]
        met += x
    return out
