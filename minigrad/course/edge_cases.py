"""The atlas: edge cases to predict, whose answers are computed when they are revealed."""

from __future__ import annotations

import ast
import math
import tomllib
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import ipywidgets as widgets

import minigrad

from .outcomes import describe, same
from .verdicts import BLUE, GREEN, GREY, ORANGE, callout


@dataclass(frozen=True)
class Case:
    """A few lines of code, the last of which is the question."""

    topic: str
    lesson: str
    title: str
    code: str
    why: str

    def answer(self, library: Any = minigrad) -> Any:
        """The value of the last line, or the error that stopped the code. `library` plays the part of `mg`."""
        names = {"mg": library, "leaf": lambda data: library.tensor(data, dtype=library.float32, requires_grad=True)}
        *steps, question = self.code.splitlines()
        try:
            with library.enable_grad():
                exec("\n".join(steps), names)
                value = eval(question, names)
        except (RuntimeError, IndexError, TypeError) as error:
            return error
        return tuple(value) if isinstance(value, library.Size) else value

    def matches(self, query: str) -> bool:
        """Whether each word of the query is somewhere in the case."""
        text = f"{self.topic} {self.title} {self.code} {self.why}".casefold()
        return all(word in text for word in query.casefold().split())


def load_cases() -> list[Case]:
    """All the cases, in the order of the lessons."""
    topics = tomllib.loads(files("minigrad.course").joinpath("edge_cases.toml").read_text(encoding="utf-8"))["topic"]
    return [Case(topic["name"], topic["lesson"], **case) for topic in topics for case in topic["case"]]


class _Words(ast.NodeTransformer):
    """Reads nan, inf, true, false and none in any capitals, and tensor(x) as x."""

    MEANINGS: dict[str, Any] = {"nan": math.nan, "inf": math.inf, "true": True, "false": False, "none": None}

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Constant(self.MEANINGS[node.id.lower()]) if node.id.lower() in self.MEANINGS else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        return self.visit(node.args[0]) if node.args else node


def is_right(prediction: str, answer: Any) -> bool | None:
    """Whether a typed prediction is the answer, or None if it cannot be read as a value. It is never executed."""
    if "error" in prediction.lower():
        return isinstance(answer, Exception)
    try:
        value = ast.literal_eval(_Words().visit(ast.parse(prediction.strip().replace("−", "-"), mode="eval")))
    except SyntaxError, ValueError, TypeError:
        return None
    return same(answer.tolist() if minigrad.is_tensor(answer) else answer, value, tolerance=0.01)


class Atlas(widgets.VBox):
    """A list of cases to search, beside the chosen one."""

    def __init__(self, query: str) -> None:
        self.cases = load_cases()
        wide = {"width": "auto"}
        self.search = widgets.Text(query, placeholder="Search: nan, empty, squeeze, view...", layout=wide)
        self.menu = widgets.Select(rows=16, layout=wide)
        self.prediction = widgets.Text(placeholder="Your prediction: 2, [0, nan], (3, 1), None, error...", layout=wide)
        self.reveal = widgets.Button(description="Reveal", button_style="primary")
        self.next = widgets.Button(description="Next case")
        self.count, self.question, self.result = widgets.Label(), widgets.HTML(), widgets.HTML()
        left = widgets.VBox([self.search, self.menu, self.count], layout={"flex": "2 1 0", "min_width": "18em"})
        right = widgets.VBox(
            [self.question, self.prediction, widgets.HBox([self.reveal, self.next]), self.result],
            layout={"flex": "3 1 0", "min_width": "20em"},
        )
        super().__init__([widgets.HBox([left, right], layout={"flex_flow": "row wrap", "grid_gap": "1em"})])
        self.search.observe(self._filter, "value")
        self.menu.observe(self._ask, "value")
        self.reveal.on_click(self._reveal)
        self.next.on_click(self._advance)
        self._filter()

    def __repr__(self) -> str:
        return f"An atlas of {len(self.cases)} edge cases. Run this in a notebook to see it."

    def _filter(self, _: Any = None) -> None:
        found = [case for case in self.cases if case.matches(self.search.value)]
        self.menu.options = [(f"{case.topic}: {case.title}", case) for case in found]
        self.menu.index = 0 if found else None
        self.count.value = f"{len(found)} of {len(self.cases)} cases"
        self.prediction.disabled = self.reveal.disabled = self.next.disabled = not found
        self._ask()

    def _ask(self, _: Any = None) -> None:
        case = self.menu.value
        self.prediction.value = self.result.value = ""
        self.question.value = callout(case.title, "", GREY, case.code) if case else "No case has all of those words."

    def _advance(self, _: Any) -> None:
        self.menu.index = (self.menu.index + 1) % len(self.menu.options)

    def _reveal(self, _: Any) -> None:
        case = self.menu.value
        answer = case.answer()
        headings = {True: ("✓ Right.", GREEN), False: ("✗ Not so.", ORANGE), None: ("The answer.", BLUE)}
        heading, colour = headings[is_right(self.prediction.value, answer)]
        why = f"{case.why} See lesson {int(case.lesson[:2])}."
        self.result.value = callout(heading, "", colour, describe(answer)) + callout("Why?", why, GREY)


def atlas(query: str = "") -> Atlas:
    """A widget of edge cases: search them, predict what each gives, and reveal the answer."""
    return Atlas(query)
