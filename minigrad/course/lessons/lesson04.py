# mypy: ignore-errors
"""Lesson 4: zero-dim tensors."""

import numpy as np

import minigrad as mg
from minigrad.course import exercise, with_gradients

POSITIONS = [(1, 0), (2, 0), (2, 1), (3, -1), (5, 2)]


@exercise(
    cases=lambda random: [(random.number(), length, i) for length, i in POSITIONS],
    hint="Only one element of `x` had any effect on `x[i]`, and its local slope is 1.",
)
def element_backward(grad, length, i):
    result = np.zeros(length)
    result[i] = grad
    return result


@element_backward.mistake("That is the gradient of the element. The gradient of `x` must have the shape of `x`.")
def _(grad, length, i):
    return grad


@element_backward.mistake("That is the rule for `x.sum()`. The elements that were not picked get 0.")
def _(grad, length, i):
    return np.full(length, grad)


@element_backward.mistake("1 is the local slope. Multiply it by the incoming gradient.")
def _(grad, length, i):
    return np.eye(length)[i]


def leaving_grad_alone(assign_backward, grad, i):
    before = grad.copy()
    result = assign_backward(grad, i)
    return result if np.array_equal(grad, before) else "a call that changed grad"


@exercise(
    cases=lambda random: [(random.array(length), i) for length, i in POSITIONS],
    observe=leaving_grad_alone,
    hint="`grad[i]` belongs to `v` now. The old `z` gets the rest: start from `grad.copy()`.",
)
def assign_backward(grad, i):
    old = grad.copy()
    old[i] = 0
    return old, grad[i]


@assign_backward.mistake("The old `z[i]` was erased, so it had no effect. Its gradient is 0.")
def _(grad, i):
    return grad, grad[i]


@assign_backward.mistake("You wrote to `grad` itself, which other rules may share. Work on `grad.copy()`.")
def _(grad, i):
    v, grad[i] = grad[i], 0
    return grad, v


@assign_backward.mistake("`v` went to one position only, so it gets that one entry of `grad`, not the sum.")
def _(grad, i):
    return assign_backward.solution(grad, i)[0], grad.sum()


@assign_backward.mistake("You read the gradient of `v` after setting it to 0. Take it from the untouched `grad`.")
def _(grad, i):
    return assign_backward.solution(grad, i)[0], 0.0


@exercise(
    cases=lambda random: [
        ([random.leaf(*shape) for _ in range(count)],)
        for count, shape in [(1, ()), (2, ()), (2, (1,)), (2, (3,)), (3, (2, 2)), (2, (0,))]
    ],
    observe=with_gradients,
    hint="Give every part a first dim of length 1. Then they all have a dim to be joined along.",
)
def stack_from_cat(parts):
    return mg.cat([part.unsqueeze(0) for part in parts])


@stack_from_cat.mistake("`cat` needs a dim to join along. Give each part a new one before you call it.")
def _(parts):
    return mg.cat(parts)


@stack_from_cat.mistake("Flattening suits scalars only. Each part must keep its own dims, behind the new one.")
def _(parts):
    return mg.cat([part.reshape(-1) for part in parts])


@stack_from_cat.mistake("The numbers are right, but they went through Python floats, which cut the graph.")
def _(parts):
    return mg.tensor([part.tolist() for part in parts])


@exercise(
    cases=lambda random: [([random.leaf() for _ in range(count)],) for count in (1, 2, 5)],
    observe=with_gradients,
    hint="`.item()` leaves the graph, and `requires_grad=True` only starts a new one. Join the tensors themselves.",
)
def mean_loss(losses):
    return mg.stack(losses).mean()


@mean_loss.mistake(
    "`mg.tensor(...)` makes a new leaf from bare numbers. The gradient stops there, short of the losses."
)
def _(losses):
    return mg.tensor([loss.item() for loss in losses], requires_grad=True).mean()


@mean_loss.mistake("`mg.tensor(...)` copies the numbers and leaves their graph behind. Use an operation that joins.")
def _(losses):
    return mg.tensor([loss.item() for loss in losses]).mean()


@mean_loss.mistake("The losses have no dim for `cat` to join along. Which function makes a new one?")
def _(losses):
    return mg.cat(losses).mean()


@mean_loss.mistake("A Python float is not in the graph. Keep every step a tensor.")
def _(losses):
    return sum(loss.item() for loss in losses) / len(losses)
