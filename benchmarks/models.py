"""Training steps of classroom size. Each builder takes the library, and returns a function of no arguments."""

import numpy as np


def normal(T, *shape, scale=1.0):
    """The same numbers in either library."""
    return T.tensor(np.random.default_rng([len(shape), *shape]).normal(0, scale, shape), dtype=T.float32)


def labels(T, classes, *shape):
    return T.tensor(np.random.default_rng(0).integers(0, classes, shape))


def trainer(T, model, optimizer_class, loss):
    model.load_state_dict({name: normal(T, *value.shape, scale=0.1) for name, value in model.state_dict().items()})
    optimizer = optimizer_class(model.parameters(), lr=0.01)

    def step():
        optimizer.zero_grad()
        value = loss()
        value.backward()
        optimizer.step()
        return value

    return step


def scalars(T):
    coefficients = [T.tensor(0.1 * power, requires_grad=True) for power in range(6)]

    def step():
        error = 0
        for x in range(-7, 8):
            y = 0
            for coefficient in coefficients:
                y = y * (x / 7) + coefficient
            error = error + (y - abs(x / 7)) ** 2
        error.backward()
        with T.no_grad():
            for coefficient in coefficients:
                coefficient -= 0.01 * coefficient.grad
                coefficient.grad = None
        return error

    return step


def simulation(T):
    rates = T.nn.ParameterList([T.nn.Parameter(T.zeros(20)) for _ in range(2)])

    def loss():
        (infection, recovery), healthy, ill = rates, T.full((20,), 0.9), T.full((20,), 0.1)
        for _ in range(60):
            caught = 0.5 * infection * healthy * ill
            healthy, ill = healthy - caught, ill + caught - 0.5 * recovery * ill
        return (ill - 0.3).square().mean()

    return trainer(T, rates, T.optim.Adam, loss)


def classifier(T, rows, *widths):
    layers = [part for pair in zip(widths, widths[1:]) for part in (T.nn.Linear(*pair), T.nn.ReLU())]
    model, x, y = T.nn.Sequential(*layers[:-1]), normal(T, rows, widths[0]), labels(T, widths[-1], rows)
    return trainer(T, model, T.optim.Adam, lambda: T.nn.functional.cross_entropy(model(x), y))


def convolutional(T):
    nn, x, y = T.nn, normal(T, 40, 3, 16, 16), labels(T, 5, 40)
    stages = [(nn.Conv2d(old, new, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)) for old, new in ((3, 12), (12, 24))]
    model = nn.Sequential(*stages[0], *stages[1], nn.Flatten(), nn.Linear(24 * 16, 5))
    return trainer(T, model, T.optim.Adam, lambda: nn.functional.cross_entropy(model(x), y))


def language_model(T, middle, mix):
    parts = T.nn.ModuleDict({"embed": T.nn.Embedding(40, 48), "head": T.nn.Linear(48, 40), **middle})
    tokens = labels(T, 40, 12, 25)

    def loss():
        scores = parts["head"](mix(parts, parts["embed"](tokens[:, :-1])))
        return T.nn.functional.cross_entropy(scores.reshape(-1, 40), tokens[:, 1:].reshape(-1))

    return trainer(T, parts, T.optim.AdamW, loss)


def lstm(T):
    return language_model(T, {"lstm": T.nn.LSTM(48, 48, batch_first=True)}, lambda parts, x: parts["lstm"](x)[0])


def transformer(T):
    nn, later = T.nn, T.ones(24, 24).triu(1).bool()

    def mix(parts, x):
        seen = parts["norm"](x)
        x = x + parts["attend"](seen, seen, seen, attn_mask=later, need_weights=False)[0]
        return x + parts["think"](x)

    think = nn.Sequential(nn.LayerNorm(48), nn.Linear(48, 144), nn.GELU(), nn.Linear(144, 48))
    return language_model(
        T, {"norm": nn.LayerNorm(48), "attend": nn.MultiheadAttention(48, 3, batch_first=True), "think": think}, mix
    )


MODELS = {
    "polynomial fit on 0-dim tensors": scalars,
    "60-step simulation of 20 epidemics": simulation,
    "MLP 4-24-24-3, batch 50": lambda T: classifier(T, 50, 4, 24, 24, 3),
    "MLP 400-300-100-10, batch 200": lambda T: classifier(T, 200, 400, 300, 100, 10),
    "CNN on 16 × 16 colour images": convolutional,
    "LSTM, width 48, 24 steps": lstm,
    "transformer block, width 48": transformer,
}
