# mypy: ignore-errors
"""Lesson 7: Size, Storage, strides and views."""

import itertools
import math

import minigrad as mg
from minigrad.course import exercise


@exercise(
    cases=lambda random: [(shape,) for shape in [(), (5,), (2, 3), (4, 1), (2, 3, 4), (3, 1, 5, 2)]],
    hint="One step along a dim skips a whole block of all the later dims. The last dim has none, so its stride is 1.",
)
def contiguous_strides(shape):
    return tuple(math.prod(shape[dim + 1 :]) for dim in range(len(shape)))


@contiguous_strides.mistake("You laid the columns out one after another. Here the last dim is the one with stride 1.")
def _(shape):
    return tuple(math.prod(shape[:dim]) for dim in range(len(shape)))


@contiguous_strides.mistake("A dim's own size is no part of its stride. Multiply only the sizes that come after it.")
def _(shape):
    return tuple(math.prod(shape[dim:]) for dim in range(len(shape)))


@contiguous_strides.mistake("A step skips all the later dims, not just the next one. Multiply their sizes.")
def _(shape):
    return (*shape[1:], 1)[: len(shape)]


@contiguous_strides.mistake("These are the right strides in the wrong order. The first dim takes the longest steps.")
def _(shape):
    return contiguous_strides.solution(shape)[::-1]


@exercise(
    cases=lambda random: [(0, 1, 1, 3, 1), (0, 1, 0, 5, 2), (0, 3, 2, 4, 1), (4, 1, 1, 7, 3), (2, 5, 3, 3, 2)],
    hint="Element `i` of the vector is at `offset + i * stride`. Where are the slice's first and second elements?",
)
def sliced_layout(offset, stride, start, stop, step):
    return len(range(start, stop, step)), offset + start * stride, stride * step


@sliced_layout.mistake("The length must be rounded up: `[0:5:2]` takes elements 0, 2 and 4.")
def _(offset, stride, start, stop, step):
    return (stop - start) // step, offset + start * stride, stride * step


@sliced_layout.mistake("`start` counts elements of the vector, and each of those is `stride` places in the storage.")
def _(offset, stride, start, stop, step):
    return len(range(start, stop, step)), offset + start, stride * step


@sliced_layout.mistake("The vector may not begin at position 0. Add its own offset.")
def _(offset, stride, start, stop, step):
    return len(range(start, stop, step)), start * stride, stride * step


@sliced_layout.mistake("One step of the slice is `step` steps of the vector, each of them `stride` long.")
def _(offset, stride, start, stop, step):
    return len(range(start, stop, step)), offset + start * stride, step


def views(random):
    layouts = [((2, 2), 4, 0, (1, 2)), ((2, 2), 6, 1, (3, 1)), ((3, 2), 4, 1, (0, 2)), ((2, 3), 6, 0, (3, 1))]
    return [(random.tensor(*shape), *layout) for shape, *layout in [*layouts, ((0, 3), 3, 0, (3, 1))]]


@exercise(cases=views, hint="Loop over `i` and `j`, and find the position by the formula at the top of the lesson.")
def view_backward(grad, length, offset, strides):
    grad_storage = mg.zeros(length, dtype=grad.dtype)
    for i in range(grad.shape[0]):
        for j in range(grad.shape[1]):
            grad_storage[offset + i * strides[0] + j * strides[1]] += grad[i, j]
    return grad_storage


@view_backward.mistake("You overwrote where you should add: with a stride of 0, one position is read many times.")
def _(grad, length, offset, strides):
    grad_storage = mg.zeros(length, dtype=grad.dtype)
    for i, j in itertools.product(*map(range, grad.shape)):
        grad_storage[offset + i * strides[0] + j * strides[1]] = grad[i, j]
    return grad_storage


@view_backward.mistake("The view's first element is at `offset`, not at position 0.")
def _(grad, length, offset, strides):
    return view_backward.solution(grad, length, 0, strides)


@view_backward.mistake("You put the gradients back in order, as if the view were contiguous. Use its strides.")
def _(grad, length, offset, strides):
    return view_backward.solution(grad, length, offset, (grad.shape[1], 1))


def arguments(random):
    storages = [kind([2, 3]) for kind in (mg.FloatStorage, mg.IntStorage, mg.LongStorage)]
    return [(each,) for each in (3, mg.Size([2, 3]), (2, 3), [2, 3], *storages)]


@exercise(cases=arguments, hint="Use `isinstance`. A `Size` is also a tuple, so the order of the tests matters.")
def meaning_of(argument):
    if isinstance(argument, (int, mg.Size)):
        return "shape"
    return "share" if isinstance(argument, mg.Storage) else "copy"


@meaning_of.mistake("A `Size` is a tuple too, so a test for tuples catches it. Test for `Size` first.")
def _(argument):
    return "copy" if isinstance(argument, (tuple, list)) else meaning_of.solution(argument)


@meaning_of.mistake("A plain tuple is data. Only a `Size` means a shape: that is the reason for the type.")
def _(argument):
    return "shape" if isinstance(argument, tuple) else meaning_of.solution(argument)


@meaning_of.mistake("That is the old fault. A `LongStorage` is data to share, like any other storage.")
def _(argument):
    return "shape" if isinstance(argument, mg.LongStorage) else meaning_of.solution(argument)
