"""How tensors are pickled and deep-copied.

A stored pickle names only `minigrad._rebuild_tensor` and built-in types, so it outlives any change to
the package. Its first argument is the version of the format; every version must stay readable.
"""

from __future__ import annotations

import copy
import importlib
from typing import TYPE_CHECKING, Any

import numpy as np

from .core.memory import share
from .core.storage import storage_offset
from .ops.create import upload

if TYPE_CHECKING:
    from ._tensor import Tensor

VERSION = 1


def _attributes(tensor: Tensor) -> dict[str, Any]:
    """Whatever the user has set on a tensor."""
    return {name: value for name, value in vars(tensor).items() if not hasattr(type(tensor), name)}


def reduce_tensor(tensor: Tensor) -> tuple[Any, ...]:
    values = tensor._memory.backend.to_host(tensor._data)
    fields = {
        "dtype": values.dtype.name,
        "shape": values.shape,
        "bytes": values.astype(values.dtype.newbyteorder("<")).tobytes(),
        "device": str(tensor.device),
        "requires_grad": tensor.requires_grad,
        "parameter": tensor._is_parameter,
    }
    return _rebuild_tensor, (VERSION, fields), _attributes(tensor) or None


def _rebuild_tensor(version: int, fields: dict[str, Any]) -> Tensor:
    if version > VERSION:
        raise RuntimeError(
            f"this tensor was pickled in format {version}, and this minigrad reads up to {VERSION}. Upgrade it."
        )
    dtype = np.dtype(fields["dtype"])
    values = np.frombuffer(fields["bytes"], dtype.newbyteorder("<")).reshape(fields["shape"]).astype(dtype)
    package = importlib.import_module("minigrad")
    tensor = upload(values, fields["device"] if fields["device"] != "cpu" and package.cuda.is_available() else "cpu")
    if fields["parameter"]:
        return package.nn.Parameter(tensor, fields["requires_grad"])
    return tensor.requires_grad_(fields["requires_grad"])


_rebuild_tensor.__module__ = "minigrad"


def deepcopy_tensor(tensor: Tensor, memo: dict[Any, Any]) -> Tensor:
    """Tensors that share memory and are copied together share the copy."""
    if not tensor.is_leaf:
        raise RuntimeError("Only leaf tensors support deepcopy, and this one has a grad_fn. Use detach().clone().")
    data, xp, flat = share(tensor), tensor._memory.backend, tensor.storage()._flat
    key = ("storage", flat.data_ptr(), len(flat), flat.dtype)
    if key not in memo:
        memo[key] = flat.clone(), flat  # the original stays alive, so that its address is not reused
    block = memo[key][0]
    twin = memo[id(tensor)] = object.__new__(type(tensor))
    twin._root, twin._memory, twin._node = share(block), block._memory, None
    twin._data = xp.as_strided(block._data[storage_offset(tensor) :], data.shape, data.strides)
    twin.requires_grad = tensor.requires_grad
    twin._grad = None if tensor._grad is None else copy.deepcopy(tensor._grad.detach(), memo)
    vars(twin).update(copy.deepcopy(_attributes(tensor), memo))
    return twin
