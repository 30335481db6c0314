# mypy: ignore-errors
"""Lesson 14: where time goes."""

import numpy as np

import minigrad as mg
from minigrad.core.node import walk
from minigrad.course import exercise, with_gradients


@exercise(
    cases=lambda random: [(100, 3.0, 300, 5.0), (1000, 2.5, 5000, 4.5), (10, 1.2, 100_000, 21.0)],
    hint="The slope between the two points is the cost of one element. The overhead is what is left at size 0.",
)
def break_even(small, small_time, large, large_time):
    per_element = (large_time - small_time) / (large - small)
    overhead = small_time - small * per_element
    return overhead / per_element


@break_even.mistake("The small call is not all overhead. Take away what its own elements cost.")
def _(small, small_time, large, large_time):
    return small_time / ((large_time - small_time) / (large - small))


@break_even.mistake("The large call has overhead too. Subtract the two times, and it cancels.")
def _(small, small_time, large, large_time):
    return small_time / (large_time / large)


@break_even.mistake("That is the overhead, which is a time. How many elements cost as much?")
def _(small, small_time, large, large_time):
    return small_time - small * (large_time - small_time) / (large - small)


def result_and_graph_size(answer, points):
    sizes = [len(walk([answer(each).grad_fn])) for each in (points, points.detach().repeat(2, 1).requires_grad_())]
    return with_gradients(answer, points) | {"the graph grows with the number of points": sizes[1] > sizes[0]}


@exercise(
    cases=lambda random: [(random.leaf(*shape),) for shape in [(2, 2), (3, 2), (1, 3), (3, 4)]],
    observe=result_and_graph_size,
    hint="`points[:, None] - points[None, :]` has shape (n, n, d), and holds every difference at once.",
)
def squared_distances(points):
    differences = points[:, None] - points[None, :]
    return (differences**2).sum(2)


@squared_distances.mistake("The numbers are right, but a loop still adds ops for each point. Let broadcasting loop.")
def _(points):
    return mg.stack([((point - points) ** 2).sum(1) for point in points])


@squared_distances.mistake("You summed over the points. The coordinates are in the last dim.")
def _(points):
    return ((points[:, None] - points[None, :]) ** 2).sum(1)


@squared_distances.mistake("Square each difference before you add them up, or they cancel.")
def _(points):
    return (points[:, None] - points[None, :]).sum(2) ** 2


@exercise(
    cases=lambda random: [
        (random.array(n, d), random.array(d, m) / 4, random.array(n, m))
        for n, d, m in [(2, 2, 2), (3, 2, 1), (4, 3, 2)]
    ],
    hint="Go backwards, one line for each op: the mean, the square, tanh, and last the product, whose rule has `x.T`.",
)
def weight_gradient(x, w, y):
    out = np.tanh(x @ w)
    grad_out = 2 * (out - y) / y.size
    grad_product = grad_out * (1 - out * out)
    return x.T @ grad_product


@weight_gradient.mistake("The loss is a mean, so each element's share is 1 / `y.size`.")
def _(x, w, y):
    return weight_gradient.solution(x, w, y) * y.size


@weight_gradient.mistake("The gradient also passes through tanh, whose slope is `1 - out * out`.")
def _(x, w, y):
    return x.T @ (2 * (np.tanh(x @ w) - y) / y.size)


@weight_gradient.mistake("The mean is over all the elements, and not only over the rows.")
def _(x, w, y):
    return weight_gradient.solution(x, w, y) * y.shape[1]


def compiled_on_long_and_short(answer, vector):
    fast = mg.compile(answer)
    return {"result": fast(vector * 3), "result for a 30th of that": fast(vector / 10)}


@exercise(
    cases=lambda random: [(random.tensor(n),) for n in (2, 3)],
    observe=compiled_on_long_and_short,
    hint="Always divide, but by a number that is 1 when the vector is short enough. `clamp(min=1)` makes one.",
)
def shortened(vector):
    return vector / vector.norm().clamp(min=1)


@shortened.mistake("An `if` on a tensor reads its value, and a replay cannot. Choose with `clamp` or `mg.where`.")
def _(vector):
    return vector / vector.norm() if vector.norm() > 1 else vector


@shortened.mistake("A vector that is already short must stay as it is.")
def _(vector):
    return vector / vector.norm()


@shortened.mistake("Clamping each element turns the vector. Scale all of them by one factor.")
def _(vector):
    return vector.clamp(-1, 1)
