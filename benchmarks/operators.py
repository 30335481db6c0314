"""One job for each family of operators. Each builder takes the library and the side of a square matrix."""

from models import labels, normal

SIZES = (6, 70, 700)


def differentiated(function):
    """Forward and backward."""

    def build(T, side):
        x, y = (normal(T, side, side).requires_grad_(), normal(T, side, side).cos().requires_grad_())
        index = labels(T, side, side)
        seed = T.ones_like(function(T, x, y, index))

        def run():
            x.grad = y.grad = None
            function(T, x, y, index).backward(seed)

        return run

    return build


def written(T, x, y, index):
    z = x.clone()
    z[1], z[:, 2] = y[0], 0
    return z.mul_(y)


def in_place(T, side):
    x, y = normal(T, side, side), normal(T, side, side)

    def run():
        x.add_(y, alpha=0.1).mul_(0.5).clamp_(-1, 1)
        x[2, 3] = 1.0

    return run


def network(T, side):
    return T.nn.Sequential(T.nn.Linear(side, side), T.nn.Tanh(), T.nn.Linear(side, 1)), normal(T, side, side)


def inference(T, side):
    model, x = network(T, side)
    return T.no_grad()(lambda: model(x))


def second_derivative(T, side):
    model, x = network(T, side)
    x.requires_grad_()
    return lambda: T.autograd.grad(model(x).sum(), x, create_graph=True)[0].square().sum().backward()


def forward_mode(T, side):
    model, x = network(T, side)
    return lambda: T.func.jvp(model.requires_grad_(False), (x,), (x,))


def recurrent(name):
    def build(T, side):
        layer, x = getattr(T.nn, name)(side, side), normal(T, 20, 8, side)
        return lambda: layer(x)[0].sum().backward()

    return build


def loading(T, side):
    data = T.utils.data.TensorDataset(normal(T, 10 * side, side), labels(T, 3, 10 * side))
    return lambda: list(T.utils.data.DataLoader(data, batch_size=side, shuffle=True))


OPERATORS = {
    "arithmetic": differentiated(lambda T, x, y, index: (x * y + x) / 3 - y),
    "exp, sin, tanh, sigmoid": differentiated(lambda T, x, y, index: x.exp().sin().tanh().sigmoid()),
    "compare, where, clamp": differentiated(lambda T, x, y, index: T.where(x > y, x, y).clamp(min=0.1)),
    "sum, mean, var, norm": differentiated(lambda T, x, y, index: x.sum(0) + x.mean(1) + y.var(1) + y.norm()),
    "max, topk, cumsum": differentiated(lambda T, x, y, index: x.max(1).values + y.topk(3).values.cumsum(1)[:, 2]),
    "softmax, logsumexp": differentiated(lambda T, x, y, index: x.softmax(1) + y.logsumexp(1)),
    "views, cat, stack": differentiated(lambda T, x, y, index: T.cat([x.T, y]).view(-1) + T.stack([x, y]).flatten()),
    "slices": differentiated(lambda T, x, y, index: x[1:, :3][0] + y[:, 2][:3]),
    "index tensors, masks": differentiated(lambda T, x, y, index: x[index, index] + x[index][:, 0] + y[y > 0.9].sum()),
    "matmul, einsum": differentiated(lambda T, x, y, index: T.einsum("ij,kj->ik", x @ y, y)),
    "solve": differentiated(lambda T, x, y, index: T.linalg.solve(x, y)),
    "writes in a graph": differentiated(written),
    "writes with no graph": in_place,
    "`no_grad` inference": inference,
    "second derivative": second_derivative,
    "`jvp`": forward_mode,
    "RNN": recurrent("RNN"),
    "GRU": recurrent("GRU"),
    "LSTM": recurrent("LSTM"),
    "`DataLoader`": loading,
}
