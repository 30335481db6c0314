"""Who wrote to a tensor's memory, and when.

Note [One clock]
Every node and every in-place write takes the next tick of one clock. That orders the backward
pass, and makes the version check one comparison: a saved value is spoilt if its memory was
written later than its node was made.

Note [Private memory]
A fresh result is private: no view, NumPy array or write can reach it. A graph can show such a value
later without having copied it, and a 0-dim one can stay a NumPy scalar, which computes several
times faster than an array. `share` ends that, before the first view or write.
"""

from __future__ import annotations

import itertools
import linecache
import os
import sys
from types import CodeType, FrameType
from typing import TYPE_CHECKING

import numpy as np

from .backend import CPU, Array, Backend

if TYPE_CHECKING:
    from .._tensor import Tensor

SMALL = 64  # a graph keeps values and gradients of up to this many elements, for pictures
PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep

tick = itertools.count(1).__next__

# A place in the user's code: the code object, and the offset of an instruction in it.
Line = tuple[CodeType, int]


class _Clock:
    last_write = 0  # to any memory at all: nodes newer than this need no check


clock = _Clock()


class Memory:
    """The history of one block of elements, common to all tensors that view it.

    It holds no large array, so a graph can keep it for free.
    """

    backend: Backend = CPU
    unusual = False  # not on the CPU, or its views may be stale: keeps ops off the fast path
    shared = 0  # when it stopped being private
    original: Array = None  # a small value as it was until then
    scalar: Array = None  # the 0-dim array that then replaced a NumPy scalar
    version = 0  # how many writes there have been
    written = 0  # when the last one was
    line: Line | None = None  # and where
    touched = 0  # the last write of any kind, even through `.data`
    exported = False  # NumPy or another library can write to it unnoticed
    rewrites = 0  # how many writes changed the graph
    behind: Memory | None = None  # for `.data`: the history that its writes bypass
    echo: Memory | None = None  # the result of the last in-place op, which the next write spoils too

    def note_write(self, line: Line | None) -> None:
        self.version += 1
        self.line = line
        self.written = (self.behind or self).touched = clock.last_write = tick()
        if self.echo is not None:
            self.echo.line, self.echo.written, self.echo = line, self.written, None

    def bypass(self) -> Memory:
        """A second history for the same elements, whose writes the version check does not see."""
        twin = memory_on(self.backend)
        twin.shared, twin.behind = self.shared, self.behind or self
        return twin


def memory_on(backend: Backend) -> Memory:
    memory = Memory()
    if backend is not CPU:
        memory.backend, memory.unusual, memory.shared = backend, True, tick()
    return memory


def share(tensor: Tensor) -> Array:
    """Return a tensor's data as an array that may be viewed or written. See Note [Private memory]."""
    data, memory = tensor._data, tensor._memory
    if isinstance(data, np.generic):
        data = tensor._data = memory.scalar = memory.backend.array(data)
        clock.last_write = tick()  # graphs that saved the scalar must look again
    elif not memory.shared and data.size <= SMALL:
        memory.original = data.copy()
    if not memory.shared:
        memory.shared = tick()
    return data


def export(tensor: Tensor) -> Array:
    """Share a tensor's data with another library, whose writes nobody will count."""
    (tensor._memory.behind or tensor._memory).exported = True
    return share(tensor)


def user_line(depth: int = 2) -> Line | None:
    """The innermost place on the call stack that is outside minigrad, looking from `depth` calls up."""
    frame: FrameType | None = sys._getframe(depth)
    while frame is not None and frame.f_code.co_filename.startswith(PACKAGE):
        frame = frame.f_back
    return None if frame is None else (frame.f_code, frame.f_lasti)


def read_line(line: Line) -> tuple[str, int, str]:
    """The file name, line number and text of a place."""
    code, offset = line
    number = next(number for start, end, number in code.co_lines() if start <= offset < end) or 0
    file = "a cell" if "ipykernel_" in code.co_filename else code.co_filename  # Jupyter's names for them mean nothing
    return file, number, linecache.getline(code.co_filename, number).strip()


def quote_line(line: Line) -> str:
    """A place, as an error message shows it."""
    file, number, text = read_line(line)
    return f"  line {number} of {file}\n    {text}\n"
