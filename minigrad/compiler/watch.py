"""The Python state that a function can see: its globals, its closure, and what those lead to.

A trace is good only while that state stays as it was. So it is listed before the trace, compared
after it (the function itself must change nothing), and compared again before each replay.
"""

from __future__ import annotations

import collections
import dis
import functools
import operator
import random
import sys
import sysconfig
import types
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._tensor import Tensor
from ..nn import Module
from ..optim import Optimizer
from ..optim.flat import FlatOptimizer
from ..optim.lr_scheduler import LRScheduler
from .errors import CompileError

MAX_DEPTH = 8  # steps through items and attributes; those within modules and optimizers are free
MAX_PLACES = 100_000

MISSING: Any = object()
_ATOMS = (int, float, str, bytes, type(None), np.generic)
_CALLED_BY_MINIGRAD = {"forward", "backward", "setup_context", "jvp"}
_NOT_FOR_CALLS = ("__init__", "__annotate")  # the second leads to a dict that the collector may empty at any time
_READ_ANY_ATTRIBUTE = {"getattr", "setattr", "vars", "__dict__", "asdict"}
_INSTALLED = (sysconfig.get_path("purelib"), sysconfig.get_path("platlib"))


class Place(NamedTuple):
    """Somewhere that holds a value."""

    path: str
    read: Callable[[], Any]
    write: Callable[[Any], Any] | None
    value: Any
    by_identity: bool = True

    def changed(self) -> bool:
        try:
            now = self.read()
        except LookupError:
            return True
        if now is self.value:
            return False
        if self.by_identity:  # rerunning `lr = 0.1` makes a new float, and changes nothing
            return not (isinstance(now, _ATOMS) and type(now) is type(self.value) and repr(now) == repr(self.value))
        return now != self.value


