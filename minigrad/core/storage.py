"""Storage: the flat run of elements under a tensor."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from . import dtypes
from .arguments import as_shape, is_number, public
from .dispatch import wrap
from .memory import share

if TYPE_CHECKING:
    from .._tensor import Tensor


class Storage:
    """The flat run of elements under a tensor, shared by all of its views.

    `FloatStorage(3)` has three zeros, and `FloatStorage([1, 2])` those two values. Given to a tensor
    constructor, a Storage always means data to share, never a shape.
    """

    dtype: ClassVar[dtypes.dtype]
    _flat: Tensor

    @public
    def __init__(self, data: int | Iterable[float] = 0) -> None:
        if type(self) is Storage:
            raise TypeError("a Storage needs a dtype: use FloatStorage, LongStorage or their kin.")
        numbers = list(data) if isinstance(data, Iterable) else []
        if not all(map(is_number, numbers)):
            raise TypeError("a Storage is flat: give it a length, or a list of numbers.")
        values = np.array(numbers) if isinstance(data, Iterable) else np.zeros(as_shape([data]))
        self._flat = wrap(values.astype(self.dtype.numpy))

    def size(self) -> int:
        """How many elements it has."""
        return len(self._flat)

    def data_ptr(self) -> int:
        """The address of its first element. Tensors share a Storage if these are equal."""
        return self._flat.data_ptr()

    def nbytes(self) -> int:
        """How many bytes it takes."""
        return self._flat.nbytes

    def tolist(self) -> list[Any]:
        """Its elements as Python numbers."""
        return self._flat.tolist()

    def __len__(self) -> int:
        return len(self._flat)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def __getitem__(self, index: int | slice) -> Any:
        return self._flat[index].tolist()

    def __setitem__(self, index: int | slice, value: float) -> None:
        self._flat[index] = value

    def __repr__(self) -> str:
        return f"minigrad.{type(self).__name__}({self.tolist()})"


class FloatStorage(Storage):
    """A Storage of float32."""

    dtype = dtypes.float32


class DoubleStorage(Storage):
    """A Storage of float64."""

    dtype = dtypes.float64


class LongStorage(Storage):
    """A Storage of int64."""

    dtype = dtypes.int64


class IntStorage(Storage):
    """A Storage of int32."""

    dtype = dtypes.int32


class ByteStorage(Storage):
    """A Storage of uint8."""

    dtype = dtypes.uint8


class BoolStorage(Storage):
    """A Storage of bool."""

    dtype = dtypes.bool_


_STORAGES = {each.dtype.numpy: each for each in Storage.__subclasses__()}


def storage(input: Tensor) -> Storage:
    """The whole Storage that this tensor shows a part of."""
    root = share(input) if input._root is None else input._root
    span = sum((length - 1) * stride for length, stride in zip(root.shape, root.strides))
    length = span // root.itemsize + 1 if root.size else 0
    found = object.__new__(_STORAGES[root.dtype])
    found._flat = wrap(input._memory.backend.as_strided(root, (length,), (root.itemsize,)), input._memory)
    return found


def data_ptr(input: Tensor) -> int:
    """The address of the first element."""
    return input._memory.backend.address(share(input))


def storage_offset(input: Tensor) -> int:
    """Where in its Storage this tensor begins, in elements."""
    if input._root is None:
        return 0
    return (data_ptr(input) - input._memory.backend.address(input._root)) // input._data.itemsize


def strides(input: Tensor) -> tuple[int, ...]:
    """How many elements of the Storage one step along each dim skips."""
    data, found, span = input._data, [], 1
    for length, stride in zip(data.shape[::-1], data.strides[::-1]):
        # NumPy says 0 for a dim in which no step is ever taken; PyTorch gives the contiguous stride.
        found.append(span if not data.size or (length == 1 and stride == 0) else stride // data.itemsize)
        span = found[-1] * max(length, 1)
    return tuple(found[::-1])
