"""The array library behind a device. Kernels are handed one of these as `xp`."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from .primitive import Kernels

# An ndarray of the device's library. On the CPU, 0-dim data may also be a NumPy scalar.
Array = Any

# Freeing one large block teaches glibc's malloc to keep blocks up to that size for reuse. Otherwise it
# hands each large temporary back to the system, and page faults take a third of a training step.
np.empty(30 << 20, np.uint8)


@functools.lru_cache(64)
def _ones(length: int, dtype: np.dtype) -> np.ndarray:
    return np.ones(length, dtype)


@functools.lru_cache(256)
def _sum_as_product(shape: tuple[int, ...], dims: tuple[int, ...], keepdim: bool, dtype: np.dtype) -> Any:
    """NumPy's sum is slow along short rows and down columns. A product with ones is not.

    Gives the ones, which way to multiply, and the shapes to take before and after if those differ.
    """
    length, count = math.prod([shape[dim] for dim in dims]), len(dims)
    if dtype.kind != "f" or not count or 0 in shape or length > 4096:
        return None
    if count == len(shape):
        return _ones(length, dtype), False, count > 1 and (length,), keepdim and (1,) * count
    along_rows, others = dims[0] == len(shape) - count, math.prod(shape) // length
    if not along_rows and dims[-1] != count - 1:
        return None
    matrix = (others, length) if along_rows else (length, others)
    result = tuple(1 if dim in dims else size for dim, size in enumerate(shape) if keepdim or dim not in dims)
    return _ones(length, dtype), along_rows, matrix != shape and matrix, len(result) > 1 and result


class Backend:
    """NumPy's functions, and beside them the few jobs that each array library does its own way."""

    module: Any = np
    device_name = "cpu"

    def __init__(self) -> None:
        vars(self).update({name: each for name, each in vars(self.module).items() if not hasattr(self, name)})
        self.kernels = Kernels(self)
        self.real = self  # while `compile` traces, a backend that records stands in for this one

    if TYPE_CHECKING:  # a real __getattr__ would slow down every attribute

        def __getattr__(self, name: str) -> Any: ...

    def from_host(self, array: np.ndarray) -> Array:
        return array

    def from_number(self, scalar: Array) -> Array:
        """A 0-dim CPU array on this device, without waiting for a transfer."""
        return self.full((), scalar.item(), scalar.dtype)

    def to_host(self, array: Array) -> np.ndarray:
        return np.asarray(array)

    def address(self, array: Array) -> int:
        return array.__array_interface__["data"][0]

    def check_writable(self, array: Array) -> None:
        if not (array.flags.writeable or isinstance(array, np.generic)):
            raise RuntimeError("this tensor shares a read-only NumPy array. Write to a clone() of it.")

    def as_strided(self, array: Array, shape: tuple[int, ...], strides: tuple[int, ...]) -> Array:
        return self.module.lib.stride_tricks.as_strided(array, shape, strides)

    def expand(self, array: Array, shape: tuple[int, ...]) -> Array:
        """`broadcast_to`, but writable: one row of an expanded tensor may be assigned to."""
        view = np.broadcast_to(array, shape)
        view.flags.writeable = array.flags.writeable
        return view

    def total(self, array: Array, dims: tuple[int, ...], keepdim: bool) -> Array:
        """The sum over `dims`, which are in rising order, in the array's own dtype."""
        plan = _sum_as_product(array.shape, dims, keepdim, array.dtype)
        if plan and array.flags.c_contiguous:
            ones, along_rows, matrix, result = plan
            array = array.reshape(matrix) if matrix else array
            sums = np.vecdot(array, ones) if along_rows else self.dot(ones, array)  # vecdot rounds every row alike
            return sums.reshape(result) if result else sums
        return np.add.reduce(array, dims, array.dtype, None, keepdim)  # type: ignore[call-overload]

    def largest(self, array: Array, dims: tuple[int, ...], keepdim: bool) -> Array:
        if array.size > 1024 and dims == (array.ndim - 1,) and array.shape[-1] <= 512 and array.flags.c_contiguous:
            places = array.argmax(-1, keepdims=keepdim)  # along short rows, several times faster than max
            return array.take(places + np.arange(0, array.size, array.shape[-1]).reshape(places.shape))
        return np.maximum.reduce(array, dims, None, None, keepdim)  # type: ignore[call-overload]

    def keep(self, array: Array, mask: Array) -> Array:
        """`where(mask, array, 0)`. Multiplying the bits as integers is faster, and turns inf into 0."""
        if array.size < 256 or array.dtype.kind != "f":
            return np.where(mask, array, 0)
        return (array.view(f"i{array.itemsize}") * mask).view(array.dtype)

    def take_at(self, array: Array, key: tuple[Any, ...]) -> Array:
        """`array[key]`, for a key that holds index arrays."""
        return array[key]

    def assign_at(self, array: Array, key: tuple[Any, ...], values: Array) -> None:
        """`array[key] = values`. Where an index repeats, the last value stays."""
        array[key] = values

    def add_at(self, array: Array, key: tuple[Any, ...], values: Array) -> None:
        """`array[key] += values`, once for each time that an index occurs."""
        rows = key[0]
        if len(key) == 1 and array.ndim > 1 and array.size and array.flags.c_contiguous:
            width = array.size // len(array)  # np.add.at is fast only on flat arrays
            if values.size == rows.size * width:
                places = rows.astype(np.intp, copy=False)[..., None] * width + np.arange(width)
                array, key, values = array.reshape(-1), (places.reshape(-1),), values.reshape(-1)
        np.add.at(array, key, values)

    def surely_within(self, index: Array, low: int, high: int) -> bool:
        """True only if there are indices, and low <= index < high. A backend that cannot look at once says False."""
        return index.size > 0 and low <= index.item(index.argmin()) and index.item(index.argmax()) < high

    def check_range(self, index: Array, low: int, high: int, error: type[Exception], message: str) -> None:
        """Raise unless low <= index < high. `message` has a {} for the offender."""
        if index.size and not self.surely_within(index, low, high):
            raise error(message.format(int(index.min() if index.min() < low else index.max())))

    def special(self, name: str, array: Array) -> Array:
        """A function of `scipy.special`, which is slow to import."""
        import scipy.special

        return getattr(scipy.special, name)(array)

    def linear_algebra(self, name: str, *arrays: Array) -> Array:
        """A function of `linalg`. It raises NumPy's LinAlgError where the matrix does not allow it."""
        return getattr(np.linalg, name)(*arrays)

    def draw(self, generator: Any, method: str, *arguments: Any) -> Array:
        """Numbers from a minigrad Generator, by a method of NumPy's Generator."""
        return self.from_host(getattr(generator.numpy, method)(*arguments))


CPU = Backend()
