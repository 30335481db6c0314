"""Ops and their rules as text.

The formula on an edge comes from running the op's own backward rule on symbols, so it cannot
disagree with the engine. Throughout, `g` is the gradient of the op's result.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..core.backend import CPU
from ..core.primitive import OUT, PRIMITIVES, Primitive
from . import display
from .graph import Edge, Vertex, run_rule

Label = Callable[[Vertex], str]

LONGEST = 56  # characters; a longer formula would teach nothing
PHRASE, COMPARISON, OR, AND, SUM, PRODUCT, SIGN, POWER, ATOM = range(9)  # how tightly each binds
_INFIX = {
    "add": ("+", SUM), "sub": ("-", SUM), "mul": ("*", PRODUCT), "div": ("/", PRODUCT), "matmul": ("@", PRODUCT),
    "floor_divide": ("//", PRODUCT), "remainder": ("%", PRODUCT), "pow": ("**", POWER),
    "eq": ("==", COMPARISON), "ne": ("!=", COMPARISON), "lt": ("<", COMPARISON), "le": ("<=", COMPARISON),
    "gt": (">", COMPARISON), "ge": (">=", COMPARISON), "bitwise_and": ("&", AND), "bitwise_or": ("|", OR),
}  # fmt: skip
_by_label: Label = operator.attrgetter("label")


def number(value: Any, digits: int = 4) -> str:
    """A number, or an array of one, to a few significant digits."""
    return display.number(value.item() if isinstance(value, (np.ndarray, np.generic)) else value, digits)


def _operator(name: str, reflected: bool = False) -> Callable[..., Symbol]:
    return lambda self, *other: _apply(name, *other, self) if reflected else _apply(name, self, *other)


class Symbol:
    """Stands for an array in a rule. It knows how it was made, and works out its shape only if a rule asks."""

    __array_ufunc__ = None  # so that `np.float32(2) * symbol` comes here

    def __init__(self, text: str, binds: int, example: Callable[[], Any]) -> None:
        self.text, self.binds, self.example = text, binds, functools.cache(example)

    def __getattr__(self, name: str) -> Any:
        if name not in ("shape", "ndim", "size", "dtype"):
            raise AttributeError(name)
        return getattr(self.example(), name)

    T = property(lambda self: _apply("transpose", self, 0, 1))
    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", True)
    __and__, __rand__ = _operator("bitwise_and"), _operator("bitwise_and", True)
    __or__, __ror__ = _operator("bitwise_or"), _operator("bitwise_or", True)
    __matmul__, __neg__, __invert__ = _operator("matmul"), _operator("neg"), _operator("bitwise_not")
    __lt__, __le__, __gt__, __ge__ = _operator("lt"), _operator("le"), _operator("gt"), _operator("ge")
    __eq__, __ne__ = _operator("eq"), _operator("ne")  # type: ignore[assignment]


def _symbol(text: str, like: Any, binds: int = ATOM) -> Symbol:
    def example() -> np.ndarray:
        # A rule may invert a square matrix.
        is_square = len(like.shape) > 1 and like.shape[-1] == like.shape[-2] and like.dtype.kind == "f"
        values = np.eye(like.shape[-1], dtype=like.dtype) if is_square else np.zeros((), like.dtype)
        return np.broadcast_to(values, like.shape)

    return Symbol(text, binds, example)


def _text(value: Any, at_least: int = COMPARISON) -> str:
    """An argument as text, in brackets if it binds less tightly than its place needs."""
    if isinstance(value, Symbol):
        return value.text if value.binds >= at_least else f"({value.text})"
    if isinstance(value, (int, float, np.number)):
        return f"({number(value)})" if value < 0 and at_least > SUM else number(value)
    if isinstance(value, tuple):
        return f"({', '.join(map(_text, value))}{',' * (len(value) == 1)})"
    return str(getattr(value, "device_name", value))


def _dims(dims: tuple[int, ...]) -> str:
    return _text(dims[0] if len(dims) == 1 else dims)


def _key(key: tuple[Any, ...]) -> str:
    def entry(part: Any) -> str:
        if isinstance(part, slice):
            bounds = (part.start, part.stop) if part.step in (None, 1) else (part.start, part.stop, part.step)
            return ":".join("" if bound is None else str(bound) for bound in bounds)
        return "..." if part is ... else str(part)

    return f"[{', '.join(map(entry, key[:-1] if len(key) > 1 and key[-1] is ... else key))}]"


def _picked(index: Symbol, place: Any) -> str:
    if isinstance(place, int) or len(place) > 1:
        return f"[{index.text} along dim {_text(place)}]"
    return f"[{':, ' * place[0]}{index.text}]"


def _region(x: Symbol, steps: Any) -> str:
    for op, arguments in steps:
        x = _apply(op.name, x, *arguments)
    return x.text if steps else f"all of {x.text}"


def _reduction(name: str) -> Callable[..., str]:
    def wording(x: Symbol, dims: tuple[int, ...], keepdim: bool = False) -> str:
        return f"{name}({_text(x)})" if len(dims) == x.ndim else f"{name}({_text(x)}, dim={_dims(dims)})"

    return wording


def _transpose(x: Symbol, dim0: int, dim1: int) -> str:
    if x.ndim > 1 and {dim0 % x.ndim, dim1 % x.ndim} == {x.ndim - 2, x.ndim - 1}:
        return _text(x, ATOM) + (".T" if x.ndim == 2 else ".mT")
    return f"transpose({_text(x)}, {dim0}, {dim1})"


def _unsqueeze(x: Symbol, dims: tuple[int, ...]) -> str:
    if x.ndim == len(dims) == 1:
        return _text(x, ATOM) + ("[:, None]" if dims[0] % 2 else "[None, :]")
    return f"unsqueeze({_text(x)}, {_dims(dims)})"


def _at_labels(x: Symbol, target: Symbol, weight: Any, ignore: int, reduction: str, classes: int) -> tuple[str]:
    share = " * weight" * (weight is not None) + " / count" * (reduction == "mean")
    return (f"-{_text(x, POWER)}{share} at {_text(target)}, 0 elsewhere",)


# Wording for the ops that `name(arguments)` would not explain. It gives text, a phrase in a tuple, or a Symbol.
_WORDING: dict[str, Callable[..., Any]] = {
    "zero": lambda x: "0",
    "keep": lambda x, mask: x if mask is True else _apply("mul", x, mask),
    "keep_positive": lambda x, y: _apply("mul", x, _apply("gt", y, 0)),
    "cast": lambda x, dtype: f"{dtype}({_text(x)})",
    "transpose": _transpose,
    "permute": lambda x, dims: f"{_text(x, ATOM)}.T" if dims == (1, 0) else f"permute({_text(x)}, {dims})",
    "squeeze": lambda x, dims: f"squeeze({_text(x)}, {_dims(dims)})",
    "unsqueeze": _unsqueeze,
    "index": lambda x, key: _text(x, ATOM) + _key(key),
    "take": lambda x, index, place: _text(x, ATOM) + _picked(index, place),
    "spread": lambda x, size: (f"{_text(x)}, spread to {size}",) if size else x,
    "sum_to": lambda x, size: (f"{_text(x)}, summed to {size}",),
    "embed": lambda x, size, key: (f"{_text(x)} at {_key(key)}, 0 elsewhere",),
    "on_diagonal": lambda x, *where: (f"{_text(x)} on the diagonal, 0 elsewhere",),
    "add_at": lambda x, size, index, place: (f"{_text(x)} added at {_picked(index, place)}, 0 elsewhere",),
    "put": lambda x, y, steps: (f"{_text(x)} with {_region(x, steps)} set to {_text(y)}",),
    "put_at": lambda x, y, index, place: (f"{_text(x)} with {x.text}{_picked(index, place)} set to {_text(y)}",),
    "at_labels": _at_labels,
    "max_unpool": lambda x, places, size: (f"{_text(x)} at each maximum, 0 elsewhere",),
    "survives": lambda *where: "last_write",
    "cat": lambda dim, parts, *xs: f"cat({_listed(xs)}, dim={dim})",
    "stack": lambda dim, parts, *xs: f"stack({_listed(xs)}, dim={dim})",
    "einsum": lambda x, y, left, right, result: f"einsum({_text(x)}, {_text(y)})",
    **{name: _reduction(name) for name in ("sum", "mean", "norm", "amax", "amin", "logsumexp")},
    **{name: _reduction(name) for name in ("softmax", "log_softmax")},
    **{name: lambda x, *where, name=name: f"{name}({_text(x)})" for name in ("max", "min", "median", "sort", "topk")},
}


def _listed(items: tuple[Any, ...]) -> str:
    texts = [_text(item) for item in (items if len(items) <= 4 else (items[0], "…", items[-1]))]
    return f"[{', '.join(texts)}]"


def _call(name: str, args: tuple[Any, ...]) -> str:
    """The wording of any op at all. Of many arguments, only the tensors are worth the room."""
    shown = [arg for arg in args if arg is not None]
    if len(shown) > 3 or not all(isinstance(arg, (Symbol, int, float, tuple, str)) for arg in shown):
        shown = [arg for arg in shown if isinstance(arg, Symbol)]
    return f"{name}({', '.join(map(_text, shown))})"


def _apply(name: str, *args: Any) -> Any:
    def example() -> Any:
        with np.errstate(all="ignore"):
            return getattr(CPU.kernels, name)(*(arg.example() if isinstance(arg, Symbol) else arg for arg in args))

    if name in _INFIX:
        sign, binds = _INFIX[name]
        left = _text(args[0], binds + (binds in (POWER, COMPARISON)))
        return Symbol(f"{left} {sign} {_text(args[1], binds + 1)}", binds, example)
    if name in ("neg", "bitwise_not"):
        return Symbol(("-" if name == "neg" else "~") + _text(args[0], POWER), SIGN, example)
    worded = _WORDING[name](*args) if name in _WORDING else _call(name, args)
    if isinstance(worded, Symbol):
        return Symbol(worded.text, worded.binds, example)
    return Symbol(worded[0], PHRASE, example) if isinstance(worded, tuple) else Symbol(str(worded), ATOM, example)


class _SymbolOps:
    """The `ops` that a rule gets here."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in PRIMITIVES:
            raise AttributeError(name)
        return functools.partial(_apply, name)


