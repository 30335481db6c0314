"""The basic layers as functions, which take their weights as arguments."""

from __future__ import annotations

from ..._tensor import Tensor
from ...core.arguments import as_int, public
from ...core.dispatch import apply
from ...ops import activations, fused
from ...ops.create import arange
from ...ops.linalg import same_dtype
from ...ops.random import rand
from .activations import activate


@public
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input @ weight.T + bias, for a weight of shape (out_features, in_features)."""
    x, matrix = input._data, weight._data
    fits = matrix.ndim == 2 and x.ndim and x.dtype is matrix.dtype
    if fits and (bias is None or (bias._data.dtype is x.dtype and bias._data.shape == (len(matrix),))):
        return apply(fused.linear, input, weight, bias)
    product = input @ weight.t()
    if bias is not None:
        same_dtype("linear", input, bias)
    return product if bias is None else product + bias.expand_as(product)


def padding_row(padding_idx: int | None, length: int) -> int | None:
    if padding_idx is None:
        return None
    if not -length <= as_int(padding_idx, "padding_idx") < length:
        raise AssertionError(f"padding_idx must be within num_embeddings ({length}), not {padding_idx}")
    return int(padding_idx) % length


@public
def embedding(input: Tensor, weight: Tensor, padding_idx: int | None = None) -> Tensor:
    """weight[input]: a row of the table for each integer. The row `padding_idx` gets no gradient."""
    if input._data.dtype.kind != "i":
        raise RuntimeError(f"embedding: the indices must be int64 or int32, not {input.dtype}. Convert with .long().")
    if weight._data.ndim != 2:
        raise RuntimeError(f"embedding: 'weight' must be 2-D, not of shape {weight._data.shape}")
    return apply(fused.embedding, weight, input, padding_row(padding_idx, weight._data.shape[0]))


@public
def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """For each integer, a row of zeros with a 1 at that place. By default the largest sets the length."""
    if tensor._data.dtype != "int64":
        raise RuntimeError(f"one_hot needs int64 labels, not {tensor.dtype}. Convert with .long().")
    if num_classes < 1 and not tensor.numel():
        raise RuntimeError("one_hot cannot infer the number of classes from an empty tensor. Pass num_classes.")
    classes = int(tensor.max()) + 1 if num_classes == -1 else as_int(num_classes, "num_classes")
    message = f"one_hot: class values must be non-negative and smaller than num_classes ({classes}), not {{}}"
    tensor._memory.backend.check_range(tensor._data, 0, classes, RuntimeError, message)
    return (tensor.unsqueeze(-1) == arange(classes, device=tensor.device)).long()


@public
def check_probability(p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"dropout probability has to be between 0 and 1, but got {p}")


def _dropped(input: Tensor, shape: tuple[int, ...], p: float, training: bool, inplace: bool) -> Tensor:
    check_probability(p)
    if not training or p == 0:
        return input
    kept = rand(shape, device=input.device) >= float(p)
    return activate(activations.dropout, input, inplace, kept, 1 / (1 - float(p)) if p < 1 else 0.0)


@public
def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """If `training`, zero each element with probability `p`, and scale the rest by 1 / (1 - p)."""
    return _dropped(input, input._data.shape, p, training, inplace)


@public
def dropout2d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels: all that shares its first two indices is kept or zeroed together."""
    shape = input._data.shape
    return _dropped(input, shape[:2] + (1,) * (len(shape) - 2), p, training, inplace)
