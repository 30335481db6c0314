"""The compiled function: its traces, and the choice among them."""

from __future__ import annotations

import functools
import gc
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import CodeType, FrameType, MethodType
from typing import Any

import numpy as np

from .._tensor import Tensor
from ..core.dispatch import node_of
from ..core.dtypes import get_default_dtype
from ..core.memory import Line
from ..core.modes import switched, thread
from .errors import CompileError, refusal
from .printer import Source
from .replay import Replay
from .tracer import Tracer
from .watch import Place, Watch

MAX_TRACES = 8
_RANDOM_ADVICE = (
    "A replay would repeat the same numbers. Use minigrad.rand and its kin, or draw outside and pass a tensor in."
)


def compile(function: Callable[..., Any]) -> Compiled:
    """Trace a function, or a whole training step, and from then on replay it as straight-line NumPy.

    The results and updates are those of the plain function. It is traced again whenever shapes, or
    the Python values that it can see, have changed. What a replay could not reproduce, such as
    `.item()` or `losses.append(...)`, is an error that shows the line. `print` happens only while
    tracing. The result's `.source` is the code.

    >>> fast = minigrad.compile(lambda x: (x * x).sum())
    >>> fast(minigrad.tensor([1.0, 2.0]))
    tensor(5.)
    """
    if not callable(function):
        raise TypeError(f"compile takes a function or a module, not {type(function).__name__}")
    return Compiled(function)


class Compiled:
    """A function that replays traces of another. Any other attribute is that of the plain function or module."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__wrapped__ = function
        functools.update_wrapper(self, function, updated=())
        self._traces: list[tuple[Any, Replay]] = []  # the most recently used first

    @property
    def source(self) -> Source:
        """The code that the latest call ran."""
        if not self._traces:
            raise RuntimeError("there is no code yet. Call the compiled function once, so that it is traced.")
        return self._traces[0][1].source

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        mode = thread.mode
        if not mode.plain:  # inside record(), forward mode or another trace, each op must be seen
            return self.__wrapped__(*args, **kwargs)
        arguments: list[Tensor] = []
        key = _key(args, arguments), kwargs and _key(kwargs, arguments), mode.grad, get_default_dtype()
        traces = self._traces
        for entry in traces:
            if entry[0] == key and (tensors := entry[1].gather(arguments)) is not None:
                if entry is not traces[0]:
                    self._traces = [entry] + [other for other in traces if other is not entry]
                return entry[1].run(tensors)

        with _collector_paused():
            replay = _trace(self.__wrapped__, args, kwargs, arguments)
        tensors = replay.gather(arguments)
        assert tensors is not None, "a trace leaves everything as it found it"
        self._traces = [(key, replay), *traces][:MAX_TRACES]
        return replay.run(tensors)

    def __get__(self, instance: Any, owner: type) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)


class _Identity:
    """Equal only for the very same object, which it keeps alive."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


def _key(value: Any, tensors: list[Tensor]) -> Any:
    """All that a trace depends on in its arguments, but for the tensors, which are collected."""
    if isinstance(value, Tensor):
        node_of(value)
        tensors.append(value)
        return None
    if isinstance(value, (tuple, list)):
        return type(value), [_key(item, tensors) for item in value]
    if isinstance(value, dict):
        return type(value), list(value), [_key(item, tensors) for item in value.values()]
    return (type(value), repr(value)) if isinstance(value, (int, float, str, np.generic)) else _Identity(value)


