"""Size: a tuple that can only mean a shape."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import Any


class Size(tuple[int, ...]):
    """A tensor's shape: an immutable tuple of ints.

    It has a type of its own so that `Tensor(size)` can tell a shape from data.
    """

    __slots__ = ()
    __module__ = "minigrad"  # so that a stored Size names no file of the package

    def __new__(cls, lengths: Iterable[int] = ()) -> Size:
        return super().__new__(cls, map(operator.index, lengths))

    def numel(self) -> int:
        """How many elements a tensor of this shape has."""
        return math.prod(self)

    def __getitem__(self, key: Any) -> Any:
        found = tuple.__getitem__(self, key)
        return Size(found) if isinstance(key, slice) else found

    def __add__(self, other: Any) -> Size:
        return Size(tuple.__add__(self, other))

    def __mul__(self, times: Any) -> Size:
        return Size(tuple.__mul__(self, times))

    def __repr__(self) -> str:
        return f"minigrad.Size({list(self)})"
