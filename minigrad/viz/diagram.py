"""What the picture says: each box, arrow, frame and caption of a View, as DOT."""

from __future__ import annotations

import math
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

import graphviz
import numpy as np

from ..core.memory import read_line
from . import cards, formulas
from .cards import ALARM, ARROW, GRADIENT, INK, LOOP, MUTED, OUTLINE, PANEL, PAPER, VALUE, cell, table, text
from .display import summary
from .folding import ONE_SCREEN, Box, Group, Link, View
from .graph import Vertex, to_host
from .remarks import captions, remarks, sum_of_parts

Detail = Literal["full", "brief"]

MUCH_USED = 6  # a leaf with more arrows than this is repeated: long arrows make layout slow and hard to follow
MOST_BARS, FEW_COLUMNS = 40, 4


class Style(NamedTuple):
    full: bool  # every number and rule, or else one line a box
    sideways: bool = False
    columns: int = cards.MOST_COLUMNS  # a tensor with more shows a summary


def styles(view: View, detail: Detail | None) -> list[Style]:
    """The ways to draw a view that are worth trying, best first."""
    if detail not in (None, "full", "brief"):
        raise ValueError(f'detail must be None, "full" or "brief", not {detail!r}')
    rank = dict.fromkeys(view.boxes, 1)
    for link in sorted(view.links, key=lambda link: link.target.head.node.time):
        if not link.carried:
            rank[link.target] = max(rank[link.target], rank[link.source] + 1)
    length, shapes = max(rank.values()), [box.head.shape for box in view.boxes]
    small = all(map(cards.fits_grid, shapes)) and not any(box.turn for box in view.boxes)
    if detail == "brief" or (detail is None and (len(shapes) > 30 or length > (16 if small else 7))):
        return [Style(full=False, sideways=length <= 4 and len(shapes) > 16)]
    found = [Style(full=True)]
    if length <= 6:
        found.insert(0 if length <= 4 and not any(shapes) else 1, Style(full=True, sideways=True))
    if detail is None:
        if any(cards.fits_grid(shape) and not cards.fits_grid(shape, FEW_COLUMNS) for shape in shapes):
            found.append(Style(full=True, columns=FEW_COLUMNS))
        found.append(Style(full=False))
    return found


