"""backward() and autograd.grad: accumulation, freeing, hooks, grad modes, and graphs of any depth."""

import gc
import threading
import weakref

import pytest

import minigrad
from minigrad import tensor
from minigrad.autograd import grad
from minigrad.core.node import Node


def leaf(*values):
    return tensor(values, dtype=minigrad.float64, requires_grad=True)


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def test_a_reused_tensor_gets_the_sum_and_passes_add_up():
    x = leaf(2, 3)
    for passes in (1, 2):
        (x * x + x).sum().backward()
        assert x.grad.tolist() == [5 * passes, 7 * passes]


def test_a_gradient_has_the_shape_and_dtype_of_its_input():
    column, row = minigrad.ones(2, 1, requires_grad=True), leaf(1, 2, 3)
    (column * row).sum().backward()
    assert (column.grad.tolist(), column.grad.dtype, row.grad.tolist()) == ([[6], [6]], minigrad.float32, [2, 2, 2])


@pytest.mark.parametrize("length", [2, 100])
def test_a_grad_shares_memory_with_nothing(length):
    a, b = (minigrad.ones(length, requires_grad=True) for _ in range(2))
    seed = minigrad.ones(length)
    for _ in range(2):
        (a[None] + b[None])[0].backward(seed)
    a.grad.zero_()
    assert (b.grad.tolist(), seed.tolist()) == ([2] * length, [1] * length)


def test_a_second_pass_needs_retain_graph():
    x = leaf(2)
    y = (x * x).sum()
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(RuntimeError, match="second time.*retain_graph=True"):
        y.backward()
    assert x.grad.tolist() == [8]


def test_a_pass_that_fails_changes_no_grad():
    early, late = leaf(1), leaf(1)
    spoilt = early.exp()
    total = spoilt.sum() + late.sum()
    spoilt.detach().add_(1)
    with pytest.raises(RuntimeError, match="inplace"):
        total.backward()
    assert early.grad is None and late.grad is None and minigrad.is_grad_enabled()


def test_inputs_limits_whose_grad_is_filled():
    a, b = leaf(2), leaf(3)
    middle = a * b
    (middle**2).backward(inputs=[b, middle])
    assert (a.grad, b.grad.tolist(), middle.grad.tolist()) == (None, [24], [12])


def test_an_unused_input_is_an_error_or_none_or_zeros():
    used, unused = leaf(1), leaf(1, 2)
    with pytest.raises(RuntimeError, match="index 1.*allow_unused"):
        grad(used * 2, (used, unused))
    assert grad(used * 2, unused, allow_unused=True) == (None,)
    assert grad(used * 2, unused, materialize_grads=True)[0].tolist() == [0, 0]
    assert used.grad is None


def test_create_graph_reaches_any_order():
    x = leaf(2)
    y, found = x**5 / x, []
    for _ in range(4):
        (y,) = grad(y, x, create_graph=True)
        found.append(y.item())
    assert found == pytest.approx([32, 48, 48, 24])


