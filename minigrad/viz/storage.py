"""Views, drawn over the flat storage that they share."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from html import escape
from typing import TYPE_CHECKING

from ..core.dispatch import is_tensor
from .display import STYLE, Index, elements, ends, grids, number, shaded, visible

if TYPE_CHECKING:
    from .._tensor import Tensor

MOST_POSITIONS, PER_LINE = 48, 12
COLORS = ("59,118,240", "234,110,30", "20,165,120", "160,95,225", "225,70,140", "190,160,10")
GREY = "128,128,128"


class StoragePicture:
    """What `draw_storage` returns. A notebook shows it as a picture, and `print` as a line for each tensor."""

    def __init__(self, html: str, text: str) -> None:
        self._html, self._text = html, text

    def _repr_html_(self) -> str:
        return self._html

    def __repr__(self) -> str:
        return self._text


def draw_storage(*tensors: Tensor, **named: Tensor) -> StoragePicture:
    """Show which elements of its flat storage each tensor sees, with its offset and strides.

    Tensors that share a storage are drawn under the same one. Each is called by its variable's name,
    or by the keyword that it is passed with.

    >>> x = minigrad.arange(6.0).reshape(2, 3)
    >>> minigrad.draw_storage(x=x, column=x[:, 1], copy=x.clone())
    storage 1: 6 × float32
      x: shape (2, 3), offset 0, strides (3, 1), contiguous
      column: shape (2,), offset 1, strides (3,), not contiguous
    storage 2: 6 × float32
      copy: shape (2, 3), offset 0, strides (3, 1), contiguous
    """
    given = [*tensors, *named.values()]
    if not given or not all(map(is_tensor, given)):
        kinds = ", ".join(type(each).__name__ for each in given) or "nothing"
        raise TypeError(f"draw_storage takes one or more tensors, as in draw_storage(x, x.T), but got {kinds}.")
    names = [*(f"tensor {place}" for place, tensor in enumerate(tensors, 1)), *named]

    groups: dict[tuple[int, int], list[tuple[str, Tensor, str]]] = {}
    for name, tensor, color in zip(names, given, itertools.cycle(COLORS)):
        storage = tensor.storage()
        groups.setdefault((storage.data_ptr(), len(storage)), []).append((name, tensor, color))

    html, text = [], []
    for count, views in enumerate(groups.values(), 1):
        flat = views[0][1].storage()._flat
        title = f"storage {count}: {len(flat)} × {flat._data.dtype}"
        text += [title, *(f"  {name}: {_layout(tensor)}" for name, tensor, _ in views)]
        cards = "".join(_card(*view) for view in views)
        html.append(f'<div style="margin-bottom:14px"><b>{title}</b>{_strip(flat, views)}<div class="mg-row">{cards}')
        html.append("</div></div>")
    return StoragePicture(
        f'{STYLE}<div class="mg-tensor tex2jax_ignore mathjax_ignore">{"".join(html)}</div>', "\n".join(text)
    )


def _layout(tensor: Tensor) -> str:
    order = "contiguous" if tensor.is_contiguous() else "not contiguous"
    return f"shape {tuple(tensor.shape)}, offset {tensor.storage_offset()}, strides {tensor.stride()}, {order}"


def _strip(flat: Tensor, views: list[tuple[str, Tensor, str]]) -> str:
    """The storage, and under each of its elements the index by which each view reaches it."""
    places = ends(len(flat), MOST_POSITIONS)
    values = elements(flat, [(place,) for place in places if place is not None])
    lines = []
    for start in range(0, len(places), PER_LINE):
        run = places[start : start + PER_LINE]
        lines.append("<th>position</th>" + "".join(f"<th>{'' if place is None else place}</th>" for place in run))
        cells = ("<td>⋯</td>" if place is None else shaded(number(values[place,]), GREY, 0.4) for place in run)
        lines.append("<th>value</th>" + "".join(cells))
        for name, tensor, color in views:
            labels = ("" if place is None else _label(tensor, place) for place in run)
            cells = (shaded(label, color, 0.55) if label else "<td></td>" for label in labels)
            lines.append(f"<td><b>{escape(name)}</b></td>{''.join(cells)}")
    table = f'<table class="mg-grid"><tr>{"</tr><tr>".join(lines)}</tr></table>'
    return f'<div class="mg-row" style="margin-bottom:8px">{table}</div>'


def _label(tensor: Tensor, position: int) -> str:
    """The indices that lead to a position. An expanded dim, all of which does, shows as a colon."""
    steps = sorted(zip(tensor.stride(), tensor.shape, itertools.count()), reverse=True)
    found = _solutions(position - tensor.storage_offset(), steps) if tensor.numel() else iter(())
    labels = [f"[{','.join(str(index[dim]) for dim in sorted(index))}]" for index in itertools.islice(found, 4)]
    return "<br>".join(labels[:3] + ["⋮"] * (len(labels) > 3))


def _solutions(distance: int, steps: list[tuple[int, int, int]]) -> Iterator[dict[int, int | str]]:
    """The ways to cover a distance with (stride, length, dim) steps, longest stride first."""
    if not steps:
        yield from [{}] if distance == 0 else []
        return
    (stride, length, dim), *rest = steps
    if stride == 0:
        yield from ({dim: ":" if length > 1 else 0} | index for index in _solutions(distance, rest))
        return
    reach = sum(stride * (length - 1) for stride, length, _ in rest)
    for count in range(max(0, -((reach - distance) // stride)), min(length, distance // stride + 1)):
        yield from ({dim: count} | index for index in _solutions(distance - count * stride, rest))


def _card(name: str, tensor: Tensor, color: str) -> str:
    """A view as its user sees it, with the position of each element in small type."""
    shape, offset, strides = tuple(tensor.shape), tensor.storage_offset(), tensor.stride()
    values = elements(tensor, visible(shape))

    def cell(index: Index) -> str:
        position = offset + sum(count * stride for count, stride in zip(index, strides))
        return shaded(f'{number(values[index])}<br><small class="mg-note">@{position}</small>', color, 0.55)

    letters = "ijklmn" if len(shape) <= 6 else [f"i{dim}" for dim in range(len(shape))]
    formula = " + ".join([str(offset), *(f"{stride}·{letter}" for stride, letter in zip(strides, letters))])
    return (
        f'<div style="border-left:3px solid rgb({color});padding-left:8px;margin:4px 8px 4px 0">'
        f"<b>{escape(name)}</b>[{', '.join(letters[: len(shape)])}] is at {formula}"
        f'<div class="mg-note">{_layout(tensor).replace(", offset", "<br>offset")}</div>{grids(shape, cell)}</div>'
    )