class Diagram:
    """`blank` is for worksheets: "gradients", or "all" to leave out the results of the forward pass too."""

    def __init__(self, view: View, marks: Mapping[Vertex, str], style: Style, blank: str) -> None:
        self.view, self.marks, self.blank, self.label = view, marks, blank, view.label
        self.full, self.sideways, self.columns = style
        self.tips: dict[str, str] = {}  # by id, for the pointer to find
        self.beside_parameters = {
            link.target for link in view.links if link.source.head.kind == "leaf" and link.source.groups
        }

    def source(self) -> str:
        dot = graphviz.Digraph(
            graph_attr=dict(rankdir="LR" if self.sideways else "TB", bgcolor=PAPER, fontname=cards.FONT, pad="0.15"),
            node_attr=dict(shape="box", fontname=cards.FONT, height="0", width="0", fillcolor=PAPER),
            edge_attr=dict(color=ARROW, fontname=cards.FONT, arrowsize="0.7" if self.full else "0.5"),
        )
        dot.attr(ranksep="0.25" if self.full else "0.16", nodesep="0.3" if self.full else "0.15")
        if len(self.view.boxes) > 2 * ONE_SCREEN:  # bounds on the time that layout takes
            dot.attr(nslimit="4", mclimit="0.5")
        dot.node_attr["margin"] = "0.1,0.06" if self.full else "0.07,0.02"
        self._fill(dot, self.view.boxes, 0)
        uses = Counter(link.source for link in self.view.links)
        for link in self.view.links:
            self._arrow(dot, link, repeat=link.source.head.kind != "op" and uses[link.source] > MUCH_USED)
        if self.view.cut_short:
            hidden = len(self.view.graph.vertices) - len(self.view.box_of)
            dot.node(
                "rest", f"<{text(f'{hidden:,} more nodes', MUTED)}>", id="rest", style="rounded,dashed", color=MUTED
            )
            for box in self.view.cut_short[:MUCH_USED]:
                dot.edge("rest", box.id, style="dotted", id=f"rest-{box.id}")
        said = (
            line
            for each in captions(self.view, self.full, self.blank, bool(self.marks))
            for line in textwrap.wrap(each, 100)
        )
        dot.attr(label=f"<{cards.lines(text(' ', size=6), *(text(line, MUTED, 10) for line in said))}>", labeljust="l")
        return dot.source

    def _fill(self, dot: graphviz.Digraph, boxes: list[Box], level: int) -> None:
        inside: dict[Group, list[Box]] = {}
        for box in boxes:
            if len(box.groups) > level:
                inside.setdefault(box.groups[level], []).append(box)
            else:
                self._box(dot, box)
        for group, members in inside.items():
            with dot.subgraph(name=f"cluster_{group.key}") as frame:
                self._fill(frame, members, level + 1)
                if group.module is None:
                    frame.attr(label=f"<{self._loop_title(group)}>", color=LOOP, fillcolor=cards.tint(LOOP, 0.04))
                else:
                    title = text(self._module_title(group), MUTED, 10, bold=True)
                    frame.attr(label=f"<{title}>", color=OUTLINE, fillcolor=PAPER if level % 2 else PANEL)
                frame.attr(id=group.key, style="rounded,filled", labeljust="l", margin="8", **{"class": "fold"})

    def _module_title(self, call: Group) -> str:
        name, kind = self.view.graph.modules.get(id(call.module)), type(call.module).__name__
        return f"{name}: {kind}" if name else kind

    def _loop_title(self, loop: Group) -> str:
        count = len(loop.iterations)
        title = text(f"× {count}", LOOP, 15, bold=True) + text(f"   iteration {loop.shown + 1} is shown", MUTED, 10)
        rows = [[cell(title, align="left", colspan=3)]]

        # The gradient that matters is that of what each iteration hands to the next.
        body = loop.iterations[loop.shown]
        carried = [link.source for link in self.view.links if link.carried and link.source in body]
        place = max((body.index(box) for box in carried), default=len(body) - 1)
        turns = np.unique(np.linspace(0, count - 1, MOST_BARS).round().astype(int))
        grads = [box.head.grad for turn in turns if (box := loop.iterations[turn][place])]
        sizes = np.array([cards.norm(grad) for grad in grads if grad is not None])
        if len(sizes) == len(grads) and (shown := body[place]):
            usable = np.isfinite(sizes) & (sizes > 0)
            logs = np.log10(sizes, where=usable, out=np.zeros(len(sizes)))
            top = logs[usable].max(initial=-np.inf) if usable.any() else 0
            span = max(top - logs[usable].min(initial=top), 1)
            heights = np.where(usable, 1 - 0.9 * (top - logs) / span, sizes != 0)
            first, last = (cell(text(f" {formulas.number(size, 2)} ", GRADIENT, 10)) for size in sizes[[0, -1]])
            heading = f"size of {self.label(shown.head)}'s gradient by iteration (log scale)"
            rows.append([cell(text(heading, GRADIENT, 10), align="left", colspan=3)])
            rows.append([first, cell(cards.bars(heights.tolist(), GRADIENT, 3, 20)), last])
        return table(rows, cellpadding=1)

    def _box(self, dot: graphviz.Digraph, box: Box) -> None:
        head = box.head
        made = self._module_title(box.call) if box.call else formulas.expression(head, self.label)
        name, size = self.label(head), 12 if self.full else 11
        title = text(name, size=size, bold=True) + (text(f"\N{NO-BREAK SPACE}= {made}", size=size) if made else "")
        shape = "" if head.dtype == object else cards.shape_text(head.shape)
        heading = [cell(title, align="left"), cell(text(f"   {shape}", MUTED, 10), align="right")]
        notes = [text(remark, MUTED, 10) for remark in remarks(box, self.label, self.full) if not self.blank]
        if head in self.marks:
            notes += [text(line, ALARM, 10, bold=True) for line in textwrap.wrap(f"► {self.marks[head]}", 48)]

        if self.full:
            rows = [[cell(table([heading]))], *self._contents(box)]
            rows += [[cell(note, align="left")] for note in notes]
        else:
            if head not in self.marks:
                heading, notes = heading + [cell(note) for note in notes], []
            rows = [[cell(table([heading + list(self._chips(box))], cellspacing=2))]]
            rows += [[cell(note, align="left")] for note in notes]

        look = dict(style="rounded,filled", color=OUTLINE, penwidth="1")
        if box.call:
            look |= dict(shape="box3d", style="filled", color=MUTED) | {"class": "fold"}
        elif head.kind == "leaf":
            look |= dict(color=INK, penwidth="2")
        elif head.is_view:
            look |= dict(style="rounded,filled,dashed", color=MUTED)
        elif head.in_place:
            look |= dict(peripheries="2", color=MUTED)
        if head in self.marks:
            look |= dict(color=ALARM, penwidth="3")
        dot.node(box.id, f"<{table(rows, cellspacing=2 if self.full else 0)}>", id=box.id, **look)
        self.tips[box.id] = "" if self.blank else "\n".join(self._tip(head))

    def _tip(self, vertex: Vertex) -> Iterator[str]:
        yield f"{self.label(vertex)}: {vertex.dtype} {vertex.shape}"
        for heading, array in (("value", vertex.value), ("gradient", vertex.grad)):
            if array is not None and array.size:
                yield f"{heading} {summary(array) if array.size > 1 else formulas.number(array, 7)}"
        if vertex.line:
            yield "line {1}: {2}".format(*read_line(vertex.line))

    def _arrays(self, vertex: Vertex) -> Iterator[tuple[str, str, str, np.ndarray]]:
        """The part's id, heading, colour and numbers, for the value and for the gradient."""
        if vertex.value is not None:
            yield (
                "value",
                "constant" if vertex.kind == "constant" else "value",
                VALUE if vertex.requires_grad else MUTED,
                vertex.value,
            )
        tensor = vertex.tensor
        if vertex.grad is not None:
            yield "grad", "gradient", GRADIENT, vertex.grad
        elif vertex.sweep and tensor is not None and tensor._grad is not None:  # too large for the node to keep
            now = to_host(tensor._grad._memory.backend, tensor._grad._data)
            if now is not None and getattr(vertex.node, "sweep", 0) == vertex.sweep:
                yield "grad", ".grad now", GRADIENT, now

    def _contents(self, box: Box) -> list[list[str]]:
        head, parts = box.head, []
        printed = cards.fits_grid(head.shape, self.columns)
        for part, heading, color, array in self._arrays(head):
            id = f"{box.id}-{part}"
            blank = bool(self.blank) if part == "grad" else self.blank == "all" and head.kind == "op"
            numbers = (
                cards.grid(array, color, blank, id * (part == "grad")) if printed else cards.histogram(array, color)
            )
            titled = table([[cell(text(heading, color, 10))], [cell(numbers)]], cellspacing=1)
            parts.append(cell(titled, id=id, tooltip=heading, valign="top"))
        if not parts:
            return []
        wide = printed and head.size and math.prod(head.shape[-1:]) > 3
        rows = [[cell(table([[part] for part in parts] if wide else [[cell(width=6).join(parts)]]))]]
        if total := "" if self.blank else sum_of_parts(head):
            rows.append([cell(text(total, GRADIENT, 10), align="right", id=f"{box.id}-sum", tooltip="sum")])
        return rows

    def _chips(self, box: Box) -> Iterator[str]:
        for part, heading, color, array in self._arrays(box.head):
            words = formulas.number(array if array.size == 1 else cards.norm(array), 3 if array.size == 1 else 2)
            if part == "grad":
                words = f"{'.grad' if heading[0] == '.' else 'grad'} {words}"
            elif array.size != 1:
                continue
            chip = cell(text(words, INK, 10), bgcolor=cards.tint(color, 0.15), cellpadding=2, width=26)
            yield cell(table([[chip]]), id=f"{box.id}-{part}", tooltip=heading)

    def _arrow(self, dot: graphviz.Digraph, link: Link, repeat: bool) -> None:
        edge, tail = link.edge, link.source.id
        said = list(self._sayings(link))
        self.tips[link.id] = "\n".join(words for words, _, _ in said)
        shown = [text(f"  {words} ", color, 10) for words, color, always in said if self.full or always]
        if repeat:
            tail = f"{link.id}-source"
            dot.node(tail, f"<{text(self.label(link.source.head), bold=True)}>", id=tail, shape="plain")
        look = {"label": f"<{cards.lines(*shown)}>"} if shown else {}
        if not edge.carries_grad:
            look["style"] = "dashed"
        elif self.blank:
            space = cell(border=1, style="dashed", color=MUTED, width=70, height=26)
            look["label"] = f"<{table([[space]], cellspacing=4)}>"
        if self.full and link.target.groups[-1:] != link.source.groups[-1:] and link.target in self.beside_parameters:
            look["minlen"] = "2"  # the frame then goes below its input, and not beside it
        if link.carried:  # laid out as a forward arrow, so that the body keeps its order
            dot.edge(link.target.id, tail, id=link.id, dir="back", color=LOOP, penwidth="1.6", weight="0", **look)
        else:
            dot.edge(tail, link.target.id, id=link.id, **look)

    def _sayings(self, link: Link) -> Iterator[tuple[str, str, bool]]:
        """The lines beside an arrow, each with its colour and whether a brief picture has it too."""
        edge = link.edge
        if link.carried:
            yield "next iteration", LOOP, True
        elif link.count > 1 and not link.target.turn and not link.target.call:
            yield f"{link.count} tensors", LOOP, True
        if edge.target.cut and edge.source.requires_grad:
            yield f"cut by {edge.target.cut}", MUTED, True
        if link.target.call:
            return
        reached = edge.target.grad is not None or getattr(edge.target.node, "sweep", -1) == edge.target.sweep
        backward = edge.carries_grad and (reached or edge.part is not None)
        stretch = formulas.broadcast(edge)
        if backward and not self.blank:
            rule, dims = formulas.rule(edge, self.label), stretch[1] if stretch else ()
            summed = f", summed over dim{'s' * (len(dims) > 1)} {', '.join(map(str, dims))}" if dims else ""
            yield rule + summed, GRADIENT, False
            if arithmetic := formulas.arithmetic(edge):
                yield arithmetic, GRADIENT, False
        if stretch and not self.blank and (edge.source.shape or edge.carries_grad):
            words = f"{'undoes ' * (backward and self.full)}broadcast {edge.source.shape} → {stretch[0]}"
            yield words, GRADIENT if backward else MUTED, edge.source.kind == "op"
