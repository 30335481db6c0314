"""Tensors as text, in PyTorch's format."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from .core import dtypes
from .core.backend import CPU

if TYPE_CHECKING:
    from ._tensor import Tensor

_PROFILES: dict[str, dict[str, Any]] = {
    "default": dict(precision=4, threshold=1000, edgeitems=3, linewidth=80),
    "short": dict(precision=2, threshold=1000, edgeitems=2, linewidth=80),
    "full": dict(precision=4, threshold=sys.maxsize, edgeitems=3, linewidth=80),
}
options: dict[str, Any] = _PROFILES["default"] | {"sci_mode": None}


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Choose how tensors print.

    A tensor of more than `threshold` elements shows only `edgeitems` at each end of each dim.
    `profile` is "default", "short" or "full". `sci_mode` forces exponents on or off.
    """
    if profile is not None and profile not in _PROFILES:
        raise ValueError(f"profile must be one of {', '.join(map(repr, _PROFILES))}, not {profile!r}")
    given = dict(precision=precision, threshold=threshold, edgeitems=edgeitems, linewidth=linewidth)
    given = {name: value for name, value in given.items() if value is not None}
    for name, value in given.items():
        if not isinstance(value, (int, float) if name == "threshold" else int) or value < 0:
            raise ValueError(f"{name} must be a whole number of 0 or more, not {value!r}")
    options.update(_PROFILES.get(profile or "", {}) | given, sci_mode=sci_mode)


class _Format:
    """One notation and width for all the numbers of a tensor."""

    def __init__(self, values: np.ndarray) -> None:
        self.floats, self.whole, self.spec = values.dtype.kind == "f", False, ""
        if self.floats:
            values = values[np.isfinite(values) & (values != 0)].astype(float)
            self.whole, scientific = bool((values == np.ceil(values)).all()), options["sci_mode"]
            if scientific is None and values.size:
                low, high = float(np.abs(values).min()), float(np.abs(values).max())
                scientific = high / low > 1000 or high > 1e8 or low < 1e-4
            self.whole &= not scientific
            self.spec = ".0f" if self.whole else f".{options['precision']}{'e' if scientific else 'f'}"
        self.width = max(map(len, map(self.text, values.ravel().tolist())), default=1)

    def text(self, value: float) -> str:
        return format(value, self.spec) + ("." if self.whole and np.isfinite(value) else "")


def _nested(values: np.ndarray, shape: tuple[int, ...], form: _Format, indent: int) -> str:
    """`values` holds only the ends of any dim that is shorter than in `shape`."""
    if not shape:
        return form.text(values.item()).rjust(form.width)
    items = [_nested(row, shape[1:], form, indent + 1) for row in values]
    if len(items) < shape[0]:
        items.insert(len(items) // 2, " ..." if len(shape) == 1 else "...")
    if len(shape) == 1:
        across = max(1, (options["linewidth"] - indent) // (form.width + 2))
        items = [", ".join(items[start : start + across]) for start in range(0, len(items), across)]
    return "[" + ("," + "\n" * max(len(shape) - 1, 1) + " " * (indent + 1)).join(items) + "]"


def tensor_repr(tensor: Tensor) -> str:
    data, backend, edge = tensor._data, tensor._memory.backend, options["edgeitems"]
    shape = data.shape
    if data.size > options["threshold"]:
        for dim, length in enumerate(shape):
            if length > 2 * edge:
                ends = [data[(slice(None),) * dim + (end,)] for end in (slice(edge), slice(length - edge, None))]
                data = backend.concatenate(ends, axis=dim)
    values = backend.to_host(data)
    text = "tensor(" + (_nested(values, shape, _Format(values), 7) if tensor.numel() else "[]")

    notes = [] if backend.real is CPU else [f"device='{tensor.device}'"]
    if not tensor.numel() and len(shape) != 1:
        notes.append(f"size={shape}")
    if tensor.dtype not in (
        dtypes.get_default_dtype(),
        *((dtypes.int64, dtypes.bool_) if tensor.numel() else ()),
    ):
        notes.append(f"dtype={tensor.dtype}")
    if tensor.requires_grad:
        notes.append("requires_grad=True" if tensor.is_leaf else f"grad_fn={tensor.grad_fn}")
    used = len(text) - text.rfind("\n") + 1
    for note in notes:
        fits = used + len(note) + 2 <= options["linewidth"]
        text += (", " if fits else ",\n" + " " * 7) + note
        used = (used + 2 if fits else 7) + len(note)
    return text + ")"
