# mypy: ignore-errors
"""Lesson 11: second derivatives, forward mode and Jacobians."""

import math

import minigrad as mg
from minigrad import func
from minigrad.course import exercise


def square(x):
    return x**2


def fourth_power(x):
    return x**4


@exercise(
    cases=lambda random: [(f, random.leaf()) for f in (square, fourth_power, mg.cosh, mg.sin)],
    hint="Call `mg.autograd.grad` twice. The first result must have a graph of its own.",
)
def newton_step(f, x):
    (slope,) = mg.autograd.grad(f(x), x, create_graph=True)
    (curvature,) = mg.autograd.grad(slope, x)
    return x - slope / curvature


@newton_step.mistake("The slope has no graph to differentiate. Ask for one with `create_graph=True`.")
def _(f, x):
    (slope,) = mg.autograd.grad(f(x), x)
    return mg.autograd.grad(slope, x)


@newton_step.mistake("`backward()` adds to `x.grad`, so your f'' is really f' + f''. `mg.autograd.grad` avoids that.")
def _(f, x):
    slope = func.grad(f)(x)
    return x - slope / (slope + func.hessian(f)(x))


@newton_step.mistake("That step looks for a zero of `f`. A turning point is a zero of its slope: go one derivative up.")
def _(f, x):
    return x - f(x) / func.grad(f)(x)


def product_and_sine(dual, a, tangent_of_a, b, tangent_of_b):
    product, sine = dual(a, tangent_of_a) * dual(b, tangent_of_b), dual(a, tangent_of_a).sin()
    return {
        "value of a * b": product.value,
        "tangent of a * b": product.tangent,
        "value of a.sin()": sine.value,
        "tangent of a.sin()": sine.tangent,
    }


class Dual:
    def __init__(self, value, tangent):
        self.value, self.tangent = value, tangent

    def __add__(self, other):
        return Dual(self.value + other.value, self.tangent + other.tangent)

    def __mul__(self, other):
        return Dual(self.value * other.value, self.tangent * other.value + self.value * other.tangent)

    def sin(self):
        return Dual(math.sin(self.value), math.cos(self.value) * self.tangent)


# Not a decorator, since the class makes instances by its own name.
dual = exercise(
    cases=lambda random: [tuple(random.array(4).tolist()) for _ in range(5)],
    observe=product_and_sine,
    hint="The product rule has two terms. For the sine, use `math.sin` and `math.cos`, and the chain rule.",
)(Dual)


@dual.mistake("Tangents do not multiply. Each factor's tangent is scaled by the other's value, and the two add.")
class _(Dual):
    def __mul__(self, other):
        return Dual(self.value * other.value, self.tangent * other.tangent)


@dual.mistake("The cosine is the local slope only. The chain rule multiplies it by the incoming tangent.")
class _(Dual):
    def sin(self):
        return Dual(math.sin(self.value), math.cos(self.value))


def running_product(x):
    return x.cumprod(0)


def neighbour_products(x):
    return x[1:] * x[:-1]


@exercise(
    cases=lambda random: [(f, random.tensor(n)) for f in (square, running_product, neighbour_products) for n in (2, 3)],
    hint="Each row of `mg.eye(len(x), dtype=x.dtype)` nudges one input. `jvp` returns a pair. Stack along dim 1.",
)
def jacobian_by_columns(f, x):
    nudges = mg.eye(len(x), dtype=x.dtype)
    return mg.stack([func.jvp(f, (x,), (nudge,))[1] for nudge in nudges], dim=1)


@jacobian_by_columns.mistake("This is the transpose. Each forward pass gives a column, so stack them along dim 1.")
def _(f, x):
    return func.jacfwd(f)(x).T


@jacobian_by_columns.mistake(
    "You kept the values of `f`. The tangent is the second of the two things that `jvp` returns."
)
def _(f, x):
    return mg.stack([f(x)] * len(x), dim=1)


@jacobian_by_columns.mistake("You nudged all the inputs at once, which adds the columns up. Nudge one at a time.")
def _(f, x):
    return func.jvp(f, (x,), (mg.ones_like(x),))[1]


def sum_of_cubes(x):
    return (x**3).sum()


def square_of_product(x):
    return x.prod() ** 2


@exercise(
    cases=lambda random: [
        (f, random.leaf(n), random.tensor(n)) for f in (sum_of_cubes, square_of_product) for n in (2, 3)
    ],
    hint="Get the gradient with `create_graph=True`, take its dot product with `v`, and differentiate that.",
)
def hessian_times(f, x, v):
    (gradient,) = mg.autograd.grad(f(x), x, create_graph=True)
    return mg.autograd.grad(gradient @ v, x)[0]


@hessian_times.mistake("The gradient has no graph to differentiate. Ask for one with `create_graph=True`.")
def _(f, x, v):
    (gradient,) = mg.autograd.grad(f(x), x)
    return mg.autograd.grad(gradient @ v, x)[0]


@hessian_times.mistake(
    "`v` came in too late: you summed the rows of H and then scaled. Weight the gradient by `v` first."
)
def _(f, x, v):
    return func.hessian(f)(x).sum(0) * v


@hessian_times.mistake(
    "`mg.autograd.grad` returns a tuple, with one gradient for each input. Take the gradient out of it."
)
def _(f, x, v):
    return (hessian_times.solution(f, x, v),)
