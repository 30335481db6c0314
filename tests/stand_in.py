"""A strict imitation of CuPy on NumPy, so that the cuda device can be tested without a GPU.

It has only the names and keywords listed here, which test_stand_in.py compares with the real CuPy.
It refuses what CuPy refuses, with the same exception. Where CuPy would silently give a wrong or
arbitrary answer it raises Hazard, which no test expects. It copies CuPy's rounding quirks, and counts
waits, uploads and launches. It cannot show that kernels compile, nor races, memory use or speed.
"""

import collections
import contextlib
import functools
import random
import sys
from types import ModuleType, SimpleNamespace

import numpy as np

from minigrad.core import cuda as backend

counts = collections.Counter()
chance = random.Random(0)  # decides the order of add.at


class Hazard(Exception):
    """The real CuPy would go on, with a wrong or arbitrary result."""


# What exists. Each entry lists the parameters that may be used; those after * only by keyword.

UFUNCS = """
    abs absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh bitwise_and bitwise_or bitwise_xor ceil
    copysign cos cosh divide equal exp exp2 expm1 floor floor_divide fmax fmin fmod greater greater_equal hypot
    invert isfinite isinf isnan less less_equal log log10 log1p log2 logaddexp logical_and logical_not logical_or
    logical_xor maximum minimum multiply negative not_equal positive power reciprocal remainder rint sign signbit
    sin sinh sqrt square subtract tan tanh true_divide trunc
""".split()  # noqa: SIM905
SPECIAL = ["digamma", "erf", "erfc", "erfinv", "expit", "gammaln", "ndtr"]
CREATORS = {
    "arange": "start stop step dtype",
    "empty": "shape dtype order",
    "eye": "N M k dtype",
    "full": "shape fill_value dtype",
    "ones": "shape dtype",
    "zeros": "shape dtype order",
}
VIEWS = {
    "broadcast_to": "array shape",
    "expand_dims": "a axis",
    "flip": "a axis",
    "moveaxis": "a source destination",
    "swapaxes": "a axis1 axis2",
    "transpose": "a axes",
}
FUNCTIONS = {
    "argpartition": "a kth axis",
    "argsort": "a axis kind",
    "ascontiguousarray": "a dtype",
    "concatenate": "tup axis out * dtype",
    "dot": "a b out",
    "empty_like": "prototype dtype order",
    "full_like": "a fill_value dtype",
    "isclose": "a b rtol atol equal_nan",
    "nan_to_num": "x * nan posinf neginf",
    "ones_like": "a dtype",
    "repeat": "a repeats axis",
    "round": "a decimals",
    "searchsorted": "a v side",
    "sort": "a axis kind",
    "stack": "tup axis",
    "take_along_axis": "a indices axis",
    "tril": "m k",
    "triu": "m k",
    "zeros_like": "a dtype order",
}
VIEW_METHODS = {"squeeze": "axis", "swapaxes": "axis1 axis2", "view": "dtype"}
METHODS = {
    "all": "axis * keepdims",
    "any": "axis * keepdims",
    "clip": "min max",
    "cumprod": "axis dtype",
    "cumsum": "axis dtype",
    "dot": "b out",
    "max": "axis * out keepdims",
    "mean": "axis dtype out keepdims",
    "min": "axis * out keepdims",
    "prod": "axis dtype * keepdims",
    "sum": "axis dtype out keepdims",
}
OPERATORS = dict(
    add="add", sub="subtract", mul="multiply", truediv="divide", floordiv="floor_divide", mod="remainder",
    pow="power", xor="bitwise_xor", **{"and": "bitwise_and", "or": "bitwise_or"},
)  # fmt: skip
ONE_WAY_OPERATORS = dict(
    eq="equal", ne="not_equal", lt="less", le="less_equal", gt="greater", ge="greater_equal", neg="negative",
    pos="positive", abs="absolute", invert="invert",
)  # fmt: skip
AT_DTYPES = {"add": "efdiIlLqQ", "maximum": "fdiIlLqQ", "minimum": "fdiIlLqQ"}


# Between the two worlds

_TINY = np.finfo(np.float32).tiny


def _wrap(values):
    array = object.__new__(ndarray)
    array._values = values
    return array


def _fresh(values):
    """A result: always an array, in C order."""
    counts["launches"] += 1
    values = np.asarray(values, order="C")
    return _wrap(values if values.flags.owndata else values.copy())


