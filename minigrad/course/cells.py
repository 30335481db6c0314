"""What a lesson's cells call. Each shows HTML in a notebook, and prints text anywhere else."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from IPython.display import display

from .exercises import Exercise, find, siblings
from .verdicts import BLUE, ORANGE, callout


class _Note:
    def __init__(self, heading: str, text: str, colour: str, verbatim: str = "") -> None:
        self.heading, self.text, self.colour, self.verbatim = heading, text, colour, verbatim

    def __repr__(self) -> str:
        return "\n".join([f"{self.heading} {self.text}".rstrip(), *self.verbatim.splitlines()])

    def _repr_html_(self) -> str:
        return callout(self.heading, self.text, self.colour, self.verbatim)


def check(answer: Callable[..., Any]) -> None:
    """Check your answer to the exercise of the same name, and show the smallest input on which it fails."""
    if not callable(answer):
        raise TypeError(f"check needs your function or class itself, as in check(slope), not {answer!r}")
    exercise = _exercise_of(answer)
    verdict = exercise.judge(answer)
    # `minigrad check` reads this. With the siblings, it notices an exercise whose cell was deleted.
    mark = {"exercise": exercise.name, "status": verdict.status, "message": verdict.message}
    display(verdict, metadata={"minigrad": {**mark, "siblings": siblings(exercise)}})


def hint(answer: Callable[..., Any] | str) -> None:
    """Show a hint for an exercise, given your answer or its name."""
    display(_Note("Hint.", _exercise_of(answer).hint, BLUE))


def solution(answer: Callable[..., Any] | str) -> None:
    """Show a solution to an exercise, given your answer or its name."""
    display(_Note("One solution.", "", BLUE, _exercise_of(answer).source))


@contextmanager
def fails(kind: type[Exception] = Exception) -> Iterator[None]:
    """Run code that is meant to raise, and show the error without stopping the notebook.

    >>> with minigrad.course.fails(ZeroDivisionError):
    ...     1 / 0
    ZeroDivisionError: division by zero
    """
    try:
        yield
    except kind as error:
        first, _, rest = str(error).partition("\n")
        display(_Note(f"{type(error).__name__}:", first, ORANGE, rest))
    else:
        raise AssertionError(f"this code was meant to raise {kind.__name__}, but it ran to the end")


def _exercise_of(answer: Callable[..., Any] | str) -> Exercise:
    return find(answer if isinstance(answer, str) else getattr(answer, "__name__", repr(answer)))
