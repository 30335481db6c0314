"""What `diagnose` returns, as text and for a notebook. In the wording, `backticks` mark code."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any

from ..core.memory import Line, read_line
from .graph import Graph, Vertex

if TYPE_CHECKING:
    from .picture import Picture

MOST_SHOWN, MOST_DRAWN = 10, 3  # findings

# Text takes the page's colour and shades are translucent, which suits light and dark themes alike.
_STYLE = """<style>
.mg-report{font:14px/1.5 system-ui,sans-serif;width:100%}
.mg-report>*{margin:6px 0;padding:2px 14px;border-left:4px solid #e5484d}
.mg-report>.mg-fine{border-color:#30a46c}
.mg-report>.mg-aside{border-color:transparent;opacity:.75;font-size:13px}
div.mg-report :is(p,pre){margin:5px 0;max-width:50em;text-align:left}
div.mg-report :is(code,pre){background:#8882;color:inherit;border-radius:3px;padding:1px 4px;font-size:13px}
div.mg-report pre{padding:5px 8px;margin-top:0;white-space:pre-wrap}
.mg-report :is(small,summary){opacity:.75;font-size:12px}
.mg-report summary{cursor:pointer}
</style>"""


@dataclass(eq=False, repr=False)
class Finding:
    """One fault: its `kind`, a `title`, the `cause`, the source `lines`, a `fix`, and a marked `picture`."""

    kind: str
    title: str
    cause: str
    fix: str
    graph: Graph
    marks: dict[Vertex, str]
    places: Sequence[tuple[str, Line | None]] = ()  # what happened there, and where

    @property
    def lines(self) -> list[tuple[str, str, int, str]]:
        """For each known place in the source: what happened there, the file, the line number and the text."""
        return [(what, *read_line(line)) for what, line in self.places if line]

    @cached_property
    def picture(self) -> Picture:
        """The graph, with the tensors in question marked."""
        from .picture import picture_of  # text needs no Graphviz

        return picture_of(self.graph, marks=self.marks)

    def _sources(self) -> list[tuple[str, str]]:
        events: dict[tuple[str, int, str], list[str]] = {}
        for what, file, number, text in self.lines:
            events.setdefault((file, number, text), []).append(what)
        return [(f"{capital(listed(whats))} at line {at[1]} of {at[0]}", at[2]) for at, whats in events.items()]

    def __repr__(self) -> str:
        sources = [f"  {where}:\n      {text}" if text else f"  {where}." for where, text in self._sources()]
        return "\n".join([self.title, _wrapped(self.cause), *sources, _wrapped(f"Fix: {self.fix}")])

    def _html(self, drawn: bool) -> str:
        parts = [f"<p><b>{_marked_up(self.title)}</b></p><p>{_marked_up(self.cause)}</p>"]
        for where, text in self._sources():
            parts += [f"<small>{escape(where)}</small>", f"<pre>{escape(text)}</pre>" if text else "<br>"]
        parts.append(f"<p><b>Fix:</b> {_marked_up(self.fix)}</p>")
        if drawn and self.marks:
            parts.append(f"<details open><summary>In the graph</summary>{self.picture.html}</details>")
        return f"<div>{''.join(parts)}</div>"

    def _repr_html_(self) -> str:
        return _page([self._html(drawn=True)])


@dataclass(eq=False, repr=False)
class Report(Sequence[Finding]):
    """The findings, as a sequence. It is false if there are none. `notes` tell what was not looked at."""

    findings: list[Finding]
    checked: str
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.findings)

    def __getitem__(self, position: Any) -> Any:
        return self.findings[position]

    def _asides(self) -> list[str]:
        more = f"There are {len(self)} findings in all: `report[{MOST_SHOWN}]` is the next."
        return [more] * (len(self) > MOST_SHOWN) + self.notes

    def __repr__(self) -> str:
        shown = [repr(finding) for finding in self[:MOST_SHOWN]] or [
            _wrapped(f"Found nothing wrong. {self.checked}", "")
        ]
        return "\n\n".join(shown + [_wrapped(aside, "") for aside in self._asides()])

    def _repr_html_(self) -> str:
        shown = [finding._html(position < MOST_DRAWN) for position, finding in enumerate(self[:MOST_SHOWN])]
        fine = f'<div class="mg-fine"><p><b>Found nothing wrong.</b> {_marked_up(self.checked)}</p></div>'
        asides = [f'<div class="mg-aside">{_marked_up(aside)}</div>' for aside in self._asides()]
        return _page((shown or [fine]) + asides)


def _page(parts: list[str]) -> str:
    # The classes keep a $ in the user's text from starting a formula.
    return f'{_STYLE}<div class="mg-report tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _marked_up(text: str) -> str:
    return re.sub("`([^`]*)`", r"<code>\1</code>", escape(text))


def _wrapped(text: str, indent: str = "  ") -> str:
    whole = re.sub("`[^`]*`| [×=] ", lambda code: code[0].replace(" ", "\0"), text)  # no break in code or sums
    lines = textwrap.wrap(whole, 100 - len(indent), break_long_words=False, break_on_hyphens=False)
    return "\n".join(indent + line for line in lines).replace("\0", " ")


# Words for the parts of a graph


def op_of(vertex: Vertex, graph: Graph) -> str:
    """The op, with the module that ran it: `relu` (in `layers.1`)."""
    module = vertex.scope and graph.modules.get(id(vertex.scope.module))
    return f"`{vertex.in_place or vertex.op}`" + (f" (in `{module}`)" if module else "")


def called(vertex: Vertex, at: tuple[int, ...] = ()) -> str:
    """A tensor or one element of it, by the user's name if it has one."""
    index = str(list(at)) if at else ""
    if vertex.name:
        return f"`{vertex.name}{index}`"
    whole = f"the result of `{vertex.op}`" if vertex.kind == "op" else f"an input of shape {vertex.shape}"
    return f"element {index} of {whole}" if at else whole


def listed(names: Iterable[str]) -> str:
    *first, last = names
    if len(first) > 3:
        first, last = first[:3], f"{len(first) - 2} more"
    return f"{', '.join(first)} and {last}" if first else last


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]
