"""The six element types, and PyTorch's rules for mixing them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np


class dtype:
    """The type of a tensor's elements, such as `minigrad.float32`."""

    def __init__(self, name: str, legacy_name: str) -> None:
        self.name = name
        self.legacy_name = legacy_name  # as in FloatTensor and FloatStorage
        self.numpy = np.dtype(name)
        self.itemsize = self.numpy.itemsize
        self.is_floating_point = self.numpy.kind == "f"
        self.is_signed = self.numpy.kind in "fi"
        self.is_complex = False

    def __repr__(self) -> str:
        return f"minigrad.{self.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (_Package(), self.name)


class _Package:
    """Pickles as the minigrad module, so that a stored dtype names no file of the package."""

    def __reduce__(self) -> tuple[Any, ...]:
        return __import__, ("minigrad",)


bool_ = dtype("bool", "Bool")
uint8 = dtype("uint8", "Byte")
int32 = dtype("int32", "Int")
int64 = dtype("int64", "Long")
float32 = dtype("float32", "Float")
float64 = dtype("float64", "Double")

# From narrow to wide: two dtypes promote to whichever comes later.
DTYPES = {each.numpy: each for each in (bool_, uint8, int32, int64, float32, float64)}
_WIDTH = {numpy: width for width, numpy in enumerate(DTYPES)}
_CATEGORY = {"b": 0, "u": 1, "i": 1, "f": 2}
_default = float32


def get_default_dtype() -> dtype:
    """The dtype that Python floats become: float32, unless `set_default_dtype` changed it."""
    return _default


def set_default_dtype(d: dtype) -> None:
    """Make `d`, float32 or float64, the dtype that Python floats become."""
    global _default
    if d is not float32 and d is not float64:
        raise TypeError(f"the default dtype must be minigrad.float32 or minigrad.float64, not {d!r}")
    _default = d


def numpy_dtype(requested: dtype | type | None, otherwise: np.dtype | None = None) -> np.dtype:
    """Read a `dtype=` argument. None means `otherwise`, or failing that the default dtype."""
    if isinstance(requested, dtype):
        return requested.numpy
    if requested is None:
        return _default.numpy if otherwise is None else otherwise
    if requested is float or requested is int or requested is bool:
        return {float: float64, int: int64, bool: bool_}[requested].numpy
    raise TypeError(f"dtype must be one of {', '.join(map(repr, DTYPES.values()))}, not {requested!r}")


def supported(found: np.dtype) -> np.dtype:
    """Return the dtype of an array from outside, or refuse it."""
    if found not in DTYPES:
        raise TypeError(
            f"minigrad has no {found} tensors: its dtypes are {', '.join(map(str, DTYPES))}. "
            "Convert the data first, as in array.astype('float32')."
        )
    return DTYPES[found].numpy


def number_dtype(number: float) -> np.dtype:
    """The dtype that a Python number has when nothing else decides."""
    if isinstance(number, bool):
        return bool_.numpy
    return int64.numpy if isinstance(number, int) else _default.numpy


def can_hold(target: np.dtype, source: np.dtype) -> bool:
    """Whether `target` is of at least the category of `source`: bool < integer < floating point."""
    return _CATEGORY[target.kind] >= _CATEGORY[source.kind]


def common_dtype(values: Iterable[Any]) -> np.dtype:
    """The dtype in which arrays and Python numbers are combined.

    The highest category wins. Within it, arrays with dims outrank 0-dim arrays, which outrank
    numbers. So float32 times a 0-dim float64 is float32, and int64 times 0.5 is float32.
    """
    best = (-1, 0, 0), bool_.numpy
    for value in values:
        if type(value) is float or isinstance(value, int):
            found, rank = number_dtype(value), 0
        else:
            found, rank = value.dtype, 2 if value.ndim else 1
        claim = _CATEGORY[found.kind], rank, _WIDTH[found]
        if claim > best[0]:
            best = claim, found
    return best[1]


class finfo:
    """The limits of a floating-point dtype: `eps`, `min`, `max`, `tiny`, `resolution` and `bits`."""

    def __init__(self, type: dtype | None = None) -> None:
        found = numpy_dtype(type)
        if found.kind != "f":
            raise TypeError(f"finfo needs a floating-point dtype, not {found}. Use iinfo for integers.")
        limits = np.finfo(found)
        self.dtype, self.bits, self.resolution = found.name, limits.bits, 10.0**-limits.precision
        self.eps, self.min, self.max = float(limits.eps), float(limits.min), float(limits.max)
        self.tiny = self.smallest_normal = float(limits.tiny)

    def __repr__(self) -> str:
        return f"finfo(min={self.min:g}, max={self.max:g}, eps={self.eps:g}, dtype={self.dtype})"


class iinfo:
    """The limits of an integer dtype: `min`, `max` and `bits`."""

    def __init__(self, type: dtype) -> None:
        found = numpy_dtype(type)
        if found.kind not in "iu":
            raise TypeError(f"iinfo needs an integer dtype, not {found}. Use finfo for floats.")
        limits = np.iinfo(found)
        self.dtype, self.bits, self.min, self.max = found.name, limits.bits, limits.min, limits.max

    def __repr__(self) -> str:
        return f"iinfo(min={self.min}, max={self.max}, dtype={self.dtype})"
