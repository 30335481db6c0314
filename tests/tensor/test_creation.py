"""Making tensors: from data, from shapes, and at random."""

import numpy as np
import pytest

import minigrad
from minigrad import float32, float64, int64, tensor


@pytest.mark.parametrize(
    "data, dtype, values",
    [
        (2, int64, 2),
        ([1, 2.5], float32, [1, 2.5]),
        ([True, False], minigrad.bool, [True, False]),
        ([[], []], float32, [[], []]),
        (range(2), int64, [0, 1]),
        (np.arange(2.0)[::-1], float64, [1, 0]),
        ([np.float64(1), 2], float64, [1, 2]),
    ],
)
def test_tensor_finds_the_dtype(data, dtype, values):
    assert (tensor(data).dtype, tensor(data).tolist()) == (dtype, values)


def test_tensor_copies_and_leaves_the_graph_and_as_tensor_does_neither():
    x = tensor([1.0], requires_grad=True)
    assert minigrad.as_tensor(x) is x and minigrad.as_tensor(x, dtype=float64).requires_grad
    tensor(x).zero_()
    assert x.tolist() == tensor([x[0]]).tolist() == [1]


def test_constructors():
    assert minigrad.arange(1, 0, -0.25).tolist() == [1, 0.75, 0.5, 0.25]
    assert minigrad.linspace(0, 1, 3).tolist() == [0, 0.5, 1]
    assert minigrad.eye(2, 3).tolist() == [[1, 0, 0], [0, 1, 0]]
    assert minigrad.empty(2).tolist() == minigrad.Tensor(2).tolist() == [0, 0]
    assert (minigrad.full((), 7).dtype, minigrad.arange(2).dtype, minigrad.ones(()).shape) == (int64, int64, ())


def test_like_and_new_take_after_their_tensor():
    x = minigrad.zeros(2, dtype=float64, requires_grad=True)
    likes = [getattr(minigrad, name + "_like")(x) for name in ("zeros", "ones", "empty", "rand", "randn")]
    for made in (*likes, minigrad.full_like(x, 3), x.new_ones(2), x.new_full((2,), 3), x.new_tensor([1, 2])):
        assert (made.shape, made.dtype, made.device, made.requires_grad) == ((2,), float64, x.device, False)


def test_a_conversion_that_changes_nothing_is_the_tensor_itself():
    x = tensor([-1.9, 1.9])
    assert x.float() is x.to(float32) is x.to(x) is x.contiguous() is x and x.to(x, copy=True) is not x
    assert x.long().tolist() == [-1, 1]


def test_the_default_dtype_decides_what_floats_become():
    minigrad.set_default_dtype(float64)
    try:
        made = [tensor(1.0), minigrad.ones(1), minigrad.rand(1), tensor(1) / 2, minigrad.Tensor([1])]
        assert {each.dtype for each in made} == {float64} and minigrad.finfo().eps == 2.0**-52
    finally:
        minigrad.set_default_dtype(float32)


DRAWS = {  # each with its mean and variance
    "rand": (lambda n, **g: minigrad.rand(n, **g), 1 / 2, 1 / 12),
    "randn": (lambda n, **g: minigrad.randn(n, **g), 0, 1),
    "randint": (lambda n, **g: minigrad.randint(2, 5, (n,), **g), 3, 2 / 3),
    "normal": (lambda n, **g: minigrad.normal(minigrad.full((n,), 3.0), 2, **g), 3, 4),
    "bernoulli": (lambda n, **g: minigrad.bernoulli(minigrad.full((n,), 0.2), **g), 0.2, 0.16),
    "multinomial": (lambda n, **g: minigrad.multinomial(tensor([1.0, 0, 3]), n, True, **g), 1.5, 0.75),
    "multinomial by rows": (lambda n, **g: tensor([1.0, 0, 3]).expand(n, 3).multinomial(1, **g), 1.5, 0.75),
    "uniform_": (lambda n, **g: minigrad.empty(n).uniform_(-3, 3, **g), 0, 3),
    "normal_": (lambda n, **g: minigrad.empty(n).normal_(1, 0.5, **g), 1, 0.25),
}


@pytest.mark.parametrize("name", DRAWS)
def test_random_numbers_have_their_distribution_and_follow_their_seed(name):
    draw, mean, variance = DRAWS[name]
    sample = draw(20_000).double()
    assert sample.mean().item() == pytest.approx(mean, abs=5 * (variance / 20_000) ** 0.5)
    assert sample.var().item() == pytest.approx(variance, rel=0.06)
    state = minigrad.get_rng_state()
    first, second = (draw(50, generator=minigrad.Generator().manual_seed(7)) for _ in range(2))
    assert first.equal(second) and minigrad.get_rng_state().equal(state)


def test_randperm_and_multinomial_repeat_nothing():
    for order in (minigrad.randperm(50), minigrad.ones(50).multinomial(50)):
        assert sorted(order.tolist()) == list(range(50)) != order.tolist()


def test_the_random_state_can_be_restored():
    state, first = minigrad.get_rng_state(), minigrad.rand(3)
    minigrad.set_rng_state(state)
    assert minigrad.rand(3).equal(first) and not minigrad.rand(3).equal(first)
