"""NaN and inf: `diagnose` and `detect_anomaly` blame the op where one was born."""

import gc
import math
import threading

import pytest

import minigrad
from minigrad import diagnose, nn, where
from minigrad.autograd import Function, detect_anomaly, set_detect_anomaly
from minigrad.core.node import Node
from minigrad.nn import functional as F

inf, nan = math.inf, math.nan


def leaf(*values):
    return minigrad.tensor(values, requires_grad=True)


def only(report):
    (finding,) = report
    assert finding.kind == "not finite"
    return finding


class Careless(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.abs(), x * 2

    @staticmethod
    def backward(ctx, first, second):
        (x,) = ctx.saved_tensors
        return first * x / x.abs() + second * 2


FUTURE = minigrad.ones(2, 2).triu()

# The function, its input, the op to blame, and what the cause must say.
FAULTS = {
    "length at the origin": (lambda x: (x * x).sum().sqrt(), [0.0, 0.0], "sqrt", ["sqrt(0) = 0", "1 × inf = inf"]),
    "root not taken": (lambda x: where(x > 0, x.sqrt(), 0).sum(), [4.0, 0.0], "sqrt", ["[1]", "0 × inf = NaN"]),
    "negative root not taken": (lambda x: where(x > 0, x.sqrt(), 0).sum(), [-1.0, 4.0], "sqrt", ["sqrt(−1) = NaN"]),
    "entropy": (lambda x: where(x > 0, x * x.log(), 0).sum(), [0.5, 0.0], "log", ["log(0) = −inf", "`where` drops"]),
    "exp not taken": (lambda x: where(x > 9, x, x.exp().log1p()).sum(), [1.0, 99.0], "exp", ["exp(99) = inf"]),
    "log of 0": (lambda x: x.log().sum(), [1.0, 2.0, 0.0], "log", ["[2]", "log(0) = −inf"]),
    "log of softmax": (lambda x: (x.softmax(0).log() * FUTURE[1].flip(0)).sum(), [200.0, 0.0], "log", ["× 0 = NaN"]),
    "softmax by hand": (lambda x: (x.exp() / x.exp().sum())[0], [99.0, 1.0], "exp", ["inf / inf = NaN"]),
    "0 over 0": (lambda x: (x / x.sum()).sum(), [0.0, 0.0], "div", ["0 / 0 = NaN"]),
    "power": (lambda x: (x**0.5).sum(), [1.0, -2.0], "pow", ["(−2) ** 0.5 = NaN"]),
    "acos at 1": (lambda x: x.acos().sum(), [0.5, 1.0], "acos", ["`x[1]`", "slope", "−inf"]),
    "mean of nothing": (lambda x: x[x > 5].mean(), [1.0, 2.0], "mean", ["no elements"]),
    "overflow": (lambda x: (x @ x).sum(), [1e30, 1e30], "matmul", ["too large"]),
    "all masked": (lambda x: x.masked_fill(FUTURE > 0, -inf).softmax(1)[0, 0], [1.0, 2.0], "softmax", ["Every score"]),
    "mask by product": (lambda x: (x + FUTURE * -inf)[1, 0], [1.0, 2.0], "mul", ["0 × (−inf) = NaN"]),
    "in place": (lambda x: x.clone().log_().sum(), [0.0], "log_", ["log(0)"]),
    "a Function": (lambda x: Careless.apply(x)[0].sum(), [1.0, 0.0], "Careless", ["`x[1]`", "own code"]),
    "before a Function": (lambda x: Careless.apply(x.log())[1].sum(), [2.0, -1.0], "log", ["log(−1)"]),
    "after a Function": (lambda x: Careless.apply(x + 1)[1].sub(4).sqrt().sum(), [1.0], "sqrt", ["1 × inf"]),
}


@pytest.mark.parametrize("name", FAULTS)
def test_the_birth_is_blamed(name):
    function, values, op, phrases = FAULTS[name]
    finding = only(diagnose(function, leaf(*values)))
    assert f"born in `{op}`" in finding.title
    for phrase in phrases:
        assert phrase in finding.cause
    assert name in finding.lines[0][3]


@pytest.mark.parametrize("name", [name for name in FAULTS if name != "mean of nothing"])
def test_detect_anomaly_gives_the_same_explanation(name):
    function, values, *_ = FAULTS[name]
    x = leaf(*values)
    expected = only(diagnose(function, x))
    try:
        with detect_anomaly():
            function(x).backward()
    except RuntimeError as error:
        assert expected.title in str(error) and name in str(error)
        assert x.grad is None
    else:  # only the loss was bad
        assert x.grad.isfinite().all() and "forward" in expected.title


@pytest.mark.parametrize("backward_first", [False, True])
def test_a_small_graph_needs_no_preparation(backward_first):
    x = leaf(0.0, 0.0)
    loss = (x * x).sum().sqrt()
    if backward_first:
        loss.backward()
    finding = only(diagnose(loss))
    assert "`sqrt`" in finding.title and finding.lines == []
    assert [vertex.op for vertex in finding.marks] == ["sqrt"]


def test_the_branch_not_taken_is_named_and_the_fix_works():
    x = leaf(4.0, 0.0)
    assert "0 × inf in the branch not taken" in only(diagnose(where(x > 0, x.sqrt(), 0).sum())).title
    assert not diagnose(where(x > 0, where(x > 0, x, 1).sqrt(), 0).sum())


def test_a_harmless_nan_is_not_blamed_for_a_harmful_one():
    def loss(x):
        return where(x > 0, x.log(), 0).sum() + (x + 2).acos()[1]

    assert "`acos`" in only(diagnose(loss, leaf(-1.5, 3.0))).title


def test_one_element_is_followed_through_a_network():
    model = nn.Sequential(nn.Linear(30, 40), nn.LayerNorm(40), nn.ReLU(), nn.Linear(40, 3))
    data, labels = minigrad.randn(50, 30), minigrad.zeros(50, dtype=minigrad.long)
    data[17, 3] = nan
    finding = only(diagnose(lambda: F.cross_entropy(model(data), labels)))
    assert finding.title == "`data` already holds NaN" and "`data[17, 3]`" in finding.cause


def test_a_birth_in_the_preparation_of_data():
    data, model = minigrad.randn(50, 4), nn.Linear(4, 1)
    data[:, 2] = 1
    finding = only(diagnose(lambda: model((data - data.mean(0)) / data.std(0)).sum()))
    assert "[0, 2]" in finding.cause and "0 / 0 = NaN" in finding.cause


def test_missing_targets_that_are_masked_too_late():
    target, guess = minigrad.tensor([1.0, nan]), leaf(1.0, 2.0)
    assert "`target[1]`" in only(diagnose(((guess - target) ** 2)[~target.isnan()].sum())).cause


def test_separate_births_are_each_reported_once():
    a, b, c = leaf(0.0), leaf(0.0), leaf(1.0)
    assert [each.title.split("`")[1] for each in diagnose((a + b).sqrt() + c.asin())] == ["sqrt", "asin"]


def test_infinities_that_do_no_harm():
    x = leaf(1.0, -2.0)
    assert not diagnose(x.masked_fill(x < 0, -inf).logsumexp(0))
    assert not diagnose(where(x > 0, x.log(), 0).sum())
    assert not diagnose((x * 0).norm() + x.sum())


def test_detect_anomaly_leaves_healthy_gradients_alone():
    x = leaf(4.0, -1.0)
    with detect_anomaly():
        x.relu().sqrt().sum().backward()  # relu masks the inf
    assert x.grad.tolist() == [0.25, 0]


def test_detect_anomaly_in_a_second_derivative_and_after_an_unrecorded_forward():
    x = leaf(0.0)
    with detect_anomaly(), pytest.raises(RuntimeError, match="born in `pow`"):
        minigrad.autograd.grad((x**1.5).sum(), x, create_graph=True)[0].backward()
    loss = minigrad.zeros(100, requires_grad=True).log().mul(0).sum()
    with detect_anomaly(), pytest.raises(RuntimeError, match="returned nan values.*forward inside"):
        loss.backward()


def test_detect_anomaly_blames_a_hook():
    x = leaf(1.0)
    with detect_anomaly(), pytest.raises(RuntimeError, match="A hook returned it"):
        y = x * 2
        y.register_hook(lambda grad: grad * nan)
        y.sum().backward()


def test_switching_detect_anomaly():
    def raises():
        try:
            leaf(-1.0).sqrt().backward()
        except RuntimeError:
            return True
        return False

    with set_detect_anomaly(True):
        with set_detect_anomaly(False):
            assert not raises()
        with detect_anomaly(check_nan=False):
            assert not raises()
        elsewhere = []
        thread = threading.Thread(target=lambda: elsewhere.append(raises()))
        thread.start()
        thread.join()
        assert raises() and elsewhere == [False]
        assert diagnose(leaf(-1.0).sqrt())
    assert not raises()


def test_detect_anomaly_does_not_hoard_a_training_run():
    weight, state, total, counts = leaf(0.5), minigrad.ones(1), minigrad.zeros(()), []
    with detect_anomaly():
        for step in range(60):
            state = (state.detach() * weight).tanh()
            state.sum().backward()
            total = total + state.detach().sum()
            if step in (9, 59):
                gc.collect()
                counts.append(sum(type(each) is Node for each in gc.get_objects()))
    assert counts[1] <= counts[0]
