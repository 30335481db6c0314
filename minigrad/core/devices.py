"""Devices by name, and the backend that each name stands for."""

from __future__ import annotations

import re
from typing import Any

from .backend import CPU, Backend
from .modes import thread


class device:
    """Where a tensor lives: `device("cpu")` or `device("cuda")`."""

    __module__ = "minigrad"  # so that a stored device names no file of the package

    def __init__(self, type: str | int | device, index: int | None = None) -> None:
        if not isinstance(type, (str, int, device)):
            raise TypeError(f"a device is 'cpu', 'cuda' or a minigrad.device, not {type!r}")
        match = re.fullmatch(r"(cpu|cuda)(?::(\d+))?", f"cuda:{type}" if isinstance(type, int) else str(type))
        if match is None:
            raise RuntimeError(f"minigrad has no device {type!r}. Use 'cpu' or 'cuda'.")
        self.type = match[1]
        self.index = index if match[2] is None else int(match[2])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return device, (str(self),)

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        return f"device(type={self.type!r}{'' if self.index is None else f', index={self.index}'})"


Device = device | str | int | None


def backend_of(requested: Device, otherwise: Backend = CPU) -> Backend:
    """Read a `device=` argument."""
    if requested is None:
        backend = otherwise
    elif (type(requested) is str and requested == "cpu") or (wanted := device(requested)).type == "cpu":
        backend = CPU
    else:
        from .cuda import cuda_backend

        backend = cuda_backend(wanted.index)
    tracer = thread.mode.tracer
    return backend if tracer is None else tracer.stand_in_for(backend.real)
