"""One run of a function on recording arrays, after which everything is put back as it was.

So a trace has no effect of its own. The first call gets its effects from the first replay.
"""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType
from typing import Any

from .._tensor import Tensor
from ..autograd.engine import Sweep
from ..core.dispatch import node_of, wrap
from ..core.memory import PACKAGE, Memory, memory_on
from ..core.modes import Observer, thread
from ..core.node import Leaf, Node, walk
from ..ops.random import Generator, default_generator
from .errors import CompileError, refusal
from .program import Value
from .recorder import Recorder, Traced


@dataclass(eq=False)
class Outsider:
    """A tensor from outside the function, and what it held before the trace."""

    tensor: Tensor
    name: str
    fields: tuple[Any, Memory, Node | None, dict[str, Any]]
    stand_in: Traced
    memory: Memory  # its stand-in's
    grad_was_read: bool = False

    @property
    def grad(self) -> Tensor | None:
        return self.fields[3].get("_grad")


class Tracer(Recorder, Observer):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.outsiders: dict[int, Outsider] = {}
        self.optimizers: dict[Any, Any] = {}  # each with a copy of its state, for if the trace fails
        self._memories: dict[Memory, Memory] = {}
        self._generators: dict[Generator, Tensor] = {}
        self._value_of: dict[Node, Value] = {}
        self._frames: set[FrameType] = set()

    def adopt(self, tensor: Tensor, name: str = "tensor") -> None:
        """Make a tensor from outside into an input of the program."""
        if type(tensor._data) is Traced:
            if tensor._data.recorder is not self:
                raise CompileError("this tensor belongs to another trace. Compile in one thread at a time.")
            return
        data, memory, node = tensor._data, tensor._memory, node_of(tensor)
        if memory not in self._memories:
            self._memories[memory] = memory_on(self.stand_in_for(memory.backend))
        stand_in, fields = self.input(data, name, memory.backend), (data, memory, node, vars(tensor).copy())
        self.outsiders[id(tensor)] = Outsider(tensor, name, fields, stand_in, self._memories[memory])
        for field in ("_grad", "_leaf", "_view", "_root"):
            vars(tensor).pop(field, None)
        tensor._data, tensor._memory, tensor._node = stand_in, self._memories[memory], None
        if node is not None:
            tensor.requires_grad = True
            leaf: Any = tensor._node
            leaf.notes = node.notes if isinstance(node, Leaf) else None
            self._value_of[leaf] = stand_in.value

    def close(self, failed: bool) -> None:
        self.undo_writes()
        for outsider in self.outsiders.values():
            tensor = outsider.tensor
            tensor._data, tensor._memory, tensor._node, tensor.__dict__ = outsider.fields
        for generator, state in self._generators.items():
            generator.set_state(state)
        for optimizer, state in self.optimizers.items() if failed else ():
            optimizer.state.clear()
            optimizer.state.update(state)
        self.closed = True
        self._frames.clear()

    # What the engine and the optimizers report

    def begin_op(self, op: Any, args: tuple[Any, ...]) -> None:
        for arg in args:
            if isinstance(arg, Tensor):
                self.adopt(arg)
        if self.part != "pullback":
            self.hint = op.name if op else self.hint
            if self.part != "forward":
                self.part = "forward" if thread.mode.grad else "update"

    def op(self, op: Any, args: tuple[Any, ...], result: Tensor) -> None:
        if type(result._data) is Traced:
            result._data.value.is_tensor = True
        if result._node is not None:
            self._value_of[result._node] = result._data.value
        frame: Any = sys._getframe(3)
        while frame is not None and frame.f_code.co_filename.startswith(PACKAGE):
            frame = frame.f_back
        self._frames.add(frame)

    def begin_backward(self, sweep: Sweep) -> None:
        self.part, self.hint = "pullback" if self.part == "pullback" else "backward", "t"

    def gradient(self, node: Node, grad: Any, slot: int, part: Any) -> None:
        for gradient, of in ((grad, node), (part, node.edges[slot])):
            array = gradient._data if isinstance(gradient, Tensor) else gradient
            if type(array) is Traced and array.value.gradient_of is None and not array.value.is_input:
                array.value.gradient_of = self._value_of.get(of)  # type: ignore[arg-type]

    def begin_update(self, optimizer: Any) -> None:
        self.optimizers.setdefault(optimizer, {param: copy.copy(entries) for param, entries in optimizer.state.items()})
        for group in optimizer.param_groups:
            for param in group["params"]:
                self.adopt(param, "parameter")
                if param._grad is not None:
                    self.adopt(param._grad)
        self.part, self.hint = "update", "t"

    def live_numbers(self, fetch: Callable[[], dict[str, float]], example: dict[str, float]) -> dict[str, Any]:
        """Numbers that each replay asks for anew."""
        self.constant(fetch, "next_rates")
        numbers = self.record("{0}().values()", [fetch], lambda: tuple(example.values()), has_effect=True)
        for name, number in zip(example, numbers):
            number.value.hint = name
        return dict(zip(example, numbers))

    def read_grad(self, tensor: Tensor) -> Tensor | None:
        outsider = self.outsiders.get(id(tensor))
        if outsider is None:
            return None
        outsider.grad_was_read = True
        if outsider.grad is not None:
            self.adopt(outsider.grad, f"old_grad_{outsider.name}")
        return outsider.grad

    def call(self, name: str, function: Any, prefix: list[Any], /, *args: Any, **kwargs: Any) -> Any:
        if name.endswith(".draw") and args[0] not in self._generators:
            self.constant(args[0], "generator" if args[0] is default_generator else "own_generator")
            thread.mode.set(tracer=None)
            self._generators[args[0]] = args[0].get_state()
            thread.mode.set(tracer=self)
        return super().call(name, function, prefix, *args, **kwargs)

    def hook_error(self, hook: Any) -> CompileError:
        code = getattr(hook, "__code__", None)
        return refusal(
            "would call a Python hook, defined" if code else "would call a Python hook",
            "A replay runs no Python. Remove the hook, or call the plain function while you need it.",
            code and (code, 0),
        )

    def seed_error(self) -> CompileError:
        return refusal("seeds a random generator", "A replay would not seed it again. Do that outside the function.")

    # After the function has returned

    def borrow_names(self) -> None:
        """Call values what the user's code calls them."""
        for frame in self._frames - {None}:
            for name, local in frame.f_locals.items() if frame.f_locals is not frame.f_globals else ():
                if isinstance(local, Tensor) and type(local._data) is Traced and not local._data.value.is_input:
                    local._data.value.hint, local._data.value.gradient_of = name, None

    def trace_pullback(self, results: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """Trace the backward of the results that a caller could still backpropagate through.

        Return those results, and the outside tensors that get a gradient from them.
        """
        live = [each for each in results if each.requires_grad and all(node.saved for node in walk([each._node]))]
        leaves = {each.tensor._node: each.tensor for each in self.outsiders.values() if each.tensor.requires_grad}
        if not live or not leaves:
            return [], []
        self.part, seeds = "pullback", []
        for result in live:
            real = result._memory.backend.real
            seed = self.traced(real.ones(result.shape, result._data.dtype), "grad", real, is_input=True)
            seed.value.gradient_of = result._data.value
            seeds.append(wrap(seed, memory_on(result._memory.backend)))
        try:
            found = Sweep(set(leaves), retain_graph=True).run([(each._node, seed) for each, seed in zip(live, seeds)])  # type: ignore[arg-type,misc]
        except CompileError:
            raise
        except RuntimeError:  # the function has itself overwritten what its backward would need
            return [], []
        self.program.cotangents = [seed._data.value for seed in seeds]
        self.program.gradients = [gradient.value for gradient in found.values()]
        return live, [leaves[node] for node in found]
