"""Making tensors from data, or from a shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core import dtypes
from ..core.arguments import MAX_DIMS, as_shape, public
from ..core.backend import CPU, Array, Backend
from ..core.devices import Device, backend_of
from ..core.dispatch import as_operand, is_tensor, wrap
from ..core.dtypes import number_dtype, numpy_dtype, supported
from ..core.memory import Memory, memory_on, tick
from ..core.modes import thread
from ..core.refusals import check_number
from .convert import cut

if TYPE_CHECKING:
    from .._tensor import Tensor

DType = dtypes.dtype | None
Shape = Sequence[int]


def new_tensor(data: Array, backend: Backend, requires_grad: bool = False) -> Tensor:
    """A tensor around a fresh array of that backend."""
    result = wrap(data if data.ndim else data[()], memory_on(backend))
    return result.requires_grad_() if requires_grad else result


def upload(array: np.ndarray, device: Device, requires_grad: bool = False) -> Tensor:
    """A tensor on `device` around a fresh NumPy array."""
    backend = backend_of(device)
    return new_tensor(backend.from_host(array), backend, requires_grad)


def _plain(data: Any, found: set[np.dtype], depth: int = 0) -> Any:
    """Nested data that NumPy can read. The dtypes in it are added to `found`."""
    if type(data) in (float, int, bool):
        found.add(number_dtype(data))
        return data
    if is_tensor(data):
        data = cut("tensor", data, data._memory.backend.to_host(data._data))
        data = data.reshape(()) if depth and data.size == 1 else data
    elif isinstance(data, Sequence) and not isinstance(data, (str, bytes)):
        if depth >= MAX_DIMS:
            raise ValueError(f"the data is nested more than {MAX_DIMS} deep, or contains itself")
        kinds = set(map(type, data))
        if kinds <= {float, int, bool}:
            found.update(number_dtype(kind()) for kind in kinds)
            return data
        return [_plain(each, found, depth + 1) for each in data]
    elif isinstance(data, (int, float)) and not isinstance(data, np.generic):
        return _plain(as_operand(data, "tensor"), found)
    elif not hasattr(data, "__array__") or np.asarray(data).dtype.kind not in "biuf":
        error = ValueError if depth and isinstance(data, str) else TypeError
        raise error(
            f"a tensor holds real numbers, and cannot be made from {type(data).__name__} {data!r:.60}. "
            "Give a number, nested lists of numbers, or a NumPy array of them."
        )
    data = np.asarray(data)
    found.add(data.dtype)
    return data


@public
def tensor(data: Any, *, dtype: DType = None, device: Device = None, requires_grad: bool = False) -> Tensor:
    """A new tensor with a copy of `data`: a number, nested lists, an array or a tensor.

    Python floats become float32 and ints int64. With `requires_grad`, backward() fills its `.grad`.
    """
    found: set[np.dtype] = set()
    plain = _plain(data, found)
    if dtype is not None or not found:
        wanted = numpy_dtype(dtype)
    else:
        wanted = max(map(supported, found), key=list(dtypes.DTYPES).index)
    try:
        array = thread.mode.quietly(np.array, plain, wanted, order="C")
    except (ValueError, OverflowError) as error:
        if "inhomogeneous" in str(error):
            raise ValueError("the nested lists have unequal lengths. Pad them to the same length.") from None
        raise RuntimeError(f"a value cannot be converted to {wanted} without overflow: {error}") from None
    return upload(array, data.device if device is None and is_tensor(data) else device, requires_grad)


def borrow(array: Array, backend: Backend) -> Tensor:
    """A tensor on memory that its owner can still change."""
    dtype = supported(array.dtype)
    if any(stride < 0 or stride % array.itemsize for stride in array.strides):
        raise ValueError(f"a tensor cannot have the strides {array.strides} of this array. Pass array.copy().")
    memory = Memory() if backend is CPU else memory_on(backend)
    memory.shared, memory.exported = tick(), True
    return wrap(array.view(dtype), memory)


@public
def from_numpy(ndarray: np.ndarray) -> Tensor:
    """A tensor on the memory of a NumPy array: a change to one shows in the other."""
    if not isinstance(ndarray, np.ndarray) or isinstance(ndarray, np.ma.MaskedArray):
        raise TypeError(f"from_numpy expected np.ndarray, not {type(ndarray).__name__}. Use minigrad.tensor(...).")
    return borrow(np.asarray(ndarray), CPU)


@public
def from_dlpack(ext_tensor: Any) -> Tensor:
    """A tensor on the memory of any array that speaks DLPack, such as a PyTorch or CuPy one."""
    if not hasattr(ext_tensor, "__dlpack_device__"):
        raise TypeError(f"from_dlpack needs an array with a __dlpack__ method, not {type(ext_tensor).__name__}")
    kind, index = ext_tensor.__dlpack_device__()
    backend = backend_of(f"cuda:{index}") if kind == 2 else CPU  # 2 is DLPack's code for CUDA
    return borrow(backend.from_dlpack(ext_tensor), backend)


@public
def as_tensor(data: Any, dtype: DType = None, device: Device = None) -> Tensor:
    """Like `tensor`, but shares the memory of an array or tensor where it can, and keeps its graph."""
    if isinstance(data, np.ndarray) and data.dtype in dtypes.DTYPES:
        data = from_numpy(data)
    return data.to(device=device, dtype=dtype) if is_tensor(data) else tensor(data, dtype=dtype, device=device)


@public
def full(
    size: Shape, fill_value: Any, *, dtype: DType = None, device: Device = None, requires_grad: bool = False
) -> Tensor:
    """A tensor of shape `size` in which every element is `fill_value`."""
    value = _number(fill_value, "full")
    wanted, backend = numpy_dtype(dtype, number_dtype(value)), backend_of(device)
    check_number("full", value, wanted)
    return new_tensor(thread.mode.quietly(backend.full, as_shape([size]), value, wanted), backend, requires_grad)


@public
def zeros(
    *sizes: Any,
    size: Shape | None = None,
    dtype: DType = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor of zeros: `zeros(2, 3)` or `zeros((2, 3))`."""
    backend = backend_of(device)
    return new_tensor(backend.zeros(as_shape(sizes, size), numpy_dtype(dtype)), backend, requires_grad)


