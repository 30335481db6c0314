"""The cuda device gives the CPU's answers, above all where CuPy alone would not."""

import copy
import io
import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
import stand_in
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import minigrad
from minigrad import nn
from minigrad.core.cuda import DEVICE_DRAW
from minigrad.nn import functional as F
from minigrad.testing import assert_close

pytestmark = pytest.mark.usefixtures("cuda")


def on_both(function, *data, exact=False):
    """Run a function of tensors on each device, and compare its result and its gradients."""
    found = []
    for device in ("cuda", "cpu"):
        inputs = [minigrad.tensor(each, device=device) for each in data]
        leaves = [each.requires_grad_() for each in inputs if each.is_floating_point()]
        result = function(*inputs)
        assert result.device.type == device
        if result.requires_grad:
            result.backward(minigrad.arange(result.numel(), device=device).view(result.shape).to(result.dtype))
        found.append([each.cpu() for each in (result.detach(), *(leaf.grad for leaf in leaves)) if each is not None])
    assert_close(*found, equal_nan=True, **({"rtol": 0, "atol": 0} if exact else {}))


def written(x, key, value):
    x = x.clone()
    x[key] = value
    return x


# Moving


def test_the_ways_to_the_gpu_and_back():
    x = minigrad.ones(2, device="cpu")
    for moved in (x.cuda(), x.to("cuda"), x.to(0), x.to(minigrad.device("cuda", 0)), x.to(x.cuda())):
        assert (moved.device, moved.is_cuda, moved.cuda() is moved) == (minigrad.device("cuda:0"), True, True)
        assert moved.cpu().numpy().tolist() == [1, 1]
    assert repr(x.cuda()) == "tensor([1., 1.], device='cuda:0')"
    with pytest.raises(TypeError, match=r"cpu\(\)"):
        x.cuda().numpy()


def test_the_cuda_namespace():
    assert (minigrad.cuda.is_available(), minigrad.cuda.current_device()) == (True, 0)
    assert minigrad.cuda.device_count() >= 1
    assert isinstance(minigrad.cuda.get_device_name(0), str)
    minigrad.cuda.empty_cache()
    with pytest.raises(ValueError, match="cuda device"):
        minigrad.cuda.synchronize("cpu")
    with pytest.raises(RuntimeError, match="CUDA_VISIBLE_DEVICES=1"):
        minigrad.ones(1, device="cuda:1")


@pytest.mark.parametrize("create_graph", [False, True])
def test_gradients_return_to_each_device(create_graph):
    x, scale = (minigrad.tensor(each, device="cpu", requires_grad=True) for each in ([1.0, 2.0], 3.0))
    loss = (x.cuda() ** 2 * scale).cpu().sum()
    grads = minigrad.autograd.grad(loss, [x, scale], create_graph=create_graph)
    assert [(each.device.type, each.tolist()) for each in grads] == [("cpu", [6, 12]), ("cpu", 5)]
    if create_graph:
        assert minigrad.autograd.grad(grads[0].sum(), scale)[0].item() == 6


@pytest.mark.parametrize(
    "mix",
    [
        lambda gpu, cpu: gpu + cpu,
        lambda gpu, cpu: cpu @ gpu,
        lambda gpu, cpu: gpu.mul_(cpu),
        lambda gpu, cpu: cpu.add_(gpu[0, 0]),
        lambda gpu, cpu: minigrad.cat([cpu, gpu]),
        lambda gpu, cpu: minigrad.where(cpu > 0, gpu, 0),
        lambda gpu, cpu: cpu[gpu.long()],
        lambda gpu, cpu: F.linear(gpu, cpu),
        lambda gpu, cpu: F.cross_entropy(gpu, cpu[0].long()),
    ],
)
def test_mixing_devices_names_both_and_changes_nothing(mix):
    gpu, cpu = (minigrad.ones(2, 2, device=device) for device in ("cuda", "cpu"))
    with pytest.raises(RuntimeError, match="cuda:0.*cpu"):
        mix(gpu, cpu)
    assert gpu.tolist() == cpu.tolist() == [[1, 1], [1, 1]]


def test_a_module_moves_with_its_gradients_and_ties():
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Linear(2, 2)).cpu()
    model[2].weight = model[0].weight
    model(minigrad.randn(3, 2, device="cpu")).sum().backward()
    model.cuda()
    model(minigrad.randn(3, 2, device="cuda")).sum().backward()
    assert all(each.is_cuda for each in (*model.state_dict().values(), *(p.grad for p in model.parameters())))
    assert model[2].weight is model[0].weight


