"""Ops that treat each element on its own."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from ..core.arguments import as_input, public
from ..core.backend import Array, Backend
from ..core.dispatch import apply, as_operand, binary, is_tensor, unary
from ..core.dtypes import can_hold, common_dtype, number_dtype
from ..core.primitive import Function, Primitive, primitive

if TYPE_CHECKING:
    from .._tensor import Tensor

    Operand = Tensor | float


def pointwise[F: Function](
    *rules: Function, kernel: Function | str | None = None, floating: bool = True
) -> Callable[[F], F]:
    """Make an op of a signature and a docstring. The kernel is NumPy's function of that name, if not given.

    With `floating`, integers become floats first.
    """

    def define(stub: F) -> F:
        name, takes_two = stub.__name__, stub.__code__.co_argcount == 2
        promotes = "x y" if takes_two else "x"
        op = Primitive(name, "pointwise", kernel or name, *rules, promotes=promotes, floating=floating)
        return cast(F, public(functools.wraps(stub)(_with_a_tensor(binary(op), stub) if takes_two else unary(op))))

    return define


def _with_a_tensor(call: Function, stub: Function) -> Function:
    """Refuse a number where the signature asks for a Tensor, and two numbers anywhere."""
    left, right = (stub.__annotations__[name] == "Tensor" for name in ("input", "other"))

    def checked(input: Any, other: Any) -> Tensor:
        first, second = isinstance(input, (int, float)), isinstance(other, (int, float))
        if (first and (left or second)) or (second and right):
            raise TypeError(f"{stub.__name__} needs a Tensor. Make one of a number with minigrad.tensor(...).")
        return call(input, other)

    return checked


def infix(name: str, kernel: Function | str, *rules: Function, floating: bool = False) -> Callable[[Any, Any], Tensor]:
    """The op behind an operator such as `*`."""
    call = binary(Primitive(name, "pointwise", kernel, *rules, promotes="x y", floating=floating))
    call.__name__, call.__doc__ = name, ""
    return call


# What rules are made of


def flat(ops: Any, grad: Array) -> Array:
    """The rule of a function whose slope is 0 wherever it has one."""
    return ops.zero(grad)


@primitive("pointwise", flat)
def _zero(xp: Backend, x: Array) -> Array:
    return xp.zeros_like(x)


@primitive("pointwise", lambda ops, grad, mask: ops.keep(grad, mask))
def _keep(xp: Backend, x: Array, mask: Array) -> Array:
    """x where the mask holds and 0 elsewhere. Unlike x * mask, it turns inf and NaN into 0 too."""
    return xp.keep(x, mask)


@primitive("pointwise", lambda ops, grad, gate: ops.keep_positive(grad, gate), flat)
def _keep_positive(xp: Backend, x: Array, gate: Array) -> Array:
    """x where the gate, a result of relu, is above 0 or NaN: relu must not hide a NaN from the gradient."""
    return xp.keep(x, gate.astype(bool) if gate.size <= 4096 else gate != 0)


# Arithmetic


def _base_rule(ops: Any, grad: Array, x: Array, y: Array) -> Array:
    if not isinstance(y, (int, float)) or y == 0:
        return ops.keep(grad * (y * x ** (y - 1)), y != 0)  # x**0 is flat, even at 0
    return grad * (y * (x if y == 2 else x ** (y - 1)))


def _exponent_rule(ops: Any, grad: Array, x: Array, y: Array, out: Array) -> Array:
    slope = out * ops.log(x)
    if isinstance(x, (int, float)) and x != 0:
        return grad * slope
    return grad * ops.keep(slope, (x != 0) | (y < 0))  # 0**y is flat for y >= 0


def _whole(divide: Callable[[Backend, Array, Array], Array]) -> Function:
    """A kernel that refuses to divide integers by 0, since no integer is inf."""

    def kernel(xp: Backend, x: Array, y: Array) -> Array:
        if not isinstance(y, (int, float)) and y.dtype.kind != "f":
            message = "ZeroDivisionError: integers cannot be divided by 0. Convert with .float() to get inf."
            xp.check_range(y == 0, 0, 1, RuntimeError, message)
        return divide(xp, x, y)

    return kernel


def _truncated(xp: Backend, x: Array, y: Array) -> Array:
    rest = xp.fmod(x, y)
    return xp.trunc(x / y) if rest.dtype.kind == "f" else (x - rest) // y


plus = infix("add", operator.add, lambda grad: grad, lambda grad: grad)
minus = infix("sub", operator.sub, lambda grad: grad, lambda grad: -grad)
times = infix("mul", operator.mul, lambda grad, y: grad * y, lambda grad, x: grad * x)
over = infix("div", operator.truediv, lambda grad, y: grad / y, lambda grad, x, y: -grad * (x / y / y), floating=True)
_power = infix("pow", operator.pow, _base_rule, _exponent_rule)
_floor_divide = infix("floor_divide", _whole(lambda xp, x, y: xp.floor_divide(x, y)), flat, flat)
_trunc_divide = infix("trunc_divide", _whole(_truncated), flat, flat)
_fmod = infix(
    "fmod",
    _whole(lambda xp, x, y: xp.fmod(x, y)),
    lambda grad: grad,
    lambda ops, grad, x, y: -grad * ops.trunc_divide(x, y),
)


def _scaled(name: str, input: Operand, other: Operand, alpha: float) -> Operand:
    if alpha == 1 and not isinstance(alpha, float):
        return other
    operands = [as_operand(each, name) for each in (input, other)]
    dtype = common_dtype([each._data if is_tensor(each) else each for each in operands])
    if dtype.kind == "b":
        return times(other, bool(alpha))
    if not can_hold(dtype, number_dtype(alpha)):
        raise RuntimeError(f"{name}: for integer tensors, alpha must be an integer, not {alpha}")
    return (other.to(float) if dtype == "float64" and is_tensor(other) and not other.ndim else other) * alpha


@public
def add(input: Operand, other: Operand, *, alpha: float = 1) -> Tensor:
    """input + alpha * other."""
    return plus(input, _scaled("add", input, other, alpha))


@public
def sub(input: Operand, other: Operand, *, alpha: float = 1) -> Tensor:
    """input - alpha * other."""
    return minus(input, _scaled("sub", input, other, alpha))


@public
def mul(input: Operand, other: Operand) -> Tensor:
    """input * other, element by element."""
    return times(input, other)


@public
def div(input: Operand, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    """input / other. `rounding_mode` may be "floor" (down) or "trunc" (towards 0)."""
    if rounding_mode is None:
        return over(input, other)
    if rounding_mode not in ("floor", "trunc"):
        raise RuntimeError(f"div: rounding_mode must be None, 'trunc' or 'floor', not {rounding_mode!r}")
    return floor_divide(input, other) if rounding_mode == "floor" else _trunc_divide(input, other)


@public
def floor_divide(input: Operand, other: Operand) -> Tensor:
    """input // other: the quotient, rounded down."""
    return _floor_divide(input, other)


