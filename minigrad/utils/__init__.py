"""Helpers around training: `data` makes batches, and `checkpoint` trades memory for time."""

from ..core.missing import lazy_names as _lazy_names

__getattr__, __dir__ = _lazy_names(globals(), {"checkpoint": "utils.checkpoint", "data": "utils.data"})
