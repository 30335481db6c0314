"""`draw`, and the Picture that it returns."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from functools import cache
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pygraphviz

from .cards import DARK_THEME, printable
from .diagram import Detail, Diagram, styles
from .folding import NODE_BUDGET, View, fold
from .graph import Graph, Vertex
from .looking import look

if TYPE_CHECKING:
    from .._tensor import Tensor

_FORMATS = (".svg", ".png", ".pdf", ".dot")
# In points. Shrunk to a notebook, the first is easy to read and the second still legible.
_NOTEBOOK_WIDTH, _WIDEST_IN_FULL = 860, 1150
_PNG_DPI, _MOST_PIXELS = 144, 30_000  # Cairo cannot make a longer side than 32,767


def draw(
    *subject: Any,
    names: Mapping[str, Tensor] | None = None,
    depth: int | None = None,
    detail: Detail | None = None,
    max_nodes: int = NODE_BUDGET,
) -> Picture:
    """A picture of how tensors were computed: names, shapes, values, and after `backward()` gradients and rules.

    `draw(y)` or `draw(y, z)` shows the graph behind those tensors. `draw(fn_or_module, *inputs)` runs the call
    under `record()` and a backward pass on the side, so it shows large values and modules too.
    Neither changes anything.

    names:     {"label": tensor}, in place of the variable names that are found for you.
    depth:     how many levels of modules to open. The default is as many as fit one screen.
    detail:    "full" for every number and rule, or "brief" for one line a node. The default goes by size.
    max_nodes: the most boxes to draw once modules and loops are folded, up to 500.

    >>> x = minigrad.tensor(3.0, requires_grad=True)
    >>> y = x * x
    >>> y.backward()
    >>> minigrad.draw(y)
    <Picture of 2 nodes: show it in a notebook, or save("graph.svg")>
    """
    return Picture(fold(look(*subject, names=names), depth, max_nodes=max_nodes), detail=detail)


def picture_of(graph: Graph, marks: Mapping[Vertex, str] | None = None, **folding: Any) -> Picture:
    """A picture in which each marked vertex is drawn itself, with its note."""
    return Picture(fold(graph, keep=list(marks or ()), **folding), marks)


class Picture:
    """A drawn graph. It shows inline in a notebook, `source` is its DOT text, and `save` writes it to a file."""

    def __init__(
        self, view: View, marks: Mapping[Vertex, str] | None = None, detail: Detail | None = None, blank: str = ""
    ) -> None:
        # Only text is kept, so a picture in a notebook's history holds on to no tensor.
        tried: list[tuple[int, str, str]] = []
        for style in styles(view, detail):
            if tried and not style.full and min(width for width, _, _ in tried) <= _WIDEST_IN_FULL:
                break
            diagram = Diagram(view, marks or {}, style, blank)
            source = diagram.source()
            svg = _inline_svg(source, diagram.tips)
            tried.append((_size(svg)[0], source, svg))
            if tried[-1][0] <= _NOTEBOOK_WIDTH:
                break
        _, self.source, self.svg = min(tried)
        self._count = len(view.boxes)

    @property
    def html(self) -> str:
        """The picture for a web page. It shrinks to fit while its text stays legible, and then scrolls."""
        fit = f"max-width:100%;min-width:{_size(self.svg)[0] * 0.85:.0f}px;height:auto;border-radius:6px"
        svg = self.svg.replace("<svg", f'<svg style="{fit}"', 1)
        return f'<style>{DARK_THEME}</style><div style="overflow-x:auto">{svg}</div>'

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the picture as .svg, .png, .pdf or .dot, going by the ending of `path`."""
        path = Path(path).expanduser()
        ending = path.suffix.lower()
        if ending not in _FORMATS:
            raise ValueError(
                f"cannot tell the format of {str(path)!r}. End the name with one of {', '.join(_FORMATS)}."
            )
        if ending in (".svg", ".dot"):
            content = (self.svg if ending == ".svg" else self.source).encode()
        elif ending == ".png":
            content = _render(self.source, "png", dpi=min(_PNG_DPI, _MOST_PIXELS * 72 // max(_size(self.svg))))
        else:
            content = _render(self.source, "pdf")
        path.write_bytes(content)

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        return {"text/html": self.html, "image/svg+xml": self.svg}

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        nodes = f"{self._count} node{'s' * (self._count != 1)}"
        return f'<{type(self).__name__} of {nodes}: show it in a notebook, or save("graph.svg")>'


def _inline_svg(source: str, tips: Mapping[str, str]) -> str:
    """An <svg> element, in which the pointer finds the tips where Graphviz would show ids."""
    svg = _render(source, "svg").decode()
    svg = re.sub(r"<!--.*?-->\n", "", svg[svg.index("<svg") :], flags=re.DOTALL)

    def retitle(found: re.Match[str]) -> str:
        tip = "\n".join(map(printable, tips.get(found[2], "").splitlines()))
        return found[1] + (f"<title>{escape(tip)}</title>" if tip else "")

    svg = re.sub(r'(<g id="([^"]*)"[^>]*>)\n<title>[^<]*</title>', retitle, svg)
    return svg.replace("<svg", '<svg class="minigrad-picture" aria-label="computation graph"', 1)


def _size(svg: str) -> tuple[int, int]:
    """In points."""
    width, height = re.findall(r'(?:width|height)="(\d+)pt"', svg)[:2]
    return int(width), int(height)


@cache
def _load_fonts() -> None:
    """The font library inside pygraphviz prints harmless complaints about a newer system's settings, once."""
    stderr = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            pygraphviz.AGraph(string="graph { a }").layout("dot")
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


def _render(source: str, format: str, **attributes: Any) -> bytes:
    _load_fonts()
    graph = pygraphviz.AGraph(string=source)
    graph.graph_attr.update(attributes)
    return graph.draw(format=format, prog="dot")
