"""`worksheet`: a graph with blanks to fill in by hand, and its answer key."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .cards import MOST_COLUMNS, MOST_ROWS, fits_grid
from .folding import View, fold
from .looking import DataGone, look, side_backward
from .picture import Picture

if TYPE_CHECKING:
    from .._tensor import Tensor

MOST_NODES = 40


class Worksheet(Picture):
    """A picture with blanks. `answers` is a separate picture that has them filled in."""

    def __init__(self, view: View, show_values: bool) -> None:
        super().__init__(view, detail="full", blank="gradients" if show_values else "all")
        self.answers = Picture(view, detail="full")


def worksheet(*subject: Any, names: Mapping[str, Tensor] | None = None, show_values: bool = False) -> Worksheet:
    """A printable graph of `y`, or of `(fn_or_module, *inputs)`, with blanks for values, rules and gradients.

    Only the inputs are given, unless `show_values` gives the whole forward pass. The answer key is `.answers`.
    Save either as .pdf, .svg or .png. It needs no `backward()`, and changes nothing.

    >>> x = minigrad.tensor(3.0, requires_grad=True)
    >>> sheet = minigrad.worksheet(x * x + 1)
    >>> "6" in sheet.answers.source
    True
    """
    graph = look(*subject, names=names)
    if not any(output.requires_grad for output in graph.outputs):
        raise RuntimeError("a worksheet needs a gradient to ask for. Make an input with requires_grad=True.")
    if len(graph.vertices) > MOST_NODES:
        raise ValueError(f"a worksheet holds up to {MOST_NODES} tensors, and this graph has {len(graph.vertices):,}")
    for vertex in graph.vertices:
        if not fits_grid(vertex.shape):
            raise ValueError(
                f"{vertex.label} has shape {vertex.shape}, too large to work out by hand. "
                f"A worksheet prints up to {MOST_ROWS} rows of {MOST_COLUMNS} numbers for each tensor."
            )
        if vertex.value is None and vertex.dtype != object:
            raise DataGone(f"the value of {vertex.label} was not kept", "worksheet")
    side_backward(graph)
    if graph.error:
        raise graph.error
    return Worksheet(fold(graph, depth=MOST_NODES, loops=False), show_values)
