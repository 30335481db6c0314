"""Each operator against NumPy, on awkward inputs. Unlike tests/parity, this also runs on a GPU."""

import itertools
import math

import numpy as np
import pytest
import scipy.special

import minigrad
from minigrad import tensor

EDGES = np.array([[-np.inf, -2.5, -1, -0.0], [0.5, 1, 1, 1.5], [3, 40, np.inf, np.nan]])
TIES = np.array([[[2.0, 0, 2, -1], [0, 0, 3, 3], [-1, 5, 5, 0]], [[1, 1, 1, 1], [4, -4, 0, 2], [2, 0, 2, -1]]])
SQUARE = np.array([[4.0, 1, 0], [1, 3, -1], [0, -1, 2]])
INDEX = np.array([[2, 0, 2, 1], [0, 0, 1, 1]])
DTYPES = [minigrad.bool, minigrad.uint8, minigrad.int32, minigrad.int64, minigrad.float32, minigrad.float64]


def named_alike(names):
    return {name: getattr(np, name, None) or getattr(scipy.special, name) for name in names.split()}


UNARY = named_alike(
    "abs acos acosh asin asinh atan atanh ceil cos cosh erf erfinv exp expm1 floor isfinite isinf isnan log log10 "
    "log1p log2 logical_not nan_to_num negative reciprocal round sin sinh sqrt square tan tanh trunc"
) | dict(sigmoid=scipy.special.expit, rsqrt=lambda x: 1 / np.sqrt(x), relu=lambda x: np.maximum(x, 0))
BINARY = named_alike(
    "add subtract multiply divide atan2 fmod logaddexp logical_and logical_or logical_xor maximum minimum pow isclose"
) | dict(eq=np.equal, ne=np.not_equal, lt=np.less, le=np.less_equal, gt=np.greater, ge=np.greater_equal)
REDUCTIONS = named_alike("all amax amin any argmax argmin logsumexp mean prod sum") | dict(
    norm=np.linalg.norm,
    std=lambda x, **how: x.std(ddof=1, **how),
    var=lambda x, **how: x.var(ddof=1, **how),
)


def layouts(array):
    """The same values with other strides, then one element, then none."""
    backwards = tensor(array.T.copy()).permute(*reversed(range(array.ndim)))
    spaced = tensor(array.repeat(2, -1))[..., ::2]
    corner = (-1,) * array.ndim
    yield from ((each, array) for each in (tensor(array), backwards, spaced))
    yield from ((tensor(array)[key], array[key]) for key in (corner, slice(0)))


def check(found, expected):
    np.testing.assert_allclose(found.numpy(force=True), expected, 1e-10, 1e-12, strict=True)


@pytest.fixture(autouse=True)
def quiet_reference():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("name", UNARY)
def test_unary(name):
    for x, array in layouts(EDGES):
        check(getattr(minigrad, name)(x), UNARY[name](array))


@pytest.mark.parametrize("name", BINARY)
def test_binary_with_broadcasting(name):
    column = EDGES.reshape(-1, 1, 1)
    for x, array in layouts(EDGES):
        check(getattr(minigrad, name)(x, tensor(column)), BINARY[name](array, column))


@pytest.mark.parametrize("name", REDUCTIONS)
def test_reductions(name):
    for (x, array), dim, keep in itertools.product(list(layouts(TIES))[:3], (None, 0, -1), (False, True)):
        check(getattr(x, name)(dim=dim, keepdim=keep), REDUCTIONS[name](array, axis=dim, keepdims=keep))


