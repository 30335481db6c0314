"""Convolution, pooling and padding with random settings: the same answer as PyTorch, or both refuse."""

import numpy as np
import pytest
import torch

import minigrad

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:torch")


def outcome(T, name, arrays, options):
    leaves = [T.tensor(array, requires_grad=True) for array in arrays]
    try:
        result = getattr(T.nn.functional, name)(*leaves, **options)
    except RuntimeError, ValueError:
        return None
    output, *rest = result if isinstance(result, tuple) else [result]
    assert T is torch or output.is_contiguous()
    output.backward(T.tensor(np.random.default_rng(0).standard_normal(output.shape)))
    return [each.detach().numpy() for each in (output, *rest, *(leaf.grad for leaf in leaves))]


def assert_agree(name, arrays, **options):
    got, want = (outcome(T, name, arrays, options) for T in (minigrad, torch))
    case = f"{name} of {[array.shape for array in arrays]} with {options}"
    assert (got is None) == (want is None), case
    for ours, theirs in zip(got or (), want or ()):
        np.testing.assert_allclose(ours, theirs, atol=1e-9, strict=True, err_msg=case)


def pair(rng, low, high):
    return tuple(rng.integers(low, high + 1, 2).tolist())


@pytest.mark.parametrize("transposed", [False, True])
def test_convolutions(transposed):
    rng = np.random.default_rng(0)
    for _ in range(120):
        groups, inputs, outputs = rng.integers(1, 4, 3).tolist()
        images = int(rng.choice([0, 1, 3, 30, 170]))  # the large ones are cut into portions, in either layout
        x = rng.standard_normal((images, groups * inputs, rng.integers(1, 8), rng.choice([1, 4, 7, 30])))
        lead = (groups * inputs, outputs) if transposed else (groups * outputs, inputs)
        arrays = [x, rng.standard_normal((*lead, *pair(rng, 1, 4))), rng.standard_normal(groups * outputs)]
        options = dict(stride=pair(rng, 1, 4), padding=pair(rng, 0, 3), dilation=pair(rng, 1, 3), groups=groups)
        if not transposed:
            assert_agree("conv2d", arrays, **options)
        elif images:
            extra = tuple(int(rng.integers(max(each))) for each in zip(options["stride"], options["dilation"]))
            assert_agree("conv_transpose2d", arrays, output_padding=extra, **options)


def test_pooling():
    rng = np.random.default_rng(0)
    for _ in range(250):
        x = rng.integers(-2, 2, (rng.integers(3), 2, *pair(rng, 2, 9))).astype(float)  # with many ties
        options = dict(kernel_size=pair(rng, 1, 4), stride=pair(rng, 1, 3), padding=pair(rng, 0, 1))
        options["ceil_mode"] = rng.random() < 0.5
        assert_agree("avg_pool2d", [x], count_include_pad=rng.random() < 0.5, **options)
        assert_agree("adaptive_avg_pool2d", [x], output_size=pair(rng, 1, 5))
        x[x == -2] = -np.inf
        x.flat[:1] = np.nan
        assert_agree("max_pool2d", [x], dilation=pair(rng, 1, 2), return_indices=True, **options)


def test_a_window_of_more_than_256_elements():
    assert_agree("max_pool2d", [np.random.default_rng(0).standard_normal((2, 3, 20, 40))], kernel_size=20)


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_padding(mode):
    rng = np.random.default_rng(0)
    for _ in range(80):
        x = rng.standard_normal((2, 2, *pair(rng, 3, 5)))
        assert_agree("pad", [x], pad=pair(rng, -(mode != "circular"), 4) + pair(rng, 0, 4), mode=mode)


def test_nearest_resizing_picks_the_same_elements():
    for length in range(1, 20):
        x = np.arange(float(length)).reshape(1, 1, length)
        for size in range(1, 30):
            assert_agree("interpolate", [x], size=size)
