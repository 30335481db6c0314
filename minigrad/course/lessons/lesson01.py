# mypy: ignore-errors
"""Lesson 1: a first graph."""

import math

import minigrad as mg
from minigrad.course import exercise


def numbers(count):
    return lambda random: [tuple(random.number() for _ in range(count)) for _ in range(5)]


def cube(x):
    return x**3


@exercise(
    cases=lambda random: [(f, random.number(), h) for h in (0.1, 0.01) for f in (cube, math.sin, math.exp)],
    hint="Rise over run. The rise is from `f(x - h)` to `f(x + h)`. How far apart are those two points?",
)
def measured_slope(f, x, h):
    return (f(x + h) - f(x - h)) / (2 * h)


@measured_slope.mistake("Your slope is twice too big: from `x - h` to `x + h` is a run of `2 * h`.")
def _(f, x, h):
    return (f(x + h) - f(x - h)) / h


@measured_slope.mistake("You stepped to one side only. Step `h` to each side, so that the two errors cancel.")
def _(f, x, h):
    return (f(x + h) - f(x)) / h


@measured_slope.mistake("`/ 2 * h` divides by 2 and then multiplies by `h`. Write `/ (2 * h)`.")
def _(f, x, h):
    return (f(x + h) - f(x - h)) / 2 * h


@exercise(
    cases=numbers(3),
    hint="Nudge `a` by 1, and `a * b` moves by `b`. Each unit that `a * b` moves is worth `grad` to the final result.",
)
def product_backward(grad, a, b):
    return grad * b, grad * a


@product_backward.mistake("These are the local slopes only. The chain rule multiplies each by the incoming `grad`.")
def _(grad, a, b):
    return b, a


@product_backward.mistake("The two are swapped: the slope of `a * b` with respect to `a` is the other factor, `b`.")
def _(grad, a, b):
    return grad * a, grad * b


@product_backward.mistake("That is the rule for `a + b`. In a product, each factor scales the other's effect.")
def _(grad, a, b):
    return grad, grad


@exercise(
    cases=numbers(2),
    hint="Start from `grad_y = 1` and undo the lines from last to first. `x` is used in two of them.",
)
def two_paths(x, w):
    p = w * x
    s = math.sin(p)
    grad_s = x  # from y = s * x
    grad_p = grad_s * math.cos(p)
    return s + grad_p * w  # the direct path, plus the path through p


@two_paths.mistake("You overwrote where you should add: this is the path through `p` alone, and `x` has two.")
def _(x, w):
    return x * math.cos(w * x) * w


@two_paths.mistake("This is the direct path alone. `x` also reaches `y` through `p` and `s`: add that path.")
def _(x, w):
    return math.sin(w * x)


@two_paths.mistake("The long path stops one step early, at `p`. From `p = w * x` to `x` there is a factor `w`.")
def _(x, w):
    return math.sin(w * x) + x * math.cos(w * x)


@two_paths.mistake("You multiplied the two paths. Slopes multiply along a path, and add across paths.")
def _(x, w):
    return math.sin(w * x) * x * math.cos(w * x) * w


def squared_distance_to_3(x):
    return (x - 3) ** 2


def after_steps(descend, loss, start, rate, steps):
    x = mg.tensor(start, dtype=mg.float64, requires_grad=True)
    descend(loss, x, rate, steps)
    return {"x at the end": x.item()}


@exercise(
    cases=lambda random: [(squared_distance_to_3, random.number(), 0.1, steps) for steps in (1, 2, 3, 10)],
    observe=after_steps,
    hint="Each step: `loss(x).backward()`, then `x -= rate * x.grad` inside `with mg.no_grad():`, then clear `x.grad`.",
)
def descend(loss, x, rate, steps):
    for _ in range(steps):
        loss(x).backward()
        with mg.no_grad():
            x -= rate * x.grad
        x.grad = None


@descend.mistake("The old gradient is still there: `backward()` adds to `x.grad`. Set `x.grad = None` in each step.")
def _(loss, x, rate, steps):
    for _ in range(steps):
        loss(x).backward()
        with mg.no_grad():
            x -= rate * x.grad


@descend.mistake("You are climbing. The gradient points uphill, so subtract it.")
def _(loss, x, rate, steps):
    for _ in range(steps):
        x.grad = None
        loss(x).backward()
        with mg.no_grad():
            x += rate * x.grad


@descend.mistake("The update is not part of the function, so it must not be recorded. Put it under `mg.no_grad()`.")
def _(loss, x, rate, steps):
    loss(x).backward()
    x -= rate * x.grad


@descend.mistake("`x = x - ...` makes a new tensor, which is not a leaf that requires grad. Change `x` itself: `-=`.")
def _(loss, x, rate, steps):
    for _ in range(steps):
        loss(x).backward()
        with mg.no_grad():
            x = x - rate * x.grad
