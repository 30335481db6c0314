"""Saying what a replay could not reproduce, and where."""

from __future__ import annotations

from ..core.memory import Line, quote_line, user_line


class CompileError(RuntimeError):
    """The function does something that replaying its array operations would not reproduce."""


def refusal(what: str, advice: str, line: Line | None = None) -> CompileError:
    line = line or user_line()
    place = f" at\n{quote_line(line)}" if line else ". "
    return CompileError(f"compile cannot replay this function: it {what}{place}{advice}")


def reads_value() -> CompileError:
    return refusal(
        "reads a tensor's value into Python (by .item(), if, a 0-dim index or the like)",
        "The value will differ in later calls. Return the tensor and read it outside, choose with "
        "minigrad.where(condition, a, b), or index with a 1-D tensor.",
    )


def shape_from_data() -> CompileError:
    return refusal(
        "makes a tensor whose shape depends on the data (by a bool index, nonzero or the like)",
        "Keep the shape, and blank the unwanted elements with masked_fill or minigrad.where.",
    )
