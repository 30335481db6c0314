"""Tensors as shaded grids."""

import re
import subprocess
import sys

import numpy as np
import pytest

import minigrad
from minigrad.viz.display import number


def cells(tensor):
    """(index, exact value, text) for each cell."""
    found = re.findall(r'title="\[([\d, ]+)\] = ([^"]+)">([^<]+)<', tensor._repr_html_())
    return [(tuple(map(int, index.split(","))), exact, text) for index, exact, text in found]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1.0, "1"), (-0.5, "−0.5"), (-0.0, "0"), (1.23456, "1.23"), (999.7, "1000"), (12345.6, "12346"),
        (1e-7, "1e−7"), (-2.5e20, "−2.5e20"), (float("nan"), "NaN"), (float("-inf"), "−inf"),
        (2**62 + 1, "4611686018427387905"), (True, "True"),
    ],
)  # fmt: skip
def test_number(value, text):
    assert number(value) == text


@pytest.mark.parametrize("shape", [(1,), (12,), (3, 4), (16, 12), (2, 3, 4), (2, 1, 2, 3)])
def test_a_small_tensor_shows_every_element_in_order(shape):
    x = minigrad.arange(int(np.prod(shape))).reshape(shape) - 3
    assert [(index, int(exact)) for index, exact, _ in cells(x)] == list(np.ndenumerate(x.numpy()))


@pytest.mark.parametrize("shape", [(1000,), (100, 50), (20, 30, 40), (3, 4, 5, 6, 7)])
def test_a_large_view_shows_the_elements_at_its_ends(shape):
    x = minigrad.arange(int(np.prod(shape))).reshape(shape).transpose(0, -1)
    shown = cells(x)
    assert all(x[index].item() == int(text) for index, _, text in shown)
    assert shown[0][0] == (0,) * x.ndim and shown[-1][0] == tuple(length - 1 for length in x.shape)
    assert len(shown) < 800


def test_a_huge_tensor_is_not_read_in_full():
    assert len(minigrad.ones(1).expand(10**4, 10**4, 10**4, 10**4)._repr_html_()) < 60_000


def test_nan_in_the_part_left_out_is_counted():
    x = minigrad.arange(1000.0)
    x[500], x[501], x[502] = float("nan"), float("inf"), float("inf")
    assert "from 0 to 999, 1 NaN, 2 inf" in x._repr_html_()


def test_the_heading_has_shape_dtype_and_grad_status():
    x = minigrad.ones(2, 3, dtype=minigrad.float64, requires_grad=True)
    assert "(2, 3)" in x._repr_html_() and "float64 · requires_grad=True" in x._repr_html_()
    assert "grad_fn=&lt;tanh&gt;" in x.tanh()._repr_html_()
    assert "grad" not in x.detach()._repr_html_()


def test_scalars_empties_bools_and_non_finite_values():
    assert minigrad.tensor(1.0)._repr_html_() is None
    assert "no elements" in minigrad.zeros(0, 3)._repr_html_()
    assert [text for *_, text in cells(minigrad.tensor([True, False]))] == ["True", "False"]
    assert [text for *_, text in cells(minigrad.tensor([float("nan"), float("-inf"), 0]))] == ["NaN", "−inf", "0"]


def test_precision_follows_the_print_options():
    minigrad.set_printoptions(precision=7)
    try:
        assert cells(minigrad.tensor([1 / 3]))[0][2] == "0.3333333"
    finally:
        minigrad.set_printoptions(profile="default")


def test_showing_a_tensor_loads_no_heavy_library():
    code = "import sys, minigrad; minigrad.ones(2)._repr_html_(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"graphviz", "pygraphviz", "anywidget", "ipywidgets", "scipy"} & set(loaded)
