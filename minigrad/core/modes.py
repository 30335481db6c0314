"""What each thread is doing: recording a graph or not, and any rarer mode on top of that."""

from __future__ import annotations

import contextvars
import functools
import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from .._tensor import Tensor
    from .node import Node
    from .primitive import Primitive


class Observer:
    """Is told what the engine does. While any is in `Mode.observers`, graphs keep all their values."""

    def op(self, op: Primitive, args: tuple[Any, ...], result: Tensor) -> None:
        """An op has run, whether or not it made a node."""

    def cut(self, how: str, tensor: Tensor, result: Any) -> None:
        """A value has left the graph, by "detach", "data", "item", "tolist", "numpy" or "tensor"."""

    def wrote(self, tensor: Tensor) -> None:
        """A tensor has been written in place."""

    def gradient(self, node: Node, grad: Any, slot: int, part: Any) -> None:
        """Backward has sent `part` of `node`'s gradient to `node.edges[slot]`."""


class Mode:
    __slots__ = ("grad", "inference", "levels", "observers", "tracer", "plain", "quietly")

    def __init__(self) -> None:
        self.grad = True
        self.inference = False
        self.levels: tuple[Any, ...] = ()  # of forward mode, outermost first
        self.observers: tuple[Observer, ...] = ()
        self.tracer: Any = None  # set while `compile` traces
        self.plain = True  # none of the three above: one test keeps them off the fast path

        # Kernels run in a context of their own, in which inf and NaN arise without a warning.
        # That leaves the user's np.seterr alone, and is far cheaper than np.errstate.
        context = contextvars.Context()
        context.run(np.seterr, all="ignore")
        self.quietly = context.run

    def set(self, **fields: Any) -> None:
        for name, value in fields.items():
            setattr(self, name, value)
        self.plain = not (self.levels or self.observers or self.tracer)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.mode = Mode()


thread = _Thread()


class UnsetGrad:
    """The `_grad` of a tensor that was never given one: None. `compile` learns here which grads a step reads."""

    def __get__(self, tensor: Tensor | None, owner: type) -> Any:
        tracer = thread.mode.tracer
        return None if tracer is None or tensor is None else tracer.read_grad(tensor)


@contextmanager
def switched(**fields: Any) -> Iterator[None]:
    """Change fields of this thread's mode for the length of a block."""
    mode = thread.mode
    before = {name: getattr(mode, name) for name in fields}
    try:
        mode.set(**fields)
        yield
    finally:
        mode.set(**before)


def is_grad_enabled() -> bool:
    """Whether operations in this thread are being recorded for backward."""
    return thread.mode.grad


def is_inference_mode_enabled() -> bool:
    """Whether this thread is inside `inference_mode()`."""
    return thread.mode.inference


class _GradMode:
    """A grad mode to use in `with`, or as a decorator with or without parentheses."""

    grad: bool
    inference: bool | None = None

    def __new__(cls, mode: Any = None) -> Any:
        return cls()(mode) if callable(mode) else super().__new__(cls)

    def __init__(self, function: Any = None) -> None:
        self._before: list[tuple[bool, bool]] = []

    def __enter__(self) -> None:
        mode = thread.mode
        self._before.append((mode.grad, mode.inference))
        if self.inference is not None:
            mode.inference = self.inference
        mode.grad = self.grad and not mode.inference

    def __exit__(self, *error: object) -> None:
        thread.mode.grad, thread.mode.inference = self._before.pop()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            with self._twin():
                return function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Any:
            generator = function(*args, **kwargs)
            resume, sent = generator.send, None
            while True:
                try:
                    with self._twin():  # only while the generator's own code runs
                        item = resume(sent)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, sent = generator.send, (yield item)
                except BaseException as error:
                    resume, sent = generator.throw, error

        return functools.wraps(function)(generate if inspect.isgeneratorfunction(function) else call)

    def _twin(self) -> _GradMode:
        """A switch for one call, since threads may share a decorated function."""
        twin = _GradMode()
        twin.grad, twin.inference = self.grad, self.inference
        return twin


class no_grad(_GradMode):
    """Record no graph inside `with no_grad():`, or in a function decorated with `@no_grad()`."""

    grad = False


class enable_grad(_GradMode):
    """Record the graph again, inside a `no_grad` block."""

    grad = True


class inference_mode(_GradMode):
    """Like `no_grad`, but `enable_grad` cannot undo it."""

    def __init__(self, mode: Any = True) -> None:
        super().__init__()
        if not isinstance(mode, int):
            raise TypeError(f"inference_mode takes True or False, not {type(mode).__name__}")
        self.grad, self.inference = not mode, bool(mode)


class set_grad_enabled(_GradMode):
    """Turn graph recording on or off: from now on, or for a `with` block or a decorated function."""

    def __init__(self, mode: bool) -> None:
        super().__init__()
        self.grad = bool(mode)
        super().__enter__()

    def __enter__(self) -> None:
        if not self._before:
            super().__enter__()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        self.__exit__()
        return super().__call__(function)
