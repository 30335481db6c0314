"""An exercise is a solution, some inputs, and the wrong answers that people typically give.

An answer passes if it does what the solution does. If it does what a known wrong answer does,
the learner is told which misconception that is.
"""

from __future__ import annotations

import importlib
import inspect
import pkgutil
import re
import textwrap
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..core.modes import enable_grad
from ..ops.random import get_rng_state, manual_seed, set_rng_state
from . import lessons
from .inputs import Random, size_of
from .outcomes import contrast, describe, kind_of, same
from .verdicts import FAILED, NOT_ATTEMPTED, PASSED, Verdict

_defined: list[Exercise] = []


@dataclass
class Exercise:
    """One exercise. Make it with the `exercise` decorator."""

    solution: Callable[..., Any]
    cases: Callable[[Random], Iterable[tuple[Any, ...]]]
    hint: str
    observe: Callable[..., Any] | None
    tolerance: float
    mistakes: list[tuple[Callable[..., Any], str]] = field(default_factory=list)

    @property
    def name(self) -> str:
        """The name of the solution, which the learner's answer shares."""
        return self.solution.__name__

    @property
    def source(self) -> str:
        """The code of the solution, without the decorator that made it an exercise."""
        text = textwrap.dedent(inspect.getsource(self.solution))
        return text[next(re.finditer(r"^(def|class) ", text, re.MULTILINE)).start() :].rstrip()

    def mistake[Answer: Callable[..., Any]](self, message: str) -> Callable[[Answer], Answer]:
        """Decorate a typical wrong answer. A learner whose answer behaves like it is told `message`."""

        def add(wrong: Answer) -> Answer:
            self.mistakes.append((wrong, message))
            return wrong

        return add

    def judge(self, answer: Callable[..., Any]) -> Verdict:
        """Try an answer on every case."""
        expected, actual = self._expected(), self._outcomes(answer)
        agreed = self._agreement(expected, actual)
        if all(agreed):
            return Verdict(self.name, PASSED, f"Right on all {len(agreed)} inputs.")
        if any(each is ... or (isinstance(each, NotImplementedError) and not each.args) for each in actual):
            return Verdict(self.name, NOT_ATTEMPTED, f"Stuck? Run `hint({self.name})` or `solution({self.name})`.")
        first = agreed.index(False)
        evidence = self._labelled(self._inputs()[first]) + contrast(expected[first], actual[first], self.tolerance)
        message = self._misconception(actual, first) or self._plain_reason(expected[first], actual[first], agreed)
        return Verdict(self.name, FAILED, message, evidence + _raising_line(actual[first], answer))

    def _inputs(self) -> list[tuple[Any, ...]]:
        """Fresh for each answer, which may write to them."""
        inputs = list(self.cases(Random()))
        if not inputs or not all(isinstance(each, tuple) for each in inputs):
            raise TypeError(f"the cases of {self.name} must be tuples of arguments, such as [(x,), (y,)]")
        return sorted(inputs, key=size_of)

    def _expected(self) -> list[Any]:
        """The solution's outcomes. It may raise only on purpose, or any answer with a like slip would pass."""
        outcomes = self._outcomes(self.solution)
        for each in outcomes:
            if isinstance(each, Exception) and f"raise {type(each).__name__}" not in self.source:
                raise RuntimeError(f"the solution of {self.name} fails on one of its own cases") from each
        return outcomes

    def _outcomes(self, answer: Callable[..., Any]) -> list[Any]:
        outcomes, random_state = [], get_rng_state()
        try:
            with enable_grad(), np.errstate(all="ignore"):
                for inputs in self._inputs():
                    manual_seed(0)
                    try:
                        outcomes.append(self.observe(answer, *inputs) if self.observe else answer(*inputs))
                    except Exception as error:
                        outcomes.append(error)
        finally:
            set_rng_state(random_state)
        return outcomes

    def _agreement(self, expected: list[Any], actual: list[Any]) -> list[bool]:
        return [same(*pair, self.tolerance) for pair in zip(expected, actual)]

    def _misconception(self, actual: list[Any], first: int) -> str | None:
        """The message of the wrong answer that is most like this one, among those that fail as it does."""
        suspects = []
        for wrong, message in self.mistakes:
            outcomes = self._outcomes(wrong)
            alike = self._agreement(outcomes, actual)
            # Any slip can raise a TypeError, so an exception is evidence only if its words match too.
            same_words = not isinstance(actual[first], Exception) or str(actual[first]) == str(outcomes[first])
            if alike[first] and (same_words or (all(alike) and not all(isinstance(x, Exception) for x in actual))):
                suspects.append((sum(alike), message if all(alike) else f"One likely cause: {message}"))
        return max(suspects, key=lambda suspect: suspect[0])[1] if suspects else None

    def _plain_reason(self, expected: Any, outcome: Any, agreed: list[bool]) -> str:
        if outcome is None:
            return "Your answer returned None. Is a `return` missing?"
        if isinstance(outcome, Exception):
            return "Your answer raised an error."
        if isinstance(expected, Exception):
            return "Your answer should refuse this input with an error."
        if self.observe is None and kind_of(outcome) != kind_of(expected):
            return f"Your answer returned {kind_of(outcome)}, and should return {kind_of(expected)}."
        return f"Right on {sum(agreed)} of {len(agreed)} inputs."

    def _labelled(self, inputs: tuple[Any, ...]) -> list[tuple[str, str]]:
        """The inputs under the names that `observe` gives them, or else those that the solution does."""
        names = inspect.getfullargspec(self.observe).args[1:] if self.observe else []
        names = names or inspect.getfullargspec(self.solution).args
        names += [f"input {position}" for position in range(len(names), len(inputs))]
        return [(name, describe(value)) for name, value in zip(names, inputs)]


