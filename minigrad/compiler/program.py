"""A traced program: a straight list of instructions on values."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

UNKNOWN: Any = object()


@dataclass(eq=False, slots=True)
class Value:
    """A variable: an array, a number, or any other object that an instruction needs."""

    hint: str  # what to call it
    shape: tuple[int, ...] | None = None  # None unless it is an array or a NumPy scalar
    dtype: Any = None
    strides: tuple[int, ...] = ()
    size: int = 0
    backend: Any = None
    base: Value | None = None  # whose memory it shares
    known: Any = UNKNOWN  # its contents, if they follow from constants alone
    is_input: bool = False
    is_constant: bool = False  # no instruction computes it
    is_tensor: bool = False  # the user's code saw it, as opposed to a step inside an op or a rule
    literal: str | None = None  # how a number is written
    gradient_of: Value | None = None

    @property
    def root(self) -> Value:
        return self if self.base is None else self.base.root

    @property
    def layout(self) -> tuple[Any, ...]:
        return self.shape, self.strides, self.dtype, self.backend


@dataclass(eq=False, slots=True)
class Instruction:
    """One line of code. `template` has {0}, {1}, ... for the inputs."""

    template: str
    inputs: list[Value]
    results: list[Value]
    part: str  # "forward", "backward" or "update"
    writes: Value | None = None
    has_effect: bool = False  # it checks something, or draws random numbers
    unpacks: bool = False  # it gives a tuple
    with_out: str | None = None  # the template of the same call with out={out}, if there is one
    elementwise: bool = False
    reuses: bool = False  # its result goes into an array that is there already
    is_operator: bool = False  # as `a + b` is, it may need parentheses inside another expression


@dataclass
class Program:
    name: str
    inputs: list[Value] = field(default_factory=list)
    instructions: list[Instruction] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    # If the outputs must be differentiable, instructions of the part "pullback" lead from these to these.
    cotangents: list[Value] = field(default_factory=list)
    gradients: list[Value] = field(default_factory=list)

    def written(self) -> set[Value]:
        """The roots of all that is written in place."""
        return {instruction.writes.root for instruction in self.instructions if instruction.writes}
