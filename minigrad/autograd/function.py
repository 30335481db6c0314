"""Function: an op whose forward and backward the user writes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.arguments import as_input
from ..core.dispatch import is_tensor, node_of, wrap
from ..core.memory import memory_on, tick
from ..core.modes import switched, thread
from ..core.node import Node, Outline, check_unchanged, freed_error, link, trim
from ..core.refusals import check_fits, is_tracked
from ..core.views import adopt, alias

if TYPE_CHECKING:
    from .._tensor import Tensor
    from .engine import Sweep


class FunctionCtx:
    """Carries what `forward` leaves for `backward`: saved tensors, and any attributes that you set."""

    needs_input_grad: tuple[bool, ...]

    def __init__(self) -> None:
        self._to_save: tuple[Tensor | None, ...] = ()
        self._for_forward: tuple[Tensor | None, ...] | None = None
        self._dirty: tuple[Tensor, ...] = ()
        self._constant: tuple[Tensor, ...] = ()
        self._materialize = True

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `backward`, which fails if they are overwritten in the meantime."""
        if not all(each is None or is_tensor(each) for each in tensors):
            raise TypeError("save_for_backward can only save tensors. Keep other values as attributes: ctx.n = n")
        self._to_save = tensors

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `jvp`."""
        self._for_forward = tensors

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """The tensors that were saved."""
        return self._to_save

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Declare the inputs that `forward` changed in place. It must return them."""
        self._dirty = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Declare the outputs that have no gradient."""
        self._constant = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """With False, `backward` gets None, not zeros, for an output that was not used."""
        self._materialize = value


class Function:
    """Subclass this to define an op with a derivative of your own, and call it with `.apply(...)`.

    >>> class Cube(minigrad.autograd.Function):
    ...     @staticmethod
    ...     def forward(ctx, x):
    ...         ctx.save_for_backward(x)
    ...         return x**3
    ...     @staticmethod
    ...     def backward(ctx, grad):
    ...         (x,) = ctx.saved_tensors
    ...         return grad * 3 * x**2
    >>> x = minigrad.tensor(2.0, requires_grad=True)
    >>> Cube.apply(x).backward()
    >>> x.grad
    tensor(12.)
    """

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """Compute the outputs from `(ctx, *inputs)`, or from the inputs alone if there is a `setup_context`."""
        raise NotImplementedError("a Function needs a static method forward(ctx, *inputs)")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        """Optional: fill `ctx` here, and leave it out of `forward`."""

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        """Given a gradient for each output, return one (or None) for each input."""
        raise NotImplementedError("this Function needs a static method backward(ctx, *grad_outputs)")

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        """Optional, for forward mode: given a tangent for each input, return one for each output."""
        raise NotImplementedError("for forward mode, this Function needs a static method jvp(ctx, *tangents)")

    def __call__(self, *args: Any) -> Any:
        raise RuntimeError(f"call a Function through its class: {type(self).__name__}.apply(...)")

    @classmethod
    def apply(cls, *args: Any) -> Any:
        """Run the op, and add it to the graph."""
        return Call(cls).run(args)


def Variable(data: Tensor, requires_grad: bool = False) -> Tensor:
    """For old tutorials: `data.detach().requires_grad_(requires_grad)`."""
    return as_input(data).detach().requires_grad_(requires_grad)


class _Bundle(dict[int, Any]):
    """The gradients of several outputs by position, travelling as one to the node of the call."""

    shape, dtype, size = (), np.dtype(object), np.inf

    def __add__(self, other: _Bundle) -> _Bundle:
        return _Bundle(self | other | {key: self[key] + other[key] for key in self.keys() & other.keys()})


class _UserOp:
    """Has what the engine asks of a primitive. With no kind, it is sent to `backward` for the gradients."""

    kind = add_into = None
    joint, rules, needs, promotes, view = True, (), (), (), False
    name: str

    def reads(self, edges: Any) -> frozenset[int]:
        return frozenset()


class Output(_UserOp):
    """The op of one among a call's several outputs."""

    def __init__(self, name: str, position: int) -> None:
        self.name, self.position = f"{name}[{position}]", position

    def backward(self, sweep: Sweep, node: Node, edges: Any, grad: Any) -> list[Any]:
        return [_Bundle({self.position: grad})]


