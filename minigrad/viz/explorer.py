"""`explore`: the widget, its sliders, and the page that it saves. What it shows is in scene.py and explorer.js."""

from __future__ import annotations

import inspect
import json
import math
import numbers
import os
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets
import traitlets

from .._tensor import Tensor
from ..core.dispatch import is_tensor
from .graph import Graph
from .jacobians import jacobian
from .looking import look
from .names import is_module
from .scene import Json, Scene

_SCRIPT, _STYLE = (Path(__file__).with_suffix(ending).read_text("utf-8") for ending in (".js", ".css"))
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark">
<title>minigrad explorer</title>
<body style="max-width: 1200px; margin: 24px auto; padding: 0 12px">
<script type="module">
{script}
showSaved(document.body, {saved});
</script>
"""
# A saved page has no kernel to ask, so it holds answers: other foldings, and the Jacobians of small ops.
MOST_FOLDINGS, MOST_SAVED_CELLS, MOST_SAVED_CHARACTERS = 24, 256, 4_000_000


def explore(
    *subject: Any,
    names: Mapping[str, Tensor] | None = None,
    depth: int | None = None,
    sliders: Mapping[str, Any] | None = None,
) -> Explorer:
    """Step through a computation, forward and then backward, with the real numbers at each step.

    `explore(y)` shows the graph behind a tensor, before or after `y.backward()`. `explore(fn_or_module, *inputs)`
    runs the call under `record()`, so it has large values, modules and source lines too. Neither changes anything.

    names:   {"label": tensor}, in place of the variable names that are found for you.
    depth:   how many levels of modules are open at first.
    sliders: {"w": (low, high)} puts a slider on the function's scalar parameter `w`. A third number is the step.
             An ipywidgets slider may stand in place of the numbers.

    >>> x = minigrad.tensor(3.0, requires_grad=True)
    >>> minigrad.explore(x * x)
    <Explorer of 6 steps: show it in a notebook, or save("explorer.html")>
    """
    if not sliders:
        return Explorer(lambda: look(*subject, names=names), depth, {})
    if not subject or not callable(subject[0]):
        raise TypeError("sliders need a function to run again, as in explore(fn, x, sliders={'x': (-2, 2)}).")
    call = _SlidingCall(subject[0], subject[1:], sliders, names)
    return Explorer(call.look, depth, call.sliders)


class _SlidingCall:
    """A call in which sliders stand for some of the inputs. The user's own tensors stay as they are."""

    def __init__(self, function: Any, inputs: tuple[Any, ...], ranges: Mapping[str, Any], names: Any) -> None:
        self.function, self.names = function, names or {}
        self.call = inspect.signature(function.forward if is_module(function) else function).bind(*inputs)
        self.call.apply_defaults()
        self.given = dict(self.call.arguments)
        self.sliders = {name: self._slider(name, ranges[name]) for name in ranges}

    def _slider(self, name: str, span: Any) -> ipywidgets.ValueWidget:
        parameters = self.call.signature.parameters
        choices = [each for each in self.given if parameters[each].kind is not inspect.Parameter.KEYWORD_ONLY]
        if name not in choices:
            raise ValueError(f"sliders names {name!r}, but the function's inputs are {', '.join(choices) or 'none'}.")
        given = self.given[name]
        if not (given.numel() == 1 if is_tensor(given) else isinstance(given, numbers.Real)):
            what = f"has shape {tuple(given.shape)}" if is_tensor(given) else f"is a {type(given).__name__}"
            raise ValueError(f"a slider sets one number, but {name} {what}.")
        if isinstance(span, ipywidgets.ValueWidget):
            return span
        ends = list(span) if isinstance(span, (tuple, list)) else []
        usable = len(ends) in (2, 3) and all(isinstance(end, numbers.Real) and math.isfinite(end) for end in ends)
        if not usable or ends[0] >= ends[1] or min(ends[2:], default=1) <= 0:
            raise ValueError(f"the slider for {name} must be (low, high) or (low, high, step), not {span!r}.")
        value = given._data.item() if is_tensor(given) else given
        low, high, *step = ends
        if not low <= value <= high:
            raise ValueError(f"{name} is {value}, which its slider from {low} to {high} cannot show. Widen the range.")
        # range(n) needs an int, and an int tensor can hold nothing else.
        whole = isinstance(value, numbers.Integral) and (is_tensor(given) or all(type(end) is int for end in ends))
        kind, usual = (ipywidgets.IntSlider, 1) if whole else (ipywidgets.FloatSlider, (high - low) / 100)
        readout = {} if whole else {"readout_format": ".4g"}
        return kind(value=value, min=low, max=high, step=step[0] if step else usual, description=name, **readout)

    def look(self) -> Graph:
        moved = {}
        for name, slider in self.sliders.items():
            given = self.given[name]
            self.call.arguments[name] = slider.value
            if is_tensor(given):
                stand_in = given.new_full(given.shape, slider.value).requires_grad_(given.requires_grad)
                self.call.arguments[name] = moved[name] = stand_in
        graph = look(self.function, *self.call.args, names={**self.names, **moved})
        # A slider's callback cannot see the variables of the cell that called explore.
        found = {each.name: each.tensor for each in graph.vertices if each.kind != "op" and each.name}
        self.names = {name: tensor for name, tensor in found.items() if tensor is not None} | dict(self.names)
        return graph


