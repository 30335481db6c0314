"""autograd.Function, and the checks that tell whether its derivatives are right."""

import gc
import weakref

import pytest

import minigrad
from minigrad import func, tensor
from minigrad.autograd import Function, GradcheckError, grad, gradcheck, gradgradcheck


def leaf(*values):
    return tensor(values, dtype=minigrad.float64, requires_grad=True)


def function(forward, backward, **more):
    methods = dict(forward=forward, backward=backward, **more)
    return type("Custom", (Function,), {name: staticmethod(each) for name, each in methods.items()})


class Power(Function):
    @staticmethod
    def forward(x, n):
        return x**n

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(inputs[0])
        ctx.save_for_forward(inputs[0])
        ctx.n = inputs[1]

    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.n * ctx.saved_tensors[0] ** (ctx.n - 1), None

    @staticmethod
    def jvp(ctx, tangent, _):
        return tangent * ctx.n * ctx.saved_tensors[0] ** (ctx.n - 1)


class Polar(Function):
    """Has several outputs, saves two of them, and one is not differentiable."""

    @staticmethod
    def forward(ctx, angle):
        cosine, sine, sign = angle.cos(), angle.sin(), angle.sign()
        ctx.save_for_backward(cosine, sine)
        ctx.mark_non_differentiable(sign)
        return cosine, sine, sign

    @staticmethod
    def backward(ctx, by_cosine, by_sine, by_sign):
        cosine, sine = ctx.saved_tensors
        return by_sine * cosine - by_cosine * sine


def test_setup_context_and_jvp_serve_every_mode():
    assert gradcheck(Power.apply, (leaf(1, 2), 3), check_forward_ad=True)
    assert gradgradcheck(Power.apply, (leaf(1, 2), 3))
    assert func.hessian(lambda x: Power.apply(x, 3))(tensor(2.0)).item() == 12


def test_several_outputs_to_second_order():
    assert [each.requires_grad for each in Polar.apply(leaf(1))] == [True, True, False]
    for outputs in (slice(2), slice(1), slice(1, 2)):
        assert gradgradcheck(lambda x, outputs=outputs: Polar.apply(x)[outputs], leaf(1, 2))


@pytest.mark.parametrize("materialize, unused", [(True, [0]), (False, None)])
def test_an_unused_output_brings_zeros_or_none(materialize, unused):
    seen = []

    def forward(ctx, x, constant):
        seen.append((ctx.needs_input_grad, minigrad.is_grad_enabled()))
        ctx.set_materialize_grads(materialize)
        return x * 2, x * 3

    def backward(ctx, first, second):
        seen.append(second if second is None else second.tolist())
        return first * 2, None

    function(forward, backward).apply(leaf(1), tensor(1.0))[0].backward()
    assert seen == [((True, False), False), unused]


def test_an_input_that_is_returned_keeps_its_own_history():
    x = leaf(1)
    y = function(lambda ctx, x: x, lambda ctx, gradient: -gradient).apply(x)
    assert x.is_leaf and grad(y + 3 * x, x)[0].item() == 2


def test_mark_dirty_gives_the_input_and_its_views_the_new_history():
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.mul_(2)

    x = leaf(1, 2)
    y = x * 1
    first = y[0]
    assert function(forward, lambda ctx, gradient: gradient * 2).apply(y) is y
    assert grad(first, x)[0].tolist() == [2, 0]


def test_saved_tensors_are_version_checked_and_freed():
    x = leaf(2) * 1
    spoilt, spent = Power.apply(x, 2), Power.apply(leaf(2), 2)
    x += 1
    with pytest.raises(RuntimeError, match=r"(?s)Power saved.*x \+= 1"):
        spoilt.backward()
    spent.backward()
    with pytest.raises(RuntimeError, match="second time"):
        spent.backward()


def test_a_saved_output_makes_no_cycle():
    gc.disable()
    try:
        outputs = Polar.apply(leaf(1))
        context = weakref.ref(outputs[0].grad_fn.next_functions[0][0].op.ctx)
        del outputs
        assert context() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "backward, error, words",
    [
        (lambda ctx, gradient: (gradient, gradient), RuntimeError, "expected 1, got 2"),
        (lambda ctx, gradient: gradient[:1], RuntimeError, r"\(1,\).*\(2,\)"),
        (lambda ctx, gradient: 1.0, TypeError, "float"),
    ],
)
def test_a_wrong_backward_is_explained(backward, error, words):
    with pytest.raises(error, match=words):
        function(lambda ctx, x: x * 2, backward).apply(leaf(1, 2)).sum().backward()


def test_forward_mode_asks_for_a_jvp():
    with pytest.raises(NotImplementedError, match="jvp"):
        func.jvp(Polar.apply, (tensor(1.0),), (tensor(1.0),))


# gradcheck


def test_gradcheck_lists_the_entries_that_differ_and_changes_nothing():
    swapped, x = function(lambda ctx, x: x * 2, lambda ctx, gradient: gradient.flip(0) * 2), leaf(1, 2, 3)
    with pytest.raises(GradcheckError, match=r"4 of 9 entries differ.\n.*output\[0\] / d input\[0\].* 0, .* 2\n"):
        gradcheck(swapped.apply, x)
    assert not gradcheck(swapped.apply, x, raise_exception=False)
    assert (x.tolist(), x.grad, x._version) == ([1, 2, 3], None, 0)


def test_gradcheck_catches_nan_a_cut_and_a_wrong_jvp():
    doubling = function(lambda ctx, x: x * 2, lambda ctx, gradient: gradient * 2, jvp=lambda ctx, tangent: tangent)
    assert gradcheck(doubling.apply, leaf(1))
    assert not gradcheck(doubling.apply, leaf(1), check_forward_ad=True, raise_exception=False)
    assert not gradcheck(minigrad.sqrt, leaf(-1), raise_exception=False)
    assert not gradcheck(minigrad.detach, leaf(1), raise_exception=False)


def test_gradgradcheck_catches_a_backward_that_leaves_the_graph():
    def forward(ctx, x):
        ctx.slope = 2 * x
        return x * x

    square = function(forward, lambda ctx, gradient: gradient * ctx.slope)
    assert gradcheck(square.apply, leaf(1, 2))
    assert not gradgradcheck(square.apply, leaf(1, 2), raise_exception=False)


def test_gradcheck_warns_of_float32_and_refuses_to_check_nothing():
    with pytest.warns(UserWarning, match="double"):
        gradcheck(minigrad.neg, tensor([0.0], requires_grad=True))
    with pytest.raises(ValueError, match="requires_grad"):
        gradcheck(minigrad.neg, tensor([0.0]))