@pointwise(
    lambda grad: grad,
    lambda ops, grad, x, y: -grad * ops.floor_divide(x, y),
    kernel=_whole(lambda xp, x, y: xp.remainder(x, y)),
    floating=False,
)
def remainder(input: Operand, other: Operand) -> Tensor:
    """input % other, which has the sign of `other`."""


@public
def fmod(input: Tensor, other: Operand) -> Tensor:
    """The remainder that has the sign of `input`, as in C."""
    return _fmod(as_input(input), other)


@public
def pow(input: Operand, exponent: Operand) -> Tensor:
    """input ** exponent."""
    if is_tensor(input) and input._data.dtype.kind == "f":
        return _power(input, exponent)
    if isinstance(input, int | float) and isinstance(exponent, int | float):
        raise TypeError("pow needs a Tensor. Make one of a number with minigrad.tensor(...).")
    input, exponent = as_operand(input, "pow"), as_operand(exponent, "pow")
    if common_dtype([each._data if is_tensor(each) else each for each in (input, exponent)]).kind != "i":
        return _power(input, exponent)
    if is_tensor(exponent):  # an integer below 1 in size rounds to 0, so only 1 and -1 survive
        return _power(input, exponent.abs()) * ((exponent >= 0) | (input == 1) | (input == -1))
    if exponent < 0:
        raise RuntimeError("pow: integers to negative integer powers are not allowed. Convert with .float().")
    return _power(input, exponent)