def _operand(value):
    """Device arrays and scalars may enter a kernel. Lists and NumPy arrays may not."""
    if type(value) is ndarray:
        return value._values
    if isinstance(value, (int, float, np.generic)):
        return value
    raise TypeError(f"Unsupported type {type(value)}")


def _device(value):
    if type(value) is not ndarray:
        raise TypeError(f"expected a device array, not {type(value)}")
    return value._values


def _argument(value):
    if isinstance(value, (list, tuple)) and any(isinstance(each, (ndarray, np.ndarray)) for each in value):
        return [_device(each) for each in value]
    return _device(value) if isinstance(value, (ndarray, np.ndarray)) else value


def _read(array):
    counts["waits"] += 1
    return array._values


def _flushed(values):
    """CuPy's kernels treat float32 subnormals as zero."""
    if getattr(values, "dtype", None) == np.float32 and (small := (abs(values) < _TINY) & (values != 0)).any():
        return np.where(small, values * np.float32(0), values)
    return values


def _listed(name, function, parameters, view=False, creates=False):
    """NumPy's `function`, with only the listed parameters."""
    positional, names = parameters.partition("*")[0].split(), set(parameters.split())

    def call(*args, **kwargs):
        if len(args) > len(positional) or not names.issuperset(kwargs):
            raise TypeError(f"the stand-in's {name} takes only ({parameters})")
        if not creates and not isinstance(args[0], (ndarray, list, tuple)):
            raise TypeError(f"{name} needs a device array, not {type(args[0])}")
        if name in ("sort", "argsort"):
            if kwargs.setdefault("kind", "stable") != "stable":
                raise ValueError("kind can only be None or 'stable'")
        elif name == "repeat" and isinstance(args[1], ndarray):
            _read(args[1])
        with np.errstate(all="ignore"):
            result = function(*map(_argument, args), **{key: _argument(value) for key, value in kwargs.items()})
        if name.startswith("empty") and result.dtype.kind == "f":
            result.fill(np.nan)  # so that reading it unwritten shows
        if out := [each for each in (*args[1:], kwargs.get("out")) if getattr(each, "_values", None) is result]:
            counts["launches"] += 1
            return out[0]
        if view or (name == "ascontiguousarray" and result is args[0]._values):
            return _wrap(np.asarray(result))
        return _wrap(result) if name.endswith("_like") else _fresh(result)

    return call


# Hazards


def _repeats_elements(values):
    if values.flags.c_contiguous or not values.size:
        return False
    offsets = sum(np.ix_(*(np.arange(length) * stride for length, stride in zip(values.shape, values.strides))))
    return len(np.unique(offsets)) < values.size


def _cast(values, dtype):
    values, dtype = np.asarray(values), np.dtype(dtype)
    if values.dtype.kind == "f" and dtype.kind in "iu":
        limits = np.iinfo(dtype)
        if not ((values > limits.min - 1.0) & (values < limits.max + 1.0)).all():
            raise Hazard(f"a float outside the range of {dtype} is cast to it")
    return values


def _key(values, key):
    """A key as NumPy takes it, and whether it holds arrays."""
    entries = list(key) if isinstance(key, tuple) else [key]
    picks = False
    for place, entry in enumerate(entries):
        if isinstance(entry, (float, np.floating)):
            raise Hazard("a float index is truncated")
        if isinstance(entry, (list, np.ndarray, ndarray)):
            counts["uploads"] += type(entry) is not ndarray
            entry = entries[place] = entry._values if type(entry) is ndarray else np.asarray(entry)
            counts["waits"] += entry.dtype.kind == "b"
            picks = True
    if picks:
        try:
            values[tuple(entries)]
        except IndexError as error:
            if "out of bounds" in str(error):
                raise Hazard(f"an index array is wrapped around: {error}") from None
            raise
    elif not any(entry is ... for entry in entries):
        entries.append(...)  # even one element is a view
    return tuple(entries), picks


def _same_place(first, second):
    return first.__array_interface__ == second.__array_interface__


# The array