class Call(_UserOp):
    """The op of one use of a Function."""

    def __init__(self, function: type[Function]) -> None:
        self.function, self.name, self.ctx = function, function.__name__, FunctionCtx()
        self.saved: list[Any] | None = []

    def run(self, args: tuple[Any, ...]) -> Any:
        function, ctx, mode = self.function, self.ctx, thread.mode
        edges = tuple(node_of(arg) if is_tensor(arg) and mode.grad else None for arg in args)
        ctx.needs_input_grad = tuple(edge is not None for edge in edges)
        with switched(grad=False, levels=(), observers=()):
            if function.setup_context is Function.setup_context:
                returned = function.forward(ctx, *args)
            else:
                returned = function.forward(*args)
                function.setup_context(ctx, args, returned)
        raw = returned if isinstance(returned, tuple) else (returned,)
        for tensor in ctx._dirty:
            if is_tracked(self.name, tensor, args) and tensor._view is not None:
                raise RuntimeError(f"{self.name} changed a view in place. Pass it a clone() of the view.")

        # An input that is returned unchanged must keep its own history.
        outputs = [alias(each) if is_tensor(each) and not _among(each, ctx._dirty) else each for each in raw]
        live = [
            position
            for position, each in enumerate(raw)
            if is_tensor(each) and each.is_floating_point() and not _among(each, ctx._constant)
        ]
        self._push_tangents(args, outputs, live)
        if any(edges) and live:
            self._link(args, edges, outputs, live)
            self._pack(args, raw, outputs, live)
        for observer in mode.observers:
            for position in live:
                observer.op(self, args, outputs[position])  # type: ignore[arg-type]
        ctx._to_save = ctx._dirty = ctx._constant = ()  # the graph must hold no Tensor that leads to it
        return tuple(outputs) if isinstance(returned, tuple) else outputs[0]

    def _link(self, args: tuple[Any, ...], edges: tuple[Any, ...], outputs: list[Any], live: list[int]) -> None:
        keep_all = bool(thread.mode.observers)
        self.outputs = [_blank(each) for each in outputs]
        values = tuple(arg._data if is_tensor(arg) else arg for arg in args)
        memories = tuple(arg._memory if is_tensor(arg) else None for arg in args)
        first = outputs[live[0]]
        out, memory = (first._data, first._memory) if len(outputs) == 1 else (Outline((), _Bundle.dtype), None)
        node = link(self, edges, (*values, out), (*memories, memory), first._memory.backend)
        trim(node, keep_all)
        for position in live:
            output = outputs[position]
            source = wrap(output._data, output._memory, self._output_node(node, position, output))
            source._tangents = output._tangents
            adopt(output, source)
            if _among(output, self.ctx._dirty):
                output._memory.rewrites, output._memory.unusual = output._memory.rewrites + 1, True

    def _output_node(self, node: Node, position: int, output: Tensor) -> Node:
        if len(self.outputs) == 1:
            return node
        values, memories = (None, output._data), (None, output._memory)
        port = link(Output(self.name, position), (node,), values, memories, node.backend)
        trim(port, bool(thread.mode.observers))
        return port

    def _pack(self, args: tuple[Any, ...], raw: tuple[Any, ...], outputs: list[Any], live: list[int]) -> None:
        """Keep each saved tensor without its node; for an output, only its position."""
        self.saved, self.time = [], tick()
        for tensor in self.ctx._to_save:
            if tensor is None:
                self.saved.append((None, None))
                continue
            unchanged_input = _among(tensor, args) and not _among(tensor, self.ctx._dirty)
            position = None if unchanged_input else next((at for at in live if raw[at] is tensor), None)
            twin = alias(tensor)
            twin._tangents = (tensor if position is None else outputs[position])._tangents
            twin._node = tensor._node if position is None else None
            self.saved.append((twin, position))

    def _unpack(self, node: Node) -> tuple[Tensor | None, ...]:
        if self.saved is None:
            raise freed_error(self.name)
        tensors = []
        for kept, position in self.saved:
            tensor = kept
            if kept is not None:
                check_unchanged(kept._memory, self.time, self.name, "tensor", kept._data.shape)
                if position is not None:
                    tensor = wrap(kept._data, kept._memory, self._output_node(node, position, kept))
                    tensor._tangents = kept._tangents
            tensors.append(tensor)
        return tuple(tensors)

    def backward(self, sweep: Sweep, node: Node, edges: tuple[Any, ...], grad: Any) -> list[Any]:
        arrived = grad if isinstance(grad, _Bundle) else {0: grad}
        grads: list[Tensor | None] = []
        for position, blank in enumerate(self.outputs):
            if position in arrived:
                grads.append(sweep.give(arrived[position], node.backend))
            elif blank is not None and self.ctx._materialize:
                grads.append(wrap(node.backend.zeros(blank.shape, blank.dtype), memory_on(node.backend)))
            else:
                grads.append(None)
        try:
            self.ctx._to_save = self._unpack(node)
            with switched(observers=()):
                returned = self.function.backward(self.ctx, *grads)
        finally:
            self.ctx._to_save = ()
        if self.saved and not sweep.retain_graph:
            self.saved = None

        parts = returned if isinstance(returned, tuple) else (returned,)
        if len(parts) < len(edges) or any(extra is not None for extra in parts[len(edges) :]):
            raise RuntimeError(
                f"{self.name}.backward returned an incorrect number of gradients (expected {len(edges)}, got "
                f"{len(parts)}). Return one for each input of forward, and None where there is none."
            )
        for position, (part, edge) in enumerate(zip(parts, edges)):
            if part is not None and edge is not None:
                self._check_gradient(position, part, edge)
        return [None if part is None or edge is None else sweep.take(part) for part, edge in zip(parts, edges)]

    def _check_gradient(self, position: int, part: Any, edge: Node) -> None:
        if not is_tensor(part):
            raise TypeError(f"{self.name}.backward must return Tensors or None, not {type(part).__name__}")
        try:
            check_fits(self.name, edge.shape, part._data.shape)
        except RuntimeError:
            raise RuntimeError(
                f"{self.name}.backward returned an invalid gradient at index {position}: it has shape "
                f"{part._data.shape}, but that input has shape {edge.shape}. They must be the same."
            ) from None

    def _push_tangents(self, args: tuple[Any, ...], outputs: list[Any], live: list[int]) -> None:
        ctx, for_backward = self.ctx, self.ctx._to_save
        for level in thread.mode.levels:
            tangents = [level.tangent(arg) for arg in args]
            if all(tangent is None for tangent in tangents):
                continue
            for slot, arg in enumerate(args):
                if tangents[slot] is None and is_tensor(arg) and ctx._materialize:
                    tangents[slot] = arg.new_zeros(arg.shape)
            ctx._to_save = ctx._for_forward or for_backward
            with switched(levels=level.outer):
                pushed = self.function.jvp(ctx, *tangents)
            pushed = pushed if isinstance(pushed, tuple) else (pushed,)
            if len(pushed) != len(outputs):
                raise RuntimeError(f"{self.name}.jvp must return {len(outputs)} tangents, not {len(pushed)}")
            for position in live:
                if pushed[position] is not None:
                    level.attach(outputs[position], pushed[position])
        ctx._to_save, ctx._for_forward = for_backward, None


def _among(tensor: Tensor, others: tuple[Any, ...]) -> bool:
    return any(tensor is other for other in others)


def _blank(output: Any) -> Outline | None:
    return Outline(output._data.shape, output._data.dtype) if is_tensor(output) else None
