# mypy: ignore-errors
"""Lesson 3: vector-Jacobian products, matmul and broadcasting."""

import numpy as np

from minigrad.course import exercise

ORDERS = [[0], [1, 0], [1, 2, 0], [2, 0, 3, 1], [4, 2, 0, 1, 3], []]


@exercise(
    cases=lambda random: [(random.array(len(order)), np.array(order, dtype=int)) for order in ORDERS],
    hint="`y[i]` came from `x[order[i]]`, so that is where `grad[i]` goes. Index on the left of the `=`.",
)
def reorder_backward(grad, order):
    result = np.zeros_like(grad)
    result[order] = grad
    return result


@reorder_backward.mistake("The gradient was not moved. Each entry must go back to where its number came from.")
def _(grad, order):
    return grad


@reorder_backward.mistake("You applied the rearrangement again. Going backward needs its inverse.")
def _(grad, order):
    return grad[order]


@exercise(
    cases=lambda random: [
        (random.array(n, m), random.array(n, k), random.array(k, m))
        for n, k, m in [(1, 1, 1), (1, 2, 1), (2, 1, 1), (2, 2, 2), (2, 3, 4), (0, 2, 3), (2, 0, 3)]
    ],
    hint="The gradient of `b` must have shape (k, m). You have `a`, which is (n, k), and `grad`, which is (n, m).",
)
def matmul_backward(grad, a, b):
    return grad @ b.T, a.T @ grad


@matmul_backward.mistake("The gradient of `b` is transposed. It must have the shape of `b`.")
def _(grad, a, b):
    return grad @ b.T, grad.T @ a


@matmul_backward.mistake("The transposes are missing. Write down the shapes, and see which dims have to meet.")
def _(grad, a, b):
    return grad @ b, a @ grad


@matmul_backward.mistake("Order matters. `a` stood on the left going forward, so `a.T` stands on the left of `grad`.")
def _(grad, a, b):
    return grad @ b.T, grad @ a.T


@matmul_backward.mistake("That is the rule for the elementwise `a * b`. A matrix product also sums, so use `@`.")
def _(grad, a, b):
    return grad * b, grad * a


BROADCASTS = [
    ((), ()),
    ((), (2,)),
    ((1,), (2,)),
    ((2,), (2,)),
    ((2,), (2, 2)),
    ((3,), (1, 3)),
    ((2, 1), (2, 3)),
    ((1, 3), (2, 3)),
    ((1, 1), (2, 3)),
    ((3,), (0, 3)),
    ((2, 1), (2, 0)),
    ((3, 1), (2, 3, 2)),
    ((2,), (2, 3, 2)),
]


@exercise(
    cases=lambda random: [(random.array(*stretched), shape) for shape, stretched in BROADCASTS],
    hint="While `grad` has too many dims, sum over the first. Then sum each dim where `shape` has a 1, keeping it.",
)
def unbroadcast(grad, shape):
    while grad.ndim > len(shape):  # dims that were added on the left
        grad = grad.sum(0)
    for axis, length in enumerate(shape):  # dims that were stretched
        if length == 1:
            grad = grad.sum(axis, keepdims=True)
    return grad


def added(grad, shape):
    return tuple(range(grad.ndim - len(shape)))


def stretched(shape):
    return tuple(axis - len(shape) for axis, length in enumerate(shape) if length == 1)


@unbroadcast.mistake("The broadcast dim was not summed. A repeated value gets the sum of its copies' gradients.")
def _(grad, shape):
    return grad


@unbroadcast.mistake("You summed the added dims, but a dim that was stretched from length 1 was not summed.")
def _(grad, shape):
    return grad.sum(added(grad, shape))


@unbroadcast.mistake("You summed the stretched dims, but a dim that was added on the left was not summed.")
def _(grad, shape):
    return grad.sum(stretched(shape), keepdims=True)


@unbroadcast.mistake("The numbers are right, but a dim of length 1 is gone. Sum it with `keepdims=True`.")
def _(grad, shape):
    return grad.sum(added(grad, shape) + stretched(shape))


@unbroadcast.mistake("You averaged. Every copy is a path of its own, and paths add.")
def _(grad, shape):
    return unbroadcast.solution(grad, shape) * np.prod(shape) / grad.size


@exercise(
    cases=lambda random: [
        (random.array(batch, m), random.array(batch, k) / 10, random.array(k, m), random.array(m) / 10)
        for batch, k, m in [(1, 1, 1), (2, 1, 1), (1, 2, 2), (2, 2, 2), (4, 3, 2), (0, 3, 2)]
    ],
    hint="First find the gradient of `x @ w + b`, which is `grad * (1 - y * y)`. Both answers start from that.",
)
def tanh_layer_backward(grad, x, w, b):
    y = np.tanh(x @ w + b)
    inner = grad * (1 - y * y)  # the gradient of x @ w + b
    return x.T @ inner, inner.sum(0)


def through_tanh(grad, x, w, b):
    return grad * (1 - np.tanh(x @ w + b) ** 2)


@tanh_layer_backward.mistake("You skipped the tanh. Multiply `grad` by its slope before going further back.")
def _(grad, x, w, b):
    return x.T @ grad, grad.sum(0)


@tanh_layer_backward.mistake("The broadcast dim was not summed: `b` was used once for each row of the batch.")
def _(grad, x, w, b):
    return x.T @ through_tanh(grad, x, w, b), through_tanh(grad, x, w, b)


@tanh_layer_backward.mistake("The gradient of `b` passes through the tanh too.")
def _(grad, x, w, b):
    return x.T @ through_tanh(grad, x, w, b), grad.sum(0)


@tanh_layer_backward.mistake("These are right only if `grad` is all ones. Multiply by the incoming gradient.")
def _(grad, x, w, b):
    return tanh_layer_backward.solution(np.ones_like(grad), x, w, b)
