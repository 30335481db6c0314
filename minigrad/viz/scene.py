"""A computation as the plain data that the explorer's page plays back. Every number in it is the engine's."""

from __future__ import annotations

import base64
import functools
import math
import os
from collections import Counter
from typing import Any

import numpy as np

from ..core.backend import CPU
from ..core.dispatch import wrap
from ..core.memory import SMALL, read_line
from ..core.primitive import OUT, Primitive
from . import formulas
from .display import summary
from .folding import View, fold
from .graph import Edge, Graph, Vertex
from .looking import DataGone, side_backward
from .picture import Picture

Json = dict[str, Any]

MOST_OPS = 3_000  # a longer computation is stepped through at its two ends
MOST_CELLS, MOST_CELLS_EACH, LONGEST_SIDE = 400_000, 2_048, 64  # a larger array is shown by its first corner


def packed(array: Any, dtype: Any) -> str:
    """An array as text. Unlike JSON's numbers this is short, exact, and can hold NaN."""
    return base64.b64encode(np.asarray(array, dtype).tobytes()).decode()


class Scene:
    """The vertices and steps of a graph.

    `folds` is the user's departures from the default folding, such as "+m3_1 -m9_0" to open one and close another.
    """

    def __init__(self, graph: Graph, depth: int | None) -> None:
        self.graph, self.depth = graph, depth
        ops = [vertex for vertex in graph.vertices if vertex.kind == "op"]
        self.skipped = max(0, len(ops) - MOST_OPS)
        self.ops = ops[: MOST_OPS // 2] + ops[-MOST_OPS // 2 :] if self.skipped else ops
        self.edges = {edge.id: edge for vertex in self.ops for edge in vertex.inputs}
        involved = {*self.ops, *graph.outputs, *(edge.source for edge in self.edges.values())}
        self.vertices = [vertex for vertex in graph.vertices if vertex in involved]
        self.seeds = self._run_backward()

        self._allowance = min(MOST_CELLS_EACH, max(16, MOST_CELLS // (3 * len(self.vertices))))
        self._arrays: list[Json] = []
        self._places: dict[Any, int] = {}
        self._layouts: dict[Vertex, np.ndarray | None] = {}
        self._drawn: tuple[str, View, Picture] | None = None
        self._facts = {vertex: self._facts_of(vertex) for vertex in self.vertices}
        self._flows = self._backward_steps()

    def _run_backward(self) -> dict[Vertex, np.ndarray]:
        """Fill the graph with gradients. Returns those that the outputs began with."""
        graph = self.graph
        if not self.ops:
            raise RuntimeError(
                "there is nothing to step through: no recorded op made this tensor. Compute it from one made with "
                "requires_grad=True, outside no_grad, or pass the function and its inputs: explore(fn, x)."
            )
        outputs = [output for output in graph.outputs if output.requires_grad]
        seeds = {output: np.ones(output.shape, output.dtype) for output in outputs}
        if graph.has_gradients and len(outputs) == 1 and outputs[0].grad is not None:
            seeds[outputs[0]] = outputs[0].grad  # the user's own, from y.backward(gradient)
        if not graph.error and any(output.sweep or not graph.has_gradients for output in outputs):
            side_backward(graph, seed=seeds.get)  # `look` has done this already for a call
        if graph.error:
            raise graph.error
        for vertex in self.vertices:
            if vertex.value is None and vertex.dtype != object:
                raise DataGone(f"the value of {vertex.label}, of shape {vertex.shape}, is gone")
        return seeds

    def data(self, folds: str = "") -> Json:
        """All that the page needs in order to step."""
        notes = []
        if self.skipped:
            notes.append(f"The steps leave out {self.skipped:,} ops between the first and the last {MOST_OPS // 2:,}.")
        if hooked := [vertex.label for vertex in self.graph.vertices if vertex.has_hooks]:
            notes.append(f"Looking calls no hook, so these gradients are without the hooks on {', '.join(hooked[:5])}.")
        if not self.seeds:
            notes.append("The result does not require grad, so there is no backward pass.")
        return self.view(folds) | {"arrays": self._arrays, "notes": notes}

    def picture(self, folds: str) -> Picture:
        return self._draw(folds)[1]

    def _draw(self, folds: str) -> tuple[View, Picture]:
        if self._drawn is None or self._drawn[0] != folds:
            opened, closed = ({each[1:] for each in folds.split() if each[0] == sign} for sign in "+-")
            view = fold(self.graph, self.depth, opened, closed)
            self._drawn = folds, view, Picture(view)
        return self._drawn[1:]

    def view(self, folds: str) -> Json:
        """The part of `data` that depends on the folding: the picture, and all text, which uses the picture's names."""
        view, picture = self._draw(folds)

        @functools.cache
        def label(vertex: Vertex) -> str:
            name = view.label(vertex)
            return f"u{vertex.id[1:]}" if name == "…" else name  # one that the picture does not name

        steps: list[Json] = [{"kind": "start"}, *({"kind": "forward", "vertex": vertex.id} for vertex in self.ops)]
        steps += self._flows[: len(self.seeds)]
        steps += [
            step | {"rule": formulas.rule(self.edges[step["edge"]], label)} for step in self._flows[len(self.seeds) :]
        ]
        plain = [seed.size == 1 and seed.item() == 1 for seed in self.seeds.values()] == [True]
        return {
            "vertices": {
                vertex.id: facts | {"label": label(vertex), "formula": formulas.expression(vertex, label)}
                for vertex, facts in self._facts.items()
            },
            "steps": [*steps, {"kind": "end"}],
            "objective": label(next(iter(self.seeds))) if plain else None,
            "picture": self._places_in(view, folds) | {"svg": picture.svg, "refolded": bool(folds)},
        }

    def _places_in(self, view: View, folds: str) -> Json:
        """Where in the picture each vertex and edge is, and the question that a click on each fold asks."""
        box_of = {vertex.id: view.box_of[vertex].id for vertex in self.vertices if vertex in view.box_of}
        first = {box: id for id, box in reversed(box_of.items())}
        first |= {box_of[vertex.id]: vertex.id for vertex in reversed(self.ops) if vertex.id in box_of}
        clicks = {group.key: "+" if group.module is None else "-" for box in view.boxes for group in box.groups}
        clicks |= {box.key: "+" for box in view.boxes if box.key}

        def after_click(key: str, sign: str) -> str:
            others = [each for each in folds.split() if each[1:] != key]
            return "folds " + " ".join(others if len(others) < len(folds.split()) else sorted([*others, sign + key]))

        return {
            "boxes": {box.id: {"head": box.head.id, "first": first.get(box.id)} for box in view.boxes},
            "boxOf": box_of,
            "linkOf": {id: view.link_of[edge].id for id, edge in self.edges.items() if edge in view.link_of},
            "folds": {key: after_click(key, sign) for key, sign in clicks.items()},
        }

    def _backward_steps(self) -> list[Json]:
        """In the engine's order: the newest op first, and its inputs from left to right."""
        flows = [edge for vertex in reversed(self.graph.vertices) for edge in vertex.inputs if _flows(edge)]
        parts = Counter([*self.seeds, *(edge.source for edge in flows)])
        sums, arrived = dict(self.seeds), Counter(list(self.seeds))
        steps = [{"kind": "seed", "vertex": vertex.id, "total": self._array(seed)} for vertex, seed in sums.items()]
        with np.errstate(all="ignore"):
            for edge in flows:
                source, before = edge.source, sums.get(edge.source)
                if edge.part is not None:
                    sums[source] = edge.part if before is None else before + edge.part
                arrived[source] += 1
                if edge.id in self.edges:
                    running = {"before": self._array(before), "total": self._array(sums.get(source))}
                    steps.append(self._flow(edge) | running | {"nth": arrived[source], "parts": parts[source]})
        return steps

    def _flow(self, edge: Edge) -> Json:
        target = edge.target
        only_this = [link if slot == edge.slot else None for slot, link in enumerate(target.node.edges)]
        step: dict[str, Any] = {
            "kind": "backward",
            "edge": edge.id,
            "from": target.id,
            "vertex": edge.source.id,
            "arithmetic": formulas.arithmetic(edge),
            "reads": [[vertex.id, self._array(value)] for vertex, value in _read(target, only_this)],
            "part": self._array(edge.part),
        }
        if found := formulas.broadcast(edge):
            stretched, dims = found
            unsummed = edge.pull(target.grad, summed=False) if target.grad is not None else None
            shown = unsummed if unsummed is not None and unsummed.shape == stretched else None
            step["broadcast"] = {"shape": stretched, "dims": dims, "unsummed": self._array(shown)}
        return step

    def _facts_of(self, vertex: Vertex) -> Json:
        layout = self._layouts[vertex] = self._layout(vertex)
        source = None
        if vertex.line:
            file, number, text = read_line(vertex.line)
            source = {"place": f"line {number} of {os.path.basename(file)}", "text": text}
        known_rules = isinstance(vertex.node.op, Primitive)
        inputs = [edge for edge in vertex.inputs if edge.id in self.edges]
        return {
            "kind": vertex.kind,
            "shape": vertex.shape,
            "dtype": str(vertex.dtype),
            "strides": None if layout is None else wrap(layout).stride(),
            "isView": vertex.is_view,
            "requiresGrad": vertex.requires_grad,
            "changed": vertex.changed,
            "saved": [each.id for each, _ in _read(vertex, vertex.node.edges)] if known_rules else None,
            "source": source,
            "inputs": [{"edge": edge.id, "id": edge.source.id, "value": self._array(edge.value)} for edge in inputs],
            "value": self._array(vertex.value),
            "grad": self._array(vertex.grad),
        }

    def _layout(self, vertex: Vertex) -> np.ndarray | None:
        """An unfilled array with the vertex's strides, which the graph's own copies have lost. None if unknown."""
        node, tensor = vertex.node, vertex.tensor
        if tensor is not None and tensor._data.shape == vertex.shape:
            return _blank_like(tensor._data)
        private = node.memories[OUT] is not None and not node.memories[OUT].shared  # type: ignore[union-attr]
        if vertex.kind == "leaf" or (private and vertex.size <= SMALL and not vertex.in_place):
            return _blank_like(node.shown[OUT])
        inputs = [self._layouts.get(edge.source) for edge in vertex.inputs]
        if vertex.is_view and inputs[0] is not None:
            return getattr(CPU.kernels, vertex.op)(inputs[0], *node.shown[1:OUT])
        if vertex.in_place:
            return inputs[0] if inputs and vertex.inputs[0].slot == 0 else None
        in_row_order = all(each is not None and each.flags.c_contiguous for each in inputs)
        if isinstance(node.op, Primitive) and (in_row_order or not node.op.any_layout):
            return np.empty(vertex.shape, vertex.dtype)
        return None

    def _array(self, array: np.ndarray | None) -> int | None:
        """The place of an array in the scene's table. A gradient passed on unchanged is stored once."""
        if array is None:
            return None
        corner = [min(length, LONGEST_SIDE) for length in array.shape] if array.ndim > 1 else list(array.shape)
        while math.prod(corner) > self._allowance:
            dim = next((dim for dim, length in enumerate(corner[:-2]) if length > 1), corner.index(max(corner)))
            corner[dim] = (corner[dim] + 1) // 2
        wide = array.dtype != np.float32
        cells = packed(array[tuple(map(slice, corner))], "<f8" if wide else "<f4")
        about = summary(array) if array.size > 16 else ""
        place = self._places.setdefault((array.shape, array.dtype, cells, about), len(self._arrays))
        if place == len(self._arrays):
            self._arrays.append(
                dict(shape=array.shape, corner=corner, dtype=str(array.dtype), cells=cells, about=about)
            )
        return place


def _flows(edge: Edge) -> bool:
    """Whether backward sent anything along an edge. A Function's outputs send theirs as one bundle."""
    return edge.part is not None or (edge.source.dtype == object and edge.target.grad is not None)


def _read(vertex: Vertex, links: Any) -> list[tuple[Vertex, np.ndarray | None]]:
    """The tensors, with their values, that an op's rules read in order to send gradients along `links`."""
    slots = vertex.node.op.reads(links)
    found = {edge.source: edge.value for edge in vertex.inputs if edge.slot in slots}
    return [*found.items(), *([(vertex, vertex.value)] if OUT in slots else [])]


def _blank_like(data: Any) -> np.ndarray:
    span = sum((length - 1) * stride for length, stride in zip(data.shape, data.strides) if length)
    return CPU.as_strided(np.empty(span // data.itemsize + 1, data.dtype), data.shape, data.strides)
