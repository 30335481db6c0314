"""Derivatives as functions of functions: `grad(f)(x)`. They nest to any depth.

An argument to differentiate by may be a tensor, or tuples, lists and dicts of tensors.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

from . import autograd
from ._tensor import Tensor
from .autograd.forward import forward_level
from .autograd.functional import block, units
from .core.missing import lazy_names
from .core.modes import switched, thread
from .core.node import Leaf, walk

__all__ = ["grad", "grad_and_value", "hessian", "jacfwd", "jacrev", "jvp", "vjp"]
__getattr__, __dir__ = lazy_names(globals(), {})

Function = Callable[..., Any]
ArgNums = int | tuple[int, ...]


def _map(function: Function, tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: _map(function, value) for key, value in tree.items()}
    if isinstance(tree, (tuple, list)):
        items = [_map(function, item) for item in tree]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    return function(tree)


def leaves(tree: Any) -> list[Any]:
    """Everything inside nested tuples, lists and dicts."""
    if not isinstance(tree, (dict, tuple, list)):
        return [tree]
    return [leaf for item in (tree.values() if isinstance(tree, dict) else tree) for leaf in leaves(item)]


def _tensors(tree: Any, what: str) -> list[Tensor]:
    found = leaves(tree)
    for each in found:
        if not isinstance(each, Tensor) or not each.is_floating_point():
            kind = each.dtype if isinstance(each, Tensor) else type(each).__name__
            raise RuntimeError(f"{what} must be floating-point tensors, not {kind}")
    return found


def _shaped(tree: Any, items: Any) -> Any:
    """`items`, arranged like `tree`."""
    remaining: Iterator[Any] = iter(items)
    return _map(lambda _: next(remaining), tree)


def _with_aux(result: Any, has_aux: bool) -> tuple[Any, Any]:
    if has_aux and not (isinstance(result, tuple) and len(result) == 2):
        raise RuntimeError("with has_aux=True, the function must return a pair: (output, aux)")
    return result if has_aux else (result, None)


def _fresh(tensor: Tensor) -> Tensor:
    """An input of this derivative's own, so that no enclosing one can be mistaken for it."""
    if tensor.requires_grad:
        return tensor.view_as(tensor)
    leaf = tensor.detach().requires_grad_()
    leaf._tangents = tensor._tangents
    return leaf


