import math

import pytest

import minigrad
import minigrad.nn.functional as F
from minigrad import nn
from minigrad.autograd import grad, gradcheck, gradgradcheck
from minigrad.testing import assert_close

INF = math.inf


@pytest.fixture(autouse=True)
def seeded():
    minigrad.manual_seed(0)


def leaf(values):
    return minigrad.tensor(values, requires_grad=True)


def randn(*shape):
    return minigrad.randn(shape, dtype=minigrad.float64)


def recurrent(kind, **options):
    def run(x, state, weight, bias):
        layer = kind(2, 2, **options).double()
        vars(layer).update(weight_ih_l0=weight * 0.5, weight_hh_l0=weight, bias_ih_l0=bias * 2, bias_hh_l0=bias)
        output, last = layer(x, (state, state * 2) if kind is nn.LSTM else state)
        return output + (last[1] if kind is nn.LSTM else last)

    return run, [(3, 1, 2), (1, 1, 2), (2 * kind._gates, 2), (2 * kind._gates,)]


def labels():
    return minigrad.tensor([2, -100, 0])


FUSED = {
    "linear": (F.linear, [(2, 2, 3), (2, 3), (2,)]),
    "embedding": (lambda table: F.embedding(minigrad.tensor([[1, 1, 0]]), table), [(3, 2)]),
    "layer_norm": (lambda x, *affine: F.layer_norm(x, (3,), *affine), [(2, 3), (3,), (3,)]),
    "batch_norm": (lambda x, *affine: F.batch_norm(x, None, None, *affine, True), [(2, 2, 2), (2,), (2,)]),
    "group_norm": (lambda x: F.group_norm(x, 2), [(1, 4, 2)]),
    "conv": (lambda *args: F.conv2d(*args, stride=2, padding=1), [(1, 1, 3, 3), (2, 1, 2, 2), (2,)]),
    "conv_transpose": (lambda *args: F.conv_transpose2d(*args, stride=2), [(1, 2, 2, 1), (2, 1, 3, 2), (1,)]),
    "max_pool": (lambda x: F.max_pool2d(x, 2, 1, 1), [(1, 2, 3)]),
    "avg_pool": (lambda x: F.avg_pool2d(x, 2, 1, 1), [(1, 2, 3)]),
    "mse_loss": (F.mse_loss, [(3,), (3,)]),
    "cross_entropy": (lambda x: F.cross_entropy(x, labels(), x.new_tensor([1.0, 2.0, 3.0])), [(3, 3)]),
    "bce": (lambda x, y: F.binary_cross_entropy(x.sigmoid(), y.sigmoid()), [(3,), (3,)]),
    "bce_with_logits": (F.binary_cross_entropy_with_logits, [(3,), (3,)]),
    "gelu_tanh": (lambda x: F.gelu(x, "tanh"), [(4,)]),
    **{
        name: (getattr(F, name), [(4,)])
        for name in ["gelu", "silu", "elu", "leaky_relu", "softplus", "logsigmoid", "hardtanh"]
    },
    "rnn": recurrent(nn.RNN),
    "rnn_relu": recurrent(nn.RNN, nonlinearity="relu"),
    "gru": recurrent(nn.GRU),
    "lstm": recurrent(nn.LSTM),
}


@pytest.mark.parametrize("name", FUSED)
def test_fused_ops_have_three_derivatives_and_a_forward_mode(name):
    function, shapes = FUSED[name]
    inputs = tuple(randn(*shape).requires_grad_() for shape in shapes)
    assert gradcheck(function, inputs)

    def slope(*inputs):
        total = (function(*inputs) ** 3).sum()
        return sum(each.sin().sum() for each in grad(total, inputs, create_graph=True))

    assert gradcheck(slope, inputs) and gradgradcheck(slope, inputs)

    tangents = tuple(randn(*shape) for shape in shapes)
    output, pushed = minigrad.func.jvp(function, tuple(each.detach() for each in inputs), tangents)
    seed = randn(*output.shape)
    pulled = grad(function(*inputs), inputs, seed)
    assert_close((pushed * seed).sum(), sum((a * b).sum() for a, b in zip(pulled, tangents)))


