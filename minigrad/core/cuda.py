"""The GPU backend: every job that CuPy does differently from NumPy.

CuPy queues work and returns at once. Reading a value waits for that queue to empty, so only
`to_host`, `check_range` and `linear_algebra` read any.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from .backend import CPU, Array, Backend

# Fewer uniform numbers than this are drawn on the host, so that small runs match the CPU's exactly.
DEVICE_DRAW = 2**16


class CudaBackend(Backend):
    """CuPy's functions, with NumPy's answers."""

    device_name = "cuda:0"

    def __init__(self, cupy: Any, cupyx: Any) -> None:
        self.module, self.extras = cupy, cupyx
        super().__init__()

    # Memory

    def from_host(self, array: np.ndarray) -> Array:
        return self.module.asarray(array)

    def to_host(self, array: Array) -> np.ndarray:
        return self.module.asnumpy(array)

    def address(self, array: Array) -> int:
        return array.data.ptr

    def check_writable(self, array: Array) -> None:
        """CuPy has no read-only arrays."""

    def as_strided(self, array: Array, shape: tuple[int, ...], strides: tuple[int, ...]) -> Array:
        return super().as_strided(array, shape, strides).view()  # else it would claim to own its memory

    def expand(self, array: Array, shape: tuple[int, ...]) -> Array:
        return self.module.broadcast_to(array, shape)

    def _array(self, value: Any, dtype: Any) -> Array:
        """A number as a 0-dim array. Filling one is cheaper than the upload that CuPy would make."""
        return value if isinstance(value, self.module.ndarray) else self.module.full((), value, dtype)

    # Arithmetic

    def total(self, array: Array, dims: tuple[int, ...], keepdim: bool) -> Array:
        return array.sum(axis=dims, dtype=array.dtype, keepdims=keepdim) if dims else array.copy()

    def largest(self, array: Array, dims: tuple[int, ...], keepdim: bool) -> Array:
        return array.max(axis=dims, keepdims=keepdim) if dims else array.copy()

    def keep(self, array: Array, mask: Array) -> Array:
        return self.module.where(self._array(mask, bool), array, 0)

    def fmod(self, x: Array, y: Array) -> Array:
        """CuPy takes integers through float64, which has too few digits for them."""
        xp = self.module
        return xp.fmod(x, y) if _is_float(x, y) else xp.remainder(abs(x), abs(y)) * xp.sign(x)

    # CuPy builds the next two on floor(x / y), whose rounding makes 1.0 // 0.1 come to 10. fmod is exact.

    def remainder(self, x: Array, y: Array) -> Array:
        xp = self.module
        if not _is_float(x, y):
            return xp.remainder(x, y)
        rest = xp.fmod(x, y)
        return xp.copysign(xp.where(_opposed(rest, y), rest + y, rest), y)

    def floor_divide(self, x: Array, y: Array) -> Array:
        xp = self.module
        if not _is_float(x, y):
            return xp.floor_divide(x, y)
        rest, quotient = xp.fmod(x, y), xp.divide(x, y)
        whole = xp.copysign(xp.rint((x - rest) / y - _opposed(rest, y)), quotient)
        return xp.where(self._array(y == 0, bool), quotient, whole)

    def special(self, name: str, array: Array) -> Array:
        return getattr(self.extras.scipy.special, name)(array)

    def linear_algebra(self, name: str, *arrays: Array) -> Array:
        function = getattr(self.module.linalg, name)
        if name == "solve":  # CuPy does not broadcast the batch
            batch = np.broadcast_shapes(*(array.shape[:-2] for array in arrays))
            arrays = tuple(self.expand(array, batch + array.shape[-2:]) for array in arrays)
        # Unless told to raise, which waits, CuPy returns nonsense for a singular matrix.
        with self.extras.errstate(linalg="raise" if name in ("inv", "solve", "cholesky") else "ignore"):
            return function(*arrays)

    # Index arrays. CuPy wraps those that are out of range, so the ops call `check_range` first.

    def surely_within(self, index: Array, low: int, high: int) -> bool:
        return False

    def check_range(self, index: Array, low: int, high: int, error: type[Exception], message: str) -> None:
        if isinstance(index, self.module.ndarray) and index.size:
            index = self.to_host(self.module.stack([index.min(), index.max()]))  # both ends for one wait
        CPU.check_range(index, low, high, error, message)

    def assign_at(self, array: Array, key: tuple[Any, ...], values: Array) -> None:
        """On a GPU any write to a repeated index may win. So each is given the value of the last."""
        xp = self.module
        key = tuple(entry if isinstance(entry, slice) else xp.array(entry) for entry in key)  # it may be `array`
        indices = {dim: entry for dim, entry in enumerate(key) if not isinstance(entry, slice)}
        picked = np.broadcast_shapes(*(index.shape for index in indices.values()))
        if not (count := math.prod(picked)) or not array.size:
            return
        values = self._array(values, array.dtype)
        if not values.ndim:
            array[key] = values.copy()
            return
        last = xp.zeros(tuple(array.shape[dim] for dim in indices), np.int64)
        xp.maximum.at(last, tuple(indices.values()), xp.arange(count).reshape(picked))
        whole = array[tuple(slice(None) if dim in indices else entry for dim, entry in enumerate(key))]
        others = [length for dim, length in enumerate(whole.shape) if dim not in indices]
        at = min(indices) if max(indices) - min(indices) < len(indices) else 0  # dims that are apart go first
        values = xp.broadcast_to(values, (*others[:at], *picked, *others[at:]))
        array[key] = values.reshape((*others[:at], count, *others[at:])).take(last[tuple(indices.values())], at)

    def add_at(self, array: Array, key: tuple[Any, ...], values: Array) -> None:
        if not array.size or any(getattr(entry, "size", 1) == 0 for entry in key):
            return
        if array.itemsize >= 4:
            self.module.add.at(array, key, values)
        else:  # CuPy adds only 32 bits or more at a time
            wide = array.astype(np.int32)
            self.module.add.at(wide, key, values)
            array[...] = wide.astype(array.dtype)

    # Random numbers

    def draw(self, generator: Any, method: str, *arguments: Any) -> Array:
        """CuPy cannot save a generator's state. So a large draw, such as dropout's, is seeded from the host's."""
        if method != "random" or math.prod(arguments[0]) < DEVICE_DRAW:
            return super().draw(generator, method, *arguments)
        random, seed = self.module.random, int(generator.numpy.integers(2**63))
        return random.Generator(random.Philox4x3210(seed)).random(*arguments)