class Explorer(anywidget.AnyWidget):
    """What `explore` returns.

    step:    the step on show. Set it to move there; -1 is the last.
    sliders: the ipywidgets sliders by name, which a notebook shows above the explorer.
    """

    _esm = _SCRIPT
    step = traitlets.Int(0).tag(sync=True)
    _style = traitlets.Unicode(_STYLE).tag(sync=True)
    _scene = traitlets.Unicode().tag(sync=True)  # as JSON text, which widgets pass on without walking through it
    _problem = traitlets.Unicode().tag(sync=True)

    def __init__(self, compute: Callable[[], Graph], depth: int | None, sliders: dict[str, Any]) -> None:
        self._compute, self._depth, self.sliders = compute, depth, sliders
        self._shown, self._folds = Scene(compute(), depth), ""
        data = self._shown.data()
        self._length = len(data["steps"])
        super().__init__(_scene=json.dumps(data))
        self.on_msg(lambda _, message, buffers: self._reply(**message))
        for slider in sliders.values():
            slider.observe(self._recompute, "value")
        row = ipywidgets.Layout(flex_flow="row wrap") if sliders else None
        self._with_sliders = row and ipywidgets.VBox([ipywidgets.Box(list(sliders.values()), layout=row), self])

    @traitlets.validate("step")
    def _within_the_steps(self, proposal: Any) -> int:
        if not -self._length <= proposal.value < self._length:
            raise IndexError(f"there is no step {proposal.value}: this computation has steps 0 to {self._length - 1}.")
        return proposal.value % self._length

    def _recompute(self, change: Any) -> None:
        try:
            scene = Scene(self._compute(), self._depth)
            data = scene.data(self._folds)
        except Exception as error:  # raised in a callback, it would reach only the browser's log
            self._problem = f"The numbers above are from before the slider moved. {type(error).__name__}: {error}"
            return
        last = len(data["steps"]) - 1
        with self.hold_sync():
            step = last if self.step == self._length - 1 else min(self.step, last)
            self._shown, self._length, self._scene, self._problem = scene, last + 1, json.dumps(data), ""
            self.step = step

    def _reply(self, id: str, question: str) -> None:
        topic, _, about = question.partition(" ")
        if topic == "folds":
            self._folds = about
        self.send({"id": id, "answer": self._answer(question)})

    def _answer(self, question: str) -> Json:
        topic, _, about = question.partition(" ")
        if topic == "folds":
            return self._shown.view(about)
        edge = self._shown.edges.get(about)  # a slider may have changed the graph since the question was sent
        return jacobian(edge) if edge else {"error": "That op is no longer in the graph."}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one .html file that steps through this computation with no kernel and no network."""
        path = Path(path).expanduser()
        if path.suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"the explorer saves a web page, so end {str(path)!r} with .html. draw() makes pictures.")
        scene = self._shown.data(self._folds)
        small = (id for id, edge in self._shown.edges.items() if edge.target.size <= MOST_SAVED_CELLS)
        answers = self._answers_to([f"jacobian {id}" for id in small if self._shown.edges[id].part is not None])
        answers |= self._answers_to(["folds ", *scene["picture"]["folds"].values()], MOST_FOLDINGS)
        saved = json.dumps({"scene": scene, "answers": answers, "style": _STYLE, "step": self.step})
        # With no "<" in it, no name can end the script element.
        path.write_text(_PAGE.format(script=_SCRIPT, saved=saved.replace("<", "\\u003c")), "utf-8")

    def _answers_to(self, questions: list[str], most: float = math.inf) -> dict[str, str]:
        """Answers, as JSON text, to these questions and then to those that the answers lead to."""
        queue, room = deque(questions), MOST_SAVED_CHARACTERS
        answers: dict[str, str] = {}
        while queue and room > 0 and len(answers) < most:
            if (question := queue.popleft()) not in answers:
                answer = self._answer(question)
                answers[question] = json.dumps(answer)
                room -= len(answers[question])
                queue += answer["picture"]["folds"].values() if "picture" in answer else ()
        return answers

    def _repr_mimebundle_(self, **options: Any) -> Any:
        """The widget, and the static picture for where widgets cannot run."""
        live = {"model_id": (self._with_sliders or self).model_id, "version_major": 2, "version_minor": 1}
        still = self._shown.picture(self._folds)._repr_mimebundle_()
        return {**still, "text/plain": repr(self), "application/vnd.jupyter.widget-view+json": live}

    def __repr__(self) -> str:
        return f'<Explorer of {self._length} steps: show it in a notebook, or save("explorer.html")>'
