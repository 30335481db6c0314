# mypy: ignore-errors
"""Lesson 9: kinks, ties and NaNs."""

import minigrad as mg
from minigrad.course import exercise, with_gradients


def exact(values):
    return mg.tensor(values, dtype=mg.float64)


def clamps(random):
    ordinary = [(random.tensor(len(x)), exact(x), 0, 2) for x in ([-0.5, 1.5, 2.5], [0, 0.5, 2], [])]
    return [*ordinary, (exact([0.7, mg.inf, -1.2, 0.3]), exact([0.5, 3, 1.5, -1]), 0, 2)]


@exercise(cases=clamps, hint="Make a mask of the elements that lie inside, bounds included. Choose with `mg.where`.")
def clamp_backward(grad, x, low, high):
    return mg.where((low <= x) & (x <= high), grad, 0)


@clamp_backward.mistake("A slope of 0 at the bound is defensible, but PyTorch's convention is 1. Include the bounds.")
def _(grad, x, low, high):
    return mg.where((low < x) & (x < high), grad, 0)


@clamp_backward.mistake("Multiplying by a mask turns an infinite gradient into NaN. Choose with `mg.where` instead.")
def _(grad, x, low, high):
    return grad * ((low <= x) & (x <= high))


@clamp_backward.mistake(
    "You clamped the gradient. It is the value of `x` that decides whether a gradient gets through."
)
def _(grad, x, low, high):
    return grad.clamp(low, high)


def ties(random):
    matrices = [[[1, 2]], [[3, 3]], [[1, 4], [2, 0]], [[5, 5, 1], [0, 2, 1]], [[2, 2, 2], [1, 7, 7], [0, 4, 3]]]
    return [(random.tensor(len(rows)), exact(rows)) for rows in matrices]


@exercise(cases=ties, hint="Mark the winners with `x == x.amax(1, keepdim=True)`, and count them in each row.")
def row_max_backward(grad, x):
    winners = x == x.amax(1, keepdim=True)
    return grad.unsqueeze(1) * winners / winners.sum(1, keepdim=True)


@row_max_backward.mistake("Each tied element got the whole gradient. The shares in a row must add up to 1.")
def _(grad, x):
    return grad.unsqueeze(1) * (x == x.amax(1, keepdim=True))


@row_max_backward.mistake("The first winner took everything. That is the rule of `max(dim)`: `amax` shares evenly.")
def _(grad, x):
    return mg.zeros_like(x).scatter(1, x.argmax(1, keepdim=True), grad.unsqueeze(1))


@row_max_backward.mistake("You divided by the winners of all rows together. Count them row by row.")
def _(grad, x):
    winners = x == x.amax(1, keepdim=True)
    return grad.unsqueeze(1) * winners / winners.sum()


@row_max_backward.mistake("`grad` has one entry a row, but broadcasting read it as one a column. Unsqueeze it.")
def _(grad, x):
    winners = x == x.amax(1, keepdim=True)
    return grad * winners / winners.sum(1, keepdim=True)


@exercise(
    cases=lambda random: [(exact(x).requires_grad_(),) for x in ([0.5], [-0.5], [0], [-1], [1000], [-3, 2, 0.1])],
    observe=with_gradients,
    hint="Give each branch its own harmless copy of `x`, with 0 wherever the other branch will be chosen.",
)
def soft_ramp(x):
    right = mg.where(x > 0, x, 0)
    left = mg.where(x > 0, 0, x)
    return mg.where(x > 0, (1 + right).log(), left.exp() - 1)


@soft_ramp.mistake(
    "Only the results are guarded. Each branch still runs on every element, and meets an infinite slope."
)
def _(x):
    return mg.where(x > 0, (1 + x).log(), x.exp() - 1)


@soft_ramp.mistake("The logarithm is safe now, but `exp` still overflows on the large elements. Guard its input too.")
def _(x):
    return mg.where(x > 0, (1 + x.relu()).log(), x.exp() - 1)


@soft_ramp.mistake("`exp` is safe now, but the logarithm still sees 1 + (-1) = 0. Guard its input too.")
def _(x):
    return mg.where(x > 0, (1 + x).log(), x.clamp(max=0).exp() - 1)


@soft_ramp.mistake("At 0 both of your guards let the gradient through, so it is counted twice. Choose one branch.")
def _(x):
    return (1 + x.clamp(min=0)).log() + x.clamp(max=0).exp() - 1


def extreme_scores(random):
    extremes = [[[1000, 1001]], [[0, -1000]], [[1000, 1002, 1001], [-1000, -1001, -1003]]]
    return [(random.leaf(1, 2),), (random.leaf(2, 2),), *((exact(rows).requires_grad_(),) for rows in extremes)]


@exercise(
    cases=extreme_scores,
    observe=with_gradients,
    hint="log p = x - log(sum(exp(x))), and that still holds after each row's maximum is subtracted from `x`.",
)
def row_log_softmax(scores):
    shifted = scores - scores.amax(1, keepdim=True)
    return shifted - shifted.exp().sum(1, keepdim=True).log()


@row_log_softmax.mistake("`exp` overflows on large scores. Subtract each row's largest score first.")
def _(scores):
    return scores - scores.exp().sum(1, keepdim=True).log()


@row_log_softmax.mistake(
    "You formed the probability, which rounded to 0, and then took its log. Cancel log against exp."
)
def _(scores):
    return scores.softmax(1).log()


@row_log_softmax.mistake(
    "You subtracted the maximum of the whole matrix, so a low row underflows. Each row needs its own."
)
def _(scores):
    shifted = scores - scores.max()
    return shifted - shifted.exp().sum(1, keepdim=True).log()
