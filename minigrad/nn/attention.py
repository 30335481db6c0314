"""Attention with several heads, and the transformer block that is built on it."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable

from .._tensor import Tensor
from ..core.arguments import as_input, as_int
from ..core.devices import Device
from ..ops.create import DType
from . import functional as F
from . import init
from .containers import ModuleList
from .functional.attention import attention_weights
from .layers import Dropout, Linear
from .module import Module
from .norms import LayerNorm
from .parameter import blank


def _additive(name: str, mask: Tensor, like: Tensor, *shapes: tuple[int, ...]) -> Tensor:
    """A mask as numbers to add to the scores."""
    if as_input(mask).shape not in shapes:
        raise RuntimeError(f"{name} must have shape {' or '.join(map(str, shapes))}, not {tuple(mask.shape)}")
    return mask if mask.is_floating_point() else like.new_zeros(mask.shape).masked_fill(mask, -math.inf)


class MultiheadAttention(Module):
    """Project the query, key and value, attend in `num_heads` slices of them, and project the joined results.

    Each has shape (length, batch, embed_dim), or (batch, length, embed_dim) if `batch_first`.
    """

    _shown = ("embed_dim", "num_heads", "dropout", "batch_first")

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        if min(as_int(embed_dim, "embed_dim"), as_int(num_heads, "num_heads")) < 1:
            raise ValueError(f"embed_dim and num_heads must be positive, not {embed_dim} and {num_heads}")
        if embed_dim % num_heads:
            raise AssertionError(f"embed_dim must be divisible by num_heads, but they are {embed_dim} and {num_heads}")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.batch_first = dropout, batch_first
        packed = self.kdim == self.vdim == embed_dim
        for name, width in zip("qkv", (embed_dim, self.kdim, self.vdim)):
            self.register_parameter(f"{name}_proj_weight", None if packed else blank((embed_dim, width), device, dtype))
        self.register_parameter("in_proj_weight", blank((3 * embed_dim, embed_dim), device, dtype) if packed else None)
        for weight in self.parameters():
            init.xavier_uniform_(weight)
        self.register_parameter("in_proj_bias", blank((3 * embed_dim,), device, dtype) if bias else None)
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        if bias:
            init.zeros_(self.out_proj.bias)

    def _heads(self, *inputs: Tensor) -> list[Tensor]:
        """The projected query, key and value, each of shape (batch, heads, length, head_dim)."""
        weights = (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)
        weights = weights if self.in_proj_weight is None else self.in_proj_weight.chunk(3)
        biases = [None] * 3 if self.in_proj_bias is None else self.in_proj_bias.chunk(3)
        heads = [each.unflatten(-1, (self.num_heads, -1)) for each in map(F.linear, inputs, weights, biases)]
        if inputs[0].ndim == 2:
            return [each.transpose(0, 1).unsqueeze(0) for each in heads]
        return [each.permute((0, 2, 1, 3) if self.batch_first else (1, 2, 0, 3)) for each in heads]

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The output and the attention weights. A bool mask is True where a query may NOT look.

        `is_causal` only says that `attn_mask` is a causal mask, which must still be given.
        """
        shapes = [tuple(as_input(each).shape) for each in (query, key, value)]
        batches = {shape[not self.batch_first] if len(shape) == 3 else None for shape in shapes}
        if len(batches) > 1 or any(len(shape) not in (2, 3) for shape in shapes) or shapes[1][:-1] != shapes[2][:-1]:
            raise RuntimeError(
                f"query, key and value must be 2-D, or 3-D with one batch size, and the last two equally long. "
                f"They have shapes {shapes}, with batch_first={self.batch_first}."
            )
        if is_causal and attn_mask is None:
            raise RuntimeError("Need attn_mask if specifying the is_causal hint: ones(n, n).triu(1).bool() is one")
        q, k, v = self._heads(query, key, value)
        (batch, heads, rows, _), columns, mask = q.shape, k.shape[2], None
        if attn_mask is not None:
            mask = _additive("attn_mask", attn_mask, q, (rows, columns), (batch * heads, rows, columns))
            mask = mask if mask.ndim == 2 else mask.unflatten(0, (batch, heads))
        if key_padding_mask is not None:
            padding = _additive("key_padding_mask", key_padding_mask, q, (batch, columns)[3 - query.ndim :])
            mask = padding.reshape(batch, 1, 1, columns) + (0 if mask is None else mask)

        weights = F.dropout(attention_weights(q, k, mask, False, None), self.dropout, self.training)
        mixed = (weights @ v).permute((0, 2, 1, 3) if self.batch_first else (2, 0, 1, 3))
        output = self.out_proj(mixed.reshape(query.shape))
        if not need_weights:
            return output, None
        weights = weights.mean(1) if average_attn_weights else weights
        return output, weights if query.ndim == 3 else weights.squeeze(0)


class TransformerEncoderLayer(Module):
    """Self-attention and then a two-layer network, each added to its input and each with a layer norm.

    The norm comes after the sum, or with `norm_first` before the branch. With a causal mask, it is a GPT's block.
    """

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Tensor], Tensor] = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
    ) -> None:
        super().__init__()
        if isinstance(activation, str) and activation not in ("relu", "gelu"):
            raise RuntimeError(f"activation must be 'relu', 'gelu' or a function, not {activation!r}")
        self.self_attn = MultiheadAttention(d_model, nhead, dropout, bias, batch_first=batch_first)
        self.linear1, self.linear2 = Linear(d_model, dim_feedforward, bias), Linear(dim_feedforward, d_model, bias)
        self.norm1, self.norm2 = (LayerNorm(d_model, layer_norm_eps, bias=bias) for _ in range(2))
        self.dropout, self.dropout1, self.dropout2 = (Dropout(dropout) for _ in range(3))
        self.activation = getattr(F, activation) if isinstance(activation, str) else activation
        self.norm_first = norm_first

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        def attend(x: Tensor) -> Tensor:
            return self.dropout1(self.self_attn(x, x, x, src_key_padding_mask, False, src_mask, is_causal=is_causal)[0])

        def think(x: Tensor) -> Tensor:
            return self.dropout2(self.linear2(self.dropout(self.activation(self.linear1(x)))))

        for branch, norm in ((attend, self.norm1), (think, self.norm2)):
            src = src + branch(norm(src)) if self.norm_first else norm(src + branch(src))
        return src


class TransformerEncoder(Module):
    """`num_layers` copies of a TransformerEncoderLayer, one after another, and then `norm` if it is given."""

    def __init__(self, encoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__()
        if not isinstance(encoder_layer, Module) or not 0 <= as_int(num_layers, "num_layers") <= 10_000:
            raise ValueError("TransformerEncoder takes a layer, and a number of copies from 0 to 10,000")
        self.layers = ModuleList(copy.deepcopy(encoder_layer) for _ in range(num_layers))
        self.num_layers, self.norm = num_layers, norm

    def forward(
        self,
        src: Tensor,
        mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool | None = None,
    ) -> Tensor:
        for layer in self.layers:
            src = layer(src, src_mask=mask, src_key_padding_mask=src_key_padding_mask, is_causal=bool(is_causal))
        return src if self.norm is None else self.norm(src)
