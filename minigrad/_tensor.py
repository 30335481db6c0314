"""Tensor: its fields, Python's protocols, and one line for each method."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from . import _constructors, _pickling, _printing
from ._lacking import Lacking
from .autograd import gradients, hooks
from .core import devices, dtypes
from .core import storage as _storage
from .core.arguments import as_input
from .core.backend import CPU, Array
from .core.dispatch import is_tensor, node_of, register_tensor_class
from .core.memory import Memory, export, share
from .core.modes import UnsetGrad
from .core.node import Leaf, Node
from .core.size import Size
from .core.views import View, alias
from .core.writes import in_place, reshape_in_place
from .ops import compare, convert, count, create, index, join, linalg, order, pointwise, random, reduce
from .ops import select as _select
from .ops import shape as _shape
from .ops import softmax as _softmax


def _reflected(op: Callable[[Any, Any], Tensor]) -> Callable[[Tensor, Any], Tensor]:
    return lambda self, other: op(other, self)


def _converter(dtype: dtypes.dtype) -> Callable[[Tensor], Tensor]:
    def method(self: Tensor) -> Tensor:
        return convert.cast(self, dtype.numpy)

    method.__doc__ = f"This tensor as {dtype.name}."
    return method


class Tensor(Lacking):
    """An array of numbers that can remember how it was computed.

    Make one with `minigrad.tensor(data)`. `Tensor(2, 3)` and `Tensor(size)` give zeros of that shape,
    `Tensor([2, 3])` copies the values, and `Tensor(storage)` shares them.
    """

    __slots__ = ("_data", "_memory", "_node", "__dict__", "__weakref__")
    __module__ = "minigrad"
    __array_priority__ = 1000  # so that `array * tensor` comes here

    _data: Array
    _memory: Memory
    _node: Node | None  # None unless it requires grad
    # What most tensors never have:
    _grad: Tensor | None = UnsetGrad()  # type: ignore[assignment]
    _leaf: Leaf | None = None  # kept while requires_grad is off, so that hooks survive
    _view: View | None = None
    _root: Array = None  # the array whose memory this shares
    _tangents: dict[Any, Tensor] | None = None  # for each level of forward mode
    _is_parameter = False

    def __init__(
        self,
        *args: Any,
        size: Any = None,
        storage: _storage.Storage | None = None,
        device: devices.Device = None,
    ) -> None:
        made = _constructors.construct(None, args, size, storage, device)
        self._data, self._memory, self._node = made._data, made._memory, made._node
        vars(self).update(vars(made))

    # What it is

    @property
    def shape(self) -> Size:
        """The size of each dim."""
        return tuple.__new__(Size, self._data.shape)

    @property
    def ndim(self) -> builtins.int:
        """The number of dims."""
        return self._data.ndim

    @property
    def dtype(self) -> dtypes.dtype:
        """The type of the elements."""
        return dtypes.DTYPES[self._data.dtype]

    @property
    def device(self) -> devices.device:
        """Where the elements are."""
        return devices.device(self._memory.backend.device_name)

    @property
    def is_cuda(self) -> builtins.bool:
        """Whether the elements are on a GPU."""
        return self._memory.backend.real is not CPU

    @property
    def is_cpu(self) -> builtins.bool:
        """Whether the elements are in main memory."""
        return not self.is_cuda

    @property
    def nbytes(self) -> builtins.int:
        """The number of elements times the bytes that each takes."""
        return self._data.nbytes

    def size(self, dim: builtins.int | None = None) -> Any:
        """The shape, or the size of one dim."""
        return self.shape if dim is None else self._data.shape[_shape.real_dim("size(dim)", self, dim)]

    def dim(self) -> builtins.int:
        """The number of dims."""
        return self._data.ndim

    def numel(self) -> builtins.int:
        """The number of elements."""
        return self._data.size

    def element_size(self) -> builtins.int:
        """The bytes that one element takes."""
        return self._data.itemsize

    def is_floating_point(self) -> builtins.bool:
        """Whether the dtype is float32 or float64."""
        return self._data.dtype.kind == "f"

    def is_contiguous(self) -> builtins.bool:
        """Whether the elements lie in row order in memory, with no gaps."""
        return self._data.flags.c_contiguous

    def stride(self, dim: builtins.int | None = None) -> Any:
        """How many elements of the Storage one step skips: along each dim, or along one."""
        strides = _storage.strides(self)
        return strides if dim is None else strides[_shape.real_dim("stride(dim)", self, dim)]

    @property
    def _version(self) -> builtins.int:
        return self._memory.version

    @property
    def _base(self) -> Tensor | None:
        return None if self._view is None else self._view.root()

    # Its place in the graph

    @property
    def requires_grad(self) -> builtins.bool:
        """Whether gradients flow to or through this tensor."""
        return node_of(self) is not None

    @requires_grad.setter
    def requires_grad(self, wanted: builtins.bool) -> None:
        if not isinstance(wanted, builtins.bool):
            raise TypeError(f"requires_grad must be True or False, not {type(wanted).__name__}")
        if wanted == self.requires_grad:
            return
        if not self.is_leaf:
            raise RuntimeError("you can only change requires_grad flags of leaf variables. Use detach() instead.")
        if wanted and not self.is_floating_point():
            raise RuntimeError(
                f"only Tensors of floating point dtype can require gradients, and this is {self.dtype}. "
                "Write 2.0 for 2, or convert with .float()."
            )
        if wanted:
            self._leaf, self._view = self._leaf or Leaf(self), None
            self._leaf.follow(self)
        self._node = self._leaf if wanted else None

    def requires_grad_(self, requires_grad: builtins.bool = True) -> Tensor:
        """Set `requires_grad`, and return this tensor."""
        self.requires_grad = requires_grad
        return self

    @property
    def grad_fn(self) -> Node | None:
        """The node of the op that made this tensor; None for a leaf."""
        node = node_of(self)
        return None if isinstance(node, Leaf) else node

    @property
    def is_leaf(self) -> builtins.bool:
        """Whether no recorded op made this tensor. backward() fills the `.grad` of leaves only."""
        return self.grad_fn is None

    @property
    def retains_grad(self) -> builtins.bool:
        """Whether `retain_grad` was called."""
        return self._node is not None and self._node.noted("retained") is not None

    @property
    def grad(self) -> Any:
        """The sum of the gradients that backward() has brought so far, or None."""
        return self._grad

    @grad.setter
    def grad(self, new: Tensor | None) -> None:
        if new is not None:
            ours, theirs = ((each.dtype, each._data.shape, str(each.device)) for each in (self, as_input(new)))
            if ours != theirs or new is self:
                raise RuntimeError(f"a grad must be another tensor with dtype, shape and device {ours}, not {theirs}")
        self._grad = new

    @grad.deleter
    def grad(self) -> None:
        self._grad = None

    @property
    def data(self) -> Tensor:
        """Like `detach()`, but backward does not notice writes to it. Prefer `no_grad`."""
        share(self)
        return convert.cut("data", self, alias(self, self._memory.bypass()))

    @data.setter
    def data(self, new: Tensor) -> None:
        ours, theirs = (each._memory.behind or each._memory for each in (self, as_input(new)))
        if new._data is self._data and ours is theirs:
            return  # `p.data += step` ends by assigning p's own data
        if self.requires_grad and not new.is_floating_point():
            raise RuntimeError(f"the data of a tensor that requires grad must be floating point, not {new.dtype}")
        if not self.is_leaf and (new.shape, new.dtype, new.device) != (self.shape, self.dtype, self.device):
            raise RuntimeError(
                "the data of a tensor with a grad_fn must keep its shape, dtype and device. detach() it."
            )
        source = new.data
        self._data, self._memory, self._root, self._view = source._data, source._memory, source._root, None
        if self._leaf is not None:
            self._leaf.follow(self)

    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: builtins.bool | None = None,
        create_graph: builtins.bool = False,
        inputs: Any = None,
    ) -> None:
        """Add the gradient of this tensor to the `.grad` of every leaf that it depends on.

        A tensor of several elements needs `gradient`: a weight for each. `retain_graph` allows another
        pass, `create_graph` makes the gradients differentiable, and `inputs` names the only tensors wanted.
        """
        gradients.backward((self,), (gradient,), retain_graph, create_graph, inputs)

    def detach_(self) -> Tensor:
        """Make this tensor itself a leaf that does not require grad."""
        if self._view is not None:
            raise RuntimeError("Can't detach views in-place. Use detach() instead.")
        self._node = self._tangents = None
        return self

    register_hook = hooks.register_hook
    retain_grad = hooks.retain_grad

    # Python's protocols

    def __len__(self) -> builtins.int:
        if not self._data.ndim:
            raise TypeError("len() of a 0-d tensor: it has no dim to measure. numel() is 1.")
        return self._data.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        if not self._data.ndim:
            raise TypeError("iteration over a 0-d tensor: it has no dim to go along. Use item().")
        return iter(self.unbind())

    def __reversed__(self) -> Tensor:
        return self.flip(0)

    def __contains__(self, value: Any) -> builtins.bool:
        return builtins.bool(self.eq(value).any())

    def __bool__(self) -> builtins.bool:
        if self._data.size != 1:
            raise RuntimeError(
                f"Boolean value of Tensor with {'more than one value' if self._data.size else 'no values'} is "
                f"ambiguous: its shape is {self._data.shape}. Use any() or all()."
            )
        return builtins.bool(self._data)

    def __float__(self) -> builtins.float:
        return builtins.float(self._number())

    def __int__(self) -> builtins.int:
        return builtins.int(self._number())

    def _number(self) -> Any:
        if self._data.size != 1:
            raise ValueError(
                f"only one element tensors can be converted to Python scalars, not shape {self._data.shape}"
            )
        return self.item()

    def __index__(self) -> builtins.int:
        if self._data.size != 1 or self.is_floating_point():
            raise TypeError("only integer tensors of a single element can be converted to an index")
        return builtins.int(self.item())

    def __format__(self, spec: str) -> str:
        if self._data.ndim and spec:
            raise TypeError(f"only a 0-dim tensor takes the format {spec!r}, not shape {self._data.shape}. Use item().")
        return repr(self) if self._data.ndim else format(self._data.item(), spec)

    def __array__(self, dtype: Any = None, copy: builtins.bool | None = None) -> np.ndarray:
        return np.array(self.numpy(), dtype, copy=copy)

    def __array_wrap__(self, array: np.ndarray, context: Any = None, return_scalar: builtins.bool = False) -> Tensor:
        return create.tensor(array)

    def __dlpack__(self, **options: Any) -> Any:
        if self.requires_grad:
            raise BufferError("Can't export tensors that require gradient, use tensor.detach()")
        return export(self).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[builtins.int, builtins.int]:
        return share(self).__dlpack_device__()

    def __eq__(self, other: Any) -> Any:
        return self.eq(other) if _is_numeric(other) else NotImplemented

    def __ne__(self, other: Any) -> Any:
        return self.ne(other) if _is_numeric(other) else NotImplemented

    def __pos__(self) -> Tensor:
        return self

    def _repr_html_(self) -> str | None:
        from .viz.display import tensor_html  # only a notebook pays for this import

        return tensor_html(self)

    __hash__ = object.__hash__
    __repr__ = _printing.tensor_repr
    __reduce__ = _pickling.reduce_tensor
    __deepcopy__ = _pickling.deepcopy_tensor
    __getitem__ = index.getitem
    __setitem__ = index.setitem

    # Operators

    __add__ = pointwise.plus
    __radd__ = _reflected(pointwise.plus)
    __iadd__ = in_place(pointwise.plus)
    __sub__ = pointwise.minus
    __rsub__ = _reflected(pointwise.minus)
    __isub__ = in_place(pointwise.minus)
    __mul__ = pointwise.times
    __rmul__ = _reflected(pointwise.times)
    __imul__ = in_place(pointwise.times)
    __truediv__ = pointwise.over
    __rtruediv__ = _reflected(pointwise.over)
    __itruediv__ = in_place(pointwise.over)
    __floordiv__ = pointwise.floor_divide
    __rfloordiv__ = _reflected(pointwise.floor_divide)
    __ifloordiv__ = in_place(pointwise.floor_divide)
    __mod__ = pointwise.remainder
    __rmod__ = _reflected(pointwise.remainder)
    __imod__ = in_place(pointwise.remainder)
    __pow__ = pointwise.pow
    __rpow__ = _reflected(pointwise.pow)
    __ipow__ = in_place(pointwise.pow)
    __matmul__ = linalg.matmul
    __rmatmul__ = _reflected(linalg.matmul)
    __xor__ = compare.bitwise_xor
    __rxor__ = _reflected(compare.bitwise_xor)
    __ixor__ = in_place(compare.bitwise_xor)
    __and__ = compare.bitwise_and
    __rand__ = _reflected(compare.bitwise_and)
    __iand__ = in_place(compare.bitwise_and)
    __or__ = compare.bitwise_or
    __ror__ = _reflected(compare.bitwise_or)
    __ior__ = in_place(compare.bitwise_or)
    __neg__ = pointwise.neg
    __abs__ = pointwise.abs
    __invert__ = compare.bitwise_not
    __lt__ = compare.lt
    __le__ = compare.le
    __gt__ = compare.gt
    __ge__ = compare.ge

    # Methods

    def where(self, condition: Tensor, other: Any) -> Tensor:
        """This tensor where `condition` holds, and `other` elsewhere."""
        return pointwise.where(condition, self, other)

    def type_as(self, other: Tensor) -> Tensor:
        """This tensor with the dtype and device of `other`."""
        return self.to(as_input(other))

    def cpu(self) -> Tensor:
        """This tensor on the CPU."""
        return convert.move(self, devices.backend_of("cpu"))

    def cuda(self, device: devices.Device = None, non_blocking: builtins.bool = False) -> Tensor:
        """This tensor on the GPU. `non_blocking` is a hint about speed, which changes no result."""
        return self.to("cuda" if device is None else device)

    T = property(_shape.reversed_dims)
    mT = property(_shape.matrix_transpose)
    itemsize = property(element_size)
    nelement = numel
    ndimension = dim
    storage = _storage.storage
    storage_offset = _storage.storage_offset
    data_ptr = _storage.data_ptr
    new_empty = create.new_zeros
    new_tensor = create.new_from_data
    new = _constructors.new
    untyped_storage = _constructors.untyped_storage
    type = _constructors.tensor_type
    bool = _converter(dtypes.bool_)
    byte = _converter(dtypes.uint8)
    int = _converter(dtypes.int32)
    long = _converter(dtypes.int64)
    float = _converter(dtypes.float32)
    double = _converter(dtypes.float64)

    abs = pointwise.abs
    acos = pointwise.acos
    acosh = pointwise.acosh
    add = pointwise.add
    addcdiv = pointwise.addcdiv
    addcmul = pointwise.addcmul
    asin = pointwise.asin
    asinh = pointwise.asinh
    atan = pointwise.atan
    atan2 = pointwise.atan2
    atanh = pointwise.atanh
    ceil = pointwise.ceil
    clamp = pointwise.clamp
    clamp_max = pointwise.clamp_max
    clamp_min = pointwise.clamp_min
    cos = pointwise.cos
    cosh = pointwise.cosh
    div = pointwise.div
    erf = pointwise.erf
    erfinv = pointwise.erfinv
    exp = pointwise.exp
    expm1 = pointwise.expm1
    floor = pointwise.floor
    floor_divide = pointwise.floor_divide
    fmod = pointwise.fmod
    lerp = pointwise.lerp
    log = pointwise.log
    log10 = pointwise.log10
    log1p = pointwise.log1p
    log2 = pointwise.log2
    logaddexp = pointwise.logaddexp
    maximum = pointwise.maximum
    minimum = pointwise.minimum
    mul = pointwise.mul
    nan_to_num = pointwise.nan_to_num
    neg = pointwise.neg
    pow = pointwise.pow
    reciprocal = pointwise.reciprocal
    relu = pointwise.relu
    remainder = pointwise.remainder
    round = pointwise.round
    rsqrt = pointwise.rsqrt
    sigmoid = pointwise.sigmoid
    sign = pointwise.sign
    sin = pointwise.sin
    sinh = pointwise.sinh
    sqrt = pointwise.sqrt
    square = pointwise.square
    sub = pointwise.sub
    tan = pointwise.tan
    tanh = pointwise.tanh
    trunc = pointwise.trunc

    allclose = compare.allclose
    bitwise_and = compare.bitwise_and
    bitwise_not = compare.bitwise_not
    bitwise_or = compare.bitwise_or
    bitwise_xor = compare.bitwise_xor
    eq = compare.eq
    equal = compare.equal
    ge = compare.ge
    gt = compare.gt
    isclose = compare.isclose
    isfinite = compare.isfinite
    isinf = compare.isinf
    isnan = compare.isnan
    le = compare.le
    logical_and = compare.logical_and
    logical_not = compare.logical_not
    logical_or = compare.logical_or
    logical_xor = compare.logical_xor
    lt = compare.lt
    ne = compare.ne

    all = reduce.all
    any = reduce.any
    count_nonzero = reduce.count_nonzero
    cumprod = reduce.cumprod
    cumsum = reduce.cumsum
    diff = reduce.diff
    dist = reduce.dist
    mean = reduce.mean
    norm = reduce.norm
    prod = reduce.prod
    std = reduce.std
    sum = reduce.sum
    trace = reduce.trace
    var = reduce.var

    log_softmax = _softmax.log_softmax
    logsumexp = _softmax.logsumexp
    softmax = _softmax.softmax

    amax = order.amax
    amin = order.amin
    argmax = order.argmax
    argmin = order.argmin
    argsort = order.argsort
    max = order.max
    median = order.median
    min = order.min
    sort = order.sort
    topk = order.topk

    bincount = count.bincount
    histogram = count.histogram
    unique = count.unique

    broadcast_to = _shape.broadcast_to
    diagonal = _shape.diagonal
    expand = _shape.expand
    expand_as = _shape.expand_as
    flatten = _shape.flatten
    movedim = _shape.movedim
    permute = _shape.permute
    ravel = _shape.ravel
    reshape = _shape.reshape
    reshape_as = _shape.reshape_as
    squeeze = _shape.squeeze
    t = _shape.t
    transpose = _shape.transpose
    unflatten = _shape.unflatten
    unfold = _shape.unfold
    unsqueeze = _shape.unsqueeze
    view = _shape.view
    view_as = _shape.view_as

    diag = join.diag
    diag_embed = join.diag_embed
    flip = join.flip
    repeat = join.repeat
    repeat_interleave = join.repeat_interleave
    roll = join.roll
    tile = join.tile
    tril = join.tril
    triu = join.triu

    index_put = index.index_put
    nonzero = index.nonzero

    chunk = _select.chunk
    copy_ = _select.copy_
    fill_ = _select.fill_
    fill_diagonal_ = _select.fill_diagonal_
    gather = _select.gather
    index_add = _select.index_add
    index_fill = _select.index_fill
    index_select = _select.index_select
    masked_fill = _select.masked_fill
    masked_select = _select.masked_select
    narrow = _select.narrow
    scatter = _select.scatter
    scatter_add = _select.scatter_add
    select = _select.select
    split = _select.split
    take_along_dim = _select.take_along_dim
    unbind = _select.unbind
    zero_ = _select.zero_

    addmm = linalg.addmm
    bmm = linalg.bmm
    det = linalg.det
    dot = linalg.dot
    matmul = linalg.matmul
    mm = linalg.mm
    mv = linalg.mv
    outer = linalg.outer

    clone = convert.clone
    contiguous = convert.contiguous
    detach = convert.detach
    item = convert.item
    numpy = convert.numpy
    to = convert.to
    tolist = convert.tolist

    bernoulli = random.bernoulli
    bernoulli_ = random.bernoulli_
    multinomial = random.multinomial
    normal_ = random.normal_
    random_ = random.random_
    uniform_ = random.uniform_

    new_full = create.new_full
    new_ones = create.new_ones
    new_zeros = create.new_zeros

    # The same, in place

    abs_ = in_place(pointwise.abs)
    acos_ = in_place(pointwise.acos)
    acosh_ = in_place(pointwise.acosh)
    add_ = in_place(pointwise.add)
    addcdiv_ = in_place(pointwise.addcdiv)
    addcmul_ = in_place(pointwise.addcmul)
    asin_ = in_place(pointwise.asin)
    asinh_ = in_place(pointwise.asinh)
    atan_ = in_place(pointwise.atan)
    atan2_ = in_place(pointwise.atan2)
    atanh_ = in_place(pointwise.atanh)
    ceil_ = in_place(pointwise.ceil)
    clamp_ = in_place(pointwise.clamp)
    clamp_max_ = in_place(pointwise.clamp_max)
    clamp_min_ = in_place(pointwise.clamp_min)
    cos_ = in_place(pointwise.cos)
    cosh_ = in_place(pointwise.cosh)
    div_ = in_place(pointwise.div)
    erf_ = in_place(pointwise.erf)
    erfinv_ = in_place(pointwise.erfinv)
    exp_ = in_place(pointwise.exp)
    expm1_ = in_place(pointwise.expm1)
    floor_ = in_place(pointwise.floor)
    floor_divide_ = in_place(pointwise.floor_divide)
    fmod_ = in_place(pointwise.fmod)
    lerp_ = in_place(pointwise.lerp)
    log_ = in_place(pointwise.log)
    log10_ = in_place(pointwise.log10)
    log1p_ = in_place(pointwise.log1p)
    log2_ = in_place(pointwise.log2)
    mul_ = in_place(pointwise.mul)
    nan_to_num_ = in_place(pointwise.nan_to_num)
    neg_ = in_place(pointwise.neg)
    pow_ = in_place(pointwise.pow)
    reciprocal_ = in_place(pointwise.reciprocal)
    relu_ = in_place(pointwise.relu)
    remainder_ = in_place(pointwise.remainder)
    round_ = in_place(pointwise.round)
    rsqrt_ = in_place(pointwise.rsqrt)
    sigmoid_ = in_place(pointwise.sigmoid)
    sign_ = in_place(pointwise.sign)
    sin_ = in_place(pointwise.sin)
    sinh_ = in_place(pointwise.sinh)
    sqrt_ = in_place(pointwise.sqrt)
    square_ = in_place(pointwise.square)
    sub_ = in_place(pointwise.sub)
    tan_ = in_place(pointwise.tan)
    tanh_ = in_place(pointwise.tanh)
    trunc_ = in_place(pointwise.trunc)
    bitwise_and_ = in_place(compare.bitwise_and)
    bitwise_not_ = in_place(compare.bitwise_not)
    bitwise_or_ = in_place(compare.bitwise_or)
    bitwise_xor_ = in_place(compare.bitwise_xor)
    eq_ = in_place(compare.eq)
    ge_ = in_place(compare.ge)
    gt_ = in_place(compare.gt)
    le_ = in_place(compare.le)
    logical_and_ = in_place(compare.logical_and)
    logical_not_ = in_place(compare.logical_not)
    logical_or_ = in_place(compare.logical_or)
    logical_xor_ = in_place(compare.logical_xor)
    lt_ = in_place(compare.lt)
    ne_ = in_place(compare.ne)
    cumprod_ = in_place(reduce.cumprod)
    cumsum_ = in_place(reduce.cumsum)
    tril_ = in_place(join.tril)
    triu_ = in_place(join.triu)
    index_put_ = in_place(index.index_put)
    index_add_ = in_place(_select.index_add)
    index_fill_ = in_place(_select.index_fill)
    masked_fill_ = in_place(_select.masked_fill)
    scatter_ = in_place(_select.scatter)
    scatter_add_ = in_place(_select.scatter_add)
    addmm_ = in_place(linalg.addmm)
    squeeze_ = reshape_in_place(_shape.squeeze)
    t_ = reshape_in_place(_shape.t)
    transpose_ = reshape_in_place(_shape.transpose)
    unsqueeze_ = reshape_in_place(_shape.unsqueeze)

    # Other names for the same

    clip, clip_, inverse, moveaxis, swapaxes = clamp, clamp_, linalg.inv, movedim, transpose
    absolute, negative, subtract, multiply, divide, true_divide = abs, neg, sub, mul, div, div
    arcsin, arccos, arctan, arctan2 = asin, acos, atan, atan2


def _is_numeric(value: Any) -> bool:
    return is_tensor(value) or isinstance(value, (int, float, np.ndarray, np.number, np.bool_))


register_tensor_class(Tensor)
