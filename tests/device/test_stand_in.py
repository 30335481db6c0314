"""The stand-in is as strict as it says, and offers nothing that the real CuPy lacks."""

import importlib.util
import inspect
import re
from types import ModuleType

import numpy as np
import pytest
import stand_in

import minigrad

pytestmark = pytest.mark.cpu_only
xp = stand_in.modules()["cupy"]


def assign(target, key, value):
    target[key] = value


@pytest.mark.parametrize(
    "silently_wrong",
    [
        lambda x: x[xp.array([4])],
        lambda x: xp.add.at(x, xp.array([-5]), 1.0),
        lambda x: x[1.7],
        lambda x: assign(x, xp.array([0, 0]), xp.array([1.0, 2.0])),
        lambda x: assign(x, slice(1, None), x[:-1]),
        lambda x: assign(xp.broadcast_to(x[0], (4,)), ..., xp.arange(4.0)),
        lambda x: xp.negative(x, out=xp.broadcast_to(x[0], (4,))),
        lambda x: (x / 0).astype("int32"),
        lambda x: xp.lib.stride_tricks.as_strided(x, (5,), (8,)),
        lambda x: xp.arange(3) ** -1,
        lambda x: bool(x[:0]),
    ],
)
def test_it_fails_where_cupy_is_silent(silently_wrong):
    with pytest.raises(stand_in.Hazard):
        silently_wrong(xp.arange(4.0))


@pytest.mark.parametrize(
    "refused",
    [
        np.asarray,
        np.exp,
        lambda x: x + [1.0],
        lambda x: np.ones(4) * x,
        lambda x: assign(x, ..., np.ones(4)),
        lambda x: xp.add(x, x, where=x > 0),
        lambda x: x.max(initial=0),
        lambda x: xp.maximum.reduce(x),
        lambda x: xp.add.at(x.astype("uint8"), xp.array([0]), 1),
        lambda x: xp.where(True, x, 0),
        lambda x: xp.sort(x, stable=True),
        lambda x: x.flags.writeable,
        lambda x: x.base,
        lambda x: range(x.argmax()),
    ],
)
def test_it_refuses_what_cupy_refuses(refused):
    with pytest.raises((TypeError, ValueError, AttributeError)):
        refused(xp.arange(4.0))


def test_it_has_cupys_quirks():
    assert (xp.ones(1) // 0.1).tolist() == [10]
    assert (xp.full(1, 1e-38, "float32") / 10).tolist() == [0]
    assert xp.exp(xp.ones((2, 3)).T).flags.c_contiguous
    assert xp.isnan(xp.linalg.inv(xp.zeros((2, 2)))).all()
    x = xp.zeros(2)
    element = x[0]
    element += 1
    assert x.tolist() == [1, 0]


def test_it_counts(counts):
    x = xp.array([1.0, 2.0])
    (x[0] + x.sum()).item()
    x[x > 1]
    assert counts == {"uploads": 1, "launches": 4, "waits": 2}


@pytest.fixture(scope="module")
def cupy():
    """The real package, which imports without a driver."""
    if not importlib.util.find_spec("cupy"):
        pytest.skip("needs CuPy: pip install '.[cuda12]'")  # CI installs it for its second Python
    importlib.import_module("cupyx.scipy.special")
    return importlib.import_module("cupy")


def parameters(function):
    """Of a Python function, or of a Cython one from the first line of its docstring."""
    if inspect.isfunction(function) or not re.match(r"[\w.]+\(.*\)", function.__doc__ or ""):
        found = inspect.signature(function).parameters.values()
        return ["**" if each.kind is each.VAR_KEYWORD else each.name for each in found]
    listed = re.search(r"\((.*)\)", function.__doc__)[1].split(", ")
    return [each.partition("=")[0].split()[-1] for each in listed]


def check_parameters(listed, real):
    """Ours must be the real function's first parameters, in order, and then any of its keywords."""
    positional, _, keywords = (part.split() for part in listed.partition("*"))
    names = parameters(real)
    assert positional == names[: len(positional)], real
    assert "**" in names or set(keywords) <= set(names), real


def test_every_name_exists_in_cupy(cupy):
    def missing(ours, real):
        for name, member in vars(ours).items():
            if not name.startswith("_") and not hasattr(real, name):
                yield f"{real.__name__}.{name}"
            elif isinstance(member, ModuleType):
                yield from missing(member, getattr(real, name))

    for name, module in stand_in.modules().items():
        assert list(missing(module, importlib.import_module(name))) == []
    python_itself = {"__module__", "__weakref__", "__firstlineno__", "__static_attributes__"}
    assert set(dir(stand_in.ndarray)) - set(dir(cupy.ndarray)) - python_itself == set(stand_in.ndarray.__slots__[:2])
    assert hasattr(cupy.cuda.MemoryPool, "free_all_blocks")


def test_every_signature_fits_cupys(cupy):
    for name, listed in (stand_in.CREATORS | stand_in.VIEWS | stand_in.FUNCTIONS).items():
        check_parameters(listed, getattr(cupy, name))
    for name, listed in (stand_in.METHODS | stand_in.VIEW_METHODS).items():
        check_parameters(f"self {listed}", getattr(cupy.ndarray, name))
    pairs = [(function, getattr(cupy, function.__name__)) for function in stand_in.HANDMADE]
    pairs += [(getattr(xp.ndarray, name), getattr(cupy.ndarray, name)) for name in ("argmax", "astype", "copy", "take")]
    pairs += [
        (stand_in.as_strided, cupy.lib.stride_tricks.as_strided),
        (stand_in.Generator.random, cupy.random.Generator.random),
        (stand_in.errstate, importlib.import_module("cupyx").errstate),
    ]
    for ours, real in pairs:
        found = inspect.signature(ours).parameters.values()
        positional = [each.name for each in found if each.kind is each.POSITIONAL_OR_KEYWORD]
        keywords = [each.name for each in found if each.kind is each.KEYWORD_ONLY]
        check_parameters(" ".join([*positional, "*", *keywords]), real)


def test_every_ufunc_has_numpys_result_types(cupy):
    for name in stand_in.UFUNCS:
        ours, real = getattr(np, name), getattr(cupy, name)
        assert (ours.nin, ours.nout) == (real.nin, real.nout), name
        for loop in real.types:
            given = loop.partition("->")[0]
            if set(given) <= set("Bilfd") and len(set(given)) == 1:
                assert ours.resolve_dtypes((*map(np.dtype, given), None))[-1] == np.dtype(loop[-1]), (name, loop)


def test_the_real_cupy_without_a_driver_is_explained(cupy):
    if cupy.is_available():
        pytest.skip("this machine has a GPU")
    assert not minigrad.cuda.is_available()
    with pytest.raises(RuntimeError, match="CuPy is installed, but finds no NVIDIA driver.*cudaError"):
        minigrad.zeros(1, device="cuda")