def test_copies_stay_on_the_device():
    x = minigrad.arange(6.0, device="cuda").view(2, 3).T
    for twin in (copy.deepcopy(x), pickle.loads(pickle.dumps(x)), minigrad.from_dlpack(x)):
        assert_close(twin, x)


# What is missing


def test_import_does_not_look_for_cupy():
    script = "import minigrad.cuda, minigrad.nn, sys; minigrad.ones(1).to('cpu'); assert 'cupy' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_without_cupy(monkeypatch):
    stand_in.install(monkeypatch, {"cupy": None})
    assert (minigrad.cuda.is_available(), minigrad.cuda.device_count()) == (False, 0)
    assert not minigrad.backends.mps.is_available()
    minigrad.cuda.manual_seed_all(5)
    minigrad.cuda.empty_cache()
    assert minigrad.initial_seed() == 0
    with pytest.raises(RuntimeError, match="CuPy is not installed.*pip install 'cupy-cuda12x"):
        minigrad.ones(1, device="cpu").cuda()


def test_without_a_driver(monkeypatch):
    def fail():
        raise RuntimeError("cudaErrorInsufficientDriver")

    modules = stand_in.modules()
    modules["cupy"].cuda.runtime.getDeviceCount = fail
    stand_in.install(monkeypatch, modules)
    assert not minigrad.cuda.is_available()
    with pytest.raises(RuntimeError, match="no NVIDIA driver.*cudaErrorInsufficientDriver.*Install or update"):
        minigrad.cuda.synchronize()


def test_a_gpu_checkpoint_loads_with_and_without_a_gpu(monkeypatch):
    weight, file = minigrad.arange(6.0, device="cuda").view(2, 3).T, io.BytesIO()
    minigrad.save({"model": {"w": weight, "tied": weight}, "rng": minigrad.get_rng_state()}, file)
    pickled = pickle.dumps(weight)

    def devices(**options):
        loaded = minigrad.load(io.BytesIO(file.getvalue()), **options)
        assert loaded["model"]["w"].tolist() == loaded["model"]["tied"].tolist() == [[0, 3], [1, 4], [2, 5]]
        return loaded["model"]["tied"].device.type, loaded["rng"].device.type

    assert devices() == ("cuda", "cpu")
    assert devices(map_location="cuda") == ("cuda", "cuda")
    assert devices(map_location="cpu") == devices(map_location={"cuda:0": "cpu"}) == ("cpu", "cpu")
    stand_in.install(monkeypatch, {"cupy": None})
    assert devices() == ("cpu", "cpu")
    assert not pickle.loads(pickled).is_cuda


# Index arrays


@pytest.mark.parametrize("bad", [3, -4])
@pytest.mark.parametrize("place", ["cuda", "cpu"])
@pytest.mark.parametrize(
    "use",
    [
        lambda x, index: x[index],
        lambda x, index: x[index[1]],
        lambda x, index: x[[0, 0], index],
        lambda x, index: x.__setitem__(index, 0.0),
        lambda x, index: x.index_select(0, index),
        lambda x, index: x.index_add_(0, index, x[:2].clone()),
        lambda x, index: x.index_put_((index,), x[0].clone(), accumulate=True),
        lambda x, index: F.embedding(index.cuda(), x),
        lambda x, index: F.cross_entropy(x[:2], index.cuda()),
        lambda x, index: F.nll_loss(x[:2], index.cuda()),
    ],
)
def test_an_index_out_of_range_is_never_wrapped(use, place, bad):
    x = minigrad.ones(3, 3, device="cuda")
    with pytest.raises(IndexError, match=str(bad)):
        use(x, minigrad.tensor([0, bad], device=place))
    assert x.sum().item() == 9


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_the_last_write_to_a_repeated_index_wins(data):
    shape = data.draw(arrays.array_shapes(min_dims=1, max_dims=4, max_side=3))
    picked = data.draw(arrays.array_shapes(min_dims=1, max_dims=2, min_side=0, max_side=4))
    dims = data.draw(st.sets(st.sampled_from(range(len(shape))), min_size=1))
    key = tuple(
        data.draw(arrays.arrays("int64", picked, elements=st.integers(-length, length - 1)))
        if dim in dims
        else slice(None)
        for dim, length in enumerate(shape)
    )
    wanted = np.zeros(shape)[key].shape[data.draw(st.integers(0, 2)) :]
    values = np.arange(1.0, math.prod(wanted) + 1).reshape(wanted)
    on_both(lambda x, new: written(x, key, new), np.zeros(shape), values, exact=True)
    on_both(lambda x, new: written(x, key, new), np.zeros(shape, int), values.astype(int), exact=True)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "int64", "float32"])
