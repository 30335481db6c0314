"""Comparing tensors in tests."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ._tensor import Tensor

__all__ = ["assert_close"]

_TOLERANCES = {"float32": (1.3e-6, 1e-5), "float64": (1e-7, 1e-7)}  # (rtol, atol); other dtypes must be equal


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raise an AssertionError unless |actual - expected| <= atol + rtol * |expected| everywhere.

    Both are tensors, or both arrays, or both numbers; or lists or dicts of those. Shapes must be equal.
    The default tolerances suit the dtype. `msg` replaces the message, or is a function that edits it.
    """
    __tracebackhide__ = True  # pytest then points at the caller
    if (rtol is None) != (atol is None):
        raise ValueError("give both rtol and atol, or neither")
    traits = ["shape"] + ["device"] * check_device + ["dtype"] * check_dtype + ["stride"] * check_stride
    for place, got, want in _pairs(actual, expected, ""):
        problem = _mismatch(got, want, traits) or _distance(_array(got), _array(want), rtol, atol, equal_nan)
        if problem:
            problem += f"\n\nThe failure occurred for item {place}" if place else ""
            raise AssertionError(problem if msg is None else msg if isinstance(msg, str) else msg(problem))


def _pairs(actual: Any, expected: Any, place: str) -> Iterator[tuple[str, Any, Any]]:
    def both(kind: Any) -> bool:
        return isinstance(actual, kind) and isinstance(expected, kind)

    if both(Mapping):
        if actual.keys() != expected.keys():
            raise AssertionError(f"The keys of the mappings{place} do not match: {list(actual)} != {list(expected)}")
        for key in actual:
            yield from _pairs(actual[key], expected[key], f"{place}[{key!r}]")
    elif both(Sequence) and not isinstance(actual, str) and not isinstance(expected, str):
        if len(actual) != len(expected):
            raise AssertionError(f"The length of the sequences{place} mismatch: {len(actual)} != {len(expected)}")
        for position, pair in enumerate(zip(actual, expected)):
            yield from _pairs(pair[0], pair[1], f"{place}[{position}]")
    elif both(Tensor) or both(np.ndarray) or both((int, float, np.number, np.bool_)):
        yield place, actual, expected
    elif not both(type(None)):
        raise TypeError(
            f"cannot compare {type(actual).__name__} with {type(expected).__name__}{place}. "
            "Give two tensors, two arrays or two numbers."
        )


def _array(value: Any) -> np.ndarray:
    return value._memory.backend.to_host(value._data) if isinstance(value, Tensor) else np.asarray(value)


def _mismatch(actual: Any, expected: Any, traits: list[str]) -> str | None:
    for trait in traits:
        got, want = getattr(actual, trait, None), getattr(expected, trait, None)
        got, want = (got(), want()) if callable(got) and callable(want) else (got, want)
        if None not in (got, want) and got != want:
            return f"The values for attribute '{trait}' do not match: {got} != {want}."
    return None


def _distance(got: np.ndarray, want: np.ndarray, rtol: float | None, atol: float | None, equal_nan: bool) -> str | None:
    if rtol is None or atol is None:
        rtol, atol = max(_TOLERANCES.get(each.dtype.name, (0.0, 0.0)) for each in (got, want))
    with np.errstate(all="ignore"):
        wrong = (got != want) & ~(equal_nan & np.isnan(got) & np.isnan(want))
        if rtol or atol:  # else large integers would be compared as floats, which cannot tell them apart
            wrong &= ~np.isclose(got, want, rtol, atol)
        if not wrong.any():
            return None
        gaps = np.where(wrong, abs(got.astype(float) - want), -1)
    worst = tuple(map(int, np.unravel_index(gaps.argmax(), gaps.shape)))
    return (
        f"Tensor-likes are not close!\n\nMismatched elements: {wrong.sum()} / {wrong.size}\n"
        f"Greatest absolute difference: {gaps[worst]:g} at index {worst}: got {got[worst]}, expected {want[worst]} "
        f"(atol={atol:g} and rtol={rtol:g} allowed)"
    )