CALLS = {
    "cumsum": (lambda x: x.cumsum(1), lambda x: x.cumsum(1)),
    "cumprod": (lambda x: x.cumprod(-1), lambda x: x.cumprod(-1)),
    "softmax": (lambda x: x.softmax(1), lambda x: scipy.special.softmax(x, 1)),
    "log_softmax": (lambda x: x.log_softmax(-1), lambda x: scipy.special.log_softmax(x, -1)),
    "argsort": (lambda x: x.argsort(descending=True), lambda x: (-x).argsort(stable=True)),
    "sort": (lambda x: x.sort(1).values, lambda x: np.sort(x, 1)),
    "topk": (lambda x: x.topk(2).values, lambda x: -np.sort(-x)[..., :2]),
    "median": (lambda x: x.median(-1).values, lambda x: np.sort(x)[..., 1]),
    "max": (lambda x: x.max(1).indices, lambda x: x.argmax(1)),
    "unique": (lambda x: x.unique(), np.unique),
    "count_nonzero": (lambda x: x.count_nonzero(1), lambda x: np.count_nonzero(x, 1)),
    "diff": (lambda x: x.diff(2), lambda x: np.diff(x, 2)),
    "clamp": (lambda x: x.clamp(0, 2), lambda x: x.clip(0, 2)),
    "floor_divide": (lambda x: x // -2, lambda x: x // -2),
    "remainder": (lambda x: x % -3, lambda x: x % -3),
    "integer division": (lambda x: x.long() // -2 + x.long() % 3, lambda x: (x // -2 + x % 3).astype(int)),
    "where": (lambda x: minigrad.where(x > 0, x, 7), lambda x: np.where(x > 0, x, 7)),
    "cat": (lambda x: minigrad.cat([x, x[:, :1]], -2), lambda x: np.concatenate([x, x[:, :1]], -2)),
    "stack": (lambda x: minigrad.stack(x.unbind(1), -1), lambda x: np.moveaxis(x, 1, -1)),
    "split": (lambda x: x.split(3, -1)[1], lambda x: x[..., 3:]),
    "reshape": (lambda x: x.reshape(4, -1), lambda x: x.reshape(4, -1)),
    "flip": (lambda x: x.flip(0, 2), lambda x: x[::-1, :, ::-1]),
    "roll": (lambda x: x.roll((1, -1), (1, 2)), lambda x: np.roll(x, (1, -1), (1, 2))),
    "tile": (lambda x: x.tile(2, 3), lambda x: np.tile(x, (2, 3))),
    "repeat_interleave": (lambda x: x.repeat_interleave(tensor([0, 2, 1]), 1), lambda x: x.repeat([0, 2, 1], 1)),
    "tril": (lambda x: x.tril(-1) + x.triu(2), lambda x: np.tril(x, -1) + np.triu(x, 2)),
    "diagonal": (lambda x: x.diagonal(1, 1, 2), lambda x: x.diagonal(1, 1, 2)),
    "unfold": (lambda x: x.unfold(2, 3, 1), lambda x: np.lib.stride_tricks.sliding_window_view(x, 3, 2)),
    "lists": (lambda x: x[[1, -1], :, [3, 0]], lambda x: x[[1, -1], :, [3, 0]]),
    "an int before a list": (lambda x: x[1, :, [3, 0]], lambda x: x[1][:, [3, 0]]),
    "mask": (lambda x: x[x > 1], lambda x: x[x > 1]),
    "nonzero": (lambda x: x.nonzero(), np.argwhere),
    "gather": (lambda x: x[0].gather(0, tensor(INDEX)), lambda x: np.take_along_axis(x[0], INDEX, 0)),
    "scatter_add": (
        lambda x: x[0].scatter_add(0, tensor(INDEX), x[1]),
        lambda x: x[0] + ((np.arange(3)[:, None, None] == INDEX) * x[1, :2]).sum(1),
    ),
    "matmul": (lambda x: x.mT @ x[0] @ x[0, 0], lambda x: x.mT @ x[0] @ x[0, 0]),
    "integer matmul": (lambda x: x.long() @ x.long().mT, lambda x: (x @ x.mT).astype(int)),
    "einsum": (lambda x: minigrad.einsum("bij,bkj->ki", x, x), lambda x: np.einsum("bij,bkj->ki", x, x)),
    "solve": (lambda x: minigrad.linalg.solve(tensor(SQUARE), x), lambda x: np.linalg.solve(SQUARE, x)),
}


@pytest.mark.parametrize("name", CALLS)
def test_other_operators(name):
    ours, reference = CALLS[name]
    for x, array in list(layouts(TIES))[:3]:
        check(ours(x), reference(array))


@pytest.mark.parametrize("name", ["inv", "det", "cholesky"])
def test_square_matrices(name):
    check(getattr(minigrad.linalg, name)(tensor(SQUARE)), getattr(np.linalg, name)(SQUARE))


@pytest.mark.parametrize("first, second", list(itertools.combinations(DTYPES, 2)))
def test_the_wider_dtype_wins_but_a_0_dim_tensor_only_by_its_category(first, second):
    vector = minigrad.ones(2, dtype=first)
    same_category = first is not minigrad.bool and first.is_floating_point == second.is_floating_point
    assert (vector * minigrad.ones(2, dtype=second)).dtype is second
    assert (vector * minigrad.ones((), dtype=second)).dtype is (first if same_category else second)


def test_python_numbers_adapt_to_the_tensor():
    small = tensor([200], dtype=minigrad.uint8)
    assert ((small + 100).tolist(), small.sum().dtype) == ([44], minigrad.int64)
    assert (small * 0.5).dtype is (small / small).dtype is small.sqrt().dtype is minigrad.float32


@pytest.mark.filterwarnings("error")
def test_inf_and_nan_arise_silently_and_numpys_settings_stay():
    x = tensor([0.0, -1.0], requires_grad=True)
    with np.errstate(all="raise"):
        (x.log() / x + x.sqrt()).sum().backward()
        assert set(np.geterr().values()) == {"raise"}
    assert not x.grad.isfinite().any()


def slopes(function, *values):
    x = tensor(values, requires_grad=True)
    return minigrad.autograd.grad(function(x).sum(), x)[0].tolist()


def test_slopes_at_kinks_ties_and_zeros():
    for kinked in (minigrad.abs, minigrad.relu, minigrad.norm, minigrad.std, lambda x: x**0):
        assert slopes(kinked, 0.0, 0.0) == [0, 0]
    assert slopes(minigrad.max, 7.0, 7.0, 1.0) == [0.5, 0.5, 0]
    assert slopes(lambda x: x.max(0).values, 7.0, 7.0, 1.0) == [1, 0, 0]
    assert slopes(lambda x: x.clamp(0, 1), 0.0, 1.0, 2.0) == [1, 1, 0]
    assert slopes(minigrad.prod, 2.0, 0.0, 5.0) == [0, 10, 0]
    assert slopes(lambda x: x.cumprod(0), 2.0, 0.0, 5.0) == [1, 12, 0]
    assert slopes(lambda x: x.view(2, 2).det(), 1.0, 2.0, 2.0, 4.0) == pytest.approx([4, -2, -2, 1], abs=1e-5)
    assert slopes(lambda x: x[[1, -1, 0]], 1.0, 1.0) == [1, 2]


@pytest.mark.parametrize("large", [1e3, 1e8, 1e30])
def test_logsumexp_keeps_its_slopes_for_large_inputs(large):
    assert slopes(lambda x: x.logsumexp(0), large, large, -np.inf) == [0.5, 0.5, 0]


@pytest.mark.parametrize(
    "write",
    [
        lambda y, index, values: y.index_put((index,), values),
        lambda y, index, values: y.scatter(0, index, values),
        lambda y, index, values: y.__setitem__(index, values) or y,
    ],
    ids=["index_put", "scatter", "assignment"],
)
def test_of_repeated_writes_the_last_stays_and_alone_gets_a_gradient(write):
    assert write(minigrad.zeros(2), tensor([0, 0, 1]), tensor([10.0, 20.0, 30.0])).tolist() == [20, 30]
    assert slopes(lambda values: write(minigrad.zeros(2), tensor([0, 0, 1]), values), 1.0, 1.0, 1.0) == [0, 1, 1]


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("k", [0, 1, 7, 90])
def test_topk_of_a_long_dim_is_the_start_of_the_sort(k, largest):
    x = minigrad.randn(3, 90, 2)
    x[0, 5, 0], x[1, 8, 1] = math.nan, -math.inf
    found, ordered = x.topk(k, 1, largest), x.sort(1, descending=largest)
    minigrad.testing.assert_close(tuple(found), tuple(each[:, :k] for each in ordered), equal_nan=True)
