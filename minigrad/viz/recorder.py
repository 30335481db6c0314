"""`record()`: keep what a graph normally forgets.

Each op leaves a Trace on its node. An op that needs no gradient, a constant and a cut such as
`detach` have no node, so they get a shadow: a Node that backward never reaches. Traces point only
to older nodes, so a recording too is freed by reference count.
"""

from __future__ import annotations

import inspect
import sys
import weakref
from dataclasses import dataclass
from types import FrameType
from typing import TYPE_CHECKING, Any

from ..core.backend import Array
from ..core.dispatch import is_tensor
from ..core.memory import PACKAGE, SMALL, Line, Memory, tick
from ..core.modes import Observer, thread
from ..core.node import Node, link
from ..nn import Module

if TYPE_CHECKING:
    from .._tensor import Tensor


@dataclass(eq=False, slots=True)
class Scope:
    """One call of a module."""

    module: Module
    parent: Scope | None

    @property
    def root(self) -> Scope:
        return self.path[0]

    @property
    def path(self) -> list[Scope]:
        """The calls that were under way, outermost first."""
        return [*self.parent.path, self] if self.parent else [self]


@dataclass(eq=False, slots=True)
class Trace:
    """What `record()` knows about a node."""

    sources: tuple[Node | None, ...]  # for each argument that was a tensor, its node or its shadow
    line: Line | None
    scope: Scope | None
    previous: Node | None  # what was recorded just before
    names: dict[int, str]  # local variables, by node time; one table for the whole recording
    shadow: bool
    grad_mode: bool


@dataclass(frozen=True)
class Cut:
    """The op of a shadow where a value left the graph: "detach", "data", "item", "tolist", "numpy" or "tensor"."""

    name: str
    view = False


# By id, since == on tensors compares elements. An entry goes when its tensor does.
_shadows: dict[int, tuple[weakref.ref[Tensor], Node]] = {}


def trace_of(node: Node) -> Trace | None:
    return node.noted("trace")


def origin(tensor: Tensor) -> Node | None:
    """A tensor's node, or else its shadow, unless it has been written since that was made."""
    if tensor._node is not None or id(tensor) not in _shadows:
        return tensor._node
    shadow, memory = _shadows[id(tensor)][1], tensor._memory
    current = shadow.memories[-1] is memory and (memory.behind or memory).touched < shadow.time
    return shadow if current else None


def history(node: Node | None) -> list[Node]:
    """Every op and cut that was recorded up to `node`, oldest first, whether or not it leads there."""
    nodes = []
    while node is not None and (trace := trace_of(node)):
        nodes.append(node)
        node = trace.previous
    return nodes[::-1]


def untouched(memory: Memory, since: int) -> bool:
    """Whether it is certain that nothing has written to the memory since then."""
    history = memory.behind or memory
    return history.touched < since and not history.exported


def _attach(tensor: Tensor, shadow: Node) -> Node:
    key, forget = id(tensor), _shadows.pop
    _shadows[key] = weakref.ref(tensor, lambda _: forget(key, None)), shadow
    return shadow


