"""Making a large graph small enough to draw: modules become boxes, loops one body, and the rest is cut."""

from __future__ import annotations

import itertools
from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from .graph import Edge, Graph, Vertex
from .loops import Iteration, find_loops
from .names import make_labels, subscript
from .recorder import Scope

NODE_BUDGET, LARGEST_BUDGET = 150, 500  # Graphviz cannot be interrupted, and its time grows steeply
ONE_SCREEN = 32  # boxes
WORTH_FOLDING = 16  # ops; fewer are drawn one by one, loop or not


@dataclass(eq=False)
class Group:
    """A call of a module, or a folded loop."""

    key: str
    module: Any = None
    iterations: list[Iteration] = field(default_factory=list)
    shown: int = 0  # the iteration whose numbers the body has

    @cached_property
    def _own_tensors(self) -> set[int]:
        return {id(each) for each in (*self.module.parameters(), *self.module.buffers())}

    def owns(self, vertex: Vertex) -> bool:
        """Whether a leaf or a constant belongs inside this module: a parameter, a buffer, or nobody else's."""
        if self.module is None:
            return False
        return id(vertex.tensor) in self._own_tensors or (vertex.kind == "constant" and not vertex.name)


class Box:
    """One vertex, or all those of a closed module call. In a loop it also stands for its twins."""

    call: Group | None = None  # if it is a closed module
    twin: Box | None = None  # what is drawn in its place
    turn = 0  # which iteration it belongs to, from 1
    copies = 1

    def __init__(self, head: Vertex, groups: tuple[Group, ...] = ()) -> None:
        self.head, self.vertices, self.groups = head, [head], groups
        self.sources: list[Box] = []

    @property
    def key(self) -> str | None:
        return self.call.key if self.call else None

    @property
    def id(self) -> str:
        return self.key or self.head.id

    @property
    def drawn(self) -> Box:
        box = self
        while box.twin is not None:
            box = box.twin
        return box

    @property
    def token(self) -> object:
        """What is alike in each iteration of a loop."""
        head = self.head
        return type(self.call.module) if self.call else (head.op, len(head.inputs), head.line)

    @property
    def settings(self) -> list[Any]:
        """What tends to be alike too: the module, or the numbers among the arguments."""
        if self.call:
            return [id(self.call.module)]
        return [value for value in self.head.node.shown if type(value) in (int, float)]


@dataclass(eq=False)
class Link:
    """An arrow, with the edge whose rule it shows."""

    source: Box
    target: Box
    edge: Edge
    count: int = 0

    @property
    def id(self) -> str:
        return self.edge.id

    @property
    def carried(self) -> bool:
        """Whether it leads to the next iteration of a loop."""
        source, target = self.source.head, self.target.head
        return bool(self.source.turn and self.target.turn) and source.node.time >= target.node.time


@dataclass(eq=False)
class View:
    """What is drawn of a graph. A vertex or an edge that is cut, or an edge inside a box, is in neither table."""

    graph: Graph
    boxes: list[Box]
    links: list[Link]
    box_of: dict[Vertex, Box]
    link_of: dict[Edge, Link]
    own_box: dict[Vertex, Box]  # before loops were folded
    budget: int = NODE_BUDGET
    cut_short: list[Box] = field(default_factory=list)  # those with an input that is left out

    @cached_property
    def _labels(self) -> dict[Vertex, str]:
        return make_labels(box.head for box in self.boxes)

    def label(self, vertex: Vertex) -> str:
        """A vertex's name here. One from an iteration that is not shown gets the number of that iteration."""
        if vertex in self._labels:
            return self._labels[vertex]
        own = self.own_box[vertex]
        if vertex is not own.head or own.drawn.head not in self._labels:
            return vertex.name or "…"
        name = self._labels[own.drawn.head]
        return vertex.name if vertex.name and vertex.name != name else name + subscript(own.turn)