class ndarray:
    """Holds a NumPy array without being one, so that nothing can treat it as host memory."""

    __slots__ = ("_values", "_claims_memory", "__weakref__")
    __array_ufunc__ = None
    __hash__ = None

    shape = property(lambda self: self._values.shape)
    strides = property(lambda self: self._values.strides)
    dtype = property(lambda self: self._values.dtype)
    ndim = property(lambda self: self._values.ndim)
    size = property(lambda self: self._values.size)
    itemsize = property(lambda self: self._values.itemsize)
    nbytes = property(lambda self: self._values.nbytes)
    T = property(lambda self: _wrap(self._values.T))
    data = property(lambda self: SimpleNamespace(ptr=self._values.__array_interface__["data"][0]))

    @property
    def flags(self):
        flags = self._values.flags
        owndata = flags.owndata or hasattr(self, "_claims_memory")
        return SimpleNamespace(c_contiguous=flags.c_contiguous, f_contiguous=flags.f_contiguous, owndata=owndata)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __reduce__(self):
        raise Hazard("a pickled device array cannot be loaded without a GPU")

    def __deepcopy__(self, memo):
        return self.copy()

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[row] for row in range(len(self)))

    def __bool__(self):
        if not self.size:
            raise Hazard("an empty array counts as False")
        return bool(_read(self))

    def __int__(self):
        return int(_read(self))

    def __float__(self):
        return float(_read(self))

    def __repr__(self):
        return repr(_read(self))

    def __format__(self, spec):
        return format(_read(self), spec)

    def item(self):
        return _read(self).item()

    def tolist(self):
        return _read(self).tolist()

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, **options):
        return self  # only the stand-in's own from_dlpack can read this

    def __matmul__(self, other):
        return matmul(self, other)

    def reshape(self, *shape):
        return _wrap(self._values.reshape(*shape))

    def transpose(self, *axes):
        return _wrap(self._values.transpose(*axes))

    def ravel(self):
        return _wrap(self._values.ravel())

    def copy(self, order="C"):
        counts["launches"] += 1
        return _wrap(self._values.copy(order))

    def astype(self, dtype, order="K", *, copy=True):
        with np.errstate(all="ignore"):
            values = _cast(self._values, dtype).astype(dtype, order, copy=copy)
        counts["launches"] += values is not self._values
        return self if values is self._values else _wrap(values)

    def fill(self, value):
        self[...] = value

    def take(self, indices, axis=None):
        return self.ravel()[indices] if axis is None else self[(slice(None),) * (axis % self.ndim) + (indices,)]

    def argmax(self, axis=None, *, keepdims=False):
        return _position(np.argmax, self._values, axis, keepdims)

    def argmin(self, axis=None, *, keepdims=False):
        return _position(np.argmin, self._values, axis, keepdims)

    def __getitem__(self, key):
        key, picks = _key(self._values, key)
        return _fresh(np.array(self._values[key])) if picks else _wrap(self._values[key])

    def __setitem__(self, key, value):
        if isinstance(value, np.ndarray):
            raise ValueError("non-scalar numpy.ndarray cannot be used for fill")
        target, new = self._values, _operand(value)
        key, picks = _key(target, key)
        counts["launches"] += 1
        counts["uploads"] += picks and type(value) is not ndarray
        if not picks:
            target, key = target[key], (...,)
            if type(value) is ndarray and _same_place(target, new):
                return
        if any(isinstance(each, np.ndarray) and np.shares_memory(target, each) for each in (new, *key)):
            raise Hazard("an assignment reads the memory that it writes")
        with np.errstate(all="ignore"):
            target[key] = new = _cast(new, target.dtype).astype(target.dtype)
        if new.size > 1 and (picks or _repeats_elements(target)):
            written = target[key]
            if not ((written == new) | (written != written) & (new != new)).all():
                raise Hazard("different values are written to one element, and any may win")


def _position(find, values, axis, keepdims):
    """Among several NaNs CuPy may name any. This names the last."""
    found = find(values, axis, keepdims=keepdims)
    if values.dtype.kind == "f" and (missing := np.isnan(values)).any():
        length = values.size if axis is None else values.shape[axis]
        last = length - 1 - np.flip(missing, axis).argmax(axis, keepdims=keepdims)
        found = np.where(missing.any(axis, keepdims=keepdims), last, found)
    return _fresh(found)


def _floats(*values):
    return np.result_type(*values).kind == "f"


def _power(x, y, **options):
    if not _floats(x, y) and np.any(y < 0):
        raise Hazard("a negative power of an integer does not raise")
    return np.power(x, y, **options)


