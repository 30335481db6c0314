"""The same values in other memory, in another dtype or on another device; and out of the graph."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..core import dtypes
from ..core.arguments import as_input, public
from ..core.backend import CPU, Array, Backend
from ..core.devices import Device, backend_of
from ..core.dispatch import apply, is_tensor, node_of, wrap
from ..core.memory import export, memory_on
from ..core.modes import thread
from ..core.primitive import primitive
from ..core.views import alias

if TYPE_CHECKING:
    from .._tensor import Tensor


def _order(x: Array) -> str:
    """A copy keeps the order of the dims in memory. An expanded dim has no place in that order."""
    return "C" if 0 in x.strides else "K"


@primitive("pointwise", lambda grad: grad)
def _clone(x: Array) -> Array:
    return x.copy(_order(x))


@primitive("pointwise", lambda grad: grad)
def _contiguous(x: Array) -> Array:
    return x.copy("C")


# These two rules have nothing to do: the engine returns each gradient to its input's dtype and device.


@primitive("pointwise", lambda grad: grad)
def _cast(x: Array, dtype: np.dtype) -> Array:
    return x.astype(dtype, order=_order(x))


@primitive("pointwise", lambda grad: grad)
def _move(xp: Backend, x: Array, backend: Backend) -> Array:
    return backend.from_host(xp.to_host(x))


@public
def clone(input: Tensor) -> Tensor:
    """A copy in memory of its own. Gradients flow back through it."""
    return apply(_clone, as_input(input))


@public
def contiguous(input: Tensor) -> Tensor:
    """The tensor itself if its elements lie in row order in memory, else a copy in which they do."""
    return input if input._data.flags.c_contiguous else apply(_contiguous, input)


def cast(input: Tensor, dtype: np.dtype) -> Tensor:
    return input if input._data.dtype == dtype else apply(_cast, input, dtype)


def move(input: Tensor, backend: Backend) -> Tensor:
    source = input._memory.backend
    if source is backend:
        return input
    moved = wrap(source.kernels.move(input._data, backend), memory_on(backend))
    result = apply(_move, input, backend, into=moved)
    if result._node is not None:
        result._node.backend = backend
    return result


@public
def to(
    input: Tensor,
    *targets: Any,
    device: Device = None,
    dtype: dtypes.dtype | None = None,
    non_blocking: bool = False,
    copy: bool = False,
) -> Tensor:
    """Convert to a dtype, a device, both, or those of another tensor.

    If nothing has to change this is the tensor itself, unless `copy`. `non_blocking` is a hint
    about speed, which changes no result.
    """
    wanted: Any = dtype
    for target in targets:
        if is_tensor(target):
            wanted, device = target.dtype, target.device
        elif isinstance(target, (dtypes.dtype, type)):
            wanted = target
        elif isinstance(target, bool):
            raise TypeError("to: give non_blocking= and copy= by keyword")
        elif target is not None:
            device = target
    result = cast(input, dtypes.numpy_dtype(wanted, input._data.dtype))
    result = move(result, backend_of(device, input._memory.backend))
    return clone(input) if copy and result is input else result


def cut(how: str, tensor: Tensor, result: Any) -> Any:
    """Tell any observers that a value has left the graph."""
    for observer in thread.mode.observers:
        observer.cut(how, tensor, result)
    return result


@public
def detach(input: Tensor) -> Tensor:
    """A tensor on the same memory, through which no gradient flows."""
    return cut("detach", input, alias(input))


def item(input: Tensor) -> Any:
    """The only element, as a Python number. It is no longer in the graph."""
    if input._data.size != 1:
        raise RuntimeError(
            f"a Tensor with {input._data.size} elements cannot be converted to Scalar: its shape is "
            f"{input._data.shape}. Pick one element, reduce it with sum() or mean(), or use tolist()."
        )
    return cut("item", input, input._data.item())


def tolist(input: Tensor) -> Any:
    """The elements as nested lists of Python numbers."""
    return cut("tolist", input, input._data.tolist())


def numpy(input: Tensor, *, force: bool = False) -> np.ndarray:
    """A NumPy array on the same memory. `force` first detaches, and copies to the CPU if need be."""
    backend = input._memory.backend
    if not force and node_of(input) is not None and thread.mode.grad:
        raise RuntimeError("Can't call numpy() on Tensor that requires grad. Use tensor.detach().numpy() instead.")
    if not force and backend.real is not CPU:
        raise TypeError(f"can't convert a {backend.device_name} tensor to numpy. Use tensor.cpu().numpy() instead.")
    return cut("numpy", input, backend.to_host(export(input) if backend is CPU else input._data).view())
