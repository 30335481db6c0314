"""What a check accepts, what it says, and that it disturbs nothing."""

import math

import numpy as np
import pytest

import minigrad
from minigrad.course import Random, check, exercise, fails, hint, solution, with_gradients
from minigrad.course.exercises import find
from minigrad.course.outcomes import same


def test_the_smallest_failing_input_is_shown_with_both_outcomes():
    @exercise(cases=lambda random: [(np.ones((3, 3)),), (np.ones(0),), (np.ones(1),), (np.ones(()),)], hint="")
    def doubled(x):
        return 2 * x

    assert repr(doubled.judge(lambda x: 2 * x.sum())).splitlines() == [
        "✗ doubled: failed. Your answer returned a number, and should return an array.",
        "Smallest failing input:",
        "  x         [1.]   (array of shape (1,))",
        "  expected  [2.]   (array of shape (1,))",
        "  yours     2.0",
    ]


@pytest.mark.parametrize(
    ("expected", "actual", "agree"),
    [
        (np.ones(2), minigrad.ones(2, requires_grad=True), True),
        (np.ones(2), np.ones(1), False),
        (np.ones(0), np.ones((0, 1)), False),
        (minigrad.tensor(1.0), 1.0, False),
        (math.nan, np.float32("nan"), True),
        (math.inf, -math.inf, False),
        (1_000_000, 1_000_001, False),
        (0.0, None, False),
        (None, np.zeros(2), False),
        (np.ones(1), np.array(["1"]), False),
        ((1, 2), [1.0, 2.0], True),
        ((1, 2), (1, 2, 3), False),
        (ValueError("a"), ValueError("b"), True),
        (ValueError(), TypeError(), False),
    ],
)
def test_what_counts_as_the_same(expected, actual, agree):
    assert same(expected, actual, 1e-5) == agree


def test_a_permuted_gradient_is_caught():
    class Flip(minigrad.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.flip(0))
        backward = staticmethod(lambda ctx, grad: grad)

    @exercise(cases=lambda random: [(random.leaf(3),)], observe=with_gradients, hint="")
    def flipped(x):
        return x.flip(0)

    assert dict(flipped.judge(Flip.apply).evidence).keys() >= {"incoming gradient", "gradient passed back, yours"}
    assert flipped.judge(lambda x: x.flip(0).detach()).evidence[-1] == ("result is in the graph, yours", "False")


def test_random_arrays_hide_nothing():
    magnitudes = set(abs(Random().array(5, 8)).flat)
    assert len(magnitudes) == 40 and not magnitudes & {0, 1}


def test_only_a_bare_not_implemented_error_means_not_attempted():
    def raising(error):
        def answer(x, w):
            raise error

        return find("two_paths").judge(answer)

    assert raising(NotImplementedError).status == "not attempted"
    assert raising(NotImplementedError("out= is not supported")).status == "failed"
    assert "<b>bold" not in raising(ValueError("<b>bold"))._repr_html_()


def test_an_unrelated_slip_is_not_blamed_on_a_misconception():
    assert find("mean_loss").judge(lambda losses: minigrad.ones(2) @ minigrad.ones(3)).message.startswith("Your answer")
    assert "`return` missing" in find("two_paths").judge(lambda x, w: None).message


def test_an_error_shows_the_learners_own_line():
    def answer(x, w):
        slope = minigrad.ones(2) + minigrad.ones(3)
        return slope

    assert find("two_paths").judge(answer).evidence[-1] == ("raised by", "slope = minigrad.ones(2) + minigrad.ones(3)")


def test_a_check_is_repeatable_and_leaves_the_random_state_alone():
    @exercise(cases=lambda random: [(random.tensor(3),)], hint="")
    def noisy(x):
        return x.add_(minigrad.randn(3))

    before = minigrad.get_rng_state().tolist()
    with minigrad.no_grad():
        assert noisy.judge(noisy.solution)
        assert find("descend").judge(find("descend").solution)
        assert not minigrad.is_grad_enabled()
    assert minigrad.get_rng_state().tolist() == before


def test_outside_a_notebook_it_prints(capsys):
    def product_backward(grad, a, b):
        return b * grad, a * grad

    check(product_backward)
    hint(product_backward)
    solution("product_backward")
    assert capsys.readouterr().out.splitlines() == [
        "✓ product_backward: passed. Right on all 5 inputs.",
        f"Hint. {find('product_backward').hint}",
        "One solution.",
        "def product_backward(grad, a, b):",
        "    return grad * b, grad * a",
    ]


def test_misuse_is_explained():
    with pytest.raises(LookupError, match="no exercise called 'len'"):
        check(len)
    with pytest.raises(TypeError, match="function or class itself"):
        check(3.0)
    with pytest.raises(TypeError, match="tuples of arguments"):
        exercise(cases=lambda random: [1.0], hint="")(math.sin).judge(math.sin)
    with pytest.raises(AssertionError, match="meant to raise"), fails():
        pass
    with pytest.raises(KeyError), fails(ValueError):
        raise KeyError


def test_a_broken_solution_is_reported_and_passes_nobody():
    @exercise(cases=lambda random: [(1.0,)], hint="")
    def misspelt(x):
        return math.sine(x)

    with pytest.raises(RuntimeError, match="solution of misspelt"):
        misspelt.judge(lambda x: x.nonsense)