def _symbols(vertex: Vertex, label: Label) -> list[Any]:
    """An op's (*arguments, out), with a symbol for each tensor."""
    values = list(vertex.node.shown)
    for edge in vertex.inputs:
        values[edge.slot] = _symbol(label(edge.source), edge.source)
    values[OUT] = _symbol(label(vertex), vertex)
    return values


def expression(vertex: Vertex, label: Label = _by_label) -> str:
    """The op that made a vertex, such as "x @ W". Empty for a leaf or a constant."""
    if vertex.kind != "op":
        return ""
    args = _symbols(vertex, label)[:OUT]
    if vertex.op in ("reshape", "expand"):  # the new shape is beside it anyway
        return _call(vertex.op, (args[0],))
    if not isinstance(vertex.node.op, Primitive):
        return _call(vertex.op, tuple(args))
    return _apply(vertex.op, *args).text


def _run(edge: Edge, values: list[Any], grad: Symbol) -> Symbol | None:
    """The result of an edge's rule on symbols. None for a rule that cannot be written out."""
    op = edge.target.node.op
    if not edge.carries_grad or not isinstance(op, Primitive):
        return None
    if op.name in ("rnn", "gru", "lstm"):  # whose rule is a loop over the steps
        return _symbol("backpropagation through time", edge.source, PHRASE)
    if op.name == "relu":  # its rule reads the result, to save memory; the input says the same more plainly
        values[OUT] = values[0]
    return run_rule(op, edge.slot, tuple(values), _SymbolOps(), grad, edge.source.shape)


