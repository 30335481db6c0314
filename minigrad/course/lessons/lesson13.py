# mypy: ignore-errors
"""Lesson 13: a tiny transformer."""

import math

import minigrad as mg
from minigrad.course import exercise, with_gradients


@exercise(
    cases=lambda random: [
        (random.leaf(places, d), random.leaf(places, d), random.leaf(places, width))
        for places, d, width in [(1, 2, 1), (2, 1, 1), (2, 2, 1), (3, 2, 3), (4, 3, 2)]
    ],
    observe=with_gradients,
    hint="Row `i` of the scores belongs to query `i`. Which score makes softmax give a weight of exactly 0?",
)
def causal_attention(queries, keys, values):
    places, d = keys.shape
    scores = queries @ keys.T / math.sqrt(d)
    future = mg.ones(places, places).triu(1).bool()
    return scores.masked_fill(future, -math.inf).softmax(1) @ values


def scores_and_future(queries, keys):
    return queries @ keys.T / math.sqrt(keys.shape[1]), mg.ones(len(keys), len(keys)).triu(1).bool()


@causal_attention.mistake("Every place can see the future. Hide the later keys before the softmax.")
def _(queries, keys, values):
    return scores_and_future(queries, keys)[0].softmax(1) @ values


@causal_attention.mistake("A score of 0 is not a weight of 0, since exp(0) is 1. Fill the future with `-math.inf`.")
def _(queries, keys, values):
    scores, future = scores_and_future(queries, keys)
    return scores.masked_fill(future, 0).softmax(1) @ values


@causal_attention.mistake(
    "You masked after the softmax, so the future is in its sum and the weights add up to under 1."
)
def _(queries, keys, values):
    scores, future = scores_and_future(queries, keys)
    return scores.softmax(1).masked_fill(future, 0) @ values


@causal_attention.mistake("The softmax runs down the columns. The weights of one query, a row, must add up to 1.")
def _(queries, keys, values):
    scores, future = scores_and_future(queries, keys)
    return scores.masked_fill(future, -math.inf).softmax(0) @ values


@causal_attention.mistake("The scores are not divided by the square root of a key's length.")
def _(queries, keys, values):
    return causal_attention.solution(queries * math.sqrt(keys.shape[1]), keys, values)


@exercise(
    cases=lambda random: [
        (random.tensor(length), temperature, k)
        for length, temperature, k in [(2, 1.0, 2), (2, 2.0, 2), (3, 1.0, 1), (3, 1.0, 2), (4, 0.5, 3), (5, 4.0, 3)]
    ],
    hint="Work on the scores, and take the softmax last. Hide those below the `k`-th best as you hid the future.",
)
def sampling_probabilities(scores, temperature, k):
    cut_off = scores.topk(k).values[-1]
    return (scores / temperature).masked_fill(scores < cut_off, -math.inf).softmax(0)


@sampling_probabilities.mistake("You multiplied by the temperature. Divide, so that a high one evens the odds out.")
def _(scores, temperature, k):
    return sampling_probabilities.solution(scores, 1 / temperature, k)


@sampling_probabilities.mistake("What is left no longer adds up to 1. Rule characters out before the softmax.")
def _(scores, temperature, k):
    return (scores / temperature).softmax(0) * (scores >= scores.topk(k).values[-1])


@sampling_probabilities.mistake("You kept the best `k` in sorted order, so they no longer line up with the alphabet.")
def _(scores, temperature, k):
    return (scores.topk(k).values / temperature).softmax(0)


def running_sum(x):
    return x.cumsum(0)


def each_row_alone(x):
    return x.tanh()


def minus_the_mean_row(x):
    return x - x.mean(0)


def peek_from_the_middle(x):
    return mg.stack([x[0], x[1] * x[2], x[2]])


def softmax_of_the_next_row(x):
    return mg.cat([x[1:], x[-1:]]).softmax(1)


LAYERS = [each_row_alone, running_sum, minus_the_mean_row, peek_from_the_middle, softmax_of_the_next_row]


@exercise(
    cases=lambda random: [(layer, random.leaf(3, 2)) for layer in LAYERS],
    observe=lambda detect, layer, x: None if (found := detect(layer, x)) is None else bool(found),
    hint="For each row `i`, backpropagate a random gradient from `layer(x)[i]`, and look at the rows after `i`.",
)
def sees_the_future(layer, x):
    for place in range(len(x)):
        row = layer(x)[place]
        (gradient,) = mg.autograd.grad(row, x, mg.randn_like(row))
        if gradient[place + 1 :].any():
            return True
    return False


def gradient_of_row(layer, x, place):
    row = layer(x)[place]
    return mg.autograd.grad(row, x, mg.randn_like(row))[0]


@sees_the_future.mistake("A place may depend on itself. The future begins at the row after it.")
def _(layer, x):
    return any(gradient_of_row(layer, x, place)[place:].any() for place in range(len(x)))


@sees_the_future.mistake("You tested the first row only. A leak may be at any place.")
def _(layer, x):
    return gradient_of_row(layer, x, 0)[1:].any()


@sees_the_future.mistake("A row of softmax always adds up to 1, so its sum has no gradient. Send in a random one.")
def _(layer, x):
    return any(mg.autograd.grad(layer(x)[i].sum(), x)[0][i + 1 :].abs().sum() > 1e-12 for i in range(len(x)))
