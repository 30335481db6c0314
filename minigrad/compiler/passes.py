"""Making a program faster. Each pass changes it in place, and none needs another."""

from __future__ import annotations

import collections
import re
from typing import Any

from .program import UNKNOWN, Instruction, Program, Value

_WORTH_A_BUFFER = 2048  # for fewer elements, a new array costs next to nothing
_OFTEN = 8
_MOST_NESTED = 4  # operations on one line
_SLOT = re.compile(r"(?<!\{)\{(\d+)\}")


def fold_constants(program: Program) -> None:
    """What follows from constants alone, such as a causal mask, was computed once in the trace: keep that."""
    written = program.written()

    def is_fixed(instruction: Instruction) -> bool:
        return (
            bool(instruction.results)
            and all(value.is_constant and value.root not in written for value in instruction.inputs)
            and all(value.known is not UNKNOWN and value.root not in written for value in instruction.results)
        )

    kept = []
    for instruction in program.instructions:
        if is_fixed(instruction):
            for value in instruction.results:
                value.is_constant = True
        else:
            kept.append(instruction)
    program.instructions = kept


def drop_repeats(program: Program) -> None:
    """Do not compute, copy or view again what is already there."""
    last_write = {_memory(each.writes): at for at, each in enumerate(program.instructions) if each.writes}
    writes: collections.Counter[Any] = collections.Counter()
    seen: dict[Any, Value] = {}
    same: dict[Value, Value] = {}
    kept = []
    for at, instruction in enumerate(program.instructions):
        inputs = instruction.inputs = [same.get(value, value) for value in instruction.inputs]
        twin = None
        if instruction.writes:
            instruction.writes = same.get(instruction.writes, instruction.writes)
            writes[_memory(instruction.writes)] += 1
        elif len(instruction.results) == 1 and not instruction.has_effect:
            (result,) = instruction.results
            is_view, same_layout = result.base is not None, bool(inputs) and result.layout == inputs[0].layout
            if is_view and same_layout and result.root is inputs[0].root:
                is_reshape = instruction.template.startswith("{0}.reshape")
                twin = inputs[0] if is_reshape or (instruction.template.startswith("{0}[") and _whole(result)) else None
            elif instruction.template.startswith("{0}.copy(") and same_layout and result not in last_write:
                twin = inputs[0] if last_write.get(_memory(inputs[0]), -1) < at else None
            if twin is None and (is_view or result not in last_write):
                key = (instruction.template, *inputs, *[writes[_memory(value)] for value in inputs if not is_view])
                twin = seen.setdefault(key, result)
        if twin is None or twin is result:
            kept.append(instruction)
        else:
            same[result] = result.base = twin
    program.instructions = kept
    program.outputs = [same.get(value, value) for value in program.outputs]
    program.gradients = [same.get(value, value) for value in program.gradients]


def _memory(value: Value) -> Value | None:
    """Inputs may overlap in some later call, so they all count as one memory."""
    return None if value.root.is_input else value.root


def _whole(value: Value) -> bool:
    return value.size == value.root.size and 0 not in value.strides


def drop_dead(program: Program) -> None:
    """Keep only what leads to an output, a change of an input, or an effect."""
    live = {*program.outputs, *program.gradients}
    live_roots = {value.root for value in live}
    kept = []
    for instruction in reversed(program.instructions):
        target = instruction.writes and instruction.writes.root
        if (
            instruction.has_effect
            or not live.isdisjoint(instruction.results)
            or (target and (target.is_input or target in live_roots))
        ):
            kept.append(instruction)
            live.update(instruction.inputs)
            live_roots.update([value.root for value in instruction.inputs])
    program.instructions = kept[::-1]


def separate_outputs(program: Program) -> None:
    """Copy any output that shares memory with an input, a constant or another output."""
    taken = {value.root for each in program.instructions if each.part == "pullback" for value in each.inputs}
    part = next((each.part for each in reversed(program.instructions) if each.part != "pullback"), "forward")
    for position, value in enumerate(program.outputs):
        root = value.root
        if root.is_input or root.is_constant or root in taken or not _whole(value):
            program.outputs[position] = copy = Value(
                value.hint, value.shape, value.dtype, gradient_of=value.gradient_of
            )
            program.instructions.append(Instruction("{0}.copy('K')", [value], [copy], part))
        taken.add(root)


