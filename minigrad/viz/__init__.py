"""Looking at a computation: pictures, the explorer, worksheets and diagnoses.

All of them read the plain model in `graph.py`. Each name loads on first use, since the widgets are slow to import.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "draw": "picture",
    "record": "recorder",
    "worksheet": "worksheets",
    "explore": "explorer",
    "draw_storage": "storage",
    "diagnose": "diagnosis",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
