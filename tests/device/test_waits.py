"""A GPU is only fast while Python runs ahead of it, so reading from it is rationed."""

import pytest

import minigrad
from minigrad import nn, optim
from minigrad.core.cuda import DEVICE_DRAW
from minigrad.nn import functional as F
from minigrad.utils.data import DataLoader, TensorDataset


def assign(target, key, value):
    target[key] = value
    return target


def host(data):
    return minigrad.tensor(data, device="cpu")


NEVER_WAIT = {
    "element": lambda x: x[0][1] * x[-1, 0],
    "element write": lambda x: assign(x * 1, (0, 0), x[1, 1]),
    "row write": lambda x: assign(assign(x * 1, 0, x[1]), 2, 5.0),
    "iteration": lambda x: sum(x),
    "0-dim CPU tensor": lambda x: host(2.0) * assign(x * 1, 0, host(1.0)).add_(host(3)),
    "host index": lambda x: x[[0, 2], host([1, 1])] + x[host(1), :2],
    "repeated write": lambda x: assign(x * 1, [0, 0], x[1:]),
    "masked_fill": lambda x: x.masked_fill(x > 0, 0).where(x < 0, x.tril()),
    "sums": lambda x: x.sum() + x.mean(0) + x.var() + x.std(1) + x.norm() + x.norm(3) + x.logsumexp(0),
    "products": lambda x: x.prod() + x.cumprod(0) + x.cumsum(1),
    "extremes": lambda x: x.max() + x.min(0).values + x.amax(1) + x.argmax() + x.median() + x.median(0).values,
    "sorting": lambda x: x.sort().values + x.topk(1).values,
    "truth": lambda x: x * (x > 0).any() * x.isfinite().all(0) * x.count_nonzero(),
    "division": lambda x: x // 0.3 + x % x[0] + x.long() // 2 + x.long() % 3,
    "matrices": lambda x: x @ x.T + minigrad.einsum("ij,kj->ik", x, x) + x.det(),
    "joining": lambda x: minigrad.cat([x, x.flip(0).roll(1)]).repeat(1, 2).repeat_interleave(2, 0),
    "random": lambda x: F.dropout(x) + minigrad.randn_like(x) + x.new_ones(3).normal_() + x.new_ones(3).bernoulli_(0.5),
    "layers": lambda x: F.gelu(F.layer_norm(x, (3,))).softmax(1) + F.mse_loss(x, x * 2),
    "pooling": lambda x: F.max_pool2d(x[None], 2) + F.avg_pool2d(x[None], 2) + F.adaptive_avg_pool2d(x[None], 2).sum(),
    "padding": lambda x: F.pad(x[None], (1, 1), "reflect") + F.pad(x[None], (1, 1), "replicate"),
    "soft targets": lambda x: F.cross_entropy(x, x.softmax(1)) + F.binary_cross_entropy_with_logits(x, x.sigmoid()),
}


@pytest.mark.parametrize("name", NEVER_WAIT)
def test_forward_and_backward_never_wait(name, counts):
    x = minigrad.randn(3, 3, device="cuda", requires_grad=True)
    NEVER_WAIT[name](x).sum().backward()
    assert counts["waits"] == 0
    assert x.grad.is_cuda


WAIT_ONCE = {
    "item": lambda x, index: x.sum().item(),
    "tolist": lambda x, index: x.tolist(),
    "print": lambda x, index: repr(x),
    "synchronize": lambda x, index: minigrad.cuda.synchronize(),
    "device index": lambda x, index: x[index].sum().backward(),
    "0-dim device index": lambda x, index: x[index[0]].sum().backward(),
    "gather": lambda x, index: x.gather(0, index[None]).sum().backward(),
    "nonzero": lambda x, index: x.nonzero(),
    "mask": lambda x, index: x[x > 0].sum().backward(),
    "inverse": lambda x, index: x.inverse().sum().backward(),
}


@pytest.mark.parametrize("name", WAIT_ONCE)
def test_what_may_wait_waits_once(name, counts):
    WAIT_ONCE[name](minigrad.randn(3, 3, device="cuda", requires_grad=True), minigrad.tensor([0, 2], device="cuda"))
    assert counts["waits"] == 1


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm = nn.Embedding(4, 8), nn.LayerNorm(8)
        self.attention, self.out = nn.MultiheadAttention(8, 2, dropout=0.1, batch_first=True), nn.Linear(8, 4)

    def forward(self, tokens):
        x = self.norm(self.embed(tokens))
        return self.out(F.gelu(x + self.attention(x, x, x)[0]))[:, -1]


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(2, 4, batch_first=True)

    def forward(self, x):
        return self.lstm(x)[0][:, -1]


def mlp():
    return nn.Sequential(nn.Linear(5, 20), nn.BatchNorm1d(20), nn.ReLU(), nn.Dropout(), nn.Linear(20, 4))


def cnn():
    return nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten())


# The model, a batch for it, and the waits in its forward pass: one for each tensor of indices that is checked.
STEPS = {
    "mlp": (mlp, lambda: minigrad.randn(6, 5), 1),
    "cnn": (cnn, lambda: minigrad.randn(6, 1, 4, 4), 1),
    "lstm": (Recurrent, lambda: minigrad.randn(6, 3, 2), 1),
    "transformer": (Transformer, lambda: minigrad.randint(4, (6, 3)), 2),
}
OPTIMIZERS = [
    lambda parameters: optim.SGD(parameters, 0.1, momentum=0.9, nesterov=True),
    lambda parameters: optim.Adam(parameters, amsgrad=True),
    optim.AdamW,
    lambda parameters: optim.RMSprop(parameters, centered=True, momentum=0.5),
]


@pytest.mark.parametrize("make_optimizer", OPTIMIZERS)
@pytest.mark.parametrize("name", STEPS)
def test_the_budget_of_a_training_step(name, make_optimizer, counts):
    make_model, make_batch, budget = STEPS[name]
    model = make_model().cuda()
    optimizer = make_optimizer(model.parameters())
    for x, y in DataLoader(TensorDataset(make_batch().cuda(), minigrad.randint(4, (6,)).cuda()), 3, shuffle=True):
        loss = F.cross_entropy(model(x), y)
        assert counts.pop("waits") == budget
        counts.clear()
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        assert (counts["waits"], counts["uploads"]) == (0, 0)


def test_large_dropout_draws_on_the_device(counts):
    F.dropout(minigrad.ones(DEVICE_DRAW, device="cuda"))
    assert (counts["waits"], counts["uploads"]) == (0, 0)