def _is_float(x: Array, y: Array) -> bool:
    return any(isinstance(each, float) or getattr(each, "dtype", np.dtype(int)).kind == "f" for each in (x, y))


def _opposed(rest: Array, divisor: Array) -> Array:
    """Where fmod, which has the sign of the dividend, is one divisor away from the remainder."""
    return (rest != 0) & ((rest < 0) != (divisor < 0))


@functools.cache
def _connect() -> CudaBackend | str:
    """The backend, or else what is missing."""
    try:
        import cupy
        import cupyx.scipy.special
    except ImportError as error:
        absent = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        return (
            f"CuPy {'is not installed' if absent else f'cannot be imported ({str(error).strip()})'}. Install the one "
            "for the CUDA version that nvidia-smi shows: pip install 'cupy-cuda12x[ctk]' or 'cupy-cuda13x[ctk]'"
        )
    try:
        cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        return (
            f"CuPy is installed, but finds no NVIDIA driver or no GPU ({error}). Install or update the driver "
            "from nvidia.com/drivers, until nvidia-smi lists the GPU"
        )
    return CudaBackend(cupy, cupyx)


def device_count() -> int:
    """How many GPUs CuPy can see: 0 without CuPy or a driver."""
    backend = _connect()
    return 0 if isinstance(backend, str) else backend.module.cuda.runtime.getDeviceCount()


def cuda_backend(index: int | None) -> CudaBackend:
    backend = _connect()
    if isinstance(backend, str):
        raise RuntimeError(f"there is no cuda device: {backend}. Or use device='cpu'.")
    if index:
        raise RuntimeError(
            f"minigrad uses one GPU, cuda:0, so there is no cuda:{index}. To use that GPU, start Python with "
            f"CUDA_VISIBLE_DEVICES={index}."
        )
    return backend
