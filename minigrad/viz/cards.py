"""How one box looks, in Graphviz's HTML-like labels."""

from __future__ import annotations

import html
import math
from collections.abc import Sequence

import numpy as np

from .display import summary
from .formulas import number

PAPER, INK, MUTED, OUTLINE, ARROW, PANEL = "#ffffff", "#1d2733", "#667282", "#b8c1cc", "#8d98a7", "#f4f6f9"
VALUE, GRADIENT, ALARM, LOOP = "#2458d3", "#b8400b", "#c8102e", "#6a45c2"
FONT = "Arial"
# One palette serves both themes: turning lightness over keeps each hue, and so each meaning.
DARK_THEME = (
    ':is([data-jp-theme-light="false"],.vscode-dark,[theme="dark"]) svg.minigrad-picture'
    "{filter:invert(.93) hue-rotate(180deg)}"
)

MOST_ROWS, MOST_COLUMNS, LONGEST_TEXT = 8, 10, 110
_BINS = 15
_BRACKETS = (("right", "ltb"), ("left", "rtb"))


def printable(words: str) -> str:
    return "".join(each if each.isprintable() else " " for each in words)


def text(words: str, color: str = INK, size: int = 11, bold: bool = False) -> str:
    """Any string as text, and nothing more than text."""
    words = words if len(words) <= LONGEST_TEXT else words[: LONGEST_TEXT - 1] + "…"
    words = html.escape(printable(words)).replace("\\", "\\\\") or " "  # Graphviz reads \N as the node's id
    return f'<font color="{color}" point-size="{size}">{f"<b>{words}</b>" if bold else words}</font>'


def _attributes(given: dict[str, object]) -> str:
    return "".join(f' {name}="{value}"' for name, value in given.items())


def cell(content: str = "", /, **attributes: object) -> str:
    return f"<td{_attributes(attributes)}>{content}</td>"


def table(rows: Sequence[Sequence[str]], **attributes: object) -> str:
    plain = dict(border=0, cellborder=0, cellspacing=0, cellpadding=0)
    return f"<table{_attributes(plain | attributes)}>{''.join('<tr>' + ''.join(row) + '</tr>' for row in rows)}</table>"


def lines(*texts: str) -> str:
    return "".join(each + '<br align="left"/>' for each in texts)


def tint(color: str, strength: float) -> str:
    channels = (int(color[at : at + 2], 16) for at in (1, 3, 5))
    return "#" + "".join(f"{round(255 - (255 - channel) * strength):02x}" for channel in channels)


def fits_grid(shape: tuple[int, ...], columns: int = MOST_COLUMNS) -> bool:
    """Whether every element can be printed."""
    return 0 in shape or (math.prod(shape[:-1]) <= MOST_ROWS and max(shape[-1:], default=1) <= columns)


def shape_text(shape: tuple[int, ...]) -> str:
    return f"{shape} empty" if 0 in shape else str(shape) if shape else "() 0-dim"


def grid(array: np.ndarray, color: str, blank: bool = False, id: str = "") -> str:
    """Every element: in a pill if the array has no dims, and else in brackets.

    With an `id`, each element gets one too, ending in its flat index.
    """
    if not array.size:
        hollow = cell(text("no elements", MUTED, 10), border=1, style="dashed", color=MUTED, cellpadding=4)
        return table([[hollow]], cellspacing=2)
    sizes = np.abs(array.astype(float))
    largest = sizes[np.isfinite(sizes)].max(initial=0) or 1
    height, digits, font = (28 if blank else 21), (3 if array.ndim else 4), (11 if array.ndim else 12)

    def element(at: int, value: float, **look: object) -> str:
        look = {"width": 46 if blank or not array.ndim else 30, "height": height} | look
        look |= dict(id=f"{id}-{at}", tooltip=" ") if id else {}
        if blank:
            return cell(border=1, color=MUTED, **look)
        finite = math.isfinite(value)
        shade = tint(color, 0.05 + 0.22 * abs(value) / largest) if finite else tint(ALARM, 0.25)
        words = text(number(value, digits), INK if value else MUTED, font, bold=not finite)
        return cell(words, bgcolor=shade, cellpadding=3, **look)

    if not array.ndim:
        return table([[element(0, array.item(), style="rounded")]])
    rows: list[list[str]] = []
    total = 2
    for at, row in enumerate(array.reshape(-1, array.shape[-1]).tolist()):
        if array.ndim > 2 and at and at % array.shape[-2] == 0:  # a gap before the next matrix
            rows.append([cell(height=4, colspan=len(row))])
            total += 6
        rows.append([element(*each) for each in enumerate(row, at * len(row))])
        total += height + 2
    left, right = (_block(4, total, align, border=1, sides=sides, color=color) for align, sides in _BRACKETS)
    return table([[left, cell(table(rows, cellspacing=2)), right]])


def _block(width: int, height: int, align: str = "center", **look: object) -> str:
    """A cell with a rectangle at its foot. Graphviz would stretch anything but a table of fixed size."""
    size = dict(width=width, height=height, fixedsize="true", align=align, valign="bottom")
    return cell(table([[cell(width=width, height=height, **look)]], **size))


def histogram(array: np.ndarray, color: str) -> str:
    """A summary of an array that is too large for a grid."""
    finite = array[np.isfinite(array)].astype(float)
    rows = [[cell(text(summary(array), INK if finite.size == array.size else ALARM, 10))]]
    if finite.size and finite.min() < finite.max():
        largest = np.abs(finite).max()
        scaled = finite / largest  # so that nothing overflows
        counts = np.histogram((scaled - scaled.min()) / np.ptp(scaled), _BINS)[0]
        spread = f"mean {number(scaled.mean() * largest, 2)}, sd {number(scaled.std() * largest, 2)}"
        rows = [[cell(bars((counts / counts.max()).tolist(), color, 5, 16))], *rows, [cell(text(spread, MUTED, 10))]]
    return table(rows, cellpadding=1)


def bars(heights: Sequence[float], color: str, width: int, full: int) -> str:
    """A bar chart of heights from 0 to 1."""
    row = [_block(width, 1 + round(height * full), bgcolor=tint(color, 0.6 if height else 0.15)) for height in heights]
    return table([row], cellspacing=1, width=len(row) * (width + 1) + 1, height=full + 3, fixedsize="true")


def norm(array: np.ndarray) -> float:
    """The size of a gradient, safe from overflow and underflow."""
    with np.errstate(all="ignore"):
        return float(np.hypot.reduce(array.astype(float).ravel(), initial=0))
