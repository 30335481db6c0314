"""Each optimizer and schedule, run beside PyTorch's."""

import copy

import numpy as np
import pytest
import torch

import minigrad

SETTINGS = [
    ("SGD", dict(lr=0.1)),
    ("SGD", dict(lr=0.1, momentum=0.9, dampening=0.3, weight_decay=0.1)),
    ("SGD", dict(lr=0.1, momentum=0.8, nesterov=True, maximize=True)),
    ("Adam", dict(lr=0.1)),
    ("Adam", dict(lr=0.1, betas=(0.5, 0.7), eps=1e-2, weight_decay=0.1, amsgrad=True, maximize=True)),
    ("AdamW", dict(lr=0.1, weight_decay=0.3)),
    ("RMSprop", dict()),
    ("RMSprop", dict(alpha=0.8, momentum=0.5, centered=True, weight_decay=0.1)),
]
SHAPES = [(), (3,), (2, 3), (0, 2), (130, 130)]


def start(T, name, options):
    rng = np.random.default_rng(0)
    params = [T.tensor(rng.standard_normal(shape), requires_grad=True) for shape in SHAPES]
    params.append(T.tensor(rng.standard_normal((3, 2)), dtype=T.float32).t().requires_grad_())
    groups = [{"params": params[:2], "lr": 0.03}, {"params": params[2:]}]
    return params, getattr(T.optim, name)(groups, **options)


def train(params, optimizer, steps):
    for step in steps:
        optimizer.zero_grad()
        used = [param for position, param in enumerate(params) if (position + step) % 4]  # some get no gradient
        sum((param.sin() * param).sum() for param in used).backward()
        optimizer.step()


def assert_same(ours, theirs):
    for our, their in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(our.detach().numpy(), their.detach().numpy(), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(("name", "options"), SETTINGS)
def test_steps_and_state_match(name, options):
    (ours, our_optimizer), (theirs, their_optimizer) = start(minigrad, name, options), start(torch, name, options)
    train(ours, our_optimizer, range(7))
    train(theirs, their_optimizer, range(7))
    assert_same(ours, theirs)
    our_state, their_state = our_optimizer.state_dict()["state"], their_optimizer.state_dict()["state"]
    assert our_state.keys() == their_state.keys()
    for number, entries in their_state.items():
        assert our_state[number].keys() == entries.keys()
        assert_same([our_state[number][key] for key in entries], entries.values())


@pytest.mark.parametrize(("name", "options"), SETTINGS)
def test_pytorchs_state_resumes_here(name, options):
    (ours, our_optimizer), (theirs, their_optimizer) = start(minigrad, name, options), start(torch, name, options)
    train(theirs, their_optimizer, range(3))
    saved = copy.deepcopy(their_optimizer.state_dict())
    for entries in saved["state"].values():
        entries.update({key: minigrad.tensor(value.numpy()) for key, value in entries.items()})
    our_optimizer.load_state_dict(saved)
    for our, their in zip(ours, theirs):
        our.data.copy_(minigrad.tensor(their.detach().numpy()))
    train(ours, our_optimizer, range(3, 6))
    train(theirs, their_optimizer, range(3, 6))
    assert_same(ours, theirs)


@pytest.mark.filterwarnings("ignore:Detected call of")
@pytest.mark.parametrize(
    "schedules",
    [
        [("StepLR", (3, 0.5))],
        [("ExponentialLR", (0.9,))],
        [("CosineAnnealingLR", (5, 0.001))],
        [("LambdaLR", ([lambda epoch: 1 / (epoch + 1), lambda epoch: epoch],))],
        [("StepLR", (2, 0.7)), ("CosineAnnealingLR", (6,))],
    ],
)
def test_schedules_match(schedules):
    def rates(T):
        optimizer = start(T, "SGD", dict(lr=0.1))[1]
        chain = [getattr(T.optim.lr_scheduler, name)(optimizer, *args) for name, args in schedules]
        found = []
        for _ in range(14):
            found.append(chain[-1].get_last_lr() + [group["lr"] for group in optimizer.param_groups])
            for scheduler in chain:
                scheduler.step()
        return found

    np.testing.assert_allclose(rates(minigrad), rates(torch), atol=1e-12)