@pytest.mark.parametrize(
    "call, error, words",
    [
        (lambda: leaf(1, 2).backward(), RuntimeError, r"scalar outputs.*\(2,\).*sum"),
        (lambda: leaf(1, 2).backward(leaf(1)), RuntimeError, r"\(1,\).*\(2,\)"),
        (lambda: leaf(1).backward(1.0), TypeError, "Tensor"),
        (lambda: tensor(1.0).backward(), RuntimeError, "requires_grad=True"),
        (lambda: leaf(1).backward(inputs=[]), RuntimeError, "empty"),
        (lambda: tensor(1, requires_grad=True), RuntimeError, "floating point"),
        (lambda: (leaf(1) * 2).requires_grad_(False), RuntimeError, "detach"),
        (lambda: setattr(leaf(1), "grad", leaf(1, 2)), RuntimeError, "shape"),
        (lambda: tensor(1.0).register_hook(print), RuntimeError, "require grad"),
    ],
)
def test_misuse_is_explained(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_next_functions_lead_back_to_the_leaves():
    x = leaf(1)
    y = (x * tensor([2.0])).sum()
    ((product, _),) = y.grad_fn.next_functions
    (start, _), constant = product.next_functions
    assert (y.grad_fn.name(), product.name(), constant, start.next_functions) == ("sum", "mul", (None, 0), ())
    assert start.variable is x and x.grad_fn is None and x.is_leaf and not y.is_leaf


# Hooks


def test_hooks_run_in_order_on_the_whole_gradient_until_removed():
    x, seen = leaf(1), []
    y = x * 1
    y.register_hook(lambda gradient: seen.append(gradient.item()))
    scaling = y.register_hook(lambda gradient: gradient * 10)
    x.register_hook(lambda gradient: seen.append(gradient.item()))
    (y + y).backward(retain_graph=True)
    scaling.remove()
    (y + y).backward()
    assert (seen, x.grad.item()) == ([2, 20, 2, 2], 22)


def test_a_hook_that_writes_to_its_gradient_spoils_no_other():
    a, b = leaf(1, 1), leaf(1, 1)
    a.register_hook(lambda gradient: gradient.mul_(5))
    (a + b).sum().backward()
    assert (a.grad.tolist(), b.grad.tolist()) == ([5, 5], [1, 1])


def test_a_hook_must_keep_the_shape():
    x = leaf(1, 2)
    x.register_hook(minigrad.sum)
    with pytest.raises(RuntimeError, match=r"hook.*\(2,\)"):
        x.sum().backward()


def test_retain_grad_follows_a_tensor_through_a_write():
    y = leaf(1) * 2
    y.retain_grad()
    y.mul_(3)
    (y * 5).backward()
    assert y.retains_grad and y.grad.tolist() == [5]


# Grad modes


@pytest.mark.parametrize("off", [minigrad.no_grad, minigrad.inference_mode, lambda: minigrad.set_grad_enabled(False)])
def test_a_mode_works_as_a_block_and_a_decorator_and_survives_errors(off):
    x = leaf(1)

    @off()
    def recurse(depth):
        return recurse(depth - 1) if depth else x * 2

    with pytest.raises(KeyError), off():
        assert not (x * 2).requires_grad
        raise KeyError
    assert not recurse(3).requires_grad and (x * 2).requires_grad


def test_enable_grad_undoes_no_grad_but_not_inference_mode():
    for outer, records in ((minigrad.no_grad, True), (minigrad.inference_mode, False)):
        with outer(), minigrad.enable_grad():
            assert (leaf(1) * 2).requires_grad is records


def test_a_decorated_generator_keeps_its_mode_to_itself():
    @minigrad.no_grad()
    def modes():
        for _ in range(2):
            yield minigrad.is_grad_enabled()

    assert [(inside, minigrad.is_grad_enabled()) for inside in modes()] == [(False, True)] * 2


def test_each_thread_has_its_own_mode():
    seen = []
    with minigrad.no_grad():
        worker = threading.Thread(target=lambda: seen.append(minigrad.is_grad_enabled()))
        worker.start()
        worker.join()
    assert seen == [True]


# Depth and memory


def live_nodes():
    return sum(type(each) is Node for each in gc.get_objects())


@pytest.mark.cpu_only
def test_a_chain_of_a_million_ops_backpropagates_and_is_freed_without_the_collector(no_collector):
    before, x = live_nodes(), tensor(1.0, dtype=minigrad.float64, requires_grad=True)
    y = x
    for _ in range(500_000):
        y = y * 1.000001 + 0.5
    y.backward()
    assert x.grad.item() == pytest.approx(1.000001**500_000)
    del y
    assert live_nodes() == before


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    "step",
    [lambda y: y.view(1), lambda y: y.add_(1), lambda y: y[:].mul_(1), lambda y: y.detach().requires_grad_() * 1],
    ids=["views", "writes", "writes to views", "leaves"],
)
def test_other_chains_are_as_free_of_recursion_and_cycles(step, no_collector):
    before, y = live_nodes(), leaf(1) * 1
    for _ in range(1500):
        y = step(y)
    y.backward()
    del y
    assert live_nodes() == before


@pytest.mark.cpu_only
def test_backward_releases_large_saved_values_although_the_loss_is_kept(no_collector):
    hidden = minigrad.ones(1000, requires_grad=True).tanh()
    loss, saved = (hidden * hidden).sum(), weakref.ref(hidden._data)
    del hidden
    assert saved() is not None
    loss.backward()
    assert saved() is None
