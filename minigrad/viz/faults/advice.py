"""Why an op makes NaN or inf out of ordinary numbers, and what to do about it."""

from __future__ import annotations

from ...core.primitive import OUT, Primitive
from ..graph import Vertex
from .trails import Index, element, is_pointwise

_LOG = (
    "A logarithm needs a positive input.",
    "If the input is a probability from softmax or sigmoid, it has rounded to 0: work from the logits, with "
    "`log_softmax`, `F.cross_entropy` or `F.binary_cross_entropy_with_logits`. Otherwise keep it above 0, as in "
    "`x.clamp(min=1e-12).log()`.",
)
_ROOT = (
    "A root or a fractional power is infinitely steep at 0, and has no value below it.",
    "Keep the input above 0, as in `(x + 1e-12).sqrt()` or `x.clamp(min=1e-12)`. For a length or a distance use "
    "`norm()`, whose slope at 0 is taken to be 0.",
)
_DIVISION = (
    "That is a division by 0.",
    "Find out why the divisor is 0: a constant column, an empty mask and the `std` of one element are usual. If it "
    "may be, add a little to it, as in `x / (y + 1e-8)`.",
)
_ANGLE = (
    "It is defined from −1 to 1 only, and is infinitely steep at both ends.",
    "Keep the input strictly inside, as in `x.clamp(-1 + 1e-6, 1 - 1e-6)`.",
)
ALL_MASKED = (
    "Every score in that row is −inf, so the probabilities are 0 / 0.",
    "Leave at least one position of each row unmasked, or mask with a large finite number such as `-1e9`.",
)
_OF_NOTHING = (
    "It averages over no elements, which is 0 / 0.",
    "Check the mask, slice or `ignore_index` that left nothing. If that may happen, take the sum and divide it by "
    "`max(count, 1)`.",
)
_EXP = (
    "The true result is too large: `exp` overflows past 88.7 in float32, and past 709 in float64.",
    "Use `softmax`, `log_softmax`, `logsumexp`, `sigmoid` or `F.softplus`, which cannot overflow, or subtract the "
    "largest element first. If the input grew during training, lower the learning rate.",
)
OVERFLOW = (
    "The true result is too large for the dtype.",
    "Find what made the numbers so large. Usually it is a learning rate that is too high, inputs that were not "
    "scaled, or first weights that are too large.",
)
USERS = (
    "The Function's own code made it.",
    "Look there for a division by 0, the log or root of a number that is not positive, or an overflow.",
)
GIVEN = (
    "It was there before this computation began.",
    "Check the data with `isfinite()`, and drop or fill what is missing, as with `nan_to_num()`. If it is a weight, "
    "an earlier update spoilt it: start afresh, and train inside `with minigrad.autograd.detect_anomaly():`, which "
    "stops at the first bad gradient.",
)
INFINITE = (
    "0 × inf, inf − inf and inf / inf have no value.",
    "To mask, fill the places with `masked_fill` or `where` just before the softmax, and do no arithmetic on the "
    "infinities. Or use a large finite number, such as `-1e9`.",
)
HANDED = (
    "The op was handed that value, and nothing later removes it.",
    "Check that a mask does not cover what the loss reads, such as the right class.",
)
_BY_OP = {
    **dict.fromkeys(("log", "log2", "log10", "log1p"), _LOG),
    **dict.fromkeys(("sqrt", "rsqrt"), _ROOT),
    **dict.fromkeys(("asin", "acos", "atanh", "erfinv"), _ANGLE),
    **dict.fromkeys(("exp", "expm1", "sinh", "cosh"), _EXP),
}


def advice(vertex: Vertex, at: Index) -> tuple[str, str]:
    """Why an op made a bad value or slope out of ordinary numbers, and what to do."""
    if not isinstance(vertex.node.op, Primitive):
        return USERS
    if not is_pointwise(vertex):
        empty = any(not edge.source.size for edge in vertex.inputs)
        return _OF_NOTHING if empty or vertex.op == "nll_loss" else OVERFLOW
    arguments = list(vertex.node.shown[:OUT])
    for edge in vertex.inputs:
        arguments[edge.slot] = element(edge, at).value
    if vertex.op == "pow" and arguments[0] <= 0 and arguments[1] % 1:
        return _ROOT
    return _BY_OP.get(vertex.op, _DIVISION if 0 in arguments else OVERFLOW)
