# mypy: ignore-errors
"""Lesson 10: your own Function, and gradcheck."""

import numpy as np

import minigrad as mg
from minigrad.autograd import Function
from minigrad.course import exercise, with_gradients

SHAPES = [(), (1,), (3,), (2, 3)]


def applied(function, *inputs):
    return with_gradients(function.apply, *inputs)


def wrong_backward(exercise, message):
    """Decorate a wrong `backward`, to go with the solution's `forward`."""
    return lambda rule: exercise.mistake(message)(type(exercise.name, (exercise.solution,), {"backward": rule}))


@exercise(
    cases=lambda random: [(random.tensor(*shape).abs().requires_grad_(),) for shape in SHAPES],
    observe=lambda function, x: applied(function, x),
    hint="By the product rule, `(1 + y) * exp(y) * dy = dx`. Solve for `dy / dx`, and remember `grad`.",
)
class LambertW(Function):
    @staticmethod
    def forward(ctx, x):
        y = x.log1p()
        for _ in range(10):
            y = y - (y - x * (-y).exp()) / (1 + y)
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx, grad):
        (y,) = ctx.saved_tensors
        return grad / ((1 + y) * y.exp())


@wrong_backward(LambertW, "That is the local slope only. The chain rule multiplies it by the incoming `grad`.")
def _(ctx, grad):
    return LambertW.solution.backward(ctx, 1)


@wrong_backward(LambertW, "You used dx/dy, the slope of the equation. The op goes from `x` to `y`, so divide by it.")
def _(ctx, grad):
    (y,) = ctx.saved_tensors
    return grad * (1 + y) * y.exp()


@wrong_backward(LambertW, "`y * exp(y)` is a product, so its derivative has two terms. You have one of them.")
def _(ctx, grad):
    (y,) = ctx.saved_tensors
    return grad / (y * y.exp())


def sides(random):
    huge = [mg.tensor([side * 1e200] * 7, dtype=mg.float64, requires_grad=True) for side in (3, 4)]
    return [*((random.leaf(*shape), random.leaf(*shape)) for shape in SHAPES), tuple(huge)]


@exercise(
    cases=sides,
    observe=lambda function, a, b: applied(function, a, b),
    hint="Differentiate `c**2 = a**2 + b**2`. Save `a`, `b` and `c`, and return a pair.",
)
class Hypot(Function):
    @staticmethod
    def forward(ctx, a, b):
        c = mg.tensor(np.hypot(a.detach().numpy(), b.detach().numpy()))
        ctx.save_for_backward(a, b, c)
        return c

    @staticmethod
    def backward(ctx, grad):
        a, b, c = ctx.saved_tensors
        return grad * a / c, grad * b / c


@wrong_backward(Hypot, "The two are swapped. Gradients are returned in the order of the arguments of `forward`.")
def _(ctx, grad):
    return Hypot.solution.backward(ctx, grad)[::-1]


@wrong_backward(Hypot, "Those are the local slopes only. Multiply each by the incoming `grad`.")
def _(ctx, grad):
    return Hypot.solution.backward(ctx, 1)


@wrong_backward(Hypot, "Your rule squares `a` and `b`, which brings the overflow back. Save `c`, and use that.")
def _(ctx, grad):
    a, b, _ = ctx.saved_tensors
    return tuple(grad * side / (a * a + b * b).sqrt() for side in (a, b))


@exercise(
    cases=lambda random: [(random.leaf(length),) for length in (1, 2, 3, 5, 0)],
    observe=lambda function, x: applied(function, x),
    hint="Which outputs contain `b`? Add up their gradients. `flip(0)` reverses a vector.",
)
class RunningSum(Function):
    @staticmethod
    def forward(ctx, x):
        return x.cumsum(0)

    @staticmethod
    def backward(ctx, grad):
        return grad.flip(0).cumsum(0).flip(0)


@wrong_backward(RunningSum, "You applied the op itself. An input feeds the outputs after it, so sum from the end.")
def _(ctx, grad):
    return grad.cumsum(0)


@wrong_backward(RunningSum, "That is right only for a gradient of all ones. Reverse `grad` before you sum it, too.")
def _(ctx, grad):
    return grad.cumsum(0).flip(0)


@wrong_backward(RunningSum, "The sums are right, but they are in reverse order. Flip them back.")
def _(ctx, grad):
    return grad.flip(0).cumsum(0)


@exercise(
    cases=lambda random: [(random.leaf(*shape), limit) for shape in SHAPES for limit in (0.5, 2.0)],
    observe=lambda function, x, limit: applied(function, x, limit),
    hint="Keep `limit` as an attribute of `ctx`. `forward` has two arguments, so `backward` returns two things.",
)
class LimitGradient(Function):
    @staticmethod
    def forward(ctx, x, limit):
        ctx.limit = limit
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return grad.clamp(-ctx.limit, ctx.limit), None


@wrong_backward(LimitGradient, "`limit` is an argument too, so it needs an entry in what you return: `None`.")
def _(ctx, grad):
    return grad.clamp(-ctx.limit, ctx.limit)


@wrong_backward(LimitGradient, "A large negative gradient gets through. Clamp on both sides.")
def _(ctx, grad):
    return grad.clamp(max=ctx.limit), None


@LimitGradient.mistake("You clamped the values. They pass unchanged: only the gradient is limited.")
class _(LimitGradient.solution):
    @staticmethod
    def forward(ctx, x, limit):
        ctx.limit = limit
        return x.clamp(-limit, limit)