QUIRKS = {
    "floor_divide": lambda x, y: np.floor(np.divide(x, y)) if _floats(x, y) else np.floor_divide(x, y),
    "remainder": lambda x, y: x - np.floor(np.divide(x, y)) * y if _floats(x, y) else np.remainder(x, y),
    "fmod": lambda x, y: np.fmod(x, y, dtype=None if _floats(x, y) else float).astype(np.result_type(x, y)),
    "power": _power,
}


class ufunc:
    def __init__(self, name, function=None):
        self.__name__, self._numpy = name, function or getattr(np, name)
        self._function, self.nin = QUIRKS.get(name, self._numpy), self._numpy.nin

    def __call__(self, *args, out=None, dtype=None, casting="same_kind"):
        if len(args) == self.nin + 1:
            *args, out = args
        options = {} if dtype is None else {"dtype": dtype, "casting": casting}
        with np.errstate(all="ignore"):
            result = _flushed(self._function(*[_flushed(_operand(each)) for each in args], **options))
            return _fresh(result) if out is None else _into(out, result, casting)

    def at(self, a, indices, b):
        values = _device(a)
        if values.dtype.char not in AT_DTYPES.get(self.__name__, ""):
            raise TypeError(f"cupy.{self.__name__}.at does not support {values.dtype}")
        key, _ = _key(values, indices)
        places = np.arange(values.size).reshape(values.shape)[key]
        if not places.size:
            raise Hazard("ufunc.at is given nothing to do, which CuPy does not check for")
        parts = np.broadcast_to(np.asarray(_operand(b), values.dtype), places.shape).ravel()
        order = np.random.default_rng(chance.getrandbits(32)).permutation(places.size)
        counts["launches"] += 1
        with np.errstate(all="ignore"):
            self._numpy.at(values, np.unravel_index(places.ravel()[order], values.shape), parts[order])


def _into(out, result, casting="same_kind"):
    if _repeats_elements(_device(out)):
        raise Hazard("a result is written to a view whose elements overlap")
    counts["launches"] += 1
    np.copyto(out._values, result, casting=casting)
    return out


for _name, _parameters in (METHODS | VIEW_METHODS).items():
    setattr(ndarray, _name, _listed(_name, getattr(np.ndarray, _name), f"self {_parameters}", _name in VIEW_METHODS))
for _name, _function in (OPERATORS | ONE_WAY_OPERATORS).items():
    setattr(ndarray, f"__{_name}__", lambda *args, f=ufunc(_function): f(*args))  # noqa: B008
for _name, _function in OPERATORS.items():
    setattr(ndarray, f"__r{_name}__", lambda self, other, f=ufunc(_function): f(other, self))  # noqa: B008
    setattr(ndarray, f"__i{_name}__", lambda self, other, f=ufunc(_function): f(self, other, out=self))  # noqa: B008


# Functions that need more than a list of parameters


def array(obj, dtype=None, *, order="K"):
    if type(obj) is ndarray:
        return obj.astype(dtype or obj.dtype, order)
    counts["uploads"] += 1
    return _wrap(np.array(obj, dtype, order=order))


def asarray(a, dtype=None):
    return a.astype(dtype or a.dtype, copy=False) if type(a) is ndarray else array(a, dtype)


def asnumpy(a):
    return np.array(_read(a) if type(a) is ndarray else a, order="C")


def from_dlpack(array):
    if array.__dlpack_device__()[0] != 2:
        raise ValueError("CPU arrays cannot be directly imported to CuPy")
    return array.__dlpack__().view()


def copyto(dst, src, casting="same_kind", where=None):
    if not np.can_cast(np.result_type(_operand(src), dst.dtype), dst.dtype, casting):
        raise TypeError(f"Cannot cast to {dst.dtype} in {casting} casting mode")
    dst[...] = src if where is None else _fresh(np.where(_device(where), _operand(src), dst._values))


def where(condition, x, y):
    return _fresh(np.where(_device(condition), _operand(x), _operand(y)))


def nonzero(a):
    return tuple(_fresh(each) for each in np.nonzero(_read(a)))


def bincount(x, weights=None, minlength=None):
    counts["waits"] += 1
    return _fresh(np.bincount(_read(x), weights and _device(weights), minlength or 0))


def take(a, indices, axis=None):
    return a.take(indices, axis)


def matmul(x1, x2, /, *, out=None):
    with np.errstate(all="ignore"):
        result = np.matmul(_device(x1), _device(x2))
    return _fresh(result) if out is None else _into(out, result)


