"""Making sequences and images larger or smaller."""

from __future__ import annotations

from collections.abc import Sequence

from ..._tensor import Tensor
from ...core.arguments import as_ints, as_shape, public
from ...core.dispatch import apply
from ...core.dtypes import float32
from ...core.refusals import check_number
from ...ops import pool
from ...ops.create import arange
from ...ops.index import take

PADDING_MODES = ("reflect", "replicate", "circular")


@public
def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """Add (before, after) elements to the last dim, then to the one before it, and so on. Negative counts crop.

    They are `value`, or by `mode` a mirror image ("reflect"), the edge ("replicate") or the other end ("circular").
    """
    sides, shape = as_ints([pad]), input._data.shape
    if len(sides) % 2 or len(sides) > 2 * len(shape):
        raise RuntimeError(f"pad takes two counts for each of up to {len(shape)} dims, not {sides}")
    plan = list(zip(reversed(range(len(shape))), sides[::2], sides[1::2]))
    if mode == "constant":
        size, key = list(shape), [slice(None)] * len(shape)
        for dim, before, after in plan:
            size[dim] += before + after
            if min(before, after) < 0:
                input = input.narrow(dim, max(-before, 0), shape[dim] + min(before, 0) + min(after, 0))
            key[dim] = slice(max(before, 0), size[dim] - max(after, 0))
        check_number("pad", value or 0, input._data.dtype)
        return apply(pool.pad, input, as_shape(size), (*key, ...), value or 0)
    if mode not in PADDING_MODES or value or len(shape) - len(plan) not in (1, 2) or not plan:
        raise RuntimeError(
            f"pad: the mode must be 'constant', or one of {PADDING_MODES} with no value and with counts for all but "
            f"the first one or two dims. Got {mode!r}, {sides} and shape {shape}."
        )
    for dim, before, after in plan:
        length = shape[dim]
        limit = {"reflect": length - 1, "circular": length}.get(mode, max(before, after))
        if max(before, after) > limit or not length or length + before + after < (mode != "circular"):
            raise RuntimeError(f"pad: ({before}, {after}) is too much {mode} padding for dim {dim} of shape {shape}")
        places = arange(-before, length + after, device=input.device)
        if mode == "circular":
            start, kept = max(-before, 0), length + min(before, 0) + min(after, 0)
            places = start + (places - start) % max(kept, 1)
        elif mode == "reflect":
            places = length - 1 - (length - 1 - places.abs()).abs()
        input = apply(take, input, places.clamp(0, length - 1), (dim,))
    return input


@public
def interpolate(
    input: Tensor,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """Resize the dims after (batch, channels), to `size` or by `scale_factor`.

    `mode` is "nearest", or "linear" for sequences and "bilinear" for images. With `align_corners`, the first and
    last elements keep their places, rather than the outer edges.
    """
    lengths, given = input._data.shape[2:], scale_factor if size is None else size
    wanted = given if isinstance(given, Sequence) else [given] * len(lengths)
    if (size is None) == (scale_factor is None) or len(wanted) != len(lengths) or not lengths:
        raise ValueError(
            f"interpolate takes either size or scale_factor, for each dim of {input._data.shape} after the first two"
        )
    smooth = {1: "linear", 2: "bilinear"}.get(len(lengths))
    if mode != smooth and (mode != "nearest" or align_corners is not None):
        raise ValueError(f"interpolate: for this input, mode must be {smooth!r}, or 'nearest' with no align_corners")
    for dim, (length, each) in enumerate(zip(lengths, wanted), 2):
        count = int(length * each) if size is None else as_ints([each])[0]  # type: ignore[operator]
        if min(count, length) < 1:
            raise RuntimeError(f"interpolate cannot make {count} elements of {length}: both must be positive")
        step = 1 / each if size is None else length / count  # type: ignore[operator]
        places = arange(count, device=input.device).to(input.dtype if mode == smooth else float32)
        if mode == "nearest":
            input = apply(take, input, (places * step).long().clamp(max=length - 1), (dim,))
            continue
        places = places * ((length - 1) / max(count - 1, 1)) if align_corners else (places + 0.5) * step - 0.5
        places = places.clamp(0, length - 1)
        left, right = (apply(take, input, at.long(), (dim,)) for at in (places, places.ceil()))
        input = left.lerp(right, (places - places.floor()).view(count, *[1] * (input.ndim - dim - 1)))
    return input
