"""`diagnose` stays quiet on healthy code, fresh and after some training."""

import math

import pytest

import minigrad
from minigrad import diagnose, nn, randint, randn
from minigrad.nn import functional as F
from minigrad.utils.checkpoint import checkpoint


def weights(*shape):
    return randn(*shape, requires_grad=True)


# Each gives its parameters, and a function that computes a loss.


def scalars(activation=minigrad.tanh):
    layers = [[[weights(()) for _ in range(n + 1)] for _ in range(m)] for n, m in ((2, 6), (6, 6))]
    last, point = [weights(()) for _ in range(6)], randn(2)

    def loss():
        values = list(point)
        for layer in layers:
            values = [activation(bias + sum(w * v for w, v in zip(row, values))) for bias, *row in layer]
        return (sum(w * v for w, v in zip(last, values)) / 6 - 0.5) ** 2

    return [*last, *(w for layer in layers for row in layer for w in row)], loss


def scalars_with_relu():
    return scalars(minigrad.relu)


def swing():
    stiffness, friction, start = minigrad.ones(8, requires_grad=True), minigrad.full((8,), 0.2), randn(8)
    friction.requires_grad_()

    def loss():
        position, velocity = start, minigrad.zeros(8)
        for _ in range(120):
            velocity = velocity - 0.02 * (stiffness * position.sin() + friction * velocity)
            position = position + 0.02 * velocity
        return position.square().mean()

    return [stiffness, friction], loss


def classifier(model, x, classes=10):
    labels = randint(classes, (len(x),))
    return model, lambda: F.cross_entropy(model(x), labels)


def moons():
    model, x, y = nn.Sequential(*dense(2, 16, 16, 1, activation=nn.Tanh)), randn(100, 2), randn(100, 1)
    return model, lambda: F.mse_loss(model(x), y)


def dense(*sizes, activation=nn.ReLU):
    return [layer for pair in zip(sizes, sizes[1:]) for layer in (nn.Linear(*pair), activation())][:-1]


def digits():
    return classifier(nn.Sequential(*dense(64, 64, 10)), randn(32, 64))


def wide():
    return classifier(nn.Sequential(*dense(784, 256, 10)), randn(128, 784))


def convolutions():
    blocks = [layer for pair in ((1, 4), (4, 8)) for layer in (nn.Conv2d(*pair, 5), nn.ReLU(), nn.MaxPool2d(2))]
    return classifier(nn.Sequential(*blocks, nn.Flatten(), *dense(128, 32, 16, 10)), randn(8, 1, 28, 28))


def letters():
    model = nn.ModuleList([nn.Embedding(27, 32), nn.Linear(32, 32), nn.Linear(32, 27)])
    text = randint(27, (8, 41))

    def loss():
        x, states = model[0](text), [minigrad.zeros(8, 32)]
        for at in range(40):
            states.append((x[:, at] + model[1](states[-1])).tanh())
        return F.cross_entropy(model[2](minigrad.stack(states[1:], 1)).flatten(0, 1), text[:, 1:].flatten())

    return model, loss


