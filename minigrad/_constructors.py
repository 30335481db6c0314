"""What `Tensor(...)`, `FloatTensor(...)` and their kin make of their arguments.

The type of the argument alone decides, in the same way for every dtype:

    ints, or a Size       a shape; the elements are zeros
    a Storage, a Tensor   data to share
    any other sequence    data to copy
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .core import dtypes
from .core.devices import Device
from .core.dispatch import is_tensor, wrap
from .core.size import Size
from .core.storage import ByteStorage, Storage
from .ops import create

if TYPE_CHECKING:
    from ._tensor import Tensor


def construct(dtype: dtypes.dtype | None, args: tuple[Any, ...], size: Any, storage: Any, device: Device) -> Tensor:
    """With no dtype, as for `Tensor(...)`, shared data keeps its own and the rest gets the default."""
    if bool(args) + (size is not None) + (storage is not None) > 1:
        raise TypeError("give a tensor one of these: data, sizes, size= or storage=")
    if storage is not None and not isinstance(storage, Storage):
        raise TypeError(f"storage= must be a Storage, not {type(storage).__name__}. Give a shape as size=.")
    if isinstance(size, Storage):
        raise TypeError("size= must be a shape, and a Storage is data. Use storage=, or size=Size(storage).")
    first = args[0] if len(args) == 1 else storage
    if isinstance(first, Storage) or is_tensor(first):
        shared = first._flat if isinstance(first, Storage) else first
        if dtype not in (None, shared.dtype):
            raise TypeError(f"a {dtype} tensor cannot share {shared.dtype} data. Convert with .to(dtype).")
        return shared.to(device)[...]
    dtype = dtype or dtypes.get_default_dtype()
    if isinstance(first, (float, np.floating)):
        raise TypeError(
            f"this constructor reads numbers as a shape. For the value {first}, use minigrad.tensor({first})."
        )
    if first is None or isinstance(first, (Size, int, np.integer)):
        return create.zeros(*(args or [(0,) if size is None else size]), dtype=dtype, device=device)
    return create.tensor(first, dtype=dtype, device=device)


class TensorType:
    """`FloatTensor` and its kin: a constructor for one dtype, which `isinstance` understands too."""

    def __init__(self, dtype: dtypes.dtype) -> None:
        self.dtype, self.__name__ = dtype, f"{dtype.legacy_name}Tensor"
        self.__doc__ = f"A {dtype.name} tensor: from a shape (ints or a Size), from data, or on a Storage."

    def __call__(self, *args: Any, size: Any = None, storage: Storage | None = None, device: Device = None) -> Tensor:
        return construct(self.dtype, args, size, storage, device)

    def __instancecheck__(self, value: object) -> bool:
        return is_tensor(value) and value.dtype is self.dtype

    def __repr__(self) -> str:
        return f"minigrad.{self.__name__}"


TYPES = {dtype: TensorType(dtype) for dtype in dtypes.DTYPES.values()}
BoolTensor, ByteTensor, IntTensor, LongTensor, FloatTensor, DoubleTensor = TYPES.values()


def tensor_type(input: Tensor, dtype: dtypes.dtype | TensorType | None = None) -> Any:
    """Convert to a dtype, or to a type such as `FloatTensor`. With no argument, name the type."""
    if dtype is None:
        return repr(TYPES[input.dtype])
    return input.to(dtype=dtype.dtype if isinstance(dtype, TensorType) else dtype)


def new(input: Tensor, *args: Any, device: Device = None) -> Tensor:
    """Like `Tensor(...)`, with this tensor's dtype and device."""
    return construct(input.dtype, args, None, None, input.device if device is None else device)


def untyped_storage(input: Tensor) -> Storage:
    """The bytes of the Storage that this tensor shows a part of."""
    flat, found = input.storage()._flat, ByteStorage()
    found._flat = wrap(flat._data.view(np.uint8), flat._memory)
    return found
