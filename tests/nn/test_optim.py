import copy
import pickle

import pytest

import minigrad
from minigrad import optim


def descend(weight, optimizer, steps=3):
    for _ in range(steps):
        optimizer.zero_grad()
        (weight**4).sum().backward()
        optimizer.step()
    return weight.tolist()


def leaf():
    return minigrad.tensor([1.0, -2.0], requires_grad=True)


def test_sgd_follows_its_formula():
    weight = leaf()
    assert descend(weight, optim.SGD([weight], lr=0.125), 1) == [0.5, 2.0]


def test_a_step_leaves_the_gradient_alone():
    for make in (optim.SGD, optim.Adam, optim.AdamW, optim.RMSprop):
        weight = leaf()
        descend(weight, make([weight], weight_decay=0.5), 1)
        assert weight.grad.tolist() == [4.0, -32.0]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda pair: pickle.loads(pickle.dumps(pair))])
def test_a_copied_optimizer_goes_on_like_the_original(duplicate):
    weight = leaf()
    optimizer = optim.Adam([weight], lr=0.1)
    descend(weight, optimizer)
    twin = duplicate((weight, optimizer))
    assert descend(*twin) == descend(weight, optimizer)


def test_replaced_state_is_used():
    weight, fresh = leaf(), leaf()
    optimizer = optim.Adam([weight], lr=0.1)
    descend(weight, optimizer)
    optimizer.state.clear()
    weight.data.copy_(fresh.data)
    assert descend(weight, optimizer) == descend(fresh, optim.Adam([fresh], lr=0.1))


def test_a_step_between_forward_and_backward_is_blamed():
    weight = leaf()
    optimizer = optim.SGD([weight], lr=0.1)
    loss = (weight * weight).sum()
    loss.backward(retain_graph=True)
    optimizer.step()
    with pytest.raises(RuntimeError, match=r"optimizer\.step\(\)"):
        loss.backward()


def test_a_failed_load_changes_nothing():
    weight, other = leaf(), minigrad.ones(3, requires_grad=True)
    optimizer, foreign = optim.Adam([weight], lr=0.1), optim.Adam([other], lr=0.5)
    descend(weight, optimizer)
    descend(other, foreign)
    before = optimizer.state[weight]["exp_avg"].tolist()
    with pytest.raises(ValueError, match=r"shape \(3,\)"):
        optimizer.load_state_dict(foreign.state_dict())
    with pytest.raises(ValueError, match="another optimizer"):
        optimizer.load_state_dict(optim.SGD([weight]).state_dict())
    assert (optimizer.state[weight]["exp_avg"].tolist(), optimizer.param_groups[0]["lr"]) == (before, 0.1)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: optim.SGD(leaf()), TypeError, "several tensors"),
        (lambda: optim.SGD([]), ValueError, "empty"),
        (lambda: optim.SGD([leaf() * 2]), ValueError, "non-leaf"),
        (lambda: optim.SGD([leaf()] * 2), ValueError, "more than once"),
        (lambda: optim.SGD([leaf()], lr=-1), ValueError, "lr"),
        (lambda: optim.SGD([leaf()], nesterov=True), ValueError, "Nesterov"),
        (lambda: optim.Adam([leaf()], betas=(0.9, 1)), ValueError, "betas"),
        (lambda: optim.lr_scheduler.StepLR(optim.SGD([leaf()]), 0), ValueError, "step_size"),
    ],
)
def test_bad_arguments_are_named(make, error, message):
    with pytest.raises(error, match=message):
        make()
