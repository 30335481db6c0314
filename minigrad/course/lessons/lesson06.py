# mypy: ignore-errors
"""Lesson 6: selecting nothing, or the same thing twice."""

import minigrad as mg
from minigrad.course import exercise, with_gradients


def lookups(random):
    pairs = [([1], (2,)), ([0, 0], (2,)), ([2, 0, 2], (3,)), ([], (3,)), ([1, 1, 0, 1], (3, 2)), ([], (2, 3))]
    return [(random.tensor(len(rows), *shape[1:]), mg.LongTensor(rows), shape) for rows, shape in pairs]


@exercise(cases=lookups, hint="Row `k` of `grad` belongs to row `index[k]` of `x`. Add one row at a time.")
def lookup_backward(grad, index, shape):
    grad_x = mg.zeros(shape, dtype=grad.dtype)
    for k, row in enumerate(index):
        grad_x[row] += grad[k]
    return grad_x


@lookup_backward.mistake(
    "You overwrote where you should add: a repeated row kept only its last gradient. `a[index] += g` does that too."
)
def _(grad, index, shape):
    grad_x = mg.zeros(shape, dtype=grad.dtype)
    grad_x[index] += grad
    return grad_x


@lookup_backward.mistake("You counted the uses of each row. Each use brings its own incoming gradient: add that.")
def _(grad, index, shape):
    return mg.zeros(shape, dtype=grad.dtype).index_add(0, index, mg.ones_like(grad))


@lookup_backward.mistake("`grad` is numbered like the result, not like `x`: row `index[k]` of `x` gets `grad[k]`.")
def _(grad, index, shape):
    grad_x = mg.zeros(shape, dtype=grad.dtype)
    for row in index:
        grad_x[row] += grad[row]
    return grad_x


@exercise(
    cases=lambda random: [
        (shape, dim, count) for shape in [(4, 3), (2, 3, 4)] for dim in (0, 1, -2, -1) for count in (5, 1, 0)
    ],
    hint="One entry of the shape changes, and it becomes `count`. A list can be assigned to at a negative position.",
)
def selected_shape(shape, dim, count):
    sizes = list(shape)
    sizes[dim] = count
    return tuple(sizes)


@selected_shape.mistake(
    "That is the old empty tensor, which forgets its other dims. A count of 0 needs no special case."
)
def _(shape, dim, count):
    return selected_shape.solution(shape, dim, count) if count else (0,)


@selected_shape.mistake("The dim that changes is the one that is indexed, which need not be the first.")
def _(shape, dim, count):
    return (count, *shape[1:])


@selected_shape.mistake("With `dim = -1`, `shape[dim + 1:]` is the whole shape. Make `dim` non-negative first.")
def _(shape, dim, count):
    return (*shape[:dim], count, *shape[dim + 1 :])


@selected_shape.mistake("A negative `dim` matched no position, so nothing changed. It counts from the end.")
def _(shape, dim, count):
    return tuple(count if position == dim else size for position, size in enumerate(shape))


def joins(random):
    vectors = [(random.tensor(sum(lengths)), lengths, 0) for lengths in ([1, 2], [0, 2], [2, 0, 1], [0, 0])]
    return [*vectors, (random.tensor(3, 2), [1, 0, 2], 0), (random.tensor(2, 4), [1, 2, 1, 0], -1)]


@exercise(
    cases=joins, hint="Keep a running `start`. A slice of length 0 is already the right answer for an empty part."
)
def cat_backward(grad, lengths, dim):
    grads, start = [], 0
    for length in lengths:
        grads.append(grad.narrow(dim, start, length))
        start += length
    return grads


@cat_backward.mistake("Every slice starts at 0. Each part begins where the one before it ended.")
def _(grad, lengths, dim):
    return [grad.narrow(dim, 0, length) for length in lengths]


@cat_backward.mistake("You left out the empty parts, so later gradients would go to the wrong inputs. Return one each.")
def _(grad, lengths, dim):
    return [part for part in grad.split(lengths, dim) if part.numel()]


@cat_backward.mistake("An empty part is still in the graph. Its gradient is an empty tensor of its shape, not None.")
def _(grad, lengths, dim):
    return [part if part.numel() else None for part in grad.split(lengths, dim)]


@cat_backward.mistake("An empty part keeps its other dims, and so must its gradient: (0, 2) is not (0,).")
def _(grad, lengths, dim):
    return [part if part.numel() else mg.tensor([]) for part in grad.split(lengths, dim)]


def masked_losses(random):
    masks = [[True, True], [True, False], [False, False], [False, True, True]]
    with_nan = mg.tensor([0.5, mg.nan, 2.0, 3.5], dtype=mg.float64, requires_grad=True)
    return [*((random.leaf(len(mask)), mg.tensor(mask)) for mask in masks), (with_nan, ~with_nan.isnan())]


@exercise(
    cases=masked_losses,
    observe=with_gradients,
    hint="Select, then sum: the sum of nothing is a 0 in the graph. Divide by the count, but never by less than 1.",
)
def masked_mean(losses, mask):
    kept = losses[mask]
    return kept.sum() / max(len(kept), 1)


@masked_mean.mistake("The mean of nothing is 0/0. Take the sum, and divide it by something that is never 0.")
def _(losses, mask):
    return losses[mask].mean()


@masked_mean.mistake("A fresh 0 is in no graph, so `backward()` on it would raise. Compute the 0 from `losses`.")
def _(losses, mask):
    return losses[mask].mean() if mask.any() else mg.tensor(0.0)


@masked_mean.mistake("Multiplying by 0 does not leave an element out: NaN times 0 is NaN. Select instead.")
def _(losses, mask):
    return (losses * mask).sum() / mask.sum().clamp(min=1)


@masked_mean.mistake("You divided by the number of all examples. Count only those that the mask keeps.")
def _(losses, mask):
    return losses[mask].sum() / len(losses)
