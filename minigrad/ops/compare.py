"""Comparisons, logic and bit operations. None has a gradient."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING

from ..core.arguments import public
from ..core.backend import Array, Backend
from ..core.dispatch import apply, broadcast_shape
from ..core.primitive import Function, primitive
from .pointwise import pointwise

if TYPE_CHECKING:
    from .._tensor import Tensor
    from .pointwise import Operand


@pointwise(kernel=operator.eq, floating=False)
def eq(input: Tensor, other: Operand) -> Tensor:
    """input == other, element by element."""


@pointwise(kernel=operator.ne, floating=False)
def ne(input: Tensor, other: Operand) -> Tensor:
    """input != other, element by element."""


@pointwise(kernel=operator.lt, floating=False)
def lt(input: Tensor, other: Operand) -> Tensor:
    """input < other, element by element."""


@pointwise(kernel=operator.le, floating=False)
def le(input: Tensor, other: Operand) -> Tensor:
    """input <= other, element by element."""


@pointwise(kernel=operator.gt, floating=False)
def gt(input: Tensor, other: Operand) -> Tensor:
    """input > other, element by element."""


@pointwise(kernel=operator.ge, floating=False)
def ge(input: Tensor, other: Operand) -> Tensor:
    """input >= other, element by element."""


@pointwise(floating=False)
def isnan(input: Tensor) -> Tensor:
    """Whether each element is NaN."""


@pointwise(floating=False)
def isinf(input: Tensor) -> Tensor:
    """Whether each element is inf or -inf."""


@pointwise(floating=False)
def isfinite(input: Tensor) -> Tensor:
    """Whether each element is neither infinite nor NaN."""


@pointwise(floating=False)
def logical_and(input: Tensor, other: Tensor) -> Tensor:
    """Whether both elements are nonzero."""


@pointwise(floating=False)
def logical_or(input: Tensor, other: Tensor) -> Tensor:
    """Whether either element is nonzero."""


@pointwise(floating=False)
def logical_xor(input: Tensor, other: Tensor) -> Tensor:
    """Whether exactly one of the two elements is nonzero."""


@pointwise(floating=False)
def logical_not(input: Tensor) -> Tensor:
    """Whether each element is zero."""


def _on_bits(function: Function) -> Function:
    def kernel(*arrays: Array) -> Array:
        if any(getattr(array, "dtype", None) in ("float32", "float64") for array in arrays):
            raise RuntimeError("&, |, ^ and ~ need bool or integer tensors. Put comparisons in parentheses.")
        return function(*arrays)

    return kernel


@pointwise(kernel=_on_bits(operator.and_), floating=False)
def bitwise_and(input: Operand, other: Operand) -> Tensor:
    """input & other, for bool or integer tensors."""


@pointwise(kernel=_on_bits(operator.or_), floating=False)
def bitwise_or(input: Operand, other: Operand) -> Tensor:
    """input | other, for bool or integer tensors."""


@pointwise(kernel=_on_bits(operator.xor), floating=False)
def bitwise_xor(input: Operand, other: Operand) -> Tensor:
    """input ^ other, for bool or integer tensors."""


@pointwise(kernel=_on_bits(operator.invert), floating=False)
def bitwise_not(input: Tensor) -> Tensor:
    """~input, for a bool or integer tensor."""


@primitive("general")
def _isclose(xp: Backend, x: Array, y: Array, rtol: float, atol: float, equal_nan: bool) -> Array:
    return xp.isclose(x, y, rtol=rtol, atol=atol, equal_nan=equal_nan)


@public
def isclose(input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    """Whether |input - other| <= atol + rtol * |other|, element by element."""
    if input._data.dtype != other._data.dtype:
        raise RuntimeError(f"isclose: {input.dtype} did not match {other.dtype}. Convert one with .to(dtype).")
    if rtol < 0 or atol < 0:
        raise RuntimeError(f"isclose: rtol and atol must be at least 0, not {rtol} and {atol}")
    broadcast_shape("isclose", input._data.shape, other._data.shape)
    return apply(_isclose, input, other, float(rtol), float(atol), equal_nan)


@public
def allclose(input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
    """Whether `isclose` holds for every element."""
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


@public
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether two tensors have the same shape and the same elements."""
    return input._data.shape == other._data.shape and bool(eq(input, other).all())
