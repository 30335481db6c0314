"""Comparing and describing outcomes. An outcome is what a call returned, or the exception that it raised."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import is_tensor

NUMERIC = (int, float, np.ndarray, np.number, np.bool_)


def same(expected: Any, actual: Any, tolerance: float) -> bool:
    """Whether `actual` will do for `expected`. Shapes must match exactly: nothing is broadcast."""
    if isinstance(expected, Exception):
        return isinstance(actual, type(expected))
    if isinstance(expected, dict):
        keys_match = isinstance(actual, dict) and expected.keys() == actual.keys()
        return keys_match and all(same(expected[key], actual[key], tolerance) for key in expected)
    if isinstance(expected, list | tuple):
        lengths_match = isinstance(actual, list | tuple) and len(expected) == len(actual)
        return lengths_match and all(same(*pair, tolerance) for pair in zip(expected, actual))
    if is_tensor(expected):
        return is_tensor(actual) and same(_array(expected), actual, tolerance)
    if isinstance(expected, NUMERIC):
        if not (is_tensor(actual) or isinstance(actual, NUMERIC)):
            return False
        wanted, found = _array(expected), _array(actual)
        if wanted.shape != found.shape or found.dtype.kind not in "biuf":
            return False
        slack = tolerance if wanted.dtype.kind == "f" else 0
        return np.allclose(found, wanted, rtol=slack, atol=slack / 10, equal_nan=True)
    return isinstance(actual, type(expected)) and bool(expected == actual)


def describe(value: Any) -> str:
    """An outcome or an input as text, with the shape of each array."""
    if isinstance(value, Exception):
        return f"{type(value).__name__}: {value}"
    if is_tensor(value) or isinstance(value, np.ndarray):
        array = _array(value)
        numbers = np.array2string(array, separator=", ", precision=6, threshold=60)
        return f"{numbers}   ({'tensor' if is_tensor(value) else 'array'} of shape {array.shape})"
    if isinstance(value, float | np.floating):
        return str(float(f"{value:.8g}"))
    if isinstance(value, list | tuple):
        parts = [describe(each) for each in value]
        if any(" of shape " in part for part in parts):
            return "\n".join(parts) if len(parts) > 1 else f"[{parts[0]}]"
        inside = ", ".join(parts)
        return f"[{inside}]" if isinstance(value, list) else f"({inside}{',' * (len(parts) == 1)})"
    return value.__name__ if callable(value) and hasattr(value, "__name__") else repr(value)


def kind_of(value: Any) -> str:
    """What sort of thing a value is, in words."""
    if is_tensor(value):
        return "a tensor"
    if isinstance(value, NUMERIC):
        return "an array" if np.ndim(value) else "a number"
    if isinstance(value, list | tuple):
        return f"a sequence of {len(value)}"
    return "None" if value is None else f"a value of type {type(value).__name__}"


def contrast(expected: Any, actual: Any, tolerance: float) -> list[tuple[str, str]]:
    """Labelled lines that show where two outcomes part. Of a dict, the entries before that point are context."""
    if isinstance(expected, list | tuple) and kind_of(expected) == kind_of(actual) and "\n" in describe(expected):
        expected, actual = ({f"result[{at}]": each for at, each in enumerate(parts)} for parts in (expected, actual))
    if not isinstance(expected, dict):
        return [("expected", describe(expected)), ("yours", describe(actual))]
    context: list[tuple[str, str]] = []
    for key, value in expected.items():
        if not (isinstance(actual, dict) and key in actual):
            break
        if not same(value, actual[key], tolerance):
            return [*context, (f"{key}, expected", describe(value)), (f"{key}, yours", describe(actual[key]))]
        context.append((str(key), describe(value)))
    return [*((f"{key}, expected", describe(each)) for key, each in expected.items()), ("yours", describe(actual))]


def _array(value: Any) -> np.ndarray:
    return value.numpy(force=True) if is_tensor(value) else np.asarray(value)
