"""Tensors among Python's and NumPy's own values: printing, copying, pickling and sharing memory."""

import copy
import pickle
import pickletools

import numpy as np
import pytest

import minigrad
from minigrad import nn, tensor
from minigrad.testing import assert_close


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    "make, text",
    [
        (lambda: tensor([[1.5, -2], [0, 10]]), "tensor([[ 1.5000, -2.0000],\n        [ 0.0000, 10.0000]])"),
        (lambda: tensor([1e-5, np.nan]), "tensor([1.0000e-05,        nan])"),
        (lambda: tensor(2.0, requires_grad=True), "tensor(2., requires_grad=True)"),
        (lambda: tensor(2.0, requires_grad=True) * 2, "tensor(4., grad_fn=<mul>)"),
        (lambda: minigrad.zeros(0, 2).long(), "tensor([], size=(0, 2), dtype=minigrad.int64)"),
        (lambda: minigrad.arange(2000), "tensor([   0,    1,    2,  ..., 1997, 1998, 1999])"),
    ],
)
def test_repr(make, text):
    assert repr(make()) == text


def test_print_options():
    minigrad.set_printoptions(precision=1, threshold=3, edgeitems=1)
    try:
        assert repr(minigrad.linspace(0, 1, 5).cpu() + 0.1) == "tensor([0.1,  ..., 1.1])"
    finally:
        minigrad.set_printoptions(profile="default")


def test_pythons_protocols():
    x = tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)
    assert [row.tolist() for row in reversed(x)] == [[3, 4], [1, 2]] and len(x) == 2
    assert (f"{x[0, 1]:.2f}", 3 in x, 5 in x, x == "text", {x: 1}[x]) == ("2.00", True, False, False, 1)
    assert sum(x).requires_grad


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))], ids=["copy", "pickle"])
def test_a_duplicate_is_equal_and_apart(duplicate):
    ramp, parameter = minigrad.arange(6.0).view(2, 3), nn.Parameter(minigrad.ones(2))
    parameter.note = "kept"
    for x in (ramp.T, ramp[1, 1], ramp[:0], ramp.expand(2, 2, 3), ramp > 2, ramp.byte(), ramp.sum(), parameter):
        twin = duplicate(x)
        assert_close(twin, x)
        assert (type(twin), twin.requires_grad, twin.is_leaf) == (type(x), x.requires_grad, True)
        twin.detach().zero_()
    assert (twin.note, ramp.sum().item(), parameter.sum().item()) == ("kept", 15, 2)


def test_deepcopy_keeps_grad_and_sharing_and_refuses_a_graph():
    x = minigrad.ones(2, requires_grad=True)
    x.sum().backward()
    twin, part = copy.deepcopy((x, x.detach()[1:]))
    part.zero_(), twin.grad.mul_(2)
    assert (twin.tolist(), twin.grad.tolist(), x.grad.tolist()) == ([1, 0], [2, 2], [1, 1])
    with pytest.raises(RuntimeError, match="detach"):
        copy.deepcopy(x * 2)


def test_a_pickle_names_no_file_of_the_package():
    stored = pickle.dumps([nn.Parameter(minigrad.ones(1)), minigrad.Size([1]), minigrad.int64, tensor(1).device], 3)
    modules = {where.split()[0] for code, where, _ in pickletools.genops(stored) if code.name == "GLOBAL"}
    assert modules == {"minigrad", "builtins"}


def test_a_pickle_of_format_1_loads_and_a_newer_one_is_refused():
    fields = dict(dtype="int32", shape=(1,), bytes=b"\7\0\0\0", device="cpu", requires_grad=False, parameter=False)
    assert minigrad._rebuild_tensor(1, fields).tolist() == [7]
    with pytest.raises(RuntimeError, match="format 99.*Upgrade"):
        minigrad._rebuild_tensor(99, fields)


@pytest.mark.cpu_only
@pytest.mark.parametrize("borrow", [minigrad.from_numpy, minigrad.as_tensor, minigrad.from_dlpack])
@pytest.mark.parametrize("lend", [minigrad.Tensor.numpy, np.asarray, np.from_dlpack])
def test_memory_is_shared_with_numpy_both_ways(borrow, lend):
    array = np.zeros((2, 3))
    x = borrow(array.T)
    x[1, 0] = 5
    assert array[0, 1] == 5 and np.shares_memory(lend(x[1:]), array)
    with pytest.raises((RuntimeError, BufferError), match="detach"):
        lend(x.requires_grad_())


@pytest.mark.cpu_only
@pytest.mark.parametrize("value", [np.float64(2), np.int64(2), np.array([2], np.float32)], ids=repr)
def test_numpy_values_stand_on_either_side_and_keep_the_graph(value):
    x = tensor([4.0], requires_grad=True)
    results = [value + x, value - x, value * x, value / x, value**x, x - value, x / value, x**value]
    assert [each.item() for each in results] == [6, -2, 8, 0.5, 16, 2, 2, 16]
    assert all(each.requires_grad and each.dtype is minigrad.float32 for each in results)
    assert (value < x).dtype is minigrad.bool


def test_assert_close_says_what_differs():
    assert_close({"a": [tensor(1.0)]}, {"a": [tensor(1.000001)]})
    with pytest.raises(AssertionError, match=r"(?s)1 / 2.*index \(1,\).*\['a'\]"):
        assert_close({"a": tensor([1.0, 2.0])}, {"a": tensor([1.0, 2.1])})
    for other, words in ((tensor([1.0]), "shape"), (tensor(1.0).double(), "dtype"), (tensor(np.nan), "not close")):
        with pytest.raises(AssertionError, match=words):
            assert_close(tensor(1.0), other)