def fold(
    graph: Graph,
    depth: int | None = None,
    opened: Collection[str] = (),
    closed: Collection[str] = (),
    keep: Collection[Vertex] = (),
    max_nodes: int = NODE_BUDGET,
    loops: bool = True,
) -> View:
    """Fold a graph. `opened` and `closed` hold the keys of Groups, and the vertices in `keep` are drawn themselves.

    Modules open down to `depth`, or else as deep as fits one screen.
    """
    if depth is not None and (type(depth) is not int or depth < 0):
        raise ValueError(f"depth must be None or a whole number from 0 up, not {depth!r}")
    if type(max_nodes) is not int or not 1 <= max_nodes <= LARGEST_BUDGET:
        raise ValueError(f"max_nodes must be a whole number from 1 to {LARGEST_BUDGET}, not {max_nodes!r}")

    def folded(depth: int, opened: Collection[str], closed: Collection[str], keep: Collection[Vertex]) -> View:
        own_box = _fold_modules(graph, depth, opened, closed, keep)
        ops = [box for vertex, box in own_box.items() if vertex is box.head and vertex.kind == "op"]
        if loops:
            _fold_loops(ops, opened, {own_box[vertex] for vertex in keep}, nesting=0)
        return _connect(graph, own_box)

    view = None
    if depth is None:
        deepest = max((len(scope.path) for scope in {vertex.scope for vertex in graph.vertices} if scope), default=0)
        depth, view = 1, folded(1, (), (), ())
        while depth < deepest and len(view.boxes) <= ONE_SCREEN:
            deeper = folded(depth + 1, (), (), ())
            if len(deeper.boxes) > ONE_SCREEN:
                break
            depth, view = depth + 1, deeper
    if view is None or opened or closed or keep:
        view = folded(depth, opened, closed, keep)
    _cut(view, [view.box_of[vertex] for vertex in (*keep, *graph.outputs)], max_nodes)
    _place_inputs(view)
    return view


def _fold_modules(
    graph: Graph, depth: int, opened: Collection[str], closed: Collection[str], keep: Collection[Vertex]
) -> dict[Vertex, Box]:
    needed = {scope for vertex in keep if vertex.scope for scope in vertex.scope.path}
    # For each call: the open calls around it, and the closed one that it lies in, if any.
    places: dict[Scope | None, tuple[tuple[Group, ...], Box | None]] = {None: ((), None)}
    box_of: dict[Vertex, Box] = {}
    for vertex in graph.vertices:
        inner = vertex.scope
        for level, scope in enumerate(inner.path if inner and inner not in places else ()):
            if scope not in places:
                groups, box = places[scope.parent]
                call = Group(f"m{vertex.id[1:]}_{level}", scope.module)
                is_open = scope in needed or call.key in opened or (level < depth and call.key not in closed)
                if box is None and not is_open:
                    box = Box(vertex, groups)
                    box.call, box.vertices = call, []
                places[scope] = (groups if box else (*groups, call)), box
        groups, box = places[inner]
        if box is not None:
            box.head = vertex
            box.vertices.append(vertex)
        box_of[vertex] = box or Box(vertex, groups)

    inside = set()  # the parameters of closed modules
    for vertex in graph.vertices if len(places) > 1 else ():
        users = dict.fromkeys(box_of[edge.target] for edge in vertex.uses) if vertex.kind != "op" else {}
        if users and vertex not in keep and all(user.call and user.call.owns(vertex) for user in users):
            inside.add(vertex)
            for user in users:
                box_of[vertex] = user
                user.vertices.append(vertex)
    for vertex, box in box_of.items():
        for edge in vertex.inputs:
            if box_of[edge.source] is not box and edge.source not in inside:
                box.sources.append(box_of[edge.source])
    return box_of


def _fold_loops(ops: list[Box], opened: Collection[str], keep: set[Box], nesting: int) -> None:
    for iterations in find_loops(ops) if len(ops) > WORTH_FOLDING else ():
        members = [box for iteration in iterations for box in iteration if box]
        key = f"l{members[0].head.id[1:]}_{nesting}"
        if key in opened:
            continue
        kept = (turn for turn, boxes in enumerate(iterations) if all(boxes) and not keep.isdisjoint(boxes))
        loop = Group(key, iterations=iterations, shown=next(kept, len(iterations) - 1))
        body = [box for box in iterations[loop.shown] if box]
        around = len(_shared([members[0].groups, members[-1].groups]))
        for box in body:
            box.groups = (*box.groups[:around], loop, *box.groups[around:])
        for turn, iteration in enumerate(iterations, 1):
            for each, twin in zip(iteration, body):
                if each is not None:
                    _merge(each, twin, turn, keep)
        _fold_loops(body, opened, keep, nesting + 1)


