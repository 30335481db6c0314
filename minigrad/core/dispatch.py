"""Running a primitive on tensors: unwrap them, call the kernel, wrap the result, add a node.

`apply` does this for any primitive in any mode. `unary` and `binary` are its short cuts for
pointwise ops on ordinary floating-point tensors, where overhead is most of the cost.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeIs

import numpy as np

from .backend import CPU, Array, Backend
from .dtypes import common_dtype, float32, float64, get_default_dtype, supported
from .memory import SMALL, Memory, memory_on
from .modes import thread
from .node import Node, link, trim
from .primitive import PRIMITIVES, Primitive

if TYPE_CHECKING:
    from .._tensor import Tensor

_Tensor: Any = None
_new = object.__new__
_FLOAT32, _FLOAT64 = float32.numpy, float64.numpy


def register_tensor_class(cls: type[Tensor]) -> None:
    """Tensor is built from the ops, so it is handed to them afterwards."""
    global _Tensor
    _Tensor = cls


def is_tensor(obj: object) -> TypeIs[Tensor]:
    """Whether `obj` is a Tensor."""
    return isinstance(obj, _Tensor)


def wrap(data: Array, memory: Memory | None = None, node: Node | None = None) -> Tensor:
    """A tensor around `data`. With no `memory`, that must be a CPU array which nothing else holds."""
    tensor = _new(_Tensor)
    tensor._data = data
    tensor._memory = memory or Memory()
    tensor._node = node
    return tensor


def node_of(tensor: Tensor) -> Node | None:
    """A tensor's node, brought up to date if it is a view of something that has been written."""
    if tensor._view is not None:
        tensor._view.refresh(tensor)
    return tensor._node


def as_operand(value: Any, name: str) -> Any:
    """A tensor or a Python number, from what may stand on either side of an operator."""
    if isinstance(value, _Tensor) or type(value) in (float, int, bool):
        return value
    if isinstance(value, np.ndarray):
        return wrap(np.array(value, supported(value.dtype)))
    for kinds, plain in (((np.bool_,), bool), ((int, np.integer), int), ((float, np.floating), float)):
        if isinstance(value, kinds):
            return plain(value)
    raise TypeError(
        f"{name} takes tensors and real numbers, not {type(value).__name__}. "
        "Make a tensor of a list with minigrad.tensor(...)."
    )


def apply(op: Primitive, *args: Any, into: Tensor | None = None) -> Tensor:
    """Run `op`. With `into`, whose memory already holds the result, only record it."""
    mode = thread.mode
    if op.promotes:
        args = _with_operands(op, args)
    if mode.tracer is not None:
        mode.tracer.begin_op(op, args)

    values: list[Any] = []
    edges: list[Node | None] = []
    memories: list[Memory | None] = []
    backend, tracked = CPU, False
    for arg in args:
        memory = edge = None
        if isinstance(arg, _Tensor):
            memory = arg._memory
            if memory.unusual:
                node_of(arg)
                if backend.real is CPU:
                    backend = memory.backend
            if arg._node is not None and (len(edges) in op.differentiable or op.joint):
                edge, tracked = arg._node, True
            arg = arg._data
        values.append(arg)
        edges.append(edge)
        memories.append(memory)
    if backend is not CPU:
        _to_one_device(op, values, memories, backend)
    if op.promotes:
        mode.quietly(_promote, op, values, memories)

    if into is not None:
        out, memory = into._data, into._memory
    else:
        try:
            out = mode.quietly(getattr(backend.kernels, op.name), *values)
        except ValueError, IndexError, TypeError:
            _explain(op, values, memories)
            raise
        if not op.any_layout and not out.flags.c_contiguous:
            out = out.copy()
        memory = memories[0] if op.view else Memory() if backend is CPU else memory_on(backend)

    node = None
    if tracked and mode.grad and out.dtype.kind == "f":
        values.append(out)
        memories.append(memory)
        node = link(op, edges, values, memories, backend)
        if mode.tracer is None:
            trim(node, not mode.plain and bool(mode.observers))
    result = wrap(out, memory, node)
    if not mode.plain:
        announce(op, args, result)
    return result


def _with_operands(op: Primitive, args: tuple[Any, ...]) -> tuple[Any, ...]:
    for slot in op.promotes:
        if not isinstance(args[slot], _Tensor):
            args = (*args[:slot], as_operand(args[slot], op.name), *args[slot + 1 :])
    return args


def announce(op: Any, args: tuple[Any, ...], result: Tensor) -> None:
    """Tell forward mode and any observers of a result."""
    mode = thread.mode
    for level in mode.levels:
        level.push(op, args, result)
    for observer in mode.observers:
        observer.op(op, args, result)
    if mode.tracer is not None:
        mode.tracer.op(op, args, result)


def _promote(op: Primitive, values: list[Any], memories: list[Memory | None]) -> None:
    dtype = common_dtype([values[slot] for slot in op.promotes])
    if op.floating and dtype.kind != "f":
        dtype = get_default_dtype().numpy
    only_numbers = not any(memories[slot] for slot in op.promotes)
    for slot in op.promotes:
        value = values[slot]
        if memories[slot] is not None:
            if value.dtype != dtype:
                values[slot] = value.astype(dtype, order="C" if 0 in value.strides else "K")
        elif only_numbers or dtype.kind != "f":  # beside a float array, NumPy itself adapts a number
            if isinstance(value, int) and not -(2**63) <= value < 2**63:
                raise OverflowError(f"{op.name}: {value} does not fit in int64. Write it as a float.")
            values[slot] = np.array(value).astype(dtype)[()]


