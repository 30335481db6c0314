"""A program as Python source, and as the function that this source defines."""

from __future__ import annotations

import builtins
import collections
import keyword
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.backend import CPU
from .program import Instruction, Program, Value

_HEADINGS = {
    "forward": "forward",
    "backward": "backward",
    "update": "update",
    "pullback": "backward: this runs when a gradient reaches the results",
}
_COMMENT_COLUMN = 68
_COLOURS = {
    "k": ("keyword", "#008000"), "o": ("operator", "#a22fff"), "c1": ("comment", "#408080"),
    "s1": ("string", "#ba2121"), "mi": ("number", "#008800"), "mf": ("number", "#008800"), "nf": ("def", "#0000ff"),
}  # fmt: skip


class Source(str):
    """Python code, which a notebook shows highlighted."""

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self)

    def _repr_html_(self) -> str:
        from pygments import highlight  # every Jupyter kernel has it
        from pygments.formatters.html import HtmlFormatter
        from pygments.lexers.python import PythonLexer

        rules = "".join(
            f".minigrad-code .{token}{{color:var(--jp-mirror-editor-{role}-color,{colour})}}"
            for token, (role, colour) in _COLOURS.items()
        )
        rules += "div.minigrad-code>pre{white-space:pre!important;overflow:auto;font-size:13px;max-height:70em}"
        return f"<style>{rules}</style>" + highlight(self, PythonLexer(), HtmlFormatter(cssclass="minigrad-code"))


class _Names:
    """Gives each value a distinct identifier, near to its hint. Hints may be any text at all."""

    def __init__(self) -> None:
        self.given: dict[Value, str] = {}
        self.taken = {"np", "cp", "backward", *keyword.kwlist, *vars(builtins)}
        self.counts: collections.Counter[str] = collections.Counter()

    def fresh(self, hint: str) -> str:
        stem = re.sub(r"[^0-9A-Za-z]+", "_", hint).strip("_")[:60]
        name = stem = stem if stem[:1].isalpha() else f"v{stem}"
        while name in self.taken:
            self.counts[stem] += 1
            name = f"{stem}_{self.counts[stem]}"
        self.taken.add(name)
        return name

    def __call__(self, value: Value) -> str:
        if value.literal is not None:
            return value.literal
        if value not in self.given:
            of = value.gradient_of
            self.given[value] = self.fresh(_hint(value) if of is None else f"grad_{self.given.get(of, of.hint)}")
        return self.given[value]

    def all(self, values: list[Value]) -> str:
        return ", ".join(map(self, values))


def _hint(value: Value) -> str:
    if not (value.is_constant and value.shape is not None) or value.hint.startswith(("buffer", "number")):
        return value.hint
    return "ones" if value.size > 1 and (value.known == 1).all() else "constant"


def _commented(code: str, values: list[Value]) -> str:
    shapes = ", ".join([str(value.shape) for value in values if value.shape is not None])
    return f"{code:<{_COMMENT_COLUMN}}  # {shapes}" if shapes else code


def _body(instructions: list[Instruction], name: _Names, indent: str) -> list[str]:
    lines, part = [], None
    for instruction in instructions:
        if instruction.part != part:
            lines += ["", f"{indent}# ---- {_HEADINGS[part := instruction.part]}"]
        code = instruction.template.format(*map(name, instruction.inputs))
        if instruction.results:
            comma = "," if instruction.unpacks and len(instruction.results) == 1 else ""
            code = f"{name.all(instruction.results)}{comma} = {code}"
        lines.append(_commented(indent + code, instruction.results))
    return lines


def print_program(program: Program) -> tuple[Source, Callable[..., Any]]:
    name = _Names()
    title = name.fresh(program.name)
    lines = [f"def {title}(", *(_commented(f"    {name(value)},", [value]) for value in program.inputs), "):"]
    lines += _body([each for each in program.instructions if each.part != "pullback"], name, "    ")[1:]
    returned = [name(value) for value in program.outputs]
    if program.cotangents:
        lines += ["", f"    def backward({name.all(program.cotangents)}):"]
        lines += _body([each for each in program.instructions if each.part == "pullback"], name, "        ")[1:]
        lines += [f"        return [{name.all(program.gradients)}]"]
        returned.append("backward")
    lines += ["", f"    return [{', '.join(returned)}]"]

    constants = {text: value for value, text in name.given.items() if value.is_constant}
    header = [f"# {text}: {_described(value)}" for text, value in constants.items()]
    source = Source("\n".join([*header, *[""] * bool(header), *lines, ""]))
    namespace: dict[str, Any] = {text: value.known for text, value in constants.items()} | {"np": np}
    for value in name.given:
        if value.backend not in (None, CPU):
            namespace["cp"] = value.backend.module
    exec(compile(source, f"<compiled {title}>", "exec"), namespace)
    return source, namespace[title]


def _described(value: Value) -> str:
    if value.shape is None:
        return f"the {type(value.known).__name__} of that name" if value.hint == "constant" else "a part of minigrad"
    if value.hint == "buffer":
        return f"{value.dtype} {value.shape}, reused in every call"
    return f"{value.dtype} {value.shape}, computed once" + (f" ({value.known.item():g})" if value.size == 1 else "")