@pytest.mark.parametrize(("layer", "cell"), [(nn.RNN, nn.RNNCell), (nn.GRU, nn.GRUCell), (nn.LSTM, nn.LSTMCell)])
def test_a_recurrent_layer_is_its_cell_unrolled(layer, cell):
    layer, cell, sequence, state = layer(3, 4), cell(3, 4), minigrad.randn(6, 2, 3), None
    cell.load_state_dict({key.removesuffix("_l0"): value for key, value in layer.state_dict().items()})
    output, _ = layer(sequence)
    for x, want in zip(sequence, output):
        state = cell(x, state)
        assert_close(state[0] if isinstance(state, tuple) else state, want)
    output.relu_().sum().backward()  # the caller may overwrite what it gets


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_gelu_in_float32_is_as_near_as_float32_gets(approximate):
    x = minigrad.cat([minigrad.linspace(-12, 12, 4001), minigrad.tensor([-1e15, -300, 300, 1e15])]).requires_grad_()
    wide = x.detach().double().requires_grad_()
    got, want = F.gelu(x, approximate), F.gelu(wide, approximate)
    assert_close(got.double(), want, rtol=3e-7, atol=5e-7)
    assert_close(grad(got.sum(), x)[0].double(), grad(want.sum(), wide)[0], rtol=0, atol=3e-6)


@pytest.mark.parametrize(
    ("loss", "logits", "target", "want"),
    [
        (F.cross_entropy, [[3e30, 3e30, -INF]], [1], math.log(2)),
        (F.cross_entropy, [[0.0, -INF], [1.0, -INF]], [0, -100], 0),
        (F.cross_entropy, [[0.0, 0.0, -INF]], [[0.5, 0.5, 0.0]], math.log(2)),
        (F.binary_cross_entropy_with_logits, [-INF, INF, -1e4, 1e4], [0.0, 1.0, 1.0, 1.0], 2500),
        (
            lambda x, y: F.binary_cross_entropy_with_logits(x, y, pos_weight=minigrad.tensor(2.0)),
            [-INF, -1e4],
            [0.0, 1.0],
            1e4,
        ),
        (F.binary_cross_entropy, [0.0, 1.0], [1.0, 1.0], 50),
        (F.kl_div, [0.0, -INF], [1.0, 0.0], 0),
    ],
)
def test_losses_stay_finite(loss, logits, target, want):
    x = leaf(logits)
    value = loss(x, minigrad.tensor(target))
    value.backward()
    assert value.item() == pytest.approx(want) and x.grad.isfinite().all()


def test_a_query_that_sees_nothing_gets_zeros_and_spoils_no_gradient():
    x = minigrad.randn(2, 3, requires_grad=True)
    output = F.scaled_dot_product_attention(x, x, x, minigrad.tensor([[False, False], [True, False]]))
    output.sum().backward()
    assert_close(output, minigrad.stack([x[0] * 0, x[0]]))
    assert x.grad.tolist() == [[1, 1, 1], [0, 0, 0]]


def test_dropout_keeps_the_mean_and_uses_one_mask_both_ways():
    x = minigrad.ones(50, 40, 2, 2, requires_grad=True)
    output = nn.Dropout(0.25)(x)
    output.sum().backward()
    assert output.mean().item() == pytest.approx(1, abs=0.03) and output.max().item() == pytest.approx(4 / 3)
    assert_close(x.grad, output.detach())
    assert nn.Dropout(0.25).eval()(x) is x and not F.dropout(x, 1).any()
    assert set(nn.Dropout2d()(x).sum((2, 3)).flatten().tolist()) == {0, 8}


@pytest.mark.parametrize("function", [F.relu, F.relu6, F.leaky_relu, F.elu, F.silu, F.hardtanh])
def test_inplace_overwrites_the_input_and_keeps_the_gradient(function):
    x = leaf([-2.0, 0.5, 7.0])
    hidden = x * 1
    assert function(hidden, inplace=True) is hidden
    assert_close((hidden, *grad(hidden.sum(), x)), (function(x), *grad(function(x).sum(), x)))


def test_convolution_and_pooling_results_can_be_viewed():
    features = nn.Conv2d(2, 3, 3)(minigrad.randn(30, 6, 6, 2).permute(0, 3, 1, 2))
    for each in (features, F.relu(features), F.max_pool2d(features, 2), F.avg_pool2d(features, 2)):
        assert each.view(30, -1).shape == (30, each[0].numel())


