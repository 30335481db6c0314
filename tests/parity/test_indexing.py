"""Reading and writing with random keys, in PyTorch and in minigrad."""

import os

import numpy as np
from both import LIBRARIES, assert_agree, attempt
from hypothesis import assume, given, settings
from hypothesis import strategies as st

EXAMPLES = 20_000 if os.environ.get("MINIGRAD_FULL_PARITY") else 400
SHAPES = st.lists(st.sampled_from([2, 2, 2, 3, 3, 1, 0]), max_size=4).map(tuple)
INTS = st.sampled_from([0, 0, 1, 1, -1, -2, 2, 3])
BOUNDS = st.none() | st.integers(-4, 4)
VALUES = st.one_of(
    INTS,
    st.booleans(),
    st.lists(INTS, max_size=2),
    st.lists(st.lists(INTS, min_size=1, max_size=1), min_size=1, max_size=2),
    st.lists(st.booleans(), min_size=2, max_size=3),
)
MASKS = st.lists(st.lists(st.booleans(), min_size=2, max_size=2), min_size=2, max_size=2)
ENTRIES = st.one_of(
    st.tuples(st.just("plain"), st.one_of(INTS, st.none(), st.just(...), st.just(slice(None)))),
    st.tuples(st.just("plain"), st.builds(slice, BOUNDS, BOUNDS, st.sampled_from([None, None, 1, 2]))),
    st.tuples(st.sampled_from(["plain", "tensor", "tensor", "array"]), VALUES),
    st.tuples(st.just("tensor"), MASKS),  # as a list or an array, PyTorch counts a 2-D mask as one dim
)
KEYS = st.lists(ENTRIES, max_size=4).filter(lambda entries: entries.count(("plain", ...)) < 2)


def key_in(T, entries):
    def entry(kind, value):
        if kind == "plain":
            return value
        array = np.array(value, None if value != [] else np.int64)
        return T.tensor(array) if kind == "tensor" or not array.ndim else array

    return tuple(entry(*each) for each in entries)


def ramp(T, shape, requires_grad=True):
    return T.tensor(np.arange(1.0, np.prod(shape) + 1).reshape(shape), requires_grad=requires_grad)


def is_unchecked(shape, entries):
    """PyTorch checks index tensors only as it uses them, so not at all if the result is empty. minigrad always does."""
    theirs, ours = (attempt(lambda T: ramp(T, shape)[key_in(T, entries)].numel(), T) for T in LIBRARIES)
    return theirs == 0 and "out of bounds" in str(ours)


@settings(max_examples=EXAMPLES)
@given(SHAPES, KEYS)
def test_reading(shape, entries):
    assume(not is_unchecked(shape, entries))

    def read(T):
        x = ramp(T, shape)
        y = x[key_in(T, entries)]
        is_view = np.shares_memory(y.detach().numpy(), x.detach().numpy())
        return y, is_view, T.autograd.grad(y, x, ramp(T, tuple(y.shape), False))

    assert_agree(read)


@settings(max_examples=EXAMPLES)
@given(SHAPES, KEYS, st.sampled_from(["number", "0-dim", "row", "whole", "boxed", "misfit"]), st.booleans())
def test_writing(shape, entries, kind, tracked):
    assume(not is_unchecked(shape, entries))

    def write(T):
        x, key = ramp(T, shape, tracked), key_in(T, entries)
        place = tuple(x[key].shape)
        if len(set(x[key].flatten().tolist())) < x[key].numel():
            return None  # an index repeats, where PyTorch's gradient is wrong
        size = {"row": place[-1:], "whole": place, "boxed": (1, *place), "misfit": (5,)}.get(kind, ())
        value, y = -ramp(T, size, tracked), x.clone()
        y[key] = 0.5 if kind == "number" else value
        return y, tracked and T.autograd.grad(y, (x, value), ramp(T, shape, False), materialize_grads=True)

    assert_agree(write)
