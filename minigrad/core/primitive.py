"""A primitive: a kernel on raw arrays, and one backward rule for each input.

A rule asks for what it needs by naming its parameters:

    grad     the gradient of the result
    out      the result
    x, dim   any argument of the kernel, by the kernel's name for it
    shape    the shape of the input whose gradient is wanted
    ops      every primitive, as a function

So a signature also tells which values must be saved. And since a rule uses only operators and
`ops`, one rule serves for raw arrays, for Tensors (second derivatives), for traced arrays
(`compile`) and for symbols (the formulas in a picture).
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from types import MethodType
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from .backend import Backend

# The kind tells forward mode how to get a tangent: see autograd/forward.py.
Kind = Literal["pointwise", "linear", "multilinear", "general"]
Function = Callable[..., Any]

PRIMITIVES: dict[str, Primitive] = {}
OUT = -1  # a node's values are (*arguments, out)
_GIVEN = ("ops", "grad", "shape")


def _parameters(function: Function) -> tuple[str, ...]:
    code = getattr(function, "__code__", None)
    return code.co_varnames[: code.co_argcount] if code else ()


class Rule:
    """A backward rule. `run(values, ops, grad, shape)` hands it what its signature asks for."""

    __slots__ = ("function", "run", "reads")

    def __init__(self, function: Function, names: Sequence[str]) -> None:
        slots = {name: slot for slot, name in enumerate(names)} | {"out": OUT}
        wanted = _parameters(function)
        self.function = function
        self.reads = tuple(slots[name] for name in wanted if name not in _GIVEN)
        self.run = _adapter(", ".join(name if name in _GIVEN else f"values[{slots[name]}]" for name in wanted))(
            function
        )

    def __call__(self, values: Sequence[Any], ops: Any, grad: Any, shape: Any) -> Any:
        return self.run(values, ops, grad, shape)


@functools.cache
def _adapter(arguments: str) -> Callable[[Function], Function]:
    """A call that is spelt out, such as rule(grad, values[1]), takes half the time of rule(*picked)."""
    return eval(f"lambda rule: lambda values, ops, grad, shape: rule({arguments})")


class Primitive:
    """An operation that the engine knows how to differentiate.

    kernel:     a function whose first parameter may be `xp`, the backend; or a backend function's name.
    rules:      one for each leading argument, None where no gradient flows.
    joint:      instead of rules, for any number of inputs: one rule that gives a list, an entry an argument.
    promotes:   the arguments to bring to one dtype first; to floating point if `floating`.
    view:       the kernel returns a view of its first argument.
    any_layout: the result need not be contiguous.
    add_into:   for an op that picks a part of its input: adds the gradient to that part of a buffer.
    explain:    called with the arguments if the kernel fails, to raise a better error.
    """

    def __init__(
        self,
        name: str,
        kind: Kind,
        kernel: Function | str,
        *rules: Function | None,
        joint: Function | None = None,
        promotes: str = "",
        floating: bool = False,
        view: bool = False,
        any_layout: bool = False,
        add_into: Function | None = None,
        explain: Function | None = None,
    ) -> None:
        self.name, self.kind, self.kernel = name, kind, kernel
        named = () if isinstance(kernel, str) else _parameters(kernel)
        self.parameters = tuple(name for name in named if name != "xp") or ("x", "y")
        self.rules = tuple(rule and Rule(rule, self.parameters) for rule in rules)
        self.differentiable = frozenset(slot for slot, rule in enumerate(rules) if rule)
        self.joint = joint and Rule(joint, self.parameters)
        readers = [(None, self.joint), *enumerate(self.rules)]
        # For each value that a rule reads: the slot of the rule (None if it is joint), and that of the value.
        self.needs = [(slot, read) for slot, rule in readers if rule for read in rule.reads]
        self.promotes = tuple(self.parameters.index(name) for name in promotes.split())
        self.floating, self.view, self.add_into, self.explain = floating, view, add_into, explain
        self.any_layout = any_layout or view or kind == "pointwise"
        PRIMITIVES[name] = self

    def bind(self, backend: Backend) -> Function:
        """The kernel as a function of the arguments alone."""
        if isinstance(self.kernel, str):
            return getattr(backend, self.kernel)
        return MethodType(self.kernel, backend) if "xp" in _parameters(self.kernel) else self.kernel

    def reads(self, edges: Sequence[Any]) -> list[int]:
        """Which of a node's values are read by the rules of the inputs that need a gradient."""
        return [read for slot, read in self.needs if slot is None or edges[slot] is not None]

    def __repr__(self) -> str:
        return f"<primitive {self.name}>"


def primitive(kind: Kind, *rules: Function | None, **traits: Any) -> Callable[[Function], Primitive]:
    """Make a kernel into a primitive of the same name, less any leading underscore."""
    return lambda kernel: Primitive(kernel.__name__.lstrip("_"), kind, kernel, *rules, **traits)


class Kernels:
    """The `ops` of an ordinary backward pass: each primitive's bare kernel on one backend."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def __getattr__(self, name: str) -> Function:
        if name not in PRIMITIVES:
            raise AttributeError(name)
        kernel = PRIMITIVES[name].bind(self._backend)
        setattr(self, name, kernel)
        return kernel
