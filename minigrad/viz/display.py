"""Tensors as shaded grids in a notebook. This loads whenever a cell shows a tensor, so it needs NumPy only."""

from __future__ import annotations

import math
from collections.abc import Callable
from html import escape
from typing import TYPE_CHECKING

import numpy as np

from .._printing import options

if TYPE_CHECKING:
    from .._tensor import Tensor

Index = tuple[int, ...]

MOST_ROWS, MOST_COLUMNS, MOST_MATRICES = 16, 12, 8
MOST_SUMMARISED = 2**22  # elements; an expanded tensor can have more than could ever be read

# Text takes the page's colour and shades are translucent, which suits light and dark themes alike.
POSITIVE, NEGATIVE, NOT_FINITE = "59,118,240", "150,100,220", "235,50,60"
STYLE = """<style>
.mg-tensor{font:12px/1.5 system-ui,sans-serif;font-variant-numeric:tabular-nums;margin:2px 0}
.mg-tensor .mg-note{opacity:.7}
.mg-tensor .mg-row{display:flex;flex-wrap:wrap;gap:4px 16px;align-items:flex-start;overflow-x:auto}
div.mg-tensor table.mg-grid{border:0;border-collapse:separate;border-spacing:2px;margin:0;width:auto;
table-layout:auto;font:inherit;color:inherit}
div.mg-tensor table.mg-grid tbody tr:nth-child(n){background:none;border:0}
div.mg-tensor table.mg-grid :is(td,th){border:0;border-radius:3px;padding:2px 7px;text-align:center;white-space:nowrap}
div.mg-tensor table.mg-grid th{font-size:10px;font-weight:400;opacity:.6;padding:0 4px;background:none}
</style>"""


def number(value: float, digits: int = 3) -> str:
    """A Python number in few characters: 1.23, −0.5, 1e−7, 1234, NaN."""
    if isinstance(value, int):
        text = str(value)
    elif 10**digits - 0.5 <= abs(value) < 1e6:
        text = f"{value:.0f}"
    else:
        mantissa, _, exponent = f"{value + 0.0:.{digits}g}".partition("e")  # adding 0 drops the sign of -0
        text = f"{mantissa}e{int(exponent)}" if exponent else mantissa
    return text.replace("-", "−").replace("nan", "NaN")


def ends(length: int, most: int) -> list[int | None]:
    """All positions if there are at most `most`, or else the first and last few, with None for the gap."""
    kept = max(1, most // 3)
    return list(range(length)) if length <= most else [*range(kept), None, *range(length - kept, length)]


def shaded(text: str, color: str, strength: float, tip: str = "") -> str:
    """A table cell. `text` is HTML."""
    title = f' title="{escape(tip)}"' if tip else ""
    return f'<td style="background-color:rgba({color},{0.07 + 0.43 * strength:.2f})"{title}>{text}</td>'


def matrices(shape: Index) -> list[Index | None]:
    """The leading indices of the matrices that are shown of a tensor, with None for a gap."""
    leading = shape[:-2]
    places = ends(math.prod(leading), MOST_MATRICES)
    return [None if place is None else tuple(map(int, np.unravel_index(place, leading))) for place in places]


def visible(shape: Index) -> list[Index]:
    """The index of each element that `grids` shows."""
    found: list[Index] = []
    grids(shape, lambda index: found.append(index) or "")  # type: ignore[func-returns-value]
    return found


def grids(shape: Index, cell: Callable[[Index], str]) -> str:
    """A table for each matrix of a tensor, with the middle of any long dim left out."""
    if 0 in shape:
        return '<div class="mg-note">no elements</div>'
    height, width = (1, 1, *shape)[-2:]
    most_rows = MOST_ROWS if math.prod(shape[:-2]) <= 2 else MOST_ROWS // 2
    rows, columns = ends(height, most_rows), ends(width, MOST_COLUMNS)
    # Row and column numbers appear only where the eye cannot count them.
    numbered = None in rows or None in columns or max(height, width) > 6

    def heading(place: int | None) -> str:
        return f"<th>{'' if place is None else place}</th>"

    def table(leading: Index) -> str:
        sides = numbered and len(shape) > 1
        lines = [heading(None) * sides + "".join(map(heading, columns))] if numbered else []
        for row in rows:
            cells = (
                f"<td>{'⋯' if row is not None else '⋮' if column is not None else '⋱'}</td>"
                if row is None or column is None
                else cell(leading + (row, column)[2 - min(len(shape), 2) :])
                for column in columns
            )
            lines.append(heading(row) * sides + "".join(cells))
        label = f'<div class="mg-note">{list(leading)}</div>' if leading else ""
        return f'<div>{label}<table class="mg-grid"><tr>{"</tr><tr>".join(lines)}</tr></table></div>'

    tables = ('<div class="mg-note">⋯</div>' if leading is None else table(leading) for leading in matrices(shape))
    return f'<div class="mg-row">{"".join(tables)}</div>'


def elements(tensor: Tensor, indices: list[Index]) -> dict[Index, float]:
    """Some elements of a tensor, read without copying the rest or telling a recorder."""
    data, backend = tensor._data, tensor._memory.backend
    if data.ndim and indices:
        data = backend.take_at(data, tuple(backend.from_host(np.array(along)) for along in zip(*indices)))
    return dict(zip(indices, backend.to_host(data).ravel().tolist()))


def summary(values: np.ndarray) -> str:
    """The range of an array, and how many of its elements are not finite."""
    finite = values[np.isfinite(values)]
    nans = int(np.isnan(values).sum())
    notes = []
    if finite.size:
        low, high = finite.min().item(), finite.max().item()
        alike = low == high and finite.size == values.size
        notes.append(f"all {number(low)}" if alike else f"from {number(low)} to {number(high)}")
    notes += [f"{count} {kind}" for count, kind in ((nans, "NaN"), (values.size - finite.size - nans, "inf")) if count]
    return ", ".join(notes)


def tensor_html(tensor: Tensor) -> str | None:
    """A tensor as shaded grids under its shape, dtype and grad status. None for a 0-dim one, best read as text."""
    data, backend = tensor._data, tensor._memory.backend
    if not data.ndim:
        return None
    values = elements(tensor, visible(data.shape))
    largest = max((abs(value) for value in values.values() if math.isfinite(value)), default=0) or 1

    def cell(index: Index) -> str:
        value = values[index]
        text, tip = number(value, max(options["precision"], 1)), f"{list(index)} = {data.dtype.type(value)!s}"
        if not math.isfinite(value):
            return shaded(text, NOT_FINITE, 1, tip)
        return shaded(text, NEGATIVE if value < 0 else POSITIVE, abs(value) / largest, tip)

    notes = [str(data.dtype), *([str(tensor.device)] if tensor.is_cuda else [])]
    if tensor.requires_grad:
        notes.append("requires_grad=True" if tensor.is_leaf else f"grad_fn={tensor.grad_fn}")
    if len(values) < data.size <= MOST_SUMMARISED:
        notes.append(summary(backend.to_host(data)))
    head = f'<b>{data.shape}</b> <span class="mg-note">{escape(" · ".join(notes))}</span>'
    return f'{STYLE}<div class="mg-tensor"><div>{head}</div>{grids(data.shape, cell)}</div>'