class Watch:
    def __init__(self, roots: dict[str, Any]) -> None:
        self._ours = {_package(root) for root in roots.values()} - {"minigrad", *sys.stdlib_module_names}
        self._names: set[str] = set()  # of the attributes that the user's code mentions
        while True:
            known = len(self._names)
            self._walk(roots)
            if len(self._names) == known:
                break

    def _walk(self, roots: dict[str, Any]) -> None:
        self.places: list[Place] = []
        self.untouchable: list[Place] = []  # these may change between calls, but not in one
        self.tensors: list[tuple[str, Tensor]] = []
        self.hooks: list[Any] = []
        self.codes: set[types.CodeType] = set()  # of the user's functions
        self._seen: dict[int, Any] = {}
        self._queue = collections.deque((path, root, 0) for path, root in roots.items())
        while self._queue:
            path, value, depth = self._queue.popleft()
            if isinstance(value, Tensor) and depth <= MAX_DEPTH:
                self.tensors.append((path, value))
            elif id(value) not in self._seen and depth <= MAX_DEPTH and not isinstance(value, _ATOMS):
                self._seen[id(value)] = value
                self._visit(path, value, depth + 1)
        self.tensors.sort(key=lambda named: ".param_groups" in named[0])  # a model has better names for them
        self._generator("the random module", random)
        self._generator("np.random", np.random)

    def _add(self, path: str, read: Callable[[], Any], write: Any, depth: int) -> None:
        place = Place(path, read, write, read())
        self.places.append(place)
        self._queue.append((path, place.value, depth))

    def _item(self, path: str, holder: Any, key: Any, depth: int) -> None:
        read = partial(holder.get, key, MISSING) if isinstance(holder, dict) else partial(operator.getitem, holder, key)
        self._add(path, read, partial(_set_item, holder, key), depth)

    def _attribute(self, path: str, holder: Any, name: str, depth: int) -> None:
        self._add(path, partial(getattr, holder, name, MISSING), partial(setattr, holder, name), depth)

    def length(self, path: str, holder: Any) -> None:
        if len(self.places) + len(holder) > MAX_PLACES:
            raise CompileError(
                f"compile checks up to {MAX_PLACES:,} Python values that the function can see, and {path} goes past "
                "that. Keep long lists in tensors, or pass in only the part that a call needs."
            )
        refill = partial(_refill, holder, holder.copy())
        self.places.append(Place(path, partial(len, holder), refill, len(holder), by_identity=False))

    def _visit(self, path: str, value: Any, depth: int) -> None:
        if isinstance(value, np.ndarray):
            restore = partial(lambda before, _: np.copyto(value, before), value.copy())
            self.places.append(Place(path, value.tobytes, restore, value.tobytes(), by_identity=False))
        elif isinstance(value, dict | list | collections.deque):
            self.length(path, value)
            for key in value if isinstance(value, dict) else range(len(value)):
                self._item(f"{path}[{key!r:.40}]", value, key, depth)
        elif isinstance(value, tuple):
            self._queue += ((f"{path}[{at}]", item, depth) for at, item in enumerate(value))
        elif isinstance(value, set):
            self.places.append(Place(path, value.copy, partial(_refill, value, value.copy()), value.copy(), False))
        elif isinstance(value, random.Random | np.random.RandomState | np.random.Generator):
            self._generator(path, value)
        elif isinstance(value, types.MethodType | types.BuiltinMethodType | types.MethodWrapperType):
            self._queue += [(path, value.__self__, depth), (path, getattr(value, "__func__", None), depth)]
        elif isinstance(value, partial):
            self._queue += ((path, part, depth - 1) for part in (value.func, value.args, value.keywords))
        elif isinstance(value, types.FunctionType):
            self._function(path, value)
        elif isinstance(value, type | types.ModuleType):
            self._namespace(path, value, depth)
        else:
            self._object(path, value, depth)

    def _function(self, path: str, function: types.FunctionType) -> None:
        self._queue.append((path, getattr(function, "__wrapped__", None), 0))
        if self._is_library(function.__globals__):
            return
        self._attribute(path, function, "__code__", MAX_DEPTH + 1)
        self._queue += [(path, function.__defaults__, 0), (path, function.__kwdefaults__, 0)]
        self.codes.add(function.__code__)
        global_names, names = _names_in(function.__code__)
        self._names |= names
        for name in global_names:
            self._item(name, function.__globals__, name, 0)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            with suppress(ValueError):  # a variable that has no value yet
                self._attribute(name, cell, "cell_contents", 0)
        for name in self._names & vars(function).keys():
            self._item(f"{path}.{name}", vars(function), name, 1)

    def _namespace(self, path: str, owner: Any, depth: int) -> None:
        """A class or a Python module."""
        for each in owner.__mro__ if isinstance(owner, type) else [owner]:
            home = sys.modules.get(each.__module__) if isinstance(each, type) else each
            if home is not None and self._is_library(vars(home)):
                continue
            for name, member in list(vars(each).items()):
                is_protocol = name.startswith("__") and callable(member) and not name.startswith(_NOT_FOR_CALLS)
                implicit = is_protocol or name in _CALLED_BY_MINIGRAD
                if implicit or self._is_mentioned(name):
                    self._add(f"{path}.{name}", partial(vars(each).get, name), partial(setattr, each, name), depth)

    def _object(self, path: str, value: Any, depth: int) -> None:
        self._queue.append((path, type(value), depth - 1))
        for name in ("fget", "__func__", "__wrapped__"):  # of a property, a staticmethod, a decorated function
            if isinstance(value, property | staticmethod | classmethod) or name in getattr(value, "__dict__", ()):
                self._queue.append((path, getattr(value, name, None), 0))
        if isinstance(value, Iterator):
            self.untouchable.append(
                Place(path, partial(operator.length_hint, value), None, operator.length_hint(value), False)
            )
        for owner in type(value).__mro__:
            for name, member in vars(owner).items():
                if (
                    isinstance(member, types.MemberDescriptorType)
                    and "__slots__" in vars(owner)
                    and self._is_mentioned(name)
                ):
                    self._attribute(f"{path}.{name}", value, name, depth)
        fields = getattr(value, "__dict__", None)
        if not isinstance(fields, dict):
            return
        self.length(path, fields)
        if isinstance(value, FlatOptimizer):
            return self._optimizer(path, value)
        whole = isinstance(value, Module | Optimizer | LRScheduler)
        for name, member in fields.items():
            if isinstance(value, Module) and name.endswith("_hooks"):
                self.hooks += member.values()
                self.length(f"{path}.{name}", member)
            elif (whole and name != "_roles") or self._is_mentioned(name):
                self._item(f"{path}.{name}", fields, name, 0 if whole else depth)

    def _optimizer(self, path: str, optimizer: FlatOptimizer) -> None:
        """Its learning rate is read anew in each replay, and so is watched only if the user's code can read it."""
        self._attribute(f"{path}.param_groups", optimizer, "param_groups", MAX_DEPTH + 1)
        self._seen[id(optimizer.param_groups)] = optimizer.param_groups
        self.length(f"{path}.param_groups", optimizer.param_groups)
        for at, group in enumerate(optimizer.param_groups):
            self._seen[id(group)] = group
            self._item(f"{path}.param_groups[{at}]", optimizer.param_groups, at, MAX_DEPTH + 1)
            for key in group:
                self._item(f"{path}.param_groups[{at}][{key!r}]", group, key, 0)
                if key == "lr" and "param_groups" not in self._names:
                    self.untouchable.append(self.places.pop())

    def add_state_of(self, optimizer: FlatOptimizer) -> None:
        """Watch that the state which a trace has just used is not replaced."""
        self._attribute("an optimizer's state", optimizer, "state", 0)
        self.length("an optimizer's state", optimizer.state)
        for entries in optimizer.state.values():
            for key in entries:
                self._item("an optimizer's state", entries, key, 0)

    def _generator(self, path: str, source: Any) -> None:
        if isinstance(source, np.random.Generator):
            read, write = (
                partial(getattr, source.bit_generator, "state"),
                partial(setattr, source.bit_generator, "state"),
            )
        else:
            read, write = (
                (source.getstate, source.setstate)
                if hasattr(source, "getstate")
                else (source.get_state, source.set_state)
            )
        with suppress(NotImplementedError):  # SystemRandom has no state
            before = read()
            fingerprint = lambda: _plain_state(read())  # noqa: E731
            self.untouchable.append(Place(f"random:{path}", fingerprint, lambda _: write(before), fingerprint(), False))

    def _is_mentioned(self, name: str) -> bool:
        return name in self._names or not (name.startswith("__") or self._names.isdisjoint(_READ_ANY_ATTRIBUTE))

    def _is_library(self, namespace: dict[str, Any]) -> bool:
        package = str(namespace.get("__name__")).partition(".")[0]
        if package == "minigrad" or package in sys.stdlib_module_names and package != "__main__":
            return True
        return package not in self._ours and str(namespace.get("__file__")).startswith(_INSTALLED)

    def first_change(self) -> Place | None:
        return next((place for place in (*self.places, *self.untouchable) if place.changed()), None)

    def restore(self) -> None:
        for place in (*self.places, *self.untouchable):
            if place.write is not None and place.changed():
                place.write(place.value)


def _plain_state(state: Any) -> Any:
    if isinstance(state, dict | tuple):
        return [
            _plain_state(item) if isinstance(item, dict | np.ndarray) else item
            for item in (state.values() if isinstance(state, dict) else state)
        ]
    return state.tobytes()


def _package(value: Any) -> str:
    return str(getattr(value, "__module__", "")).partition(".")[0]


def _set_item(holder: Any, key: Any, value: Any) -> None:
    if value is MISSING:
        del holder[key]
    else:
        holder[key] = value


def _refill(holder: Any, before: Any, _: Any) -> None:
    holder.clear()
    (holder.update if isinstance(holder, dict | set) else holder.extend)(before)


@functools.lru_cache(maxsize=256)
def _names_in(code: types.CodeType) -> tuple[tuple[str, ...], frozenset[str]]:
    """The globals that some code uses, and all the names that it mentions."""
    used = [each.argval for each in dis.get_instructions(code) if each.opname.endswith(("_GLOBAL", "_NAME"))]
    names = set(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            inner_used, inner_names = _names_in(constant)
            used += inner_used
            names |= inner_names
    return tuple(dict.fromkeys(used)), frozenset(names)