def einsum(subscripts, /, *operands, optimize=False):
    with np.errstate(all="ignore"):
        return _fresh(np.einsum(subscripts, *map(_device, operands), optimize=optimize))


def may_share_memory(a, b):
    return np.may_share_memory(_device(a), _device(b))


def broadcast_to(array, shape):
    view = np.broadcast_to(_device(array), shape)
    view.flags.writeable = True
    return _wrap(view)


def as_strided(x, shape=None, strides=None):
    result = _wrap(np.lib.stride_tricks.as_strided(_device(x), shape, strides))
    owner = x._values
    while getattr(owner, "base", None) is not None:
        owner = owner.base
    if result.size and isinstance(owner, np.ndarray):
        (low, high), (start, end) = map(np.lib.array_utils.byte_bounds, (owner, result._values))
        if start < low or end > high:
            raise Hazard("as_strided reaches outside the allocation")
    result._claims_memory = True
    return result


HANDMADE = (
    array, asarray, asnumpy, bincount, broadcast_to, copyto, einsum, from_dlpack, matmul, may_share_memory, nonzero,
    take, where,
)  # fmt: skip

_errors = {"linalg": "ignore"}


@contextlib.contextmanager
def errstate(*, linalg):
    before, _errors["linalg"] = _errors["linalg"], linalg
    try:
        yield
    finally:
        _errors["linalg"] = before


def _solver(name):
    def call(*arrays):
        values = [_device(each) for each in arrays]
        if name == "solve" and values[0].shape[:-1] != values[1].shape[:-1]:
            raise ValueError("a must have (..., M, M) shape and b must have (..., M, K)")
        counts["waits"] += _errors["linalg"] == "raise"
        try:
            with np.errstate(all="ignore"):
                result = getattr(np.linalg, name)(*values)
        except np.linalg.LinAlgError:
            if _errors["linalg"] == "raise":
                raise
            result = np.full_like(values[-1], np.nan)
        return tuple(map(_fresh, result)) if isinstance(result, tuple) else _fresh(result)

    return call


class Philox4x3210:
    def __init__(self, seed=None):
        self._seed = seed


class Generator:
    """A stream unlike NumPy's default, whose state can be neither read nor set."""

    def __init__(self, bit_generator):
        self._numpy = np.random.Generator(np.random.Philox(bit_generator._seed))

    def random(self, size=None, dtype=np.float64):
        return _fresh(self._numpy.random(size, dtype))


def _module(name, **members):
    module = ModuleType(name)
    vars(module).update(members)
    return module


def modules():
    """The modules to put in place of CuPy's, by name."""
    import scipy.special

    members = {name: ufunc(name) for name in UFUNCS}
    for table in (CREATORS, VIEWS, FUNCTIONS):
        for name, parameters in table.items():
            members[name] = _listed(name, getattr(np, name), parameters, table is VIEWS, table is CREATORS)
    members |= {function.__name__: function for function in HANDMADE}
    runtime = _module(
        "runtime",
        getDeviceCount=lambda: 1,
        getDeviceProperties=lambda device: {"name": b"stand-in"},
        deviceSynchronize=lambda: counts.update(["waits"]),
    )
    cupy = _module(
        "cupy",
        **members,
        ndarray=ndarray,
        cuda=_module("cuda", runtime=runtime),
        lib=_module("lib", stride_tricks=_module("stride_tricks", as_strided=as_strided)),
        linalg=_module(
            "linalg", **{name: _solver(name) for name in ("cholesky", "det", "inv", "slogdet", "solve", "svd")}
        ),
        random=_module("random", Generator=Generator, Philox4x3210=Philox4x3210),
        get_default_memory_pool=lambda: SimpleNamespace(free_all_blocks=lambda: None),
    )
    special = _module("special", **{name: ufunc(name, getattr(scipy.special, name)) for name in SPECIAL})
    cupyx = _module("cupyx", errstate=errstate, scipy=_module("scipy", special=special))
    return {"cupy": cupy, "cupyx": cupyx, "cupyx.scipy": cupyx.scipy, "cupyx.scipy.special": special}


def install(monkeypatch, replacements=None):
    """Make `import cupy` give the stand-in, and minigrad look for it afresh, until `monkeypatch` is undone."""
    for name, module in (replacements or modules()).items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr(backend, "_connect", functools.cache(backend._connect.__wrapped__))
