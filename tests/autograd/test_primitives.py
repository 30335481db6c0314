"""Every primitive's rules against finite differences.

The table holds ordinary calls. Running them, and their backward passes, shows with what arguments each
primitive is really used. Each is then checked on its own with those: so a new primitive needs only a
call that reaches it, and fails here until it has one.
"""

import functools

import pytest

import minigrad
import minigrad.nn.functional as F
from minigrad import nn
from minigrad.autograd import grad, gradcheck, gradgradcheck
from minigrad.autograd.engine import Sweep
from minigrad.core.dispatch import tensor_ops
from minigrad.core.modes import Observer, switched
from minigrad.core.node import Leaf, walk
from minigrad.core.primitive import PRIMITIVES
from minigrad.testing import assert_close

USES = 4  # different argument shapes checked for one primitive
POINTWISE = """abs acos asin asinh atan atanh ceil clone cos cosh erf erfinv exp expm1 floor log log10 log1p log2
nan_to_num neg reciprocal round rsqrt sigmoid sign sin sinh sqrt tan tanh trunc"""
PAIRWISE = "add sub mul div pow atan2 logaddexp maximum minimum floor_divide fmod remainder clamp_min clamp_max"
ACTIVATIONS = "relu leaky_relu elu hardtanh logsigmoid softplus silu gelu"


def x(*shape):
    """Values from 0.1 to 0.9, where nearly every op is defined."""
    return (minigrad.rand(shape, dtype=minigrad.float64) * 0.8 + 0.1).requires_grad_()


def signed(*shape):
    return x(*shape) * 6 - 3


def ints(*values):
    return minigrad.tensor(values)


def definite(*batch):
    matrix = x(*batch, 3, 3)
    return matrix @ matrix.mT + minigrad.eye(3)


def written(target, key, value):
    target = target.clone()
    target[key] = value
    return target


def calls():
    for name in POINTWISE.split():
        yield from (getattr(x(*shape), name)() for shape in [(), (2, 2)])
    for name in PAIRWISE.split():
        yield from (getattr(x(*a), name)(x(*b)) for a, b in [((), ()), ((2, 1), (3,))])
    for name in ACTIVATIONS.split():
        yield from (getattr(F, name)(signed(*shape)) for shape in [(), (2, 3)])
    for name in ("sum", "mean", "prod", "norm", "amax", "amin", "logsumexp", "max", "min", "median"):
        yield from (getattr(signed(2, 3), name)(dim=dim, keepdim=keep) for dim, keep in [(0, False), (-1, True)])
    for name in ("cumsum", "cumprod", "softmax", "log_softmax", "sort", "flip"):
        yield from (getattr(signed(2, 3), name)(dim) for dim in (0, -1))
    for a, b in [((2, 3), (3, 2)), ((3,), (2, 3, 2)), ((2, 2, 3), (3,)), ((2, 1, 2), (2, 2))]:
        yield x(*a) @ x(*b)
    yield from (x(3) ** 2, 2 ** x(3), (x(3) + 1).acosh(), signed(4).abs(), x(3).div(x(3), rounding_mode="trunc"))
    yield from (minigrad.where(x(2, 3) > 0.5, x(3), x(2, 1)), x(2, 3).masked_fill(x(3) > 0.5, x()))
    yield signed(6).clamp(-1, 1)
    yield from (x(2, 3).T.reshape(6), x(1, 2).squeeze(), x(2).unsqueeze(0), x(2, 3, 2).permute(2, 0, 1))
    yield from (x(2, 1).expand(2, 2, 3), x(3, 4).diagonal(1), x(5).unfold(0, 3, 1), x(5).median(), x(4).topk(2))
    yield from (minigrad.cat([x(2, 1), x(2, 2)], 1), minigrad.stack([x(2), x(2)], 1))
    yield from (x(3, 3)[1:, 0], x(3, 2)[[2, 0, 2]], x(3, 3)[[0, 0], [1, 1]], x(3, 2).index_select(0, ints(1, 1)))
    yield from (x(2, 3).gather(1, ints([0, 0], [2, 1])), written(x(3, 2), 1, x()), written(x(4), [1, 1, 3], x(3)))
    yield from (minigrad.einsum("bij,bj->bi", x(2, 2, 3), x(2, 3)), minigrad.linalg.cholesky(definite()))
    yield from (definite(2).inverse(), definite(2).det(), minigrad.linalg.solve(definite(), x(2, 3, 1)))

    yield from (F.gelu(signed(3), approximate="tanh"), F.dropout(x(6)), F.embedding(ints(0, 2, 0), x(3, 2)))
    yield from (F.linear(x(2, 3), x(2, 3), x(2)), F.linear(x(3), x(2, 3)), F.linear(x(2, 2, 3), x(1, 3), x(1)))
    yield from (F.layer_norm(x(2, 3), (3,)), F.batch_norm(x(3, 2), None, None, training=True))
    yield F.group_norm(x(2, 4, 2), 2)
    yield F.conv2d(x(1, 2, 3, 3), x(2, 1, 2, 2), x(2), stride=2, padding=1, groups=2)
    yield from (F.max_pool2d(x(1, 1, 3, 4), 2, 1), F.avg_pool2d(x(1, 1, 3, 4), 2, 1), F.pad(x(2, 2), (1, 2), value=3))
    yield from (F.mse_loss(x(3), x(3)), F.binary_cross_entropy(x(3), x(3)))
    yield F.binary_cross_entropy_with_logits(signed(3), x(3))
    yield from (F.cross_entropy(x(2, 3), ints(0, 2)), F.nll_loss(x(2, 3), ints(1, -100), x(3).detach()))
    for layer in (nn.RNN, nn.GRU, nn.LSTM):
        yield layer(1, 2).double()(x(3, 1, 1))[0]


