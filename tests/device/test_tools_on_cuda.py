"""Pictures, diagnoses, compiled steps and the benchmark work on the device as on the CPU."""

import copy
import runpy
from pathlib import Path

import pytest

import minigrad
from minigrad import nn, optim
from minigrad.nn import functional as F
from minigrad.testing import assert_close

pytestmark = pytest.mark.usefixtures("cuda")


@pytest.fixture
def viz():
    """A GPU machine need not have what pictures are drawn with."""
    for name in ("graphviz", "pygraphviz", "anywidget"):
        pytest.importorskip(name)


def leaves(device):
    x = minigrad.tensor([[0.0, 1.0], [4.0, 9.0]], device=device, requires_grad=True)
    return x, minigrad.tensor(2.0, device=device, requires_grad=True)


def formula(x, scale):
    y = (x * scale).sqrt() @ x.detach()
    y[0] += x[x.argmin(0), x.argmax(0)]
    return y.repeat(40, 1).relu().sum()


def after_backward(view):
    def look(*inputs):
        loss = formula(*inputs)
        loss.backward()
        return view(loss)

    return look


VIEWS = {
    "draw a call": lambda *inputs: minigrad.draw(formula, *inputs).source,
    "draw a loss": after_backward(lambda loss: minigrad.draw(loss).source),
    "worksheet": lambda *inputs: minigrad.worksheet(minigrad.mul, *inputs).answers.source,
    "diagnose": lambda *inputs: str(minigrad.diagnose(formula, *inputs)),
    "storage": lambda x, scale: minigrad.draw_storage(x, column=x[:, 1])._repr_html_(),
    "grid": lambda x, scale: x._repr_html_().replace(" · cuda:0", ""),
}


@pytest.mark.parametrize("name", VIEWS)
def test_views_show_the_cpus_numbers(name, viz):
    on_gpu, on_cpu = (VIEWS[name](*leaves(device)) for device in ("cuda", "cpu"))
    assert on_gpu == on_cpu


def test_a_cpu_scalar_beside_a_gpu_tensor_is_drawn_with_its_gradient(viz):
    mixed, plain = (minigrad.draw(minigrad.mul, leaves(device)[0], leaves("cpu")[1]) for device in ("cuda", "cpu"))
    assert mixed.source == plain.source


def test_the_benchmark_gives_the_cpus_losses(capsys):
    main = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "gpu.py"))["main"]
    assert main(["--small", "--no-torch", "--steps", "1"]) == 0
    assert capsys.readouterr().out.count("ms a step") == 4


def trainer(model):
    optimizer = optim.AdamW(model.parameters())

    def step(x, y):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    return step


def classifier():
    layers = nn.Conv2d(1, 2, 3, bias=False), nn.BatchNorm2d(2), nn.GELU(), nn.MaxPool2d(2), nn.Dropout(), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(8, 3)).cpu()


def batch(device):
    return minigrad.randn(5, 1, 6, 6, device=device), minigrad.randint(3, (5,), device=device)


@pytest.mark.parametrize("compiled", [False, True])
def test_training_gives_the_cpus_weights(compiled):
    first, runs = classifier(), []
    for device in ("cuda", "cpu"):
        minigrad.manual_seed(1)
        model = copy.deepcopy(first).to(device)
        step = minigrad.compile(trainer(model)) if compiled and device == "cuda" else trainer(model)
        losses = [step(*batch(device)).detach() for _ in range(4)]
        assert losses[-1].device.type == device
        runs.append([each.cpu() for each in (*losses, *model.state_dict().values())])
    assert_close(*runs, rtol=1e-4, atol=1e-4)


def test_a_compiled_step_waits_only_to_check_its_labels(counts):
    step, (x, y) = minigrad.compile(trainer(classifier().cuda())), batch("cuda")
    for _ in range(3):
        counts.clear()
        step(x, y)
    assert counts["waits"] == 1
    with pytest.raises(IndexError, match="out of bounds"):
        step(x, y + 3)


LARGE_OPS = {
    **{op.__name__: op for op in (F.gelu, F.silu, minigrad.sigmoid)},
    "gelu_tanh": lambda x: F.gelu(x, "tanh"),
    "softmax": lambda x: x.softmax(-1),
    "layer_norm": lambda x: F.layer_norm(x, x.shape[-1:]),
    "sum of rows": lambda x: x.sum((1, 2)),
    "sum of columns": lambda x: x.sum((0, 1), keepdim=True),
    "transposed": lambda x: F.gelu(x.mT).mean(2),
}


@pytest.mark.parametrize("dtype", [minigrad.float32, minigrad.float64], ids=str)
@pytest.mark.parametrize("name", LARGE_OPS)
def test_large_tensors_give_the_cpus_answers(name, dtype):
    values, found = 3 * minigrad.randn(32, 33, 65, dtype=dtype, device="cpu"), []
    for device in ("cuda", "cpu"):
        x = values.to(device, copy=True).requires_grad_()
        y = LARGE_OPS[name](x)
        y.backward(y.detach().cos())
        found.append([y.detach().cpu(), x.grad.cpu()])
    assert_close(*found, rtol=1e-4, atol=2e-3 if dtype == minigrad.float32 and "sum" in name else 1e-4)
