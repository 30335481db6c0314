"""The two ways to ask for gradients: `backward` adds them to `.grad`, and `grad` returns them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..core.backend import CPU
from ..core.dispatch import is_tensor, node_of, wrap
from ..core.memory import memory_on
from ..core.modes import switched
from ..core.node import Leaf, Node
from .engine import Sweep

if TYPE_CHECKING:
    from .._tensor import Tensor

    Tensors = Tensor | Sequence[Tensor]
    Seeds = Tensor | Sequence[Tensor | None] | None


def backward(
    tensors: Tensors,
    grad_tensors: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensors | None = None,
) -> None:
    """Add the gradient of `tensors` to the `.grad` of every leaf they depend on, or of `inputs` alone.

    `grad_tensors` weights the elements of each output; a one-element output needs none.
    `retain_graph` allows another pass, and `create_graph` makes the gradients differentiable.
    """
    seeds = _seeds(tensors, grad_tensors)
    owners = None if inputs is None else dict(zip(_targets(inputs := as_tuple(inputs)), inputs))
    sweep = Sweep(owners, create_graph if retain_graph is None else retain_graph, create_graph)
    totals = []  # no .grad changes until the whole pass has succeeded
    for node in sweep.run(seeds):
        tensor = (
            (node.tensor if isinstance(node, Leaf) else node.noted("retained"))()
            if owners is None
            else owners.get(node)
        )
        if tensor is not None and tensor._node is node:
            totals.append((tensor, tensor._grad, sweep.result(node)))
    for tensor, earlier, total in totals:
        if earlier is None:
            tensor._grad = total
        else:
            with switched(grad=create_graph):
                tensor._grad = earlier + total if create_graph else earlier.add_(total)


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: bool | None = None,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """Return the gradient of `outputs` by each of `inputs`, and change no `.grad`.

    An input that the outputs do not depend on is an error, unless `allow_unused` (which gives
    None for it) or `materialize_grads` (zeros). The other arguments are those of `backward`.
    """
    if materialize_grads and allow_unused is False:
        raise ValueError("materialize_grads=True needs allow_unused to be True or left out")
    seeds, inputs = _seeds(outputs, grad_outputs), as_tuple(inputs)
    targets = _targets(inputs)
    sweep = Sweep(set(targets), create_graph if retain_graph is None else retain_graph, create_graph)
    found = sweep.run(seeds)
    results: list[Tensor | None] = []
    for position, (node, input) in enumerate(zip(targets, inputs)):
        if node in found:
            results.append(sweep.result(node))
        elif materialize_grads:
            results.append(input.new_zeros(input.shape, requires_grad=create_graph))
        elif allow_unused:
            results.append(None)
        else:
            raise RuntimeError(
                f"The differentiated Tensor at index {position} appears to not have been used in the graph. "
                "Pass allow_unused=True to get None for it."
            )
    return tuple(results)


def as_tuple(tensors: Any) -> tuple[Any, ...]:
    if type(tensors) is tuple:
        return tensors
    if is_tensor(tensors):
        return (tensors,)
    if not hasattr(tensors, "__iter__"):
        raise TypeError(f"expected a Tensor or a sequence of them, not {type(tensors).__name__}")
    return tuple(tensors)


def _node(tensor: Any, position: int, among: str) -> Node:
    if not is_tensor(tensor):
        raise TypeError(f"element {position} of {among} must be a Tensor, not {type(tensor).__name__}")
    node = node_of(tensor)
    if node is None:
        raise RuntimeError(
            f"element {position} of {among} does not require grad and does not have a grad_fn. Create the tensors to "
            "differentiate by with requires_grad=True, and check that no no_grad(), detach() or item() lies on the way."
        )
    return node


def _targets(inputs: tuple[Tensor, ...]) -> list[Node]:
    if not inputs:
        raise RuntimeError("inputs cannot be empty: name at least one tensor to differentiate by")
    return [_node(input, position, "inputs") for position, input in enumerate(inputs)]


def _seeds(outputs: Tensors, gradients: Seeds) -> list[tuple[Node, Tensor]]:
    tensors = as_tuple(outputs)
    given = (None,) * len(tensors) if gradients is None else as_tuple(gradients)
    if len(given) != len(tensors):
        raise RuntimeError(f"got {len(tensors)} tensors and {len(given)} gradients. Give one for each.")
    seeds = []
    for position, (tensor, seed) in enumerate(zip(tensors, given)):
        node = _node(tensor, position, "tensors")
        if seed is None:
            if tensor._data.size != 1:
                raise RuntimeError(
                    f"grad can be implicitly created only for scalar outputs, and this one has shape {node.shape}. "
                    "Reduce it first, as in y.sum().backward(), or pass a gradient of that shape."
                )
            xp = node.backend
            one = node.dtype.type(1) if xp is CPU and not node.shape else xp.ones(node.shape, node.dtype)[()]
            seed = wrap(one, memory_on(xp))
        elif not is_tensor(seed):
            raise TypeError(f"a gradient must be a Tensor or None, not {type(seed).__name__}")
        elif seed._data.shape != node.shape:
            raise RuntimeError(
                f"Mismatch in shape: gradient {position} has shape {seed._data.shape}, but its output has shape "
                f"{node.shape}. They must be the same."
            )
        seeds.append((node, seed))
    return seeds
