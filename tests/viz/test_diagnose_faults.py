"""Each other fault that `diagnose` knows, beside the code that resembles it and is fine."""

import pytest

import minigrad
from minigrad import diagnose, nn, randn
from minigrad.nn import functional as F


def leaf(*values):
    return minigrad.tensor(values, requires_grad=True)


def weights(*shape):
    return randn(*shape, requires_grad=True)


def only(report, kind):
    assert [finding.kind for finding in report] == [kind]
    return report[0]


def sources(finding):
    return {what: text for what, _, _, text in finding.lines}


class TwoLayers(nn.Module):
    def __init__(self, between):
        super().__init__()
        self.first, self.second, self.between = nn.Linear(4, 8), nn.Linear(8, 1), between

    def forward(self, x):
        return self.second(self.between(self.first(x)))


# None


def test_not_a_leaf():
    w = weights(3) * 0.1
    assert "`w` is not a leaf" in only(diagnose(w.sum(), w), "no gradient").title
    w.retain_grad()
    assert not diagnose(w.sum(), w)


def test_not_required():
    w, count, b = randn(3), minigrad.tensor([1, 2, 3]), weights(3)
    loss = (w * count + b).sum()
    assert "`w` gets no gradient: `requires_grad` is False" in only(diagnose(loss, w, b), "no gradient").title
    assert "int64" in only(diagnose(loss, count), "no gradient").cause
    assert not diagnose(loss, b)


def test_an_update_that_rebinds_the_name():
    w = leaf(1.0)
    with minigrad.record():
        with minigrad.no_grad():
            w = w - 0.1
        loss = (w * w).sum()
    assert "`w -= lr * w.grad`" in only(diagnose(loss, w), "no gradient").fix


CUTS = {
    "`detach()`": lambda h: h.detach(),
    "`.data`": lambda h: h.data * 2,
    "`item()`": lambda h: minigrad.ones(8) * h.sum().item(),
    "`tolist()`": lambda h: minigrad.tensor(h.tolist()),
    "`numpy()`": lambda h: minigrad.from_numpy(h.detach().numpy() * 2),
    "re-wrapping": lambda h: minigrad.tensor([h[0, at] for at in range(8)], requires_grad=True),
    "`no_grad`": minigrad.no_grad()(lambda h: h * 2),
    "`gt`": lambda h: (h > 0).float(),
    "`argmax`": lambda h: F.one_hot(h.argmax(1), 8).float(),
}


@pytest.mark.parametrize("how", CUTS)
def test_a_cut_is_named_with_its_line(how):
    finding = only(diagnose(TwoLayers(CUTS[how]), randn(20, 4)), "no gradient")
    assert finding.title.startswith(f"`first.weight` and `first.bias` get no gradient: cut off by {how}")
    assert how in sources(finding)["cut"]
    assert "the gradient stops here" in finding.picture.svg


def test_the_cut_that_feeds_the_loss_is_blamed_before_one_that_logs():
    def loss(w, b):
        kept = (w * 2).detach()
        w.sum().item()
        return (kept * b).sum()

    assert "`w` gets no gradient: cut off by `detach()`" in diagnose(loss, leaf(1.0), leaf(2.0))[0].title


def test_unused():
    spare = nn.Linear(2, 2)
    with minigrad.record():
        loss = weights(3).sum()
    assert only(diagnose(loss, spare), "no gradient").title == "`spare.weight` and `spare.bias` get no gradient: unused"
    assert "never reaches" in only(diagnose(TwoLayers(lambda h: randn(8)), randn(4)), "no gradient").cause


def test_without_a_recording_unused_and_cut_are_not_told_apart():
    w, b = leaf(1.0), leaf(2.0)
    finding = only(diagnose((w.detach() * b).sum(), w), "no gradient")
    assert "unused, or cut off" in finding.title and "record()" in finding.fix


def test_a_loss_with_no_history():
    w = leaf(1.0)
    assert "no history" in only(diagnose(randn(3).sum()), "no gradient").title
    assert "no history" in only(diagnose(minigrad.tensor(w.item(), requires_grad=True)), "no gradient").title
    with minigrad.record(), minigrad.no_grad():
        loss = (w * w).sum()
    assert "`no_grad`" in only(diagnose(loss), "no gradient").title