class Attention(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm, self.query, self.key, self.value = nn.LayerNorm(width), *(nn.Linear(width, width) for _ in "qkv")
        self.mix = nn.Sequential(nn.LayerNorm(width), *dense(width, 4 * width, width, activation=nn.GELU))

    def forward(self, x):
        h, length = self.norm(x), x.shape[1]
        scores = self.query(h) @ self.key(h).mT / math.sqrt(x.shape[2])
        x = x + scores.masked_fill(minigrad.ones(length, length).triu(1) > 0, -math.inf).softmax(-1) @ self.value(h)
        return x + self.mix(x)


def transformer():
    model = nn.Sequential(nn.Embedding(20, 16), *(Attention(16) for _ in range(4)), nn.LayerNorm(16), nn.Linear(16, 20))
    text = randint(20, (4, 17))
    return model, lambda: F.cross_entropy(model(text[:, :-1]).transpose(1, 2), text[:, 1:])


def additive_mask():
    model, x = nn.MultiheadAttention(8, 2), randn(6, 3, 8)
    mask = minigrad.full((6, 6), -math.inf).triu(1)
    return model, lambda: F.mse_loss(model(x, x, x, attn_mask=mask)[0], x)


def lstm(kind=nn.LSTM):
    model, x = nn.ModuleList([kind(4, 16), nn.Linear(16, 1)]), randn(50, 3, 4)
    return model, lambda: model[1](model[0](x)[0][-1]).square().mean()


def gru():
    return lstm(nn.GRU)


def residual():
    blocks = nn.ModuleList(nn.Sequential(nn.BatchNorm1d(16), *dense(16, 16, 16), nn.Dropout(0.1)) for _ in range(20))
    nn.init.zeros_(blocks[5][3].weight)
    x = randn(16, 16)

    def loss():
        h = x
        for block in blocks:
            h = h + block(h)
        return h.square().mean()

    return blocks, loss


def frozen_features():
    model = nn.Sequential(*dense(8, 8, 8, 10))
    model[0].requires_grad_(False)
    return classifier(model, randn(8, 8))


def moving_target():
    model, now, later = nn.Sequential(*dense(4, 8, 2)), randn(8, 4), randn(8, 4)
    return model, lambda: F.smooth_l1_loss(model(now)[:, 0], 1 + 0.9 * model(later).max(1).values.detach())


def straight_through():
    w = weights(8)
    return [w], lambda: (w + (w.round() - w).detach() - 0.3).square().sum()


def newton():
    a = minigrad.tensor(2.0, requires_grad=True)

    def loss():
        x = a
        for _ in range(30):
            x = (x + a / x) / 2
        return x

    return [a], loss


def discounted():
    rewards = weights(200)

    def loss():
        total = 0
        for reward in rewards:
            total = reward + 0.9 * total
        return total

    return [rewards], loss


MODELS = [
    scalars, scalars_with_relu, swing, moons, digits, wide, convolutions, letters, transformer, additive_mask, lstm,
    gru, residual, frozen_features, moving_target, straight_through, newton, discounted,
]  # fmt: skip


@pytest.mark.parametrize("build", MODELS)
def test_a_healthy_model(build):
    model, loss = build()
    optimizer = minigrad.optim.Adam(model if isinstance(model, list) else model.parameters(), lr=0.003)
    assert list(diagnose(lambda model: loss(), model)) == []
    assert list(diagnose(loss())) == []
    for _ in range(3):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
    with minigrad.record():
        last = loss()
        last.backward()
        optimizer.step()
    assert list(diagnose(last)) == []


TABLES = {
    "both dims written": lambda a, b: (a[:, None] - b[None, :]).square().sum(),
    "one dim written": lambda a, b: (a[:, None] - b).abs().mean(),
    "with itself": lambda a, b: (a.view(-1, 1) - a).square().mean() + b.sum(),
    "outer product": lambda a, b: (a.unsqueeze(1) * b).sum(),
    "outer product by view": lambda a, b: (a.view(-1, 1) * b).sum(),
    "used as a matrix": lambda a, b: ((a.view(-1, 1) + b) @ a).sum(),
    "nearest": lambda a, b: (a.view(-1, 1) - b).abs().min(1).values.sum(),
    "other lengths": lambda a, b: (a.view(-1, 1) - b[:3]).square().mean(),
    "a bias": lambda a, b: (minigrad.outer(a, a) + b).tanh().sum(),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_of_pairs(name):
    a, b = weights(4), weights(4)
    assert not diagnose(TABLES[name], a, b) and not diagnose(TABLES[name](a, b), a, b)


def test_distances_by_the_expanded_square():
    def distances(x, y):
        return (x.square().sum(1, keepdim=True) + y.square().sum(1) - 2 * x @ y.T).mean()

    assert not diagnose(distances, weights(5, 3), weights(5, 3))


@pytest.mark.parametrize("ending", [nn.Softmax(1), nn.LayerNorm(2, elementwise_affine=False)])
def test_outputs_whose_sum_is_constant(ending):
    for seed in range(10):
        minigrad.manual_seed(seed)
        assert not diagnose(nn.Sequential(nn.Linear(3, 2), ending), randn(1, 3))


def test_a_critic_of_detached_fakes_gets_a_note_and_no_finding():
    generator, critic = nn.Linear(2, 2), nn.Linear(2, 1)
    report = diagnose(lambda noise: critic(generator(noise).detach()).mean(), randn(8, 2))
    assert not report and "`generator.weight`" in report.notes[0]


def test_a_whole_training_step_and_a_checkpoint():
    model, loss = digits()
    optimizer = minigrad.optim.SGD(model.parameters(), lr=0.1)

    def step():
        result = loss()
        result.backward()
        optimizer.step()
        return result

    assert not diagnose(step)
    assert not diagnose(lambda x: checkpoint(model, x).sum(), randn(4, 64))
