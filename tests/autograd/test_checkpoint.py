"""Checkpointing changes what is kept, and no result."""

import weakref

import pytest

import minigrad
from minigrad import nn
from minigrad.autograd import grad, gradgradcheck
from minigrad.testing import assert_close
from minigrad.utils.checkpoint import CheckpointError, checkpoint, checkpoint_sequential


@pytest.mark.parametrize(
    "run",
    [
        lambda model, x: checkpoint(model, x, use_reentrant=False),
        lambda model, x: checkpoint(checkpoint, model, x),
        lambda model, x: checkpoint_sequential(model, 2, x),
    ],
    ids=["whole", "nested", "in segments"],
)
def test_gradients_and_random_numbers_are_those_of_the_plain_call(run):
    model = nn.Sequential(nn.Linear(3, 8), nn.Dropout(), nn.ReLU(inplace=True), nn.Linear(8, 2), nn.Tanh())
    x = minigrad.randn(4, 3)

    def outcome(run):
        minigrad.manual_seed(1)
        loss = run(model, x).sum()
        return loss, grad(loss, list(model.parameters())), minigrad.rand(2)

    assert_close(outcome(run), outcome(lambda model, x: model(x)))


@pytest.mark.cpu_only
def test_values_are_dropped_and_computed_again_once():
    hidden = []

    def block(x):
        y = x.exp()
        hidden.append(weakref.ref(y._data))
        return y.sin()

    loss = checkpoint(block, minigrad.ones(1000, requires_grad=True)).sum()
    assert [each() for each in hidden] == [None]
    loss.backward()
    assert [each() for each in hidden] == [None, None]


def test_second_derivatives():
    x = minigrad.rand(3, dtype=minigrad.float64, requires_grad=True)
    assert gradgradcheck(lambda x: checkpoint(lambda x, scale: (x.exp() * x).sin() * scale, x, scale=2), x)


def test_a_changed_input_or_a_changed_function_is_refused():
    x, steps = minigrad.ones(2, requires_grad=True) * 1, [minigrad.sin, minigrad.exp]
    changing, spoilt = checkpoint(lambda x: steps.pop()(x), x * 1), checkpoint(minigrad.exp, x)
    with pytest.raises(CheckpointError, match="same both times"):
        changing.sum().backward()
    x.add_(1)
    with pytest.raises(RuntimeError, match=r"x.add_\(1\)"):
        spoilt.sum().backward()
