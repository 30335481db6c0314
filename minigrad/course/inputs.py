"""What an answer is tried on: random inputs, and random incoming gradients."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import Tensor, autograd, float64, is_tensor, tensor


class Random:
    """Random inputs that are easy to check by hand, and the same on every run.

    The numbers have one decimal. None is 0 or ±1, behind which a missing term or factor could hide,
    and an array of up to 40 has no two of the same magnitude, so a misplaced element shows.
    """

    MAGNITUDES = np.setdiff1d(np.arange(2, 43), 10) / 10

    def __init__(self, seed: int = 0) -> None:
        self.generator = np.random.default_rng(seed)

    def array(self, *shape: int) -> np.ndarray:
        """A float64 NumPy array of this shape."""
        magnitudes = np.resize(self.generator.permutation(self.MAGNITUDES), shape)
        return np.asarray(magnitudes * self.generator.choice([-1, 1], shape))

    def number(self) -> float:
        """A Python float."""
        return float(self.array())

    def tensor(self, *shape: int) -> Tensor:
        """A float64 tensor of this shape."""
        return tensor(self.array(*shape), dtype=float64)

    def leaf(self, *shape: int) -> Tensor:
        """A float64 tensor of this shape that requires grad."""
        return self.tensor(*shape).requires_grad_()


def with_gradients(answer: Callable[..., Any], *inputs: Any) -> dict[str, Any]:
    """An `observe=` for answers that return a tensor: look at it, and at the gradients that it passes back.

    The incoming gradient is random, because all ones would let a wrongly permuted gradient pass.
    """
    leaves = [each for each in _flattened(inputs) if is_tensor(each) and each.requires_grad]
    result = answer(*inputs)
    if not is_tensor(result) or not result.requires_grad:
        return {"result": result, "result is in the graph": False}
    incoming = Random(1).tensor(*result.shape).to(result.dtype)
    gradients = autograd.grad(result, leaves, incoming, allow_unused=True)
    return {
        "result": result,
        "result is in the graph": True,
        "incoming gradient": incoming,
        "gradient passed back": gradients[0] if len(gradients) == 1 else list(gradients),
    }


def size_of(inputs: Any) -> int:
    """How much there is to read in these inputs. An empty dim counts as two, so that the plain case comes first."""
    shapes = [getattr(each, "shape", ()) for each in _flattened(inputs)]
    texts = [each for each in _flattened(inputs) if isinstance(each, str)]
    return sum(math.prod(length or 2 for length in shape) + len(shape) for shape in shapes) + sum(map(len, texts))


def _flattened(value: Any) -> list[Any]:
    if isinstance(value, dict):
        value = list(value.values())
    return [leaf for each in value for leaf in _flattened(each)] if isinstance(value, list | tuple) else [value]