def test_broadcasting_in_a_loss_warns_at_the_users_line():
    with pytest.warns(UserWarning, match=r"broadcast to \(3, 3\)") as caught:
        F.mse_loss(minigrad.zeros(3, 1), minigrad.zeros(3))
    assert caught[0].filename == __file__


def test_a_refused_batch_moves_no_running_statistic():
    layer = nn.BatchNorm1d(2)
    with pytest.raises(ValueError, match="more than 1 value per channel"):
        layer(minigrad.ones(1, 2))
    assert (layer.running_mean.tolist(), layer.num_batches_tracked.item()) == ([0, 0], 0)


def zeros(*shape):
    return minigrad.zeros(shape)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nn.Linear(3, 2)(zeros(4, 5)), RuntimeError, "in_features=3"),
        (lambda: nn.Linear(3, 2)(zeros(4, 3).double()), RuntimeError, "same dtype"),
        (lambda: nn.Linear(3, 2)([1.0, 2.0, 3.0]), TypeError, "must be a Tensor"),
        (lambda: nn.Embedding(3, 2)(minigrad.tensor([-1])), IndexError, "index -1 is out of range"),
        (lambda: nn.Embedding(3, 2)(zeros(1)), RuntimeError, r"\.long\(\)"),
        (lambda: nn.Conv2d(3, 2, 1)(zeros(1, 5, 5, 3)), RuntimeError, "3 channels, but got 5"),
        (lambda: nn.Conv2d(1, 2, 7)(zeros(1, 5, 5)), RuntimeError, "Kernel size"),
        (lambda: nn.MaxPool2d(2)(zeros(1, 1, 1)), RuntimeError, "does not fit"),
        (lambda: nn.BatchNorm2d(2)(zeros(4, 2)), ValueError, "expected 4D"),
        (lambda: nn.BatchNorm1d(3)(zeros(4, 2)), RuntimeError, r"must have shape \(2,\)"),
        (lambda: nn.LayerNorm(3)(zeros(3, 2)), RuntimeError, "normalized_shape"),
        (lambda: nn.LSTM(2, 3)(zeros(5, 4, 2), zeros(1, 4, 3)), RuntimeError, "pair"),
        (lambda: nn.GRU(2, 3)(zeros(5, 4, 2), zeros(1, 5, 3)), RuntimeError, r"hidden size \(1, 4, 3\)"),
        (lambda: nn.Dropout(1.5), ValueError, "between 0 and 1"),
        (lambda: F.cross_entropy(zeros(2, 3), minigrad.tensor([0, 3])), IndexError, "Target 3 is out of bounds"),
        (lambda: F.cross_entropy(zeros(2, 3), zeros(2)), RuntimeError, r"\.long\(\)"),
        (lambda: F.cross_entropy(zeros(2, 3), zeros(3).long()), ValueError, r"target of shape \(2,\)"),
        (lambda: F.binary_cross_entropy(zeros(2) + 2, zeros(2)), RuntimeError, "with_logits"),
        (lambda: F.mse_loss(zeros(2), zeros(2), reduction="avg"), ValueError, "reduction"),
        (lambda: F.embedding(zeros(1).long(), zeros(2, 2), max_norm=1), TypeError, "max_norm"),
    ],
)
def test_bad_input_names_the_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    ("fill", "std"),
    [
        (nn.init.xavier_uniform_, (2 / 300) ** 0.5),
        (nn.init.xavier_normal_, (2 / 300) ** 0.5),
        (nn.init.kaiming_uniform_, (2 / 200) ** 0.5),
        (lambda w: nn.init.kaiming_normal_(w, mode="fan_out", nonlinearity="tanh"), 5 / 3 / 10),
        (lambda w: nn.init.trunc_normal_(w, std=0.02), 0.02),
        (lambda w: nn.init.trunc_normal_(w, std=1e3, a=-1, b=1), 3**-0.5),
    ],
)
def test_initializers_give_their_variance(fill, std):
    weight = nn.Parameter(zeros(50, 100, 2))
    assert fill(weight) is weight and weight.is_leaf
    assert weight.std().item() == pytest.approx(std, rel=0.03)


def test_orthogonal_and_eye():
    weight = nn.init.orthogonal_(nn.Parameter(zeros(3, 5)), gain=2)
    assert_close(weight @ weight.T, 4 * nn.init.eye_(zeros(3, 3)))
