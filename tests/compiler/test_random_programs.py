"""Random programs of ops, views and writes give the same values and gradients, compiled or not."""

from hypothesis import given, settings
from hypothesis import strategies as st

import minigrad
from minigrad.testing import assert_close


def put_row(a, b):
    a[0] = b[1] * 2
    return a


def put_picked(a, b):
    a[[0, 0, 2]] = b[:3] + 1
    return a


# Each takes two square matrices and gives one, so that any order is a valid program.
STEPS = [
    lambda a, b: a + b,
    lambda a, b: a * b * 0.5,
    lambda a, b: (a @ b) / len(a),
    lambda a, b: a.tanh(),
    lambda a, b: a.relu() - 0.5,
    lambda a, b: a.T,
    lambda a, b: a[:],
    lambda a, b: a.clone(),
    lambda a, b: a.detach(),
    lambda a, b: a.flip(0).flip(1),
    lambda a, b: a.reshape(-1).reshape(a.shape),
    lambda a, b: a.softmax(1),
    lambda a, b: a - b.mean(0) + b[0, 1],
    lambda a, b: a.max(1, keepdim=True).values * b,
    lambda a, b: minigrad.where(a > b, a, 0.25),
    lambda a, b: minigrad.cat([a[:1], b[1:]]),
    lambda a, b: a[minigrad.arange(len(a)) // 2],
    lambda a, b: minigrad.ones_like(a).tril(),
    lambda a, b: minigrad.rand_like(a),
    lambda a, b: a.add_(1),
    lambda a, b: a.mul_(b.clone()),
    lambda a, b: a[1:].zero_().sum() + a,
    put_row,
    put_picked,
]
indices = st.integers(0, 50)
programs = st.lists(st.tuples(st.sampled_from(STEPS), indices, indices), min_size=1, max_size=10)


def outcome(program, side, backward_inside, wrap):
    minigrad.manual_seed(0)
    weight = minigrad.randn(side, side, dtype=minigrad.float64, requires_grad=True)
    state = minigrad.randn(side, side, dtype=minigrad.float64)

    def function(x):
        values = [x, state, weight * 1]
        for step, first, second in program:
            values.append(step(values[-1 - first % len(values)], values[-1 - second % len(values)]))
        loss = (values[-1] * values[-2]).mean() + (weight * weight).mean()
        if backward_inside:
            loss.backward()
        return loss, values[-1].detach().clone()

    run, found = wrap(function), []
    for _ in range(3):
        x = minigrad.randn_like(state)
        loss, last = run(x)
        if x.requires_grad or state.requires_grad:
            raise RuntimeError("an outside tensor joined the graph, which compile refuses")
        if not backward_inside:
            loss.backward()
        found.append([loss.detach(), last, x, state.clone(), weight.grad.clone()])
    return found


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(programs, st.sampled_from([3, 48]), st.booleans())
def test_compiled_equals_plain(program, side, backward_inside):
    try:
        expected = outcome(program, side, backward_inside, lambda function: function)
    except RuntimeError:
        try:
            outcome(program, side, backward_inside, minigrad.compile)
        except RuntimeError:
            return
        raise AssertionError("the plain function fails, and the compiled one does not") from None
    assert_close(outcome(program, side, backward_inside, minigrad.compile), expected, equal_nan=True)
