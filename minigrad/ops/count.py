"""Counting values, and finding the bin that each falls into."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from ..core.arguments import as_input, as_int, public
from ..core.backend import Array, Backend
from ..core.dispatch import apply, is_tensor
from ..core.dtypes import int64
from ..core.primitive import primitive
from .create import linspace
from .join import cat
from .reduce import floating

if TYPE_CHECKING:
    from .._tensor import Tensor
    from .pointwise import Operand


@primitive("general", promotes="x y")
def _searchsorted(xp: Backend, x: Array, y: Array, side: str) -> Array:
    if x.ndim == 1:
        return xp.searchsorted(x, xp.asarray(y), side=side)
    rows = [xp.kernels.searchsorted(x[row], y[row], side) for row in range(x.shape[0])]
    return xp.stack(rows) if rows else xp.zeros(y.shape, "int64")


@public
def searchsorted(sorted_sequence: Tensor, input: Operand, *, right: bool = False) -> Tensor:
    """Where each value would go in a sorted vector, or in its own row of a batch: before its equals, or `right`."""
    shape, wanted = sorted_sequence._data.shape, input._data.shape if is_tensor(input) else ()
    if not shape or (len(shape) > 1 and shape[:-1] != wanted[:-1]):
        raise RuntimeError(f"searchsorted needs a vector, or a row for each row of values, not {shape} for {wanted}")
    return apply(_searchsorted, sorted_sequence, input, "right" if right else "left")


@public
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, 2, ... occurs in a vector of integers; or the sum of its `weights`."""
    if input._data.ndim != 1 or input._data.dtype.kind not in "iu" or (input < 0).any() or minlength < 0:
        raise RuntimeError("bincount needs a vector of integers. None of them, nor minlength, may be negative.")
    amounts = input.new_ones(len(input), dtype=int64) if weights is None else weights.detach()
    amounts = amounts if weights is None or amounts.is_floating_point() else amounts.double()
    length = max(int(input.max()) + 1 if len(input) else 0, minlength)
    return amounts.new_zeros(length).index_add(0, input.long(), amounts)


@public
def unique(input: Tensor, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False) -> Any:
    """The distinct values, always sorted. Optionally also where each element is among them, and their counts."""
    values, order = as_input(input).detach().flatten().sort()
    first = cat([values.new_ones(min(len(values), 1), dtype=bool), values[1:] != values[:-1]])
    groups = first.cumsum(0) - 1
    extras = [groups.scatter(0, order, groups).view(input.shape)] if return_inverse else []
    extras += [bincount(groups)] if return_counts else []
    return (values[first], *extras) if extras else values[first]


class Histogram(NamedTuple):
    """The height of each bin, and the edges between the bins."""

    hist: Tensor
    bin_edges: Tensor


def _equal_bins(values: Tensor, bins: int, range: tuple[float, float] | None) -> Tensor:
    low, high = range or ((values.min().item(), values.max().item()) if len(values) else (0, 1))
    if as_int(bins, "bins") < 1 or not -float("inf") < low <= high < float("inf"):
        raise RuntimeError(f"histogram needs 1 bin or more and a finite, rising range, not {bins} for {low} to {high}")
    margin = 0.5 * (low == high)
    return linspace(low - margin, high + margin, bins + 1, dtype=values.dtype, device=values.device)


@public
def histogram(
    input: Tensor, bins: int | Tensor = 100, *, range: tuple[float, float] | None = None, density: bool = False
) -> Histogram:
    """Count the elements in equal bins across `range` or the data, or between given edges. `density` makes area 1."""
    values = floating("histogram", input).detach().flatten()
    if is_tensor(bins) and (bins.ndim != 1 or len(bins) < 2 or range is not None):
        raise RuntimeError("histogram: bins must be a count, or else a vector of two or more edges, with no range")
    edges = bins.detach().clone() if is_tensor(bins) else _equal_bins(values, bins, range)
    inside = values[(values >= edges[0]) & (values <= edges[-1])]
    counts = bincount(searchsorted(edges[1:-1], inside, right=True), minlength=len(edges) - 1).to(input.dtype)
    return Histogram(counts / (counts.sum() * (edges[1:] - edges[:-1])) if density else counts, edges)