def rule(edge: Edge, label: Label = _by_label) -> str:
    """How an edge turns its target's gradient `g` into a part of its source's, such as "x.T @ g"."""
    if not edge.carries_grad:
        return ""
    target, values = edge.target, _symbols(edge.target, label)
    clash = any(isinstance(value, Symbol) and value.text == "g" for value in values)
    result = _run(edge, values, _symbol("grad" if clash else "g", target))
    if result is None:
        return "g" if target.op.endswith("]") else f"{target.op}.backward(g)"
    return result.text if len(result.text) <= LONGEST else f"{target.op}'s rule, applied to g"


def rule_with(edge: Edge, grad: str, texts: Mapping[int, str]) -> str | None:
    """The rule with other text, such as numbers, for `g` and for the tensors in some slots (OUT is the result)."""

    def symbol(text: str, like: Vertex) -> Symbol:
        return _symbol(text, like, SUM if text.startswith(("−", "-")) else ATOM)

    target, values = edge.target, _symbols(edge.target, _by_label)
    for slot, vertex in [(OUT, target), *((each.slot, each.source) for each in target.inputs)]:
        values[slot] = symbol(texts.get(slot, vertex.label), vertex)
    result = _run(edge, values, symbol(grad, target))
    return None if result is None else result.text


def arithmetic(edge: Edge) -> str:
    """The rule in numbers, such as "2 × (−3) = −6". Empty unless all of them are single and known."""
    target = edge.target
    if target.size != 1 or edge.source.size != 1 or target.grad is None or edge.part is None:
        return ""

    seen = [(OUT, target.value), *((each.slot, each.value) for each in target.inputs)]
    texts = {slot: "?" if value is None or value.size != 1 else number(value) for slot, value in seen}
    grad, pointwise = number(target.grad), getattr(target.node.op, "kind", None) == "pointwise"
    text = rule_with(edge, grad, texts) if pointwise else None
    if text is None or "?" in text or len(text) > LONGEST:
        return f"= {number(edge.part)}"
    text = f"{grad} * 1" if text == grad else text
    return f"{text.replace(' ** ', '^').replace('*', '×').replace('-', '−')} = {number(edge.part)}"


def broadcast(edge: Edge) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
    """If the op stretched this input: the shape that it stretched it to, and the dims that backward sums over."""
    target, shape = edge.target, edge.source.shape
    op = target.node.op
    if getattr(op, "kind", None) == "pointwise" or target.op in ("expand", "spread"):
        stretched = target.shape
    elif target.op == "matmul":
        stretched = (
            target.shape[:-2] + shape[-2:] if min(len(each.source.shape) for each in target.inputs) > 1 else shape
        )
    elif target.op in ("put", "put_at", "linear") and edge.slot and edge.carries_grad:
        result = _run(edge, _symbols(target, _by_label), _symbol("g", target))
        stretched = shape if result is None else result.shape
    else:
        return None
    added = len(stretched) - len(shape)
    dims = (*range(added), *(added + dim for dim, length in enumerate(shape) if length != stretched[added + dim]))
    return (stretched, dims) if dims else None
