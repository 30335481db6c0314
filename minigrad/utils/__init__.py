"""Helpers around training: `data` makes batches, and `checkpoint` trades memory for time."""

import importlib as _importlib
import typing as _typing

_SUBMODULES = ("checkpoint", "data")


def __getattr__(name: str) -> _typing.Any:
    if name in _SUBMODULES:
        return _importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"minigrad.utils has no {name!r}. It has {' and '.join(_SUBMODULES)}.")


def __dir__() -> list[str]:
    return list(_SUBMODULES)
