"""The array library behind a device. Kernels are handed one of these as `xp`."""

from __future__ import annotations

from typing import Any

import numpy as np

from .primitive import Kernels

# An ndarray of the device's library. On the CPU, 0-dim data may also be a NumPy scalar.
Array = Any


class Backend:
    """NumPy's functions, and beside them the few jobs that each array library does its own way."""

    module: Any = np
    device_name = "cpu"

    def __init__(self) -> None:
        self.kernels = Kernels(self)
        self.real = self  # while `compile` traces, a backend that records stands in for this one

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.module, name)
        setattr(self, name, found)
        return found

    def from_host(self, array: np.ndarray) -> Array:
        return array

    def to_host(self, array: Array) -> np.ndarray:
        return np.asarray(array)

    def address(self, array: Array) -> int:
        return array.__array_interface__["data"][0]

    def owns_memory(self, array: Array) -> bool:
        """True only if `array` is certainly no view of another."""
        return array.flags.owndata

    def check_writable(self, array: Array) -> None:
        if not array.flags.writeable:
            raise RuntimeError("this tensor shares a read-only NumPy array. Write to a clone() of it.")

    def as_strided(self, array: Array, shape: tuple[int, ...], strides: tuple[int, ...]) -> Array:
        return self.module.lib.stride_tricks.as_strided(array, shape, strides)

    def expand(self, array: Array, shape: tuple[int, ...]) -> Array:
        """`broadcast_to`, but writable: one row of an expanded tensor may be assigned to."""
        view = np.broadcast_to(array, shape)
        view.flags.writeable = array.flags.writeable
        return view

    def total(self, array: Array, dims: tuple[int, ...], keepdim: bool) -> Array:
        """The sum over `dims`, in the array's own dtype."""
        return np.add.reduce(array, dims, array.dtype, None, keepdim)

    def largest(self, array: Array, dims: tuple[int, ...], keepdim: bool) -> Array:
        return np.maximum.reduce(array, dims, None, None, keepdim)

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
        np.add.at(array, key, values)

    def check_range(self, index: Array, low: int, high: int, error: type[Exception], message: str) -> None:
        """Raise unless low <= index < high. `message` has a {} for the offender."""
        if index.size:
            smallest, largest = int(index.min()), int(index.max())
            if smallest < low or largest >= high:
                raise error(message.format(smallest if smallest < low else largest))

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
