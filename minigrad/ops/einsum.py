"""Einstein summation, as a chain of products of two tensors."""

from __future__ import annotations

import re
import string
from typing import TYPE_CHECKING, Any

from ..core.arguments import as_input, public
from ..core.backend import Array, Backend
from ..core.dispatch import apply
from ..core.primitive import primitive
from .linalg import same_dtype

if TYPE_CHECKING:
    from .._tensor import Tensor


# Each letter is in two or three of the terms, so a gradient is the same product with the terms swapped.
@primitive(
    "multilinear",
    lambda ops, grad, y, left, right, result: ops.einsum(grad, y, result, right, left),
    lambda ops, grad, x, left, right, result: ops.einsum(x, grad, left, result, right),
    promotes="x y",
)
def _einsum(xp: Backend, x: Array, y: Array, left: str, right: str, result: str) -> Array:
    # Looking for a matrix product in it takes longer than a small sum does.
    return xp.einsum(f"{left},{right}->{result}", x, y, optimize=x.size * y.size > 2**18)


def _terms(equation: str, operands: list[Tensor]) -> tuple[list[str], str]:
    """The letters of each operand and of the result, with letters of their own in place of `...`."""
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(operands):
        raise RuntimeError(f"einsum: {equation!r} has {len(terms)} terms, but there are {len(operands)} operands")
    if not all(re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", term) for term in (*terms, output)):
        raise RuntimeError(f"einsum: each term of {equation!r} must be letters, with at most one ...")
    spare = "".join(letter for letter in string.ascii_letters if letter not in equation)
    hidden = [operand._data.ndim - len(term.replace("...", "")) for term, operand in zip(terms, operands)]
    for term, operand, extra in zip(terms, operands, hidden):
        if extra < 0 or (extra and "..." not in term):
            raise RuntimeError(
                f"einsum: the term {term!r} needs one letter for each dim of shape {operand._data.shape}"
            )
    batch = spare[: max(hidden)]
    if not arrow:
        output = "..." + "".join(letter for letter in sorted(inputs) if letter.isalpha() and inputs.count(letter) == 1)
    terms = [term.replace("...", batch[len(batch) - extra :]) for term, extra in zip(terms, hidden)]
    output = output.replace("...", batch)
    if len(set(output)) < len(output) or not set(output) <= set("".join(terms)):
        raise RuntimeError(
            f"einsum: each letter after the arrow of {equation!r} must occur there once, and before it too"
        )
    return terms, output


def _simplified(operand: Tensor, term: str, lengths: dict[str, int], needed: str) -> tuple[Tensor, str]:
    """Take diagonals for repeated letters, stretch dims of size 1, and sum what nothing else needs."""
    for letter in dict.fromkeys(term):
        while term.count(letter) > 1:
            first, last = term.index(letter), term.rindex(letter)
            if operand.shape[first] != operand.shape[last]:
                raise RuntimeError(f"einsum: {letter!r} is repeated for dims of unequal size in {operand._data.shape}")
            operand = operand.diagonal(0, first, last)
            term = term[:first] + term[first + 1 : last] + term[last + 1 :] + letter
    shape = tuple(lengths[letter] for letter in term)
    operand = operand if operand.shape == shape else operand.expand(shape)
    summed = [dim for dim, letter in enumerate(term) if letter not in needed]
    kept = "".join(letter for letter in term if letter in needed)
    return operand.sum(summed) if summed else operand, kept


@public
def einsum(equation: str, *operands: Any) -> Tensor:
    """Multiply tensors whose dims are named by letters, and sum over the letters left out after the arrow.

    `einsum("ij,jk->ik", a, b)` is a @ b.
    """
    tensors = list(map(as_input, operands[0] if operands and isinstance(operands[0], (list, tuple)) else operands))
    if not isinstance(equation, str):
        raise TypeError("einsum takes an equation such as 'ij,jk->ik' first, and then the tensors")
    terms, output = _terms(equation, tensors)
    lengths: dict[str, int] = {}
    for term, tensor in zip(terms, tensors):
        for letter, length in zip(term, tensor._data.shape):
            if lengths.setdefault(letter, length) == 1:
                lengths[letter] = length
            elif length not in (1, lengths[letter]):
                raise RuntimeError(
                    f"einsum: {letter!r} in {equation!r} has size {lengths[letter]} and also size {length}"
                )

    result, letters = _simplified(tensors[0], terms[0], lengths, output + "".join(terms[1:]))
    for position in range(1, len(terms)):
        later = output + "".join(terms[position + 1 :])
        operand, term = _simplified(tensors[position], terms[position], lengths, later + letters)
        kept = "".join(letter for letter in dict.fromkeys(later) if letter in letters + term)
        if set(letters + term) != set(kept):
            same_dtype("einsum", result, operand)
        result, letters = apply(_einsum, result, operand, letters, term, kept), kept
    return result if letters == output else result.permute([letters.index(letter) for letter in output])
