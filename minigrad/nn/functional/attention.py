"""Attention."""

from __future__ import annotations

import math

from ..._tensor import Tensor
from ...core.arguments import public
from ...core.refusals import check_fits
from ...ops.create import arange
from ...ops.linalg import same_dtype
from ...ops.reduce import floating
from .layers import dropout


def attention_weights(query: Tensor, key: Tensor, mask: Tensor | None, is_causal: bool, scale: float | None) -> Tensor:
    """How much each query takes from each key. A query that may see no key takes nothing."""
    if min(floating("attention", query).ndim, key.ndim) < 2:
        raise RuntimeError(
            f"attention needs shapes (..., length, width), not {query._data.shape} and {key._data.shape}"
        )
    scores = (query * (max(query.shape[-1], 1) ** -0.5 if scale is None else scale)) @ key.mT
    if is_causal:
        rows, columns = (arange(length, device=query.device) for length in scores.shape[-2:])
        scores = scores.masked_fill(columns > rows.unsqueeze(1), -math.inf)
    if mask is None:
        return scores.softmax(-1)
    check_fits("the attention mask", mask._data.shape, scores._data.shape)
    if mask._data.dtype.kind == "b":
        hidden = ~mask
        blind = hidden.all(-1, keepdim=True)
        scores = scores.masked_fill(hidden & ~blind, -math.inf)
    else:
        blind = (floating("the attention mask", mask) == -math.inf).all(-1, keepdim=True)
        scores = scores + mask.masked_fill(blind, 0).to(scores.dtype)
    return scores.softmax(-1) * ~blind


@public
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
) -> Tensor:
    """softmax(query @ key.mT * scale + attn_mask) @ value, where the scale is by default 1 / sqrt(width).

    A bool mask is True where a query may look. `is_causal` hides the keys that come after a query.
    """
    if is_causal and attn_mask is not None:
        raise RuntimeError("scaled_dot_product_attention: attn_mask should not be set when is_causal=True")
    same_dtype("scaled_dot_product_attention", query, value)
    return dropout(attention_weights(query, key, attn_mask, is_causal, scale), dropout_p) @ value
