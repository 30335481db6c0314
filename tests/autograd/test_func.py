"""minigrad.func and autograd.functional, against derivatives worked out on paper."""

import itertools

import pytest

import minigrad
from minigrad import func, tensor
from minigrad.autograd import functional
from minigrad.testing import assert_close


def by_jvp(f):
    return lambda x: func.jvp(f, (x,), (minigrad.ones_like(x),))[1]


def by_vjp(f):
    return lambda x: func.vjp(f, x)[1](minigrad.ones_like(x))[0]


WAYS = [func.grad, by_jvp, by_vjp, func.jacrev, func.jacfwd]


def curve(point):
    x, y = point
    return minigrad.stack([x * y, x**2, y])


@pytest.mark.parametrize(
    "ways", list(itertools.product(WAYS[:3], repeat=3)), ids=lambda ways: "-".join(w.__name__ for w in ways)
)
def test_any_modes_nest_to_third_order(ways):
    first, second, third = ways
    found = third(second(first(lambda x: x**5 / x + minigrad.stack([x, x]).prod() * x)))(tensor(2.0))
    assert found.item() == pytest.approx(54) and not found.requires_grad


@pytest.mark.parametrize("outer, inner", list(itertools.product(WAYS, repeat=2)))
def test_an_inner_derivative_treats_the_outer_variable_as_a_constant(outer, inner):
    assert outer(lambda x: x * inner(lambda y: x + y)(x))(tensor(3.0)).item() == 1
    assert outer(lambda x: x * inner(lambda y: x * y)(tensor(1.0)))(tensor(3.0)).item() == 6


@pytest.mark.parametrize("way", WAYS)
def test_a_derivative_backpropagates_to_parameters_and_fills_no_grad_itself(way):
    weight = tensor(3.0, requires_grad=True)
    slope = way(lambda x: (weight * x) ** 2)(tensor(2.0))
    assert weight.grad is None
    slope.backward()
    assert (slope.item(), weight.grad.item()) == (36, 24)


@pytest.mark.parametrize("way", WAYS)
def test_no_grad_outside_does_not_reach_in_and_a_constant_has_slope_0(way):
    with minigrad.no_grad():
        assert way(minigrad.square)(tensor(3.0)).item() == 6
    assert way(lambda x: tensor(1.0))(tensor(3.0)).item() == 0


def test_arguments_may_be_trees_and_results_may_carry_aux():
    def loss(weights, scale, x):
        return scale * (weights["w"] * x + weights["b"][0]), x * 2

    weights = {"w": tensor(2.0), "b": [tensor(1.0)]}
    (by_weights, by_x), (value, aux) = func.grad_and_value(loss, (0, 2), True)(weights, 10, tensor(3.0))
    assert_close(by_weights, {"w": tensor(30.0), "b": [tensor(10.0)]})
    assert (by_x.item(), value.item(), aux.item(), aux.requires_grad) == (20, 70, 6, False)


def test_jvp_keeps_no_graph_and_follows_writes():
    def overwrite(x):
        y = x.clone()
        y[0] *= x[1]
        assert not y.requires_grad
        return y

    assert by_jvp(overwrite)(tensor([2.0, 3.0])).tolist() == [5, 1]


def test_jacobians_have_the_outputs_shape_and_then_the_inputs():
    point, expected = tensor([2.0, 3.0]), [[3, 2], [4, 0], [0, 1]]
    for found in (func.jacrev(curve)(point), func.jacfwd(curve)(point), functional.jacobian(curve, point)):
        assert found.tolist() == expected
    for way in (func.jacrev, func.jacfwd):
        assert way(lambda x: x.sum(0))(minigrad.ones(0, 2)).shape == (2, 0, 2)


def test_hessians_of_two_arguments():
    def f(x, y):
        return (x**2).sum() * y

    point = (tensor([1.0, 2.0]), tensor(3.0))
    for blocks in (func.hessian(f, (0, 1))(*point), functional.hessian(f, point)):
        assert [[each.tolist() for each in row] for row in blocks] == [[[[6, 0], [0, 6]], [2, 4]], [[2, 4], 0]]


def test_create_graph_makes_a_jacobian_differentiable():
    point = tensor([2.0, 3.0], requires_grad=True)
    assert not functional.jacobian(curve, point).requires_grad
    functional.jacobian(curve, point, create_graph=True).sum().backward()
    assert point.grad.tolist() == [3, 1]


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda: func.grad(curve)(tensor([1.0, 2.0])), "0-dim.*jacrev"),
        (lambda: func.grad(minigrad.sum)(tensor([1, 2])), "floating-point"),
        (lambda: func.grad(minigrad.sum, 1)(tensor(1.0)), "argnums"),
        (lambda: func.grad(minigrad.sum, has_aux=True)(tensor(1.0)), "pair"),
        (lambda: func.jvp(minigrad.sum, tensor(1.0), tensor(1.0)), "tuples"),
        (lambda: func.jvp(minigrad.sum, (tensor(1.0),), (tensor([1.0]),)), "shape"),
        (lambda: functional.hessian(curve, tensor([1.0, 2.0])), "single element"),
        (lambda: functional.jacobian(lambda x, y: x, (tensor(1.0), tensor(1.0)), strict=True), "input 1"),
    ],
)
def test_misuse_is_explained(call, words):
    with pytest.raises(RuntimeError, match=words):
        call()
