"""What a check has to say, as text and as HTML."""

from __future__ import annotations

from dataclasses import dataclass, field
from html import escape
from textwrap import indent

PASSED, FAILED, NOT_ATTEMPTED = "passed", "failed", "not attempted"
GREEN, ORANGE, GREY, BLUE = "#2e9e5b", "#d9622b", "#8a8f98", "#3b78e7"
MARKS = {PASSED: ("✓", GREEN), FAILED: ("✗", ORANGE), NOT_ATTEMPTED: ("○", GREY)}


@dataclass
class Verdict:
    """The result of checking one answer. It is true if the answer passed."""

    exercise: str
    status: str
    message: str
    evidence: list[tuple[str, str]] = field(default_factory=list)  # the smallest failing input, and what came of it

    def __bool__(self) -> bool:
        return self.status == PASSED

    def __repr__(self) -> str:
        return "\n".join([f"{self._heading()} {self.message}", *self._evidence()])

    def _repr_html_(self) -> str:
        return callout(self._heading(), self.message, MARKS[self.status][1], "\n".join(self._evidence()))

    def _heading(self) -> str:
        return f"{MARKS[self.status][0]} {self.exercise}: {self.status}."

    def _evidence(self) -> list[str]:
        width = max((len(label) for label, _ in self.evidence), default=0) + 4
        rows = [f"  {label}".ljust(width) + indent(text, " " * width).lstrip() for label, text in self.evidence]
        return ["Smallest failing input:", *rows] if rows else []


def callout(heading: str, text: str, colour: str, verbatim: str = "") -> str:
    """A box with a coloured edge that suits light and dark pages. `Backticks` in the text mark code."""
    pieces = escape(text).split("`")
    prose = "".join(f"<code>{piece}</code>" if position % 2 else piece for position, piece in enumerate(pieces))
    block = (
        f'<pre style="margin:.6em 0 0;background:none;line-height:1.3;white-space:pre-wrap">{escape(verbatim)}</pre>'
    )
    return (
        f'<div class="tex2jax_ignore" style="border-left:4px solid {colour};background:{colour}1a;padding:.6em 1em;'
        'line-height:1.5">'
        f"<b>{escape(heading)}</b> {prose}{block if verbatim else ''}</div>"
    )