def _merge(box: Box, twin: Box, turn: int, keep: set[Box]) -> None:
    """Let `twin` stand for `box`, and its own leaves and constants for those of `box`."""
    box.turn = turn
    if box is twin or box in keep:
        return
    box.twin = twin
    for ours, theirs in zip(box.sources, twin.sources):
        if ours is not theirs and ours.head.kind == theirs.head.kind != "op" and ours.drawn not in keep:
            ours, theirs = ours.drawn, theirs.drawn
            if ours is not theirs:
                ours.twin, ours.turn = theirs, turn
                theirs.copies += ours.copies


def _shared(paths: Iterable[tuple[Group, ...]]) -> tuple[Group, ...]:
    """The groups that are around all of them."""
    return tuple(level[0] for level in itertools.takewhile(lambda level: len(set(level)) == 1, zip(*paths)))


def _connect(graph: Graph, own_box: dict[Vertex, Box]) -> View:
    box_of = {vertex: box.drawn for vertex, box in own_box.items()}
    links: dict[Hashable, Link] = {}
    link_of = {}
    for vertex, own in own_box.items():
        target = box_of[vertex]
        by_slot = len(vertex.inputs) <= 3 and not own.call  # x * x has two arrows; a stack of 200 has one
        for edge in vertex.inputs:
            origin = own_box[edge.source]
            if origin is own or (origin.call and edge.source.kind != "op"):
                continue
            source = box_of[edge.source]
            key = source, target, by_slot and edge.slot
            link = link_of[edge] = links.get(key) or links.setdefault(key, Link(source, target, edge))
            link.count += 1
            if own is target or own_box[link.edge.target] is not target and origin is source:
                link.edge = edge
    boxes = [box for vertex, box in own_box.items() if box.head is vertex and box.twin is None]
    return View(graph, boxes, list(links.values()), box_of, link_of, own_box)


def _cut(view: View, centres: list[Box], budget: int) -> None:
    """Keep the boxes nearest to the centres. Arrows count too, since they cost the layout more."""
    view.budget = budget
    if len(view.boxes) <= budget and len(view.links) <= 2 * budget:
        return
    neighbours = defaultdict(list)
    for link in view.links:
        neighbours[link.target].append(link.source)
    for link in view.links:
        neighbours[link.source].append(link.target)
    kept: set[Box] = set()
    queue, arrows = deque(centres), 0
    while queue and len(kept) < budget:
        box = queue.popleft()
        if box not in kept:
            arrows += sum(each in kept for each in neighbours[box])
            if arrows > 2 * budget:
                break
            kept.add(box)
            queue += neighbours[box]
    stumps = (link.target for link in view.links if link.target in kept and link.source not in kept)
    view.cut_short = list(dict.fromkeys(stumps))
    view.boxes = [box for box in view.boxes if box in kept]
    view.box_of = {vertex: box for vertex, box in view.box_of.items() if box in kept}
    view.link_of = {edge: link for edge, link in view.link_of.items() if link.source in kept and link.target in kept}
    view.links = list(dict.fromkeys(view.link_of.values()))


def _place_inputs(view: View) -> None:
    """Put each parameter in its module's frame, and what differs in each iteration in the loop's."""
    users = defaultdict(list)
    for link in view.links:
        if link.source.head.kind != "op":
            users[link.source].append(link.target.groups)
    for box, paths in users.items():
        around = _shared(paths)
        belongs = [group.owns(box.head) if group.module is not None else box.copies > 1 for group in around]
        box.groups = around[: max((level + 1 for level, inside in enumerate(belongs) if inside), default=0)]