@pytest.mark.parametrize("index", [[2, 2, 0, 2], []])
def test_repeated_additions_add_up(dtype, index):
    data = np.array([0, 1, 200]).astype(dtype), np.array(index, int), np.full(len(index), 100).astype(dtype)
    on_both(lambda x, index, parts: x.index_add(0, index, parts), *data)


def test_overlapping_assignments_read_before_they_write():
    def shifted(x):
        x = x.clone()
        x[:, 1:] = x[:, :-1]
        x[[1, 0]] = x
        return x

    on_both(shifted, np.arange(6.0).reshape(2, 3))
    on_both(shifted, np.arange(6).reshape(2, 3))
    order = minigrad.tensor([1, 2, 0], device="cuda")
    order[order] = order + 10
    assert order.tolist() == [10, 11, 12]


def test_an_expanded_tensor_is_not_written():
    x = minigrad.zeros(1, device="cuda")
    with pytest.raises(RuntimeError, match="single memory location"):
        x.expand(3).copy_(minigrad.arange(3.0, device="cuda"))
    assert x.expand(3).fill_(2).tolist() == [2, 2, 2]


@pytest.mark.parametrize("size", [1, 100])
def test_gradients_share_memory_with_nothing(size):
    a, b = (minigrad.ones(size, device="cuda", requires_grad=True) for _ in "ab")
    seed = minigrad.ones(size, size, device="cuda")
    (a + b).diag().backward(seed)
    a.grad += 1
    assert (b.grad.sum().item(), seed.sum().item()) == (size, size * size)


# Arithmetic

CORNERS = [1.0, -1.0, 0.1, -0.1, 0.0, 7.5, -3.0, 1e-3, 1e6, math.inf, -math.inf, math.nan]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("op", [minigrad.floor_divide, minigrad.remainder])
def test_floor_division_rounds_as_on_the_cpu(op, dtype):
    x, y = np.meshgrid(*[np.array(CORNERS, dtype)] * 2)
    on_both(op, x, y, exact=True)
    for number in (0.1, -3, 0.0):
        on_both(lambda x, number=number: op(x, number), x, exact=True)
        on_both(lambda y, number=number: op(number, y), y, exact=True)


def test_large_integers_divide_exactly():
    big = np.array([2**62 + 1, -(2**62) - 1, 7, -7])
    for mode in ("trunc", "floor"):
        on_both(lambda x, y, mode=mode: x.div(y, rounding_mode=mode), big[:, None], np.array([3, -2]))
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        minigrad.tensor(big, device="cuda") // 0


def test_numbers_in_rules():
    on_both(lambda x: x**0 + 0**x + 2**x + x.clamp(0.5, 1.5), [0.0, 1.0, 2.0])


@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize("call", [minigrad.linalg.inv, minigrad.linalg.cholesky, lambda a: minigrad.linalg.solve(a, a)])
def test_a_singular_matrix_raises(call, batch):
    with pytest.raises(minigrad.linalg.LinAlgError):
        call(minigrad.ones(*batch, 2, 2, device="cuda"))


def test_solve_broadcasts_and_det_allows_singular_matrices():
    matrices, sides = np.random.default_rng(0).normal(size=(2, 3, 2, 2))
    on_both(minigrad.linalg.solve, matrices[0], sides)
    on_both(minigrad.linalg.solve, matrices, sides[0])
    on_both(minigrad.linalg.det, np.ones((2, 2)))


# Random numbers


def test_a_seed_gives_the_cpus_numbers_for_small_draws():
    def draws(device):
        minigrad.manual_seed(1)
        x = minigrad.randn(50, device=device)
        return [each.cpu() for each in (x, F.dropout(x), minigrad.randperm(9, device=device))]

    assert_close(draws("cuda"), draws("cpu"))


def test_large_dropout_follows_the_seed_and_the_saved_state():
    x = minigrad.ones(DEVICE_DRAW, device="cuda")
    minigrad.manual_seed(1)
    first, state, second = F.dropout(x, 0.25), minigrad.get_rng_state(), F.dropout(x, 0.25)
    assert not minigrad.equal(first, second)
    assert (first == 0).float().mean().item() == pytest.approx(0.25, abs=0.01)
    minigrad.set_rng_state(state)
    assert minigrad.equal(F.dropout(x, 0.25), second)
    minigrad.cuda.manual_seed_all(1)
    assert minigrad.equal(F.dropout(x, 0.25), first)