def _to_one_device(op: Primitive, values: list[Any], memories: list[Memory | None], backend: Backend) -> None:
    for slot, memory in enumerate(memories):
        if memory is not None and memory.backend.real is not backend.real:
            if values[slot].ndim:
                raise device_error(op.name, backend)
            values[slot] = backend.from_number(values[slot])


def device_error(name: str, backend: Backend) -> RuntimeError:
    return RuntimeError(
        f"{name}: expected all tensors to be on the same device, but found {backend.device_name} and cpu. "
        "Move one with .to(device)."
    )


def _explain(op: Primitive, values: list[Any], memories: list[Memory | None]) -> None:
    """Checks are made only once a kernel has failed, so that they cost nothing when all is well."""
    if op.explain is not None:
        op.explain(*values)
    if op.kind == "pointwise":
        broadcast_shape(op.name, *(value.shape for value, memory in zip(values, memories) if memory))
        if values[0].dtype.kind == "b" if memories[0] else isinstance(values[0], np.bool_):
            raise RuntimeError(
                f"{op.name} is not defined for bool tensors. Use ~, &, | or ^ for logic, or convert with .float()."
            ) from None


def broadcast_shape(name: str, *shapes: tuple[int, ...]) -> tuple[int, ...]:
    """The shape to which all `shapes` stretch."""
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for dim, length in enumerate(shape, len(result) - len(shape)):
            if result[dim] == 1:
                result[dim] = length
            elif length not in (1, result[dim]):
                raise RuntimeError(
                    f"{name}: shapes {' and '.join(str(tuple(each)) for each in shapes)} do not broadcast. "
                    f"Lined up from the right, each pair of sizes must match or hold a 1, but {result[dim]} "
                    f"meets {length} at dimension {dim}. Reshape, transpose or unsqueeze one of them."
                ) from None
    return tuple(result)


def unary(op: Primitive) -> Callable[[Any], Tensor]:
    """`apply` for a pointwise op of one argument, with a short cut."""
    kernel, differentiable = op.bind(CPU), bool(op.rules)

    def call(input: Any) -> Tensor:
        mode = thread.mode
        x, x_memory, x_node = input._data, input._memory, input._node
        if x_memory.unusual or not mode.plain or (x.dtype is not _FLOAT32 and x.dtype is not _FLOAT64):
            return apply(op, input)
        result = _new(_Tensor)
        result._data = out = mode.quietly(kernel, x)
        result._memory = memory = Memory()
        if x_node is not None and mode.grad and differentiable:
            result._node = node = link(op, (x_node,), (x, out), (x_memory, memory), CPU)
            if x_memory.shared or out.size > SMALL:
                trim(node)
        else:
            result._node = None
        return result

    return call


def binary(op: Primitive) -> Callable[[Any, Any], Tensor]:
    """`apply` for a pointwise op of two arguments, with a short cut where no dtype has to change."""
    kernel, differentiable = op.bind(CPU), bool(op.rules)

    def call(input: Any, other: Any) -> Tensor:
        mode = thread.mode
        if isinstance(input, _Tensor):
            x, x_memory, x_node = input._data, input._memory, input._node
            dtype, shared = x.dtype, x_memory.shared
            if isinstance(other, _Tensor) and other._data.dtype is dtype:
                y, y_memory, y_node = other._data, other._memory, other._node
                shared = shared or y_memory.shared
            elif type(other) is float or type(other) is int:
                y, y_memory, y_node = other, None, None
            else:
                return apply(op, input, other)
        elif (type(input) is float or type(input) is int) and isinstance(other, _Tensor):
            x, x_memory, x_node = input, None, None
            y, y_memory, y_node = other._data, other._memory, other._node
            dtype, shared = y.dtype, y_memory.shared
        else:
            return apply(op, input, other)
        unusual = shared and ((x_memory and x_memory.unusual) or (y_memory and y_memory.unusual))
        if unusual or not mode.plain or (dtype is not _FLOAT32 and dtype is not _FLOAT64):
            return apply(op, input, other)

        result = _new(_Tensor)
        try:
            result._data = out = mode.quietly(kernel, x, y)
        except ValueError:
            return apply(op, input, other)  # which fails too, and explains why
        result._memory = memory = Memory()
        if (x_node is not None or y_node is not None) and mode.grad and differentiable:
            result._node = node = link(op, (x_node, y_node), (x, y, out), (x_memory, y_memory, memory), CPU)
            if shared or not 0 < out.size <= SMALL:
                trim(node)
        else:
            result._node = None
        return result

    return call


class _TensorOps:
    """The `ops` that rules get when the gradient needs a graph of its own: primitives on Tensors."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in PRIMITIVES:
            raise AttributeError(name)
        return functools.partial(self._run, PRIMITIVES[name])

    @staticmethod
    def _run(op: Primitive, *args: Any) -> Any:
        if not any(isinstance(arg, _Tensor) for arg in args):  # such as log(2), in the rule of 2 ** x
            return np.asarray(thread.mode.quietly(op.bind(CPU), *args)).item()
        if op.view:
            from .views import view

            return view(op, *args)
        return apply(op, *args)


tensor_ops = _TensorOps()