def vjp(func: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Return `func(*primals)`, and a function from a gradient of that output to the gradients of the primals."""
    outer_grad = thread.mode.grad
    with switched(grad=True, inference=False):
        inputs = [_fresh(primal) for primal in _tensors(primals, "the inputs to differentiate by")]
        result, aux = _with_aux(func(*_shaped(primals, inputs)), has_aux)
    outputs, ours = _tensors(result, "the function's outputs"), {input._node for input in inputs}

    def differentiated_further(tensors: list[Tensor]) -> bool:
        nodes = walk(tensor._node for tensor in tensors if tensor.requires_grad)
        return any(isinstance(node, Leaf) and node not in ours for node in nodes)

    def released(value: Any) -> Any:
        if not isinstance(value, Tensor) or (outer_grad and differentiated_further([value])):
            return value
        plain = value.detach()
        plain._tangents = value._tangents
        return plain

    nested = differentiated_further(outputs)

    def pull_back(cotangents: Any) -> tuple[Any, ...]:
        seeds = _tensors(cotangents, "the cotangents")
        if len(seeds) != len(outputs):
            raise RuntimeError(f"the function has {len(outputs)} outputs, but got {len(seeds)} cotangents")
        live = [position for position, output in enumerate(outputs) if output.requires_grad]
        create_graph = thread.mode.grad and (nested or any(seed.requires_grad for seed in seeds))
        grads = autograd.grad(
            [outputs[at] for at in live],
            inputs,
            [seeds[at] for at in live],
            True,
            create_graph,
            allow_unused=True,
        )
        return _shaped(primals, (x.new_zeros(x.shape) if g is None else g for x, g in zip(inputs, grads)))

    return (_map(released, result), pull_back, _map(released, aux))[: 2 + has_aux]


def jvp(
    func: Function, primals: tuple[Any, ...], tangents: tuple[Any, ...], *, has_aux: bool = False
) -> tuple[Any, ...]:
    """Return `func(*primals)` and its derivative in the direction `tangents`, by forward mode: no graph is kept."""
    if not isinstance(primals, tuple) or not isinstance(tangents, tuple):
        raise RuntimeError("jvp takes the primals and the tangents as tuples: jvp(f, (x,), (v,))")
    points, directions = _tensors(primals, "the primals"), _tensors(tangents, "the tangents")
    shapes = [[tuple(each.shape) for each in side] for side in (points, directions)]
    if shapes[0] != shapes[1]:
        raise RuntimeError(f"jvp needs a tangent of each primal's shape, {shapes[0]}, not {shapes[1]}")
    with forward_level() as level:
        inputs = [point.clone() for point in points]
        for input, direction in zip(inputs, directions):
            level.attach(input, direction)
        result, aux = _with_aux(func(*_shaped(primals, inputs)), has_aux)
        outputs = leaves(result)
        if not all(isinstance(output, Tensor) for output in outputs):
            raise RuntimeError("jvp needs a function that returns tensors. Return other values with has_aux=True.")
        found = [level.tangent(output) for output in outputs]
    pushed = [output.new_zeros(output.shape) if each is None else each.clone() for output, each in zip(outputs, found)]
    return (result, _shaped(result, pushed), aux)[: 2 + has_aux]


def _bind(func: Function, argnums: ArgNums, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Function, Any]:
    """`func` as a function of one argument, which holds those at `argnums`; and that argument."""
    given = argnums if isinstance(argnums, tuple) else (argnums,)
    places = [at % len(args) for at in given if isinstance(at, int) and -len(args) <= at < len(args)]
    if not given or len(set(places)) != len(given):
        raise RuntimeError(f"argnums={argnums} must name different arguments among the {len(args)} that were passed")

    def bound(chosen: Any) -> Any:
        changed = dict(zip(places, chosen if isinstance(argnums, tuple) else (chosen,)))
        return func(*(changed.get(at, arg) for at, arg in enumerate(args)), **kwargs)

    return bound, tuple(args[at] for at in places) if isinstance(argnums, tuple) else args[places[0]]


def grad_and_value(func: Function, argnums: ArgNums = 0, has_aux: bool = False) -> Function:
    """Like `grad`, but the new function returns (gradient, output)."""

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        value, pull_back, *aux = vjp(*_bind(func, argnums, args, kwargs), has_aux=has_aux)
        if not isinstance(value, Tensor) or value.ndim:
            raise RuntimeError("grad needs a function that returns a 0-dim tensor. Sum its output, or use jacrev.")
        return pull_back(value.new_ones(()))[0], (value, *aux) if has_aux else value

    return differentiated


def grad(func: Function, argnums: ArgNums = 0, has_aux: bool = False) -> Function:
    """The function that gives the gradient of `func`, which returns a 0-dim tensor, by the arguments at `argnums`.

    With `has_aux`, `func` returns (output, aux) and the new function (gradient, aux).
    """

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        gradient, value = grad_and_value(func, argnums, has_aux)(*args, **kwargs)
        return (gradient, value[1]) if has_aux else gradient

    return differentiated


def _directions(tensors: list[Tensor], position: int) -> Iterator[list[Tensor]]:
    """For each element of one tensor: a 1 there, and zeros everywhere else."""
    for unit in units(tensors[position]):
        yield [unit if at == position else tensor.new_zeros(tensor.shape) for at, tensor in enumerate(tensors)]


def jacrev(func: Function, argnums: ArgNums = 0, *, has_aux: bool = False) -> Function:
    """The function that gives the Jacobian of `func`, at the cost of one backward pass for each output element."""

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        bound, chosen = _bind(func, argnums, args, kwargs)
        result, pull_back, *aux = vjp(bound, chosen, has_aux=has_aux)
        inputs, outputs, blocks = _tensors(chosen, "inputs"), _tensors(result, "outputs"), []
        for position, output in enumerate(outputs):
            rows = [_tensors(pull_back(unit), "gradients") for unit in _directions(outputs, position)]
            blocks.append(
                _shaped(chosen, (block([row[at] for row in rows], 0, output, x) for at, x in enumerate(inputs)))
            )
        return (_shaped(result, blocks), *aux) if has_aux else _shaped(result, blocks)

    return differentiated


def jacfwd(func: Function, argnums: ArgNums = 0, has_aux: bool = False) -> Function:
    """The function that gives the Jacobian of `func`, at the cost of one forward pass for each input element."""

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        bound, chosen = _bind(func, argnums, args, kwargs)
        inputs = _tensors(chosen, "the inputs to differentiate by")
        passes = [
            [jvp(bound, (chosen,), (_shaped(chosen, unit),), has_aux=has_aux) for unit in _directions(inputs, position)]
            for position in range(len(inputs))
        ]
        first = next((each[0] for each in passes if each), None)
        result, _, *aux = first or jvp(bound, (chosen,), (chosen,), has_aux=has_aux)
        columns = [[_tensors(pushed[1], "the function's outputs") for pushed in each] for each in passes]
        blocks = [
            _shaped(chosen, (block([one[at] for one in each], -1, output, x) for each, x in zip(columns, inputs)))
            for at, output in enumerate(_tensors(result, "the function's outputs"))
        ]
        return (_shaped(result, blocks), *aux) if has_aux else _shaped(result, blocks)

    return differentiated


def hessian(func: Function, argnums: ArgNums = 0) -> Function:
    """The function that gives the second derivatives of `func`: forward mode over backward mode."""
    return jacfwd(jacrev(func, argnums), argnums)