class Recorder(Observer):
    def __init__(self):
        self.uses = {}

    def op(self, op, args, result):
        if result.dtype is minigrad.float64:
            shapes = repr([tuple(arg.shape) if minigrad.is_tensor(arg) else arg for arg in args])
            self.uses.setdefault(op.name, {}).setdefault(shapes, [_plain(arg) for arg in args])


def _plain(arg):
    return minigrad.tensor(arg) if minigrad.is_tensor(arg) else arg


@functools.cache
def recorded():
    recorder = Recorder()
    minigrad.manual_seed(0)
    with switched(observers=(recorder,)):
        results = [result[0] if isinstance(result, tuple) else result for result in calls()]
        for result in results:
            inputs = [node for node in walk([result._node]) if isinstance(node, Leaf)]
            Sweep(set(inputs), True, True).run([(result._node, x(*result.shape))])
    return recorder.uses


def cases(name, dtype=minigrad.float64):
    """A function that runs the primitive alone, and its inputs."""
    op, uses = PRIMITIVES[name], list(recorded().get(name, {}).values())
    assert uses, f"no call in the table reaches the primitive {name}"
    for args in uses[:: -(-len(uses) // USES)]:
        floats = [slot for slot, arg in enumerate(args) if minigrad.is_tensor(arg) and arg.is_floating_point()]
        args = [arg.to(dtype) if slot in floats else arg for slot, arg in enumerate(args)]
        slots = [slot for slot in floats if op.joint or (slot < len(op.rules) and op.rules[slot])]

        def run(*inputs, args=args, slots=slots):
            if name == "cholesky":  # defined on symmetric matrices only
                inputs = [(inputs[0] + inputs[0].mT) / 2]
            given = dict(zip(slots, inputs))
            return getattr(tensor_ops, name)(*(given.get(slot, arg) for slot, arg in enumerate(args)))

        if slots:  # moved a little, since a recorded value may lie on a kink
            yield (
                run,
                tuple((args[slot] + minigrad.rand_like(args[slot]) / 50 + 0.001).requires_grad_() for slot in slots),
            )


# These change only the dtype or the device, which finite differences cannot see.
CONVERSIONS = {"cast", "move"}
DIFFERENTIABLE = [name for name, op in PRIMITIVES.items() if (op.rules or op.joint) and name not in CONVERSIONS]
STRICT = dict(atol=1e-6, rtol=1e-5, check_forward_ad=True)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_first_order_second_order_and_forward_mode(name):
    for run, inputs in cases(name):
        assert gradcheck(run, inputs, **STRICT)
        assert gradgradcheck(run, inputs, **STRICT)


@pytest.mark.parametrize("dtype", [minigrad.float32, minigrad.float64])
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_rules_give_the_same_on_arrays_and_on_tensors(name, dtype):
    for run, inputs in cases(name, dtype):
        output = run(*inputs)
        seed = minigrad.rand_like(output)
        on_arrays = grad(output, inputs, seed, retain_graph=True)
        assert output.dtype is dtype
        assert_close(grad(output, inputs, seed, create_graph=True), on_arrays)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_every_viewer_can_show_it(name):
    for module in ("graphviz", "pygraphviz", "anywidget"):
        pytest.importorskip(module)
    for run, inputs in cases(name):
        assert "Gradients flow" in minigrad.draw(run, *inputs, detail="full").svg
        assert "backward" in minigrad.explore(run, *inputs)._scene
        assert "not finite" not in [finding.kind for finding in minigrad.diagnose(run, *inputs)]


def test_a_cast_passes_derivatives_on_in_the_dtype_of_its_input():
    point = minigrad.tensor([1.0, 2.0], requires_grad=True)
    (slope,) = grad((point.double() ** 3).sum(), point, create_graph=True)
    assert_close(slope, 3 * point**2)
    assert_close(grad(slope.sum(), point)[0], 6 * point)
    assert_close(minigrad.func.jvp(minigrad.Tensor.double, (point,), (point,))[1], point.double())
