"""PyTorch's autograd in a form that you can read and watch.

>>> import minigrad
>>> x = minigrad.tensor(3.0, requires_grad=True)
>>> (x * x).backward()
>>> x.grad
tensor(6.)
"""

import builtins as _builtins
from math import e, inf, nan, pi

from . import autograd, linalg
from ._constructors import BoolTensor, ByteTensor, DoubleTensor, FloatTensor, IntTensor, LongTensor
from ._pickling import _rebuild_tensor
from ._printing import set_printoptions
from ._tensor import Tensor
from .core.devices import device
from .core.dispatch import is_tensor
from .core.dtypes import bool_ as bool
from .core.dtypes import (
    dtype,
    finfo,
    float32,
    float64,
    get_default_dtype,
    iinfo,
    int32,
    int64,
    set_default_dtype,
    uint8,
)
from .core.missing import lazy_names as _lazy_names
from .core.modes import (
    enable_grad,
    inference_mode,
    is_grad_enabled,
    is_inference_mode_enabled,
    no_grad,
    set_grad_enabled,
)
from .core.size import Size
from .core.storage import (
    BoolStorage,
    ByteStorage,
    DoubleStorage,
    FloatStorage,
    IntStorage,
    LongStorage,
    Storage,
)
from .ops.compare import (
    allclose,
    bitwise_and,
    bitwise_not,
    bitwise_or,
    bitwise_xor,
    eq,
    equal,
    ge,
    gt,
    isclose,
    isfinite,
    isinf,
    isnan,
    le,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    lt,
    ne,
)
from .ops.convert import clone, detach
from .ops.count import bincount, histogram, searchsorted, unique
from .ops.create import (
    arange,
    as_tensor,
    empty,
    empty_like,
    eye,
    from_dlpack,
    from_numpy,
    full,
    full_like,
    linspace,
    logspace,
    ones,
    ones_like,
    tensor,
    zeros,
    zeros_like,
)
from .ops.einsum import einsum
from .ops.index import index_put, nonzero
from .ops.join import cat, diag, diag_embed, flip, hstack, repeat_interleave, roll, stack, tile, tril, triu, vstack
from .ops.linalg import addmm, bmm, cdist, det, dot, matmul, mm, mv, outer
from .ops.order import amax, amin, argmax, argmin, argsort, max, median, min, sort, topk
from .ops.pointwise import (
    abs,
    acos,
    acosh,
    add,
    addcdiv,
    addcmul,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    ceil,
    clamp,
    clamp_max,
    clamp_min,
    cos,
    cosh,
    div,
    erf,
    erfinv,
    exp,
    expm1,
    floor,
    floor_divide,
    fmod,
    lerp,
    log,
    log1p,
    log2,
    log10,
    logaddexp,
    maximum,
    minimum,
    mul,
    nan_to_num,
    neg,
    pow,
    reciprocal,
    relu,
    remainder,
    round,
    rsqrt,
    sigmoid,
    sign,
    sin,
    sinh,
    sqrt,
    square,
    sub,
    tan,
    tanh,
    trunc,
    where,
)
from .ops.random import (
    Generator,
    bernoulli,
    default_generator,
    get_rng_state,
    initial_seed,
    manual_seed,
    multinomial,
    normal,
    rand,
    rand_like,
    randint,
    randint_like,
    randn,
    randn_like,
    randperm,
    seed,
    set_rng_state,
)
from .ops.reduce import all, any, count_nonzero, cumprod, cumsum, diff, dist, mean, norm, prod, std, sum, trace, var
from .ops.select import (
    chunk,
    gather,
    index_add,
    index_fill,
    index_select,
    masked_fill,
    masked_select,
    narrow,
    scatter,
    scatter_add,
    select,
    split,
    take_along_dim,
    unbind,
)
from .ops.shape import (
    broadcast_shapes,
    broadcast_tensors,
    broadcast_to,
    diagonal,
    flatten,
    meshgrid,
    movedim,
    permute,
    ravel,
    reshape,
    squeeze,
    t,
    transpose,
    unflatten,
    unsqueeze,
)
from .ops.softmax import log_softmax, logsumexp, softmax

__version__ = "0.1.0"

float, double, int, long = float32, float64, int32, int64
clip, concat, concatenate, inverse = clamp, cat, cat, linalg.inv
numel, is_floating_point = Tensor.numel, Tensor.is_floating_point
absolute, negative, subtract, multiply, divide, true_divide = abs, neg, sub, mul, div, div
arcsin, arccos, arctan, arctan2, moveaxis, swapaxes = asin, acos, atan, atan2, movedim, transpose
relu_, sigmoid_, tanh_ = Tensor.relu_, Tensor.sigmoid_, Tensor.tanh_
newaxis = None

# These load on first use, which keeps `import minigrad` quick.
_LAZY = {name: name for name in ("backends", "course", "cuda", "func", "nn", "optim", "testing", "utils", "viz")}
_LAZY |= dict.fromkeys(("draw", "record", "explore", "diagnose", "draw_storage", "worksheet"), "viz")
_LAZY |= {"save": "serialization", "load": "serialization", "compile": "compiler", "is_anomaly_enabled": "viz.anomaly"}
__getattr__, __dir__ = _lazy_names(globals(), _LAZY)

# `from minigrad import *` leaves Python's own sum, max, int and float alone.
__all__ = [name for name in __dir__() if name[0] != "_" and name not in ("core", "ops", "course", *dir(_builtins))]
