"""A finished trace: when it may be replayed, and how its results get back into tensors."""

from __future__ import annotations

import itertools
import operator
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from .._tensor import Tensor
from ..autograd import Function
from ..core.backend import CPU
from ..core.dispatch import wrap
from ..core.memory import memory_on, share
from ..core.modes import thread
from ..core.node import Leaf
from ..ops.linalg import LinAlgError
from . import trees
from .errors import CompileError, refusal
from .passes import PASSES
from .printer import print_program
from .tracer import Outsider, Tracer
from .watch import Watch

_describe = operator.attrgetter(
    "_data.shape", "_data.strides", "_data.dtype", "_data.__class__", "_node.__class__", "_memory.backend"
)
_data, _memory, _grad = map(operator.attrgetter, ("_data", "_memory", "_grad"))
_notes = operator.attrgetter("_node.notes")


def _first_places(items: Any) -> list[int]:
    """Which items are the same: [a, b, a] gives [0, 1, 0]."""
    first: dict[Any, int] = {}
    return list(map(first.setdefault, items, itertools.count()))


class Replay:
    """The tensors that a program works on come in this order: the arguments, those that are looked up
    anew in each call (as a global batch is), those that stay the same (parameters), and gradients."""

    def __init__(self, tracer: Tracer, watch: Watch, arguments: list[Tensor], result: Any) -> None:
        """Read off what the function did. The tensors still hold their stand-ins."""
        self._lock = threading.Lock()  # buffers are reused
        self._tracer, outsiders = tracer, tracer.outsiders
        looked_up = [
            each
            for each in watch.places
            if isinstance(each.value, Tensor) and outsiders[id(each.value)].fields[2] is None
        ]
        self._lookups = [place.read for place in looked_up]
        self._places = [place for place in watch.places if not any(place is each for each in looked_up)]
        tensors = arguments + [place.value for place in looked_up]
        readers = [each for each in outsiders.values() if each.grad_was_read]
        grads = [each.grad for each in readers if each.grad is not None]
        only_elsewhere = {id(each) for each in tensors + grads} - {
            id(each) for _, each in watch.tensors if id(each) not in map(id, tensors[len(arguments) :])
        }
        self._fixed = [each.tensor for key, each in outsiders.items() if key not in only_elsewhere]
        self._tensors = tensors + self._fixed + grads
        self._at = {id(tensor): at for at, tensor in reversed(list(enumerate(self._tensors)))}
        self._grad_readers = [self._at[id(each.tensor)] for each in readers]
        self._grad_missing = [each.grad is None for each in readers]

        self._outputs: list[Tensor] = []
        self._written: list[tuple[int, Any, bool]] = []
        self._changes: list[tuple[Callable[[Tensor, Any], None], int, Any]] = []
        self._grads: list[tuple[int, Any]] = []
        self._result = trees.mapped(self._slot, result)
        returned = list(self._outputs)
        scalars: list[tuple[int, Tensor]] = []
        for outsider in list(outsiders.values()):
            self._read_changes(outsider, scalars)
        self._scalars = [at for at, _ in scalars]  # a write replaces a NumPy scalar: see Note [Private memory]
        tracer.borrow_names()
        live, leaves = tracer.trace_pullback(returned)
        self._live = [at for at, output in enumerate(self._outputs) if any(output is each for each in live)]
        self._leaves = [self._at[id(leaf)] for leaf in leaves]
        self._backends = [output._memory.backend.real for output in self._outputs]
        tracer.program.outputs = [output._data.value for output in (*self._outputs, *(tensor for _, tensor in scalars))]

    def _slot(self, value: Any) -> Any:
        """Where a replay will find a tensor: among its inputs, or among its outputs."""
        if not isinstance(value, Tensor):
            if not isinstance(value, (int, float, str, type(None), np.generic)):
                raise CompileError(
                    f"a compiled function may return tensors, numbers and strings, in tuples, lists and dicts, "
                    f"but not a {type(value).__name__}. Build that outside, from the tensors."
                )
            return value
        if id(value) in self._at:
            return _Input(self._at[id(value)])
        return self._output(value)

    def _output(self, tensor: Tensor) -> _Output:
        if not any(tensor is each for each in self._outputs):
            backend = self._tracer.stand_in_for(tensor._memory.backend.real)
            traced = (
                tensor
                if tensor._memory.backend is backend
                else wrap(backend.from_host(tensor._data), memory_on(backend))
            )
            self._outputs.append(traced)
            return _Output(len(self._outputs) - 1)
        return _Output(next(at for at, each in enumerate(self._outputs) if each is tensor))

    def _read_changes(self, outsider: Outsider, scalars: list[tuple[int, Tensor]]) -> None:
        tensor, at, memory, node = outsider.tensor, self._at[id(outsider.tensor)], outsider.memory, outsider.fields[2]
        grad = vars(tensor).get("_grad", outsider.grad)
        if not tensor.is_leaf or (grad is not None and grad.requires_grad) or tensor.shape != outsider.stand_in.shape:
            raise refusal(
                f"gives {outsider.name}, which outlives the call, a new history or shape",
                "Write to it under no_grad(), or make a new tensor and return that.",
                memory.line,
            )
        if "_grad" in vars(tensor):
            if grad is not None and node is not None and not isinstance(node, Leaf) and grad is not outsider.grad:
                raise refusal(
                    f"backpropagates into {outsider.name}, which was computed outside it,",
                    "Compute that tensor inside the function, or detach() it.",
                )
            self._grads.append((at, self._slot(grad)))
        if tensor._memory is not memory:
            self._changes.append((Tensor.data.fset, at, self._output(tensor)))  # type: ignore[attr-defined]
        elif tensor._data is not outsider.stand_in:
            scalars.append((at, tensor))
        if tensor.requires_grad != (node is not None):
            self._changes.append((Tensor.requires_grad_, at, tensor.requires_grad))  # type: ignore[arg-type]
        if memory.touched:
            self._written.append((at, memory.line, bool(memory.version)))

    def finish(self, watch: Watch) -> None:
        """Make the code, and note what a replay depends on. The tensors are their own again."""
        tracer, known = self._tracer, len(watch.places)
        for optimizer in tracer.optimizers:
            watch.add_state_of(optimizer)
        places = self._places = self._places + watch.places[known:]
        same, equal = [each for each in places if each.by_identity], [each for each in places if not each.by_identity]
        self._same = [each.read for each in same], [each.value for each in same]
        self._equal = [each.read for each in equal], [each.value for each in equal]
        self._description = self._describe(self._tensors)
        self._written_arrays = [at for at, *_ in self._written if not isinstance(self._tensors[at]._data, np.generic)]
        self._trainable = [at for at in self._at.values() if isinstance(self._tensors[at]._node, Leaf)]

        program = tracer.program
        for improve in PASSES:
            improve(program)
        used = {value for each in program.instructions for value in each.inputs} | set(program.gradients)
        inputs = {
            at: tracer.outsiders[key].stand_in.value for key, at in sorted(self._at.items(), key=lambda each: each[1])
        }
        self._passed = [at for at, value in inputs.items() if value in used]
        program.inputs = [inputs[at] for at in self._passed]
        needed = {value.root for each in program.instructions if each.part == "pullback" for value in each.inputs}
        self._saved = [at for at, value in inputs.items() if value in needed]
        self.source, self._code = print_program(program)
        del self._tracer, self._tensors, self._outputs, self._at

    def _describe(self, tensors: list[Tensor]) -> tuple[Any, ...]:
        return (
            list(map(_describe, tensors)),
            _first_places(map(id, tensors)),
            self._written and _first_places(map(_memory, tensors)),
        )

    def gather(self, arguments: list[Tensor]) -> list[Tensor] | None:
        """The tensors to run on, or None if this trace does not fit the present state."""
        try:
            if list(map(operator.call, self._equal[0])) != self._equal[1]:
                return None
            identical = all(map(operator.is_, map(operator.call, self._same[0]), self._same[1]))
            if not identical and any(place.changed() for place in self._places):
                return None
            tensors = [*arguments, *map(operator.call, self._lookups), *self._fixed]
            if self._grad_readers:
                grads = [tensors[at]._grad for at in self._grad_readers]
                if [grad is None for grad in grads] != self._grad_missing:
                    return None
                tensors += [grad for grad in grads if grad is not None]
            if self._describe(tensors) != self._description:
                return None
        except LookupError, AttributeError:  # something is gone, or is no longer a tensor
            return None
        for notes in filter(None, map(_notes, map(tensors.__getitem__, self._trainable))):
            if notes.get("hooks"):
                return None
        return tensors

    def run(self, tensors: list[Tensor]) -> Any:
        if self._live:
            outputs = list(_Differentiable.apply(self, tensors, *[tensors[at] for at in self._leaves]))
        else:
            outputs = self.compute(tensors)[0]
        for at, source in self._grads:
            tensors[at]._grad = None if source is None else (outputs if type(source) is _Output else tensors)[source]
        for change, at, source in self._changes:
            change(tensors[at], outputs[source] if type(source) is _Output else source)
        if type(self._result) is _Output:
            return outputs[self._result]
        return trees.mapped(
            lambda slot: outputs[slot] if type(slot) is _Output else tensors[slot] if type(slot) is _Input else slot,
            self._result,
        )

    def compute(self, tensors: list[Tensor]) -> tuple[list[Tensor], Any]:
        for at in self._written_arrays:
            if not tensors[at]._memory.shared:
                share(tensors[at])
        try:
            with self._lock:
                arrays = thread.mode.quietly(self._code, *[tensors[at]._data for at in self._passed])
        except np.linalg.LinAlgError as error:
            raise LinAlgError(f"linalg: {error}. Adding a little to the matrix's diagonal may help.") from None
        for at, line, counted in self._written:
            (tensors[at]._memory if counted else tensors[at]._memory.bypass()).note_write(line)
        for at, array in zip(self._scalars, arrays[len(self._backends) :]):
            tensors[at]._data = array if isinstance(array, np.generic) else array[()]
        outputs = [wrap(array, None if on is CPU else memory_on(on)) for array, on in zip(arrays, self._backends)]
        return outputs, arrays[-1:]


class _Input(int):
    """A position among the tensors that go in."""


class _Output(int):
    """A position among the arrays that come out."""


class _Differentiable(Function):
    """A replay as one node of the caller's graph."""

    @staticmethod
    def forward(ctx: Any, replay: Replay, tensors: list[Tensor], *leaves: Tensor) -> Any:
        outputs, (ctx.pullback,) = replay.compute(tensors)
        ctx.live, ctx.backends = replay._live, [leaf._memory.backend for leaf in leaves]
        ctx.save_for_backward(*[tensors[at] for at in replay._saved])
        ctx.mark_non_differentiable(*[output for at, output in enumerate(outputs) if at not in ctx.live])
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        if thread.mode.grad or thread.mode.levels:
            raise CompileError(
                "a compiled function's gradient cannot be differentiated from outside. Take that gradient inside "
                "the compiled function, or use the plain one."
            )
        arrays = ctx.pullback(*[grads[at]._data for at in ctx.live])
        return None, None, *[wrap(array.copy(), memory_on(backend)) for array, backend in zip(arrays, ctx.backends)]


_Differentiable.__name__ = "compiled"
