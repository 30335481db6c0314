# mypy: ignore-errors
"""Lesson 5: squeeze, unsqueeze and keepdim."""

from minigrad.course import exercise, with_gradients

REDUCED = [((3,), 0), ((1,), 0), ((2, 2), 1), ((2, 3), 0), ((2, 3), -1), ((3, 1), 1), ((2, 3, 4), 1)]


def squeezes(random):
    pairs = [((1,), 0), ((1, 1), 1), ((3, 1), 1), ((3, 1), -1), ((1, 3), 0), ((2, 3), 0), ((1, 3, 1), 0)]
    return [(random.tensor(*shape).squeeze(dim), shape, dim) for shape, dim in pairs]


@exercise(cases=squeezes, hint="Did the forward op remove anything? Or do as `view` did, and count no dims at all.")
def squeeze_backward(grad, shape, dim):
    return grad.reshape(shape)


@squeeze_backward.mistake("You put back a dim that never left: `squeeze(dim)` does nothing unless that dim has size 1.")
def _(grad, shape, dim):
    return grad.unsqueeze(dim)


@squeeze_backward.mistake("The numbers are right, but a gradient must also have the shape of its tensor.")
def _(grad, shape, dim):
    return grad


@squeeze_backward.mistake("You put back every dim of size 1, but `squeeze(dim)` removed one at most.")
def _(grad, shape, dim):
    for position, size in enumerate(shape):
        grad = grad.unsqueeze(position) if size == 1 else grad
    return grad


def means(random):
    return [
        (random.tensor(*shape).amax(dim, keepdim), shape, dim, keepdim)
        for shape, dim in REDUCED
        for keepdim in (False, True)
    ]


@exercise(cases=means, hint="A mean is a sum divided by `shape[dim]`. With `keepdim`, there is no squeeze to undo.")
def mean_backward(grad, shape, dim, keepdim):
    if not keepdim:
        grad = grad.unsqueeze(dim)
    return grad.expand(shape) / shape[dim]


@mean_backward.mistake("The reduced dim was not put back, so broadcasting lined `grad` up with the last dims instead.")
def _(grad, shape, dim, keepdim):
    return grad.expand(shape) / shape[dim]


@mean_backward.mistake("With `keepdim=True` the dim is still there. Unsqueeze only if it was removed.")
def _(grad, shape, dim, keepdim):
    return grad.unsqueeze(dim).expand(shape) / shape[dim]


@mean_backward.mistake("That is the rule for a sum. In a mean of n elements, each has slope 1/n.")
def _(grad, shape, dim, keepdim):
    return (grad if keepdim else grad.unsqueeze(dim)).expand(shape)


@mean_backward.mistake("You divided by the size of the whole tensor. Each mean is over `shape[dim]` elements only.")
def _(grad, shape, dim, keepdim):
    spread = (grad if keepdim else grad.unsqueeze(dim)).expand(shape)
    return spread / spread.numel()


@mean_backward.mistake("The dim is back, but still has size 1. Expand it, so that each element gets its own gradient.")
def _(grad, shape, dim, keepdim):
    return (grad if keepdim else grad.unsqueeze(dim)) / shape[dim]


@exercise(
    cases=lambda random: [(random.tensor(*shape).amax(dim), random.tensor(*shape), dim) for shape, dim in REDUCED],
    hint="The slope is `x_i / y`. Both `grad` and `y` lack the reduced dim, and both are about to meet `x`.",
)
def norm_backward(grad, x, dim):
    return grad.unsqueeze(dim) * x / x.norm(dim=dim, keepdim=True)


@norm_backward.mistake("`grad` lacks the reduced dim, so it was lined up with the wrong dims of `x`. Unsqueeze it.")
def _(grad, x, dim):
    return grad * x / x.norm(dim=dim, keepdim=True)


@norm_backward.mistake("The lengths lack the reduced dim, so they divide the wrong elements. Use `keepdim=True`.")
def _(grad, x, dim):
    return grad.unsqueeze(dim) * x / x.norm(dim=dim)


@norm_backward.mistake("The formula is right, but `grad` and the lengths both need the reduced dim put back.")
def _(grad, x, dim):
    return grad * x / x.norm(dim=dim)


@norm_backward.mistake("That is the slope of the squared length. The square root divides it by `2 * y`.")
def _(grad, x, dim):
    return grad.unsqueeze(dim) * 2 * x


@exercise(
    cases=lambda random: [(random.leaf(*sizes, 1, 1),) for sizes in [(2, 3), (1, 3), (2, 1), (1, 1), (4, 2)]],
    observe=with_gradients,
    hint="Name the dims to remove. After one has gone, those behind it have new numbers.",
)
def drop_pixel_dims(features):
    return features.squeeze(3).squeeze(2)


@drop_pixel_dims.mistake("A bare `squeeze()` also removes a batch of one, or a single channel. Name the dims.")
def _(features):
    return features.squeeze()


@drop_pixel_dims.mistake("Once dim 2 has gone, the old dim 3 is dim 2. Remove the last one first.")
def _(features):
    return features.squeeze(2).squeeze(3)


@drop_pixel_dims.mistake("`squeeze(dim)` removes one dim, and there are two to remove.")
def _(features):
    return features.squeeze(-1)