class record(Observer):
    """Keep everything that is computed inside `with minigrad.record():`, for `draw`, `explore` and `diagnose`.

    A graph normally keeps only small values. Here it keeps all values and gradients, each op's source line
    and module, the ops that need no gradient, and the cuts made by `detach`, `item`, `numpy` and `no_grad`.
    That takes memory until the results are dropped, so record one step and not a whole training run.

    >>> x = minigrad.ones(100, 100, requires_grad=True)
    >>> with minigrad.record():
    ...     loss = (x * 2).mean()
    ...     loss.backward()
    >>> picture = minigrad.draw(loss)
    """

    def __init__(self) -> None:
        self.last: Node | None = None
        self._names: dict[int, str] = {}
        self._scopes: dict[FrameType, Scope] = {}  # of the module calls under way
        self._frame: FrameType | None = None  # the user's, at the last op
        self._copies: dict[int, tuple[weakref.ref[Tensor], Memory, int, Array]] = {}  # of large tensors, by id
        self._constants: dict[int, int] = {}  # the time of each one's shadow, by id

    def __enter__(self) -> record:
        thread.mode.set(observers=(*thread.mode.observers, self))
        return self

    def __exit__(self, *error: object) -> None:
        others = list(thread.mode.observers)
        others.remove(self)
        thread.mode.set(observers=tuple(others))
        self._read_locals(self._frame)
        for key, time in self._constants.items():  # a data set must not keep its copy alive
            if key in _shadows and _shadows[key][1].time == time:
                del _shadows[key]
        self._frame, self._scopes, self._copies, self._constants = None, {}, {}, {}

    def op(self, op: Any, args: tuple[Any, ...], result: Tensor) -> None:
        node = result._node
        if node is not None and trace_of(node):  # an outer recording has seen it
            self.last = node
        elif node is None:
            sources = self._sources(args)
            self._trace(_attach(result, self._shadow(op, args, result)), sources, shadow=True)
        elif node.op is op:
            self._share_copies(node, (*args, result))
            self._trace(node, self._sources(args))
        elif not op.kind:  # one of a Function's several outputs
            call = node.edges[0]
            assert call is not None
            if not trace_of(call):
                self._trace(call, self._sources(args))
            self._trace(node, (call,))

    def cut(self, how: str, tensor: Tensor, result: Any) -> None:
        if (source := origin(tensor)) is not None:
            shadow = self._shadow(Cut(how), (tensor,), result if is_tensor(result) else tensor)
            self._trace(_attach(result, shadow) if is_tensor(result) else shadow, (source,), shadow=True)

    def _copy(self, tensor: Tensor, fresh: Array = None) -> Array:
        """A copy of a tensor's value. A weight that 1,000 steps use is kept once."""
        data, memory = tensor._data, tensor._memory
        if data.size <= SMALL:
            return data.copy()
        unknown: Any = lambda: None, None, 0, None
        owner, was_on, since, copy = self._copies.get(id(tensor)) or unknown
        known = owner() is tensor and was_on is memory and copy.shape == data.shape
        if not (known and (untouched(memory, since) or (copy == data).all())):
            copy = data.copy() if fresh is None else fresh
            self._copies[id(tensor)] = weakref.ref(tensor), memory, tick(), copy
        return copy

    def _share_copies(self, node: Node, tensors: tuple[Any, ...]) -> None:
        shown, saved = list(node.shown), list(node.saved or ())
        for slot, (tensor, fresh) in enumerate(zip(tensors, node.shown)):
            if is_tensor(tensor) and fresh.size > SMALL and fresh.dtype == tensor._data.dtype:
                shown[slot] = self._copy(tensor, fresh)
                saved[slot] = shown[slot] if saved[slot] is fresh else saved[slot]
        node.kept, node.saved = shown, saved

    def _shadow(self, op: Any, args: tuple[Any, ...], result: Tensor) -> Node:
        values = tuple(self._copy(each) if is_tensor(each) else each for each in (*args, result))
        memories = tuple(each._memory if is_tensor(each) else None for each in (*args, result))
        return link(op, (None,) * len(args), values, memories, result._memory.backend)

    def _constant(self, tensor: Tensor) -> Node:
        shadow = _attach(tensor, self._shadow(None, (), tensor))
        self._constants[id(tensor)] = shadow.time
        return shadow

    def _sources(self, args: tuple[Any, ...]) -> tuple[Node | None, ...]:
        return tuple((origin(arg) or self._constant(arg)) if is_tensor(arg) else None for arg in args)

    def _trace(self, node: Node, sources: tuple[Node | None, ...], shadow: bool = False) -> None:
        user, scope = self._read_stack()
        # The last op's result has been assigned by now, perhaps in a function that has since returned.
        if self._frame is not user:
            self._read_locals(self._frame)
        self._read_locals(user)
        line = None if user is None else (user.f_code, user.f_lasti)
        node.note("trace", Trace(sources, line, scope, self.last, self._names, shadow, thread.mode.grad))
        self.last, self._frame = node, user

    def _read_stack(self) -> tuple[FrameType | None, Scope | None]:
        """The innermost frame of the user's own code, and the innermost module call."""
        user, calls = None, []
        frame: FrameType | None = sys._getframe(2)
        while frame is not None:
            if frame.f_code is Module.__call__.__code__:
                calls.append(frame)
            elif user is None and not frame.f_code.co_filename.startswith(PACKAGE):
                user = frame
            frame = frame.f_back
        scope, known, self._scopes = None, self._scopes, {}
        for call in reversed(calls):
            scope = self._scopes[call] = known.get(call) or Scope(call.f_locals["self"], scope)
        return user, scope

    def _read_locals(self, frame: FrameType | None) -> None:
        """A function's variables will be gone when the picture is drawn. Globals can wait."""
        if frame is not None and frame.f_code.co_flags & inspect.CO_OPTIMIZED:
            for name, value in frame.f_locals.items():
                if is_tensor(value) and name[0] not in "_." and (node := origin(value)):
                    self._names.setdefault(node.time, name)