def exercise(
    *,
    cases: Callable[[Random], Iterable[tuple[Any, ...]]],
    hint: str,
    observe: Callable[..., Any] | None = None,
    tolerance: float = 1e-5,
) -> Callable[[Callable[..., Any]], Exercise]:
    """Turn a solution, which is a function or a class, into an exercise of the same name.

    cases:     given a `Random`, returns the inputs to try, each a tuple of arguments.
    hint:      what `hint` shows.
    observe:   `observe(answer, *inputs)` returns what to compare, if that is not just `answer(*inputs)`.
    tolerance: the relative error that floats may have.

    >>> @minigrad.course.exercise(cases=lambda random: [(random.number(),)], hint="Use the power rule.")
    ... def slope_of_cube(x):
    ...     return 3 * x**2
    >>> @slope_of_cube.mistake("The exponent also comes down as a factor.")
    ... def _(x):
    ...     return x**2
    >>> slope_of_cube.judge(lambda x: x * x).message
    'The exponent also comes down as a factor.'
    """

    def define(solution: Callable[..., Any]) -> Exercise:
        _defined.append(Exercise(solution, cases, hint, observe, tolerance))
        return _defined[-1]

    return define


def built_in() -> list[Exercise]:
    """The exercises of minigrad's own lessons."""
    for module in pkgutil.iter_modules(lessons.__path__):
        importlib.import_module(f"{lessons.__name__}.{module.name}")
    return [each for each in _defined if _is_built_in(each)]


def find(name: str) -> Exercise:
    """The exercise of this name. An instructor's own wins over a built-in one, and a newer over an older."""
    for each in [own for own in reversed(_defined) if not _is_built_in(own)] + built_in():
        if each.name == name:
            return each
    raise LookupError(
        f"there is no exercise called {name!r}. Keep the name that the notebook gave your answer, "
        "and if the exercise is your instructor's, import their module first"
    )


def siblings(exercise: Exercise) -> list[str]:
    """The names of all the exercises that were defined in the same module as this one."""
    return [each.name for each in _defined if each.solution.__module__ == exercise.solution.__module__]


def _raising_line(outcome: Any, answer: Callable[..., Any]) -> list[tuple[str, str]]:
    """If the outcome is an error, the learner's own line that led to it."""
    steps = traceback.walk_tb(outcome.__traceback__ if isinstance(outcome, Exception) else None)
    own = [(frame, line) for frame, line in steps if frame.f_globals.get("__name__") == answer.__module__]
    return [("raised by", step.line) for step in traceback.StackSummary.extract(iter(own[-1:])) if step.line]


def _is_built_in(exercise: Exercise) -> bool:
    return exercise.solution.__module__.startswith(lessons.__name__)