def reuse_buffers(program: Program) -> None:
    """Write large results over arrays that are no longer needed, or into buffers kept from call to call."""
    if program.cotangents:
        return  # several calls may be waiting for their backward at once
    last_use = {value.root: at for at, each in enumerate(program.instructions) for value in each.inputs}
    escaping = {value.root for value in program.outputs}
    free: dict[Any, list[Value]] = collections.defaultdict(list)
    buffer_of: dict[Value, Value] = {}
    for at, instruction in enumerate(program.instructions):
        roots = [value.root for value in instruction.inputs]
        dying = [root for root in dict.fromkeys(roots) if last_use[root] == at and root not in escaping]
        dying = [root for root in dying if root.size >= _WORTH_A_BUFFER and not (root.is_input or root.is_constant)]
        result = instruction.results[0] if instruction.results else None
        if result and instruction.with_out and result.size >= _WORTH_A_BUFFER and result not in escaping:
            # An element may be overwritten as it is read, if nothing reads it from another angle.
            alone = [root for root in dying if all(value is root for value in instruction.inputs if value.root is root)]
            target = next((root for root in alone if root.layout == result.layout and instruction.elementwise), None)
            if target is not None:
                dying.remove(target)
                if target in buffer_of:
                    buffer_of[result] = buffer_of[target]
            else:
                target = buffer_of[result] = free[result.layout].pop() if free[result.layout] else _new_buffer(result)
            instruction.template = instruction.with_out.replace("{out}", f"{{{len(instruction.inputs)}}}")
            instruction.inputs.append(target)
            instruction.is_operator, instruction.reuses = False, True
        for root in dying:
            if root in buffer_of:
                free[root.layout].append(buffer_of[root])


def _new_buffer(like: Value) -> Value:
    assert like.shape is not None
    order = sorted(range(len(like.shape)), key=lambda dim: -like.strides[dim])
    array = like.backend.empty([like.shape[dim] for dim in order], like.dtype)
    array = array.transpose([order.index(dim) for dim in range(len(order))])
    return Value("buffer", like.shape, like.dtype, like.strides, like.size, like.backend, known=array, is_constant=True)


def box_numbers(program: Program) -> None:
    """NumPy converts a Python number anew in each call. For one that is used often, do that once."""
    uses = collections.defaultdict(list)
    for instruction in program.instructions:
        if instruction.elementwise and instruction.with_out and len(instruction.inputs) == 2:
            for slot, (number, array) in enumerate((instruction.inputs, instruction.inputs[::-1])):
                if number.literal and array.shape and array.dtype.kind == "f":
                    uses[number, array.dtype, array.backend].append((instruction, slot))
    for (number, dtype, backend), places in uses.items():
        if len(places) >= _OFTEN:
            hint = f"number_{number.literal}".replace("-", "minus_")
            boxed = Value(hint, (), dtype, known=backend.full((), number.known, dtype), is_constant=True)
            for instruction, slot in places:
                instruction.inputs[slot] = boxed


def nest_expressions(program: Program) -> None:
    """Write a step that only the next line uses inside that line, so that a rule reads as one formula."""
    uses = collections.Counter([value for each in program.instructions for value in each.inputs])
    uses.update([*program.outputs, *program.gradients])

    def only_feeds(inner: Instruction, outer: Instruction) -> bool:
        if inner.unpacks or inner.has_effect or inner.reuses or not inner.results or inner.part != outer.part:
            return False
        (value,) = inner.results
        is_worth_a_name = value.is_tensor or value.gradient_of is not None or value is outer.writes
        return uses[value] == 1 and value in outer.inputs and not is_worth_a_name

    kept: list[tuple[Instruction, int]] = []
    for outer in program.instructions:
        count = 1
        while kept and count + kept[-1][1] <= _MOST_NESTED and only_feeds(kept[-1][0], outer):
            inner, inner_count = kept.pop()
            _nest(inner, outer)
            count += inner_count
        kept.append((outer, count))
    program.instructions = [instruction for instruction, _ in kept]


def _nest(inner: Instruction, outer: Instruction) -> None:
    slot = outer.inputs.index(inner.results[0])
    code = _SLOT.sub(lambda found: f"{{{int(found[1]) + len(outer.inputs)}}}", inner.template)
    if inner.is_operator and (outer.is_operator or re.search(rf"\{{{slot}\}}[.\[]", outer.template)):
        code = f"({code})"
    outer.template = _SLOT.sub(lambda found: code if int(found[1]) == slot else found[0], outer.template)
    outer.inputs[slot] = _NESTED
    outer.inputs += inner.inputs


_NESTED = Value("", literal="")  # fills the slot that a nested expression has left

PASSES = (fold_constants, drop_repeats, drop_dead, separate_outputs, box_numbers, reuse_buffers, nest_expressions)
