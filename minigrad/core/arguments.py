"""Reading what users pass: dims, sizes, and arguments that are wrong."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from .dispatch import is_tensor

if TYPE_CHECKING:
    from .._tensor import Tensor

Dims = int | Sequence[int] | None

MAX_DIMS = 64  # NumPy's limit
_NUMPY_SPELLINGS = {"axis": "dim", "keepdims": "keepdim"}
_LEFT_OUT = {
    "out": "Use the result, or copy it into place with .copy_().",
    "memory_format": "Leave it out: minigrad has no memory formats.",
    "layout": "Leave it out: every minigrad tensor is dense.",
    "pin_memory": "Leave it out: minigrad does not pin memory.",
}


def _is_int(value: Any) -> bool:
    if is_tensor(value):
        return value._data.size == 1 and value._data.dtype.kind != "f"
    return hasattr(value, "__index__") and not getattr(value, "ndim", 0)


def is_number(value: Any) -> bool:
    return isinstance(value, Real) or getattr(value, "shape", None) == ()


def _all(accepts: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, (list, tuple)) and all(map(accepts, value))


# For each part of an annotation: what to call it, and what passes for it.
_EXPECTED: dict[str, tuple[str, Any]] = {
    "None": ("None", lambda value: value is None),
    "Tensor": ("a Tensor (make one with minigrad.tensor)", is_tensor),
    "Sequence[Tensor]": ("a list or tuple of Tensors", _all(is_tensor)),
    "Operand": ("a Tensor or a number", lambda value: isinstance(value, Real) or hasattr(value, "shape")),
    "Dims": ("an int or a tuple of ints", lambda value: value is None or _is_int(value) or _all(_is_int)(value)),
    "Sizes": ("an int or a tuple of ints", lambda value: _is_int(value) or _all(_is_int)(value)),
    "str": ("a string", lambda value: isinstance(value, str)),
    "int": ("an int", _is_int),
    "float": ("a number", is_number),
    "bool": ("True or False", lambda value: isinstance(value, Integral | np.bool_) and value in (0, 1)),
}


def public[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Mark a function that users call. If a call fails, this looks for the argument to blame."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> R:
        try:
            return function(*args, **kwargs)
        except MemoryError as error:
            raise RuntimeError(f"{call.__name__}: not enough memory. {error}. Use smaller sizes.") from None
        except TypeError, AttributeError, ValueError, OverflowError:
            respelled = {_NUMPY_SPELLINGS.get(key, key): value for key, value in kwargs.items()}
            if respelled.keys() == kwargs.keys() or len(respelled) < len(kwargs):
                _blame(function, args, kwargs)
                raise
        return call(*args, **respelled)

    return call


def _blame(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    name, signature = function.__qualname__.removesuffix(".__init__").rpartition(".")[2], inspect.signature(function)
    for key in kwargs.keys() & _LEFT_OUT.keys() - signature.parameters.keys():
        raise TypeError(f"{name}: minigrad does not support {key}=. {_LEFT_OUT[key]}") from None
    try:
        given = signature.bind(*args, **kwargs).arguments
    except TypeError as error:
        raise TypeError(f"{name}: {error}. It takes ({', '.join(signature.parameters)}).") from None
    for key, value in given.items():
        parameter = signature.parameters[key]
        choices = str(parameter.annotation).split(" | ")
        if _EXPECTED.keys() >= set(choices):
            words, tests = zip(*map(_EXPECTED.__getitem__, choices))
            for each in value if parameter.kind is parameter.VAR_POSITIONAL else [value]:
                if not any(accepts(each) for accepts in tests):
                    raise TypeError(f"{name}: {key} must be {' or '.join(words)}, not {type(each).__name__}") from None


def as_input(value: Any) -> Tensor:
    """Make sure of a tensor that would otherwise reach a kernel unexamined."""
    if not is_tensor(value):
        raise TypeError(f"expected a Tensor, not {type(value).__name__}. Make one with minigrad.tensor(...).")
    return value


def as_int(value: Any, what: str) -> int:
    if type(value) is int:
        return value
    if isinstance(value, bool) or not _is_int(value) or (is_tensor(value) and value._data.dtype == bool):
        raise TypeError(f"{what} must be an int, not {type(value).__name__}")
    return operator.index(value)


def as_dim(dim: Any, ndim: int) -> int:
    """A dim counted from the front. A 0-dim tensor accepts 0 and -1, as if it had one dim."""
    if type(dim) is not int:
        dim = as_int(dim, "a dim")
    count = ndim or 1
    if not -count <= dim < count:
        raise IndexError(f"Dimension out of range (expected to be in range of [{-count}, {count - 1}], but got {dim})")
    return dim % count


def as_dims(dims: Dims, ndim: int) -> tuple[int, ...]:
    """Distinct dims in rising order. None or () means all; a 0-dim tensor has none."""
    if not isinstance(dims, (tuple, list)):
        return tuple(range(ndim)) if dims is None else (as_dim(dims, ndim),)[:ndim]
    found = sorted(as_dim(dim, ndim) for dim in dims)
    if len(set(found)) < len(found):
        raise RuntimeError(f"a dim appears multiple times in {tuple(dims)}. Name each one once.")
    return tuple(found[:ndim] or range(ndim))


def as_ints(values: Sequence[Any], keyword: Any = None) -> tuple[int, ...]:
    """Ints that were given one by one, as one sequence, or by a keyword such as `size=`."""
    if keyword is not None:
        if values:
            raise TypeError("the sizes were given twice: by position and by keyword")
        values = (keyword,)
    if len(values) == 1 and isinstance(values[0], (tuple, list)):
        values = values[0]
    if len(values) > MAX_DIMS:
        raise RuntimeError(f"a tensor has at most {MAX_DIMS} dims, not {len(values)}")
    return tuple([value if type(value) is int else as_int(value, "each size") for value in values])


def as_shape(values: Sequence[Any], keyword: Any = None) -> tuple[int, ...]:
    """The shape of a tensor that is to be made."""
    shape, count = as_ints(values, keyword), 1
    for length in shape:
        if length < 0:
            raise RuntimeError(f"cannot make a tensor with the negative dimension {length}: the shape is {shape}")
        count *= length or 1
    if count >= 2**60:
        raise RuntimeError(f"a tensor of shape {shape} is too large for any memory. Use smaller sizes.")
    return shape
