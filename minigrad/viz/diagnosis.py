"""`diagnose`: run backward on the side, and say in plain words what is wrong with the gradients."""

from __future__ import annotations

import contextlib
import inspect
from typing import Any

import numpy as np

from .._tensor import Tensor
from ..core.dispatch import is_tensor
from ..core.modes import switched, thread
from .faults import broadcasts, depth, missing, nonfinite, saved, zeros
from .graph import Graph, Vertex
from .looking import DataGone, look, side_backward
from .names import Named, caller_variables, is_module, reachable, tensors_among
from .report import Finding, Report, listed


def diagnose(subject: Any, /, *others: Any) -> Report:
    """Find what is wrong with a computation's gradients: the cause, the source line, a fix and the marked graph.

    `diagnose(loss, *tensors)` looks at a loss, before or after its `backward()`. The tensors (or modules) are
    those that should get a gradient. Compute the loss inside `with minigrad.record():` to get source lines.
    `diagnose(fn_or_module, *inputs)` records the call itself, and expects a gradient for each parameter and
    input that requires one.

    It looks for NaN and inf, gradients that are None or 0, accidental broadcasts, saved tensors that were
    overwritten, and gradients that vanish or explode. It changes nothing. The report is false if all is well.

    >>> x = minigrad.zeros(2, requires_grad=True)
    >>> report = minigrad.diagnose((x * x).sum().sqrt())
    >>> report[0].title
    'inf is born in `sqrt`, in the backward pass'
    """
    writes, is_call = saved.Writes(), callable(subject)
    if is_call:
        with switched(observers=(*thread.mode.observers, writes)):
            graph = look(subject, *others)
        watched, asked = _trainable(subject, others), dict[str, Tensor]()
    else:
        watched, asked = _wanted(subject, others)
        graph = look(subject)

    findings = [
        *saved.in_saved(graph, writes),
        *broadcasts.in_shapes(graph),
        *missing.in_tensors(graph, watched, asked),
    ]
    notes = []
    try:
        findings[:0] = spoilt = list(nonfinite.in_values(graph))
        if not spoilt:  # else every gradient is spoilt too, which would say nothing new
            graph = _with_gradients(graph)
            findings += _in_gradients(graph, watched, asked)
    except DataGone as gone:
        if not findings:
            raise DataGone(gone.what, "diagnose") from None
        notes.append(f"There may be more: {gone.what}. Compute inside `with minigrad.record():` to check the rest.")
    watching = any(tensor.requires_grad for tensor in watched.values())
    return Report(findings, _checked(graph), notes + _notes(graph, findings, watching))


def _in_gradients(graph: Graph, watched: dict[str, Tensor], asked: dict[str, Tensor]) -> list[Finding]:
    names = {vertex: name for name, tensor in watched.items() if (vertex := graph.vertex_of(tensor))}
    in_question = {vertex for vertex, name in names.items() if name in asked}
    return [
        *nonfinite.in_gradients(graph),
        *zeros.in_gradients(graph, names, in_question),
        *depth.along_the_graph(graph),
        *depth.inside_recurrent_layers(graph),
    ]


def _weights(output: Vertex) -> Any:
    """How much each element of an output counts. In a plain sum, a softmax or a LayerNorm would seem dead."""
    return 1 if output.size == 1 else np.random.default_rng(0).uniform(0.5, 1.5, output.shape)


def _with_gradients(graph: Graph) -> Graph:
    side_backward(graph, seed=_weights)
    if isinstance(graph.error, DataGone):
        raise graph.error
    if graph.error and "second time" in str(graph.error):
        raise DataGone("backward() has freed what a Function saved, so diagnose must come before it")
    if graph.error and "inplace operation" in str(graph.error):
        raise DataGone("what a Function saved has been overwritten")
    if graph.error:
        raise graph.error
    return graph


def _named(tensors: list[Named], variables: list[Named]) -> dict[str, Tensor]:
    """Each tensor once, under its name among the variables, or else the name that it came with."""
    names = {id(tensor): name for name, tensor in reversed(tensors_among(reachable(variables))) if name}
    return {names.get(id(tensor), name): tensor for name, tensor in {id(pair[1]): pair for pair in tensors}.values()}


def _wanted(loss: Any, others: tuple[Any, ...]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The tensors that should get a gradient, and those of them that were named one by one."""
    if not is_tensor(loss):
        hint = " Pass the loss itself, and not its .item()." if isinstance(loss, float) else ""
        raise TypeError(
            f"diagnose takes a loss, or a function or module and its inputs, not {type(loss).__name__}.{hint}"
        )
    items = [each for other in others for each in (other if _is_collection(other) else [other])]
    for item in items:
        if not (is_tensor(item) or is_module(item)):
            raise TypeError(f"after the loss, diagnose takes tensors and modules, not {type(item).__name__}")
    variables = caller_variables()
    asked = _named([(f"tensors[{at}]", item) for at, item in enumerate(items) if is_tensor(item)], variables)
    return _named(tensors_among([("", item) for item in items if is_module(item)]), variables) | asked, asked


def _is_collection(value: Any) -> bool:
    return isinstance(value, (list, tuple)) or hasattr(value, "__next__")  # such as model.parameters()


def _trainable(function: Any, inputs: tuple[Any, ...]) -> dict[str, Tensor]:
    """The parameters of a module, and the tensors and modules among the inputs."""
    given: list[Named] = [(f"inputs[{at}]", each) for at, each in enumerate(inputs)]
    with contextlib.suppress(TypeError, ValueError):  # not everything has a signature
        given = list(inspect.signature(getattr(function, "forward", function)).bind(*inputs).arguments.items())
    owner = getattr(function, "__self__", function)
    own = [("", owner)] if is_module(owner) else []
    handed = [(name, each) for name, each in reachable(given) if "." not in name]
    return _named(tensors_among([*own, *handed]), [*own, *caller_variables()])


def _checked(graph: Graph) -> str:
    ops = sum(vertex.kind == "op" for vertex in graph.vertices)
    return (
        f"Checked {ops:,} op{'s' * (ops != 1)} for NaN and inf, missing and zero gradients, accidental broadcasts, "
        "overwritten tensors, and gradients that vanish or explode."
    )


def _notes(graph: Graph, findings: list[Finding], watching: bool) -> list[str]:
    notes = []
    if findings and not graph.recorded:
        notes.append("For source lines, call `diagnose(fn, *inputs)`, or compute inside `with minigrad.record():`.")
    live = missing.upstream(graph.outputs, by_gradient=True)
    cut_off = [f"`{each.label}`" for each in graph.vertices if each.kind == "leaf" and each not in live]
    if cut_off and not (watching or findings):
        notes.append(f"No gradient reaches {listed(cut_off)}. If one should, call `diagnose(loss, that_tensor)`.")
    if any(vertex.has_hooks for vertex in graph.vertices):
        notes.append("Hooks were not called, so the gradients were checked as they are without them.")
    return notes