def test_a_frozen_layer_is_a_fault_only_if_asked_about():
    model = TwoLayers(minigrad.tanh)
    model.first.requires_grad_(False)
    loss = model(randn(2, 4)).sum()
    assert not diagnose(loss, model) and not diagnose(model, randn(2, 4))
    assert "`model.first.weight`" in only(diagnose(loss, model.parameters()), "no gradient").title


# Zero


class Forgetful(minigrad.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        return None


ZEROS = {
    "a dead ReLU": lambda x: (x - 5).relu(),
    "an empty select": lambda x: x[x > 5],
    "a step function": lambda x: x.round(),
    "`sigmoid` is saturated": lambda x: (x * 100).sigmoid(),
    "`clamp_max` is saturated": lambda x: x.clamp(max=0),
    "a softmax of one element": lambda x: x[:, None].softmax(1),
    "a Function sends none": Forgetful.apply,
    "a factor of 0": lambda x: x * minigrad.zeros(2),
    "a branch not taken": lambda x: minigrad.where(x > 5, x, 1),
    "its parts cancel": lambda x: x - x,
    "`pow` is flat here": lambda x: (x - x.detach()) ** 2,
}


@pytest.mark.parametrize("reason", ZEROS)
def test_a_zero_gradient_has_its_reason(reason):
    x = leaf(1.0, 2.0)
    assert only(diagnose(ZEROS[reason](x).sum(), x), "zero gradient").title == f"`x` gets a gradient of 0: {reason}"
    assert not diagnose(ZEROS[reason](x).sum() + x[0], x)


@pytest.mark.parametrize("pick", [lambda x: x[2:], lambda x: x.index_select(0, minigrad.LongTensor())])
def test_other_empty_selects(pick):
    assert "empty select" in only(diagnose(lambda x: pick(x).sum(), leaf(1.0, 2.0)), "zero gradient").title


def test_a_dead_layer_is_one_finding_for_the_weights_on_both_sides():
    model = TwoLayers(nn.ReLU())
    nn.init.constant_(model.first.bias, -20)
    finding = only(diagnose(model, randn(30, 4)), "zero gradient")
    assert finding.title == "`first.weight`, `first.bias` and `second.weight` get a gradient of 0: a dead ReLU"
    assert "(in `between`)" in finding.cause


def test_zeros_as_first_weights_are_a_fault_only_if_they_are_stuck():
    model = TwoLayers(minigrad.tanh)
    nn.init.zeros_(model.second.weight)
    assert not diagnose(model, randn(5, 4))
    for parameter in model.parameters():
        nn.init.zeros_(parameter)
    assert "not from zeros" in only(diagnose(model, randn(5, 4)), "zero gradient").fix


# Broadcasts

LOSSES = {
    "squares": lambda guess, y: ((guess - y) ** 2).mean(),
    "reversed": lambda guess, y: (y - guess).abs().sum(),
    "rows first": lambda guess, y: (guess - y).pow(2).sum(-1).mean(),
    "mse_loss": F.mse_loss,
    "huber": F.huber_loss,
    "likelihood": lambda guess, y: -(y * guess.sigmoid().log() + (1 - y) * (1 - guess.sigmoid()).log()).mean(),
    "no total": lambda guess, y: guess - y,
}


@pytest.mark.filterwarnings("ignore:.*Using a target size")
@pytest.mark.parametrize("name", LOSSES)
def test_a_column_against_a_row(name):
    guess, y = weights(4, 1), minigrad.rand(4)
    for report in (diagnose(LOSSES[name], guess, y), diagnose(LOSSES[name](guess, y))):
        title = only(report, "broadcast").title
        assert "(4, 1)" in title and "(4,)" in title and title.endswith("gives (4, 4)")
    assert not diagnose(LOSSES[name], guess.squeeze(1), y)


def test_the_column_may_be_the_target_or_have_more_dims():
    x, y = randn(6, 3), randn(6)
    assert only(diagnose(lambda w: (x @ w - y.view(-1, 1)).pow(2).mean(), weights(3)), "broadcast")
    finding = only(diagnose((weights(2, 1, 3, 3) - randn(2, 3, 3)).abs().mean()), "broadcast")
    assert "(2, 2, 3, 3)" in finding.title and "squeeze(1)" in finding.fix


@pytest.mark.parametrize("scale", [lambda x, **how: x.sum(**how), lambda x, **how: x.std(**how) + 1e-5])
def test_a_forgotten_keepdim(scale):
    x = weights(5, 5)
    assert "keepdim=True" in only(diagnose(x / scale(x, dim=1)), "broadcast").fix
    assert not diagnose(x / scale(x, dim=1, keepdim=True))
    assert not diagnose(x / scale(x, dim=0))


# Saved tensors


@pytest.mark.parametrize("size", [3, 300])
def test_both_lines_of_an_overwritten_tensor(size):
    def loss(x):
        y = x.exp()
        y += 1
        return y.sum()

    x = weights(size)
    with minigrad.record():
        recorded = loss(x)
    for report in (diagnose(loss, x), diagnose(recorded)):
        assert sources(only(report, "overwritten")) == {"saved": "y = x.exp()", "overwritten": "y += 1"}
    assert sources(only(diagnose(loss(x)), "overwritten")) == {"overwritten": "y += 1"}
    with pytest.raises(RuntimeError, match="inplace"):
        recorded.backward()
    assert only(diagnose(recorded), "overwritten")


def test_a_write_that_no_rule_minds():
    y = weights(3) * 2
    y += 1
    assert not diagnose(y.relu_().sum())


def test_a_step_is_a_fault_only_before_backward():
    model = TwoLayers(minigrad.tanh)
    optimizer = minigrad.optim.SGD(model.parameters(), lr=0.1)
    first, second = model(randn(4)), model(randn(4))
    first.backward()
    optimizer.step()
    assert not diagnose(first)
    finding = only(diagnose(second), "overwritten")
    assert "`model.second.weight`" in finding.title and sources(finding) == {"overwritten": "optimizer.step()"}


def test_a_write_through_data_that_backward_would_miss():
    def loss(w):
        result = (w * w).sum()
        w.data.mul_(2)
        return result

    w = leaf(1.0, 2.0)
    finding = only(diagnose(loss, w), "overwritten")
    assert "will not notice" in finding.cause and sources(finding)["overwritten"] == "w.data.mul_(2)"
    assert w.tolist() == [1, 2]


def test_a_tensor_that_a_function_saved():
    class Square(minigrad.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, grad):
            return 2 * grad * ctx.saved_tensors[0]

    h = weights(2) + 1
    loss = Square.apply(h).sum()
    assert not diagnose(loss)
    h.zero_()
    assert "`Square` saved" in only(diagnose(loss), "overwritten").title


def test_a_state_carried_over_from_the_last_step():
    w = leaf(0.5)
    state = w.tanh()
    state.backward()
    assert "detach()" in only(diagnose(state * w), "freed").fix
    assert not diagnose(state.detach() * w)
    loss = (state * w).exp()
    with pytest.raises(RuntimeError, match="second time"):
        loss.backward()
    assert "`tanh`" in only(diagnose(loss), "freed").cause


# Depth


def stack(depth, activation):
    return nn.Sequential(*(layer for _ in range(depth) for layer in (nn.Linear(16, 16), activation())))


def test_a_deep_sigmoid_network_vanishes():
    finding = only(diagnose(stack(10, nn.Sigmoid), randn(8, 16)), "vanishing")
    assert "10 layers" in finding.title and "0.25" in finding.cause
    assert not diagnose(stack(3, nn.Sigmoid), randn(8, 16))


@pytest.mark.parametrize(("gain", "kind"), [(0.1, "vanishing"), (2**0.5, None), (6, "exploding")])
def test_the_scale_of_the_first_weights(gain, kind):
    h = randn(8, 64)
    for _ in range(12):
        h = (h @ (randn(64, 64) * gain / 8).requires_grad_()).relu()
    assert [finding.kind for finding in diagnose(h.sum())] == [kind] * bool(kind)


@pytest.mark.parametrize(("factor", "kind"), [(0.5, "vanishing"), (1.5, "exploding")])
def test_the_factor_of_a_loop_is_measured(factor, kind):
    h = leaf(1.0)
    for _ in range(40):
        h = h * factor
    assert f"× {factor} at each of 40 steps" in only(diagnose(h), kind).title


def test_a_long_rnn_forgets_even_down_to_zero():
    rnn = nn.RNN(4, 16)
    for length in (60, 300):
        assert "LSTM" in only(diagnose(lambda x: rnn(x)[0][-1].sum(), randn(length, 2, 4)), "vanishing").fix


def test_one_small_factor_is_no_trend():
    model = stack(6, nn.Tanh)
    model.insert(6, TwoLayers(lambda h: h * 1e-9))
    model[6].first, model[6].second = nn.Linear(16, 16), nn.Linear(16, 16)
    assert not diagnose(model, randn(8, 16))