@public
def ones(
    *sizes: Any,
    size: Shape | None = None,
    dtype: DType = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor of ones: `ones(2, 3)` or `ones((2, 3))`."""
    return full(as_shape(sizes, size), 1.0, dtype=dtype, device=device, requires_grad=requires_grad)


@public
def empty(*sizes: Any, **options: Any) -> Tensor:
    """A tensor to fill later, with the arguments of `zeros`. It holds zeros, never stale memory."""
    return zeros(*sizes, **options)


def like(input: Tensor, options: dict[str, Any]) -> dict[str, Any]:
    """Options for a new tensor that has the dtype and device of `input`, unless they say otherwise."""
    given = {key: value for key, value in options.items() if value is not None}
    return {"dtype": dtypes.DTYPES[input._data.dtype], "device": input._memory.backend.device_name} | given


@public
def zeros_like(input: Tensor, **options: Any) -> Tensor:
    """Zeros with the shape, dtype and device of `input`. Takes the keywords of `zeros`."""
    return zeros(input._data.shape, **like(input, options))


@public
def ones_like(input: Tensor, **options: Any) -> Tensor:
    """Ones with the shape, dtype and device of `input`. Takes the keywords of `ones`."""
    return ones(input._data.shape, **like(input, options))


@public
def empty_like(input: Tensor, **options: Any) -> Tensor:
    """The same as `zeros_like`."""
    return zeros_like(input, **options)


@public
def full_like(input: Tensor, fill_value: Any, **options: Any) -> Tensor:
    """`fill_value` with the shape, dtype and device of `input`. Takes the keywords of `full`."""
    return full(input._data.shape, fill_value, **like(input, options))


def new_zeros(input: Tensor, *sizes: Any, **options: Any) -> Tensor:
    """`zeros` with this tensor's dtype and device."""
    return zeros(*sizes, **like(input, options))


def new_ones(input: Tensor, *sizes: Any, **options: Any) -> Tensor:
    """`ones` with this tensor's dtype and device."""
    return ones(*sizes, **like(input, options))


def new_full(input: Tensor, size: Shape, fill_value: Any, **options: Any) -> Tensor:
    """`full` with this tensor's dtype and device."""
    return full(size, fill_value, **like(input, options))


def new_from_data(input: Tensor, data: Any, **options: Any) -> Tensor:
    """`tensor` with this tensor's dtype and device."""
    return tensor(data, **like(input, options))


def _number(value: Any, name: str) -> Any:
    operand = as_operand(value, name)
    return operand.item() if is_tensor(operand) else operand


@public
def arange(
    start: Any = 0,
    end: Any = None,
    step: Any = 1,
    *,
    dtype: DType = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """start, start + step, ... up to but not including `end`. `arange(n)` counts from 0."""
    start, end, step = (_number(each, "arange") for each in ((0, start, step) if end is None else (start, end, step)))
    if dtype is dtypes.int64 and math.isfinite(start + end + step):
        start, end, step = int(start), int(end), int(step)
    if not step or not math.isfinite(end - start) or not (end - start) * step >= 0:
        raise RuntimeError(f"arange cannot get from {start} to {end} in steps of {step}. Check the step's sign.")
    whole = isinstance(start + end + step, int)
    count = -((start - end) // step) if whole else math.ceil((end - start) / step)
    wanted, backend = numpy_dtype(dtype, dtypes.int64.numpy if whole else None), backend_of(device)
    start, step = (start, step) if wanted.kind == "f" else (int(start), int(step))
    values = start + step * backend.arange(*as_shape([count]))
    return new_tensor(values.astype(wanted, copy=False), backend, requires_grad)


@public
def linspace(
    start: Any,
    end: Any,
    steps: int,
    *,
    dtype: DType = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """`steps` evenly spaced numbers from `start` to `end`, both included."""
    wanted, ends = numpy_dtype(dtype), np.array([_number(start, "linspace"), _number(end, "linspace")], float)
    with np.errstate(all="ignore"):
        values = np.linspace(*(ends if wanted.kind == "f" else np.trunc(ends)), *as_shape([steps])).astype(wanted)
    return upload(values, device, requires_grad)


@public
def logspace(start: Any, end: Any, steps: int, base: float = 10.0, **options: Any) -> Tensor:
    """`base` to the power of each number in `linspace(start, end, steps)`, whose keywords it takes."""
    dtype = options.pop("dtype", None) or dtypes.get_default_dtype()
    if numpy_dtype(dtype).kind != "f":
        raise RuntimeError(f"logspace: minigrad supports only floating-point dtypes, not {dtype}")
    return tensor(base ** linspace(start, end, steps, dtype=dtypes.float64), dtype=dtype, **options)


@public
def eye(
    n: int, m: int | None = None, *, dtype: DType = None, device: Device = None, requires_grad: bool = False
) -> Tensor:
    """An n by m matrix with ones on its diagonal; square if `m` is left out."""
    shape, backend = as_shape([n, n if m is None else m]), backend_of(device)
    return new_tensor(backend.eye(*shape, dtype=numpy_dtype(dtype)), backend, requires_grad)