def _named(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, (tuple, list, dict)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _named(f"{path}[{key!r}]", item)
    else:
        yield path, value


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A trace makes many objects and frees none. That sets off full collections, which can outlast it."""
    was_on = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        if was_on:
            gc.enable()


def _trace(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], arguments: list[Tensor]
) -> Replay:
    try:
        given = dict(inspect.signature(getattr(function, "forward", function)).bind(*args, **kwargs).arguments)
    except ValueError:  # a built-in function has no signature
        given = {"args": args, **kwargs}
    leaves = dict(pair for name, value in given.items() for pair in _named(name, value))
    name = getattr(function, "__name__", type(function).__name__.lower())
    watch = Watch(
        {name + " ": function} | {path: value for path, value in leaves.items() if not isinstance(value, Tensor)}
    )
    passed = Watch(given) if any(isinstance(value, (list, dict, Iterator)) for value in given.values()) else None
    if passed is not None:  # a list that is passed in may differ in each call, but must not be changed in one
        watch.untouchable += passed.places
    tensors = [(path, value) for path, value in leaves.items() if isinstance(value, Tensor)] + watch.tensors

    def attempt(conclude: Callable[[Tracer, Any], Any]) -> Any:
        tracer, failed = Tracer("step" if name == "<lambda>" else name), True
        try:
            if watch.hooks:
                raise tracer.hook_error(watch.hooks[0])
            for path, tensor in tensors:
                tracer.adopt(tensor, path)
            with switched(tracer=tracer):
                with _tripwires(watch):
                    result = function(*map(_guarded, args), **{key: _guarded(arg) for key, arg in kwargs.items()})
                conclusion = watch.first_change() or conclude(tracer, result)
            failed = not isinstance(conclusion, Replay)
            return conclusion
        finally:
            tracer.close(failed)
            watch.restore()

    outcome = attempt(lambda tracer, result: Replay(tracer, watch, arguments, result))
    if isinstance(outcome, Replay):
        outcome.finish(watch)
        return outcome
    line = _line_that_changes(outcome, watch.codes, lambda: attempt(lambda tracer, result: None))
    if outcome.path.startswith("random:"):
        raise refusal(f"draws from {outcome.path.removeprefix('random:')}", _RANDOM_ADVICE, line)
    raise refusal(
        f"changes the Python value {outcome.path}",
        "A replay would not change it again. Return what you need, and do this outside the compiled function.",
        line,
    )


class _Tripwire:
    """Takes the place of an iterator during a trace, since advancing one cannot be undone."""

    def __init__(self, iterator: Any) -> None:
        self._iterator = iterator

    def __iter__(self) -> _Tripwire:
        return self

    def __next__(self) -> Any:
        raise refusal("advances an iterator", "A replay would reuse the same item. Take it outside, and pass it in.")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._iterator, name)


def _guarded(value: Any) -> Any:
    return _Tripwire(value) if isinstance(value, Iterator) else value


def _unseeded(randbits: Callable[[int], int], count: int) -> int:
    if thread.mode.tracer is not None:
        raise refusal("makes an unseeded NumPy generator", _RANDOM_ADVICE)
    return randbits(count)


@contextmanager
def _tripwires(watch: Watch) -> Iterator[None]:
    with ExitStack() as undo:
        seeding: Any = np.random.bit_generator  # where NumPy gets entropy for a generator with no seed
        undo.callback(setattr, seeding, "randbits", seeding.randbits)
        seeding.randbits = functools.partial(_unseeded, seeding.randbits)
        for place in watch.places:
            if isinstance(place.value, Iterator) and place.write is not None:
                with suppress(AttributeError):  # a frozen dataclass
                    place.write(_Tripwire(place.value))
                    undo.callback(place.write, place.value)
        yield


def _line_that_changes(place: Place, codes: set[CodeType], run: Callable[[], Any]) -> Line | None:
    """Run again, and look at the place after each of the user's lines."""
    last: Line | None = None
    culprit: Line | None = None

    def look(frame: FrameType, event: str, arg: Any) -> Any:
        nonlocal last, culprit
        if culprit or frame.f_code not in codes:
            return None
        if last and place.changed():
            culprit = last
        caller = frame.f_back if event == "return" else frame
        if caller is not None and caller.f_code in codes:
            last = caller.f_code, max(caller.f_lasti, 0)
        return look

    before = sys.gettrace()
    sys.settrace(look)
    try:
        with suppress(CompileError):
            run()
    finally:
        sys.settrace(before)
    return culprit or last