@pointwise(lambda grad: -grad, kernel=operator.neg, floating=False)
def neg(input: Tensor) -> Tensor:
    """-input."""


@pointwise(lambda grad, out: -grad * (out * out), kernel=lambda x: 1 / x)
def reciprocal(input: Tensor) -> Tensor:
    """1 / input."""


@public
def square(input: Tensor) -> Tensor:
    """input ** 2."""
    return pow(input, 2)


@pointwise(lambda grad, out: grad / (2 * out))
def sqrt(input: Tensor) -> Tensor:
    """The square root of each element. Its slope at 0 is inf."""


@pointwise(lambda grad, out: grad * (-0.5 * out**3), kernel=lambda xp, x: 1 / xp.sqrt(x))
def rsqrt(input: Tensor) -> Tensor:
    """1 / sqrt(input)."""


@public
def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """input + value * tensor1 * tensor2."""
    return (
        input + (value if input.is_floating_point() or tensor1.is_floating_point() else int(value)) * tensor1 * tensor2
    )


@public
def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """input + value * tensor1 / tensor2."""
    if not (tensor1.is_floating_point() or tensor2.is_floating_point()):
        raise RuntimeError("addcdiv does not divide integers. Convert with .float().")
    return input + value * tensor1 / tensor2


@public
def lerp(input: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """The point that lies `weight` of the way from `input` to `end`."""
    if input.dtype != end.dtype or not input.is_floating_point():
        raise RuntimeError(f"lerp needs two tensors of one floating-point dtype, not {input.dtype} and {end.dtype}")
    return input + weight * (end - input)


# Exponentials and logarithms


@pointwise(lambda grad, out: grad * out)
def exp(input: Tensor) -> Tensor:
    """e to the power of each element."""


@pointwise(lambda grad, out: grad * (out + 1))
def expm1(input: Tensor) -> Tensor:
    """exp(input) - 1, accurate near 0."""


@pointwise(lambda grad, x: grad / x)
def log(input: Tensor) -> Tensor:
    """The natural logarithm of each element."""


@pointwise(lambda grad, x: grad / (x * math.log(2)))
def log2(input: Tensor) -> Tensor:
    """The logarithm to base 2 of each element."""


@pointwise(lambda grad, x: grad / (x * math.log(10)))
def log10(input: Tensor) -> Tensor:
    """The logarithm to base 10 of each element."""


@pointwise(lambda grad, x: grad / (x + 1))
def log1p(input: Tensor) -> Tensor:
    """log(1 + input), accurate near 0."""


@pointwise(lambda ops, grad, x, y: grad * ops.sigmoid(x - y), lambda ops, grad, x, y: grad * ops.sigmoid(y - x))
def logaddexp(input: Tensor, other: Tensor) -> Tensor:
    """log(exp(input) + exp(other)), without overflow."""


@pointwise(
    lambda ops, grad, x: grad * (2 / math.sqrt(math.pi) * ops.exp(-x * x)),
    kernel=lambda xp, x: xp.special("erf", x),
)
def erf(input: Tensor) -> Tensor:
    """The error function of each element."""


@pointwise(
    lambda ops, grad, out: grad * (math.sqrt(math.pi) / 2 * ops.exp(out * out)),
    kernel=lambda xp, x: xp.special("erfinv", x),
)
def erfinv(input: Tensor) -> Tensor:
    """The inverse of `erf`."""


# Angles


@pointwise(lambda ops, grad, x: grad * ops.cos(x))
def sin(input: Tensor) -> Tensor:
    """The sine of each element, which is in radians."""


@pointwise(lambda ops, grad, x: grad * -ops.sin(x))
def cos(input: Tensor) -> Tensor:
    """The cosine of each element, which is in radians."""


@pointwise(lambda grad, out: grad * (1 + out * out))
def tan(input: Tensor) -> Tensor:
    """The tangent of each element, which is in radians."""


@pointwise(lambda ops, grad, x: grad / ops.sqrt(1 - x * x), kernel="arcsin")
def asin(input: Tensor) -> Tensor:
    """The inverse sine of each element."""


@pointwise(lambda ops, grad, x: -grad / ops.sqrt(1 - x * x), kernel="arccos")
def acos(input: Tensor) -> Tensor:
    """The inverse cosine of each element."""


@pointwise(lambda grad, x: grad / (1 + x * x), kernel="arctan")
def atan(input: Tensor) -> Tensor:
    """The inverse tangent of each element."""


@pointwise(
    lambda ops, grad, x, y: grad * ops.keep(y / (x * x + y * y), (x != 0) | (y != 0)),
    lambda ops, grad, x, y: grad * ops.keep(-x / (x * x + y * y), (x != 0) | (y != 0)),
    kernel="arctan2",
)
def atan2(input: Tensor, other: Tensor) -> Tensor:
    """The angle of the point (other, input), from -pi to pi."""


@pointwise(lambda ops, grad, x: grad * ops.cosh(x))
def sinh(input: Tensor) -> Tensor:
    """The hyperbolic sine of each element."""


@pointwise(lambda ops, grad, x: grad * ops.sinh(x))
def cosh(input: Tensor) -> Tensor:
    """The hyperbolic cosine of each element."""


@pointwise(lambda ops, grad, x: grad / ops.sqrt(x * x + 1), kernel="arcsinh")
def asinh(input: Tensor) -> Tensor:
    """The inverse of `sinh`."""


@pointwise(lambda ops, grad, x: grad / ops.sqrt(x * x - 1), kernel="arccosh")
def acosh(input: Tensor) -> Tensor:
    """The inverse of `cosh`."""


@pointwise(lambda grad, x: grad / (1 - x * x), kernel="arctanh")
def atanh(input: Tensor) -> Tensor:
    """The inverse of `tanh`."""


# Activations


@pointwise(lambda grad, out: grad * (1 - out * out))
def tanh(input: Tensor) -> Tensor:
    """The hyperbolic tangent of each element."""


@pointwise(lambda grad, out: grad * (out * (1 - out)), kernel=lambda xp, x: 1 / (1 + xp.exp(-x)))
def sigmoid(input: Tensor) -> Tensor:
    """1 / (1 + exp(-input))."""


def _relu(xp: Backend, x: Array) -> Array:
    # clip is slower to call, but several times faster for each element.
    return x.clip(0, math.inf) if x.size > 4096 and x.dtype.kind == "f" else xp.maximum(x, 0)


@pointwise(lambda ops, grad, out: ops.keep_positive(grad, out), kernel=_relu, floating=False)
def relu(input: Tensor) -> Tensor:
    """max(input, 0). Its slope at 0 is taken to be 0."""


# Kinks and steps


@pointwise(lambda ops, grad, x: grad * ops.sign(x), floating=False)
def abs(input: Tensor) -> Tensor:
    """The absolute value of each element. Its slope at 0 is taken to be 0."""


@pointwise(flat, kernel=lambda x: ((x > 0).astype("int8") - (x < 0)).astype(x.dtype), floating=False)
def sign(input: Tensor) -> Tensor:
    """1, -1 or 0, as each element is positive, negative or neither."""


@pointwise(flat, floating=False)
def floor(input: Tensor) -> Tensor:
    """Round each element down."""


@pointwise(flat, floating=False)
def ceil(input: Tensor) -> Tensor:
    """Round each element up."""


@pointwise(flat, floating=False)
def trunc(input: Tensor) -> Tensor:
    """Round each element towards 0."""


@primitive("pointwise", flat)
def _round(xp: Backend, x: Array, decimals: int) -> Array:
    return xp.round(x, decimals) if x.dtype.kind == "f" else x.copy()


@public
def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """Round each element to `decimals` places. Halves go to the even neighbour."""
    if decimals and not input.is_floating_point():
        raise RuntimeError(f"round: decimals= needs a floating-point tensor, not {input.dtype}")
    return apply(_round, as_input(input), decimals)


def _unless(ops: Any, grad: Array, lost: Array, tied: Array) -> Array:
    return ops.where(lost, 0, ops.where(tied, grad / 2, grad))


@pointwise(
    lambda ops, grad, x, y: _unless(ops, grad, x < y, x == y),
    lambda ops, grad, x, y: _unless(ops, grad, y < x, x == y),
    floating=False,
)
def maximum(input: Tensor, other: Tensor) -> Tensor:
    """The larger of each pair of elements. In a tie, each gets half of the gradient."""


@pointwise(
    lambda ops, grad, x, y: _unless(ops, grad, x > y, x == y),
    lambda ops, grad, x, y: _unless(ops, grad, y > x, x == y),
    floating=False,
)
def minimum(input: Tensor, other: Tensor) -> Tensor:
    """The smaller of each pair of elements. In a tie, each gets half of the gradient."""


_at_least = infix(
    "clamp_min",
    "maximum",
    lambda ops, grad, x, y: ops.keep(grad, x >= y),
    lambda ops, grad, x, y: ops.keep(grad, x < y),
)
_at_most = infix(
    "clamp_max",
    "minimum",
    lambda ops, grad, x, y: ops.keep(grad, x <= y),
    lambda ops, grad, x, y: ops.keep(grad, x > y),
)


@primitive("pointwise", lambda ops, grad, x, low, high: ops.keep(grad, (x >= low) & (x <= high)))
def _clamp(x: Array, low: float, high: float) -> Array:
    return x.clip(low, high)


@public
def clamp(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """Limit each element to the range from `min` to `max`. The slope at a bound is taken to be 1."""
    if min is None and max is None:
        raise RuntimeError("clamp: at least one of 'min' or 'max' must not be None")
    if type(min) in (int, float) and type(max) in (int, float) and as_input(input)._data.dtype.kind == "f":
        return apply(_clamp, input, min, max)
    result = as_input(input) if min is None else _at_least(as_input(input), min)
    return result if max is None else _at_most(result, max)


@public
def clamp_min(input: Tensor, min: Operand) -> Tensor:
    """Raise each element to at least `min`."""
    return clamp(input, min=min)


@public
def clamp_max(input: Tensor, max: Operand) -> Tensor:
    """Lower each element to at most `max`."""
    return clamp(input, max=max)


@primitive("pointwise", lambda ops, grad, x: ops.keep(grad, ops.isfinite(x)))
def _nan_to_num(xp: Backend, x: Array, nan: float, posinf: float | None, neginf: float | None) -> Array:
    return xp.nan_to_num(xp.kernels.clone(x), nan=nan, posinf=posinf, neginf=neginf)


@public
def nan_to_num(
    input: Tensor, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replace NaN, inf and -inf; by default with 0 and the dtype's largest and smallest numbers."""
    return apply(_nan_to_num, as_input(input), nan or 0.0, posinf, neginf)


@primitive(
    "pointwise",
    None,
    lambda ops, grad, condition: ops.keep(grad, condition),
    lambda ops, grad, condition: ops.keep(grad, ~condition),
    promotes="x y",
)
def _where(xp: Backend, condition: Array, x: Array, y: Array) -> Array:
    return xp.where(condition, x, y)


@public
def where(condition: Tensor, input: Operand | None = None, other: Operand | None = None) -> Any:
    """`input` where `condition` holds and `other` elsewhere. Alone, the indices at which it holds.

    Both are computed, so an infinite slope in the branch not taken still makes the gradient NaN.
    """
    if input is None and other is None:
        return condition.nonzero(as_tuple=True)
    if condition._data.dtype.kind not in "bu":
        raise RuntimeError(f"where: the condition must be a bool tensor, such as x > 0, not {condition.dtype}")
    return apply(_where, condition.bool(), input, other)
