"""Recurrent layers: a whole sequence as one node, whose rule is backpropagation through time.

`drive` is the input's part of the gates at every step, and `weight` maps the hidden state to its part. The
result holds the first state and then the state after each step. A rule computes the gates again for all steps
at once, so that only the few ops that carry a gradient from one step to the one before are left in its loop.
"""

from __future__ import annotations

from typing import Any

from ..core.backend import Array, Backend
from ..core.primitive import primitive
from .linalg import rows


def _history(xp: Backend, first: Array, steps: int) -> Array:
    out = xp.empty((*first.shape[:-2], steps + 1, *first.shape[-2:]), first.dtype)
    out[..., 0, :, :] = first
    return out


def _in_order(ops: Any, backwards: list[Array]) -> Array:
    return ops.stack(0, range(len(backwards)), *reversed(backwards))


def _side_by_side(ops: Any, *parts: Array) -> Array:
    width = parts[0].shape[-1]
    return ops.cat(parts[0].ndim - 1, [slice(at * width, (at + 1) * width) for at in range(len(parts))], *parts)


def _weight_gradient(ops: Any, gates: Array, before: Array) -> Array:
    return ops.matmul(ops.transpose(rows(ops, gates), 0, 1), rows(ops, before))


def _rnn_rule(ops: Any, grad: Array, weight: Array, relu: bool, out: Array) -> list[Array | None]:
    slope = ~(out <= 0) if relu else 1 - out * out
    hidden, drives = grad[-1], []
    for step in reversed(range(grad.shape[0] - 1)):
        drives.append(ops.keep(hidden, slope[step + 1]) if relu else hidden * slope[step + 1])
        hidden = grad[step] + drives[-1] @ weight
    drive = _in_order(ops, drives)
    return [drive, hidden, _weight_gradient(ops, drive, out[:-1]), None]


@primitive("general", joint=_rnn_rule)
def rnn(xp: Backend, drive: Array, hidden: Array, weight: Array, relu: bool) -> Array:
    out, matrix = _history(xp, hidden, drive.shape[0]), weight.T.copy()
    activation = xp.kernels.relu if relu else xp.tanh
    for step in range(drive.shape[0]):
        out[step + 1] = hidden = activation(drive[step] + hidden @ matrix)
    return out


def _gru_gates(ops: Any, drive: Array, echo: Array) -> tuple[Array, Array, Array]:
    width = drive.shape[-1] // 3
    gates = ops.sigmoid(drive[..., : 2 * width] + echo[..., : 2 * width])
    reset, update = gates[..., :width], gates[..., width:]
    return reset, update, ops.tanh(drive[..., 2 * width :] + reset * echo[..., 2 * width :])


def _gru_rule(ops: Any, grad: Array, drive: Array, weight: Array, bias: Array | None, out: Array) -> list[Array]:
    before = out[:-1]
    echo = ops.linear(before, weight, bias)
    reset, update, new = _gru_gates(ops, drive, echo)
    by_new = (1 - update) * (1 - new * new)
    by_reset = by_new * echo[..., -out.shape[-1] :] * (reset * (1 - reset))
    by_update = (before - new) * (update * (1 - update))
    slopes = _side_by_side(ops, by_reset, by_update, by_new * reset)

    hidden, hiddens, echoes = grad[-1], [], []
    for step in reversed(range(drive.shape[0])):
        hiddens.append(hidden)
        echoes.append(_side_by_side(ops, hidden, hidden, hidden) * slopes[step])
        hidden = grad[step] + hidden * update[step] + echoes[-1] @ weight
    after, echo = _in_order(ops, hiddens), _in_order(ops, echoes)
    drive = _side_by_side(ops, after * by_reset, after * by_update, after * by_new)
    return [drive, hidden, _weight_gradient(ops, echo, before), echo]


@primitive("general", joint=_gru_rule)
def gru(xp: Backend, drive: Array, hidden: Array, weight: Array, bias: Array | None) -> Array:
    out, matrix = _history(xp, hidden, drive.shape[0]), weight.T.copy()
    for step in range(drive.shape[0]):
        _, update, new = _gru_gates(
            xp.kernels, drive[step], hidden @ matrix if bias is None else hidden @ matrix + bias
        )
        out[step + 1] = hidden = new + update * (hidden - new)
    return out


def _lstm_gates(ops: Any, total: Array) -> tuple[Array, Array, Array, Array]:
    gates, width = ops.sigmoid(total), total.shape[-1] // 4
    new = ops.tanh(total[..., 2 * width : 3 * width])
    return gates[..., :width], gates[..., width : 2 * width], new, gates[..., 3 * width :]


def _lstm_rule(ops: Any, grad: Array, drive: Array, weight: Array, out: Array) -> list[Array]:
    before, cells = out[0, :-1], out[1]
    write, forget, new, show = _lstm_gates(ops, drive + ops.linear(before, weight, None))
    shown = ops.tanh(cells[1:])
    by_cell = show * (1 - shown * shown)
    slopes = _side_by_side(
        ops,
        new * (write * (1 - write)),
        cells[:-1] * (forget * (1 - forget)),
        write * (1 - new * new),
        shown * (show * (1 - show)),
    )

    hidden, cell, drives = grad[0, -1], grad[1, -1], []
    for step in reversed(range(drive.shape[0])):
        cell = cell + hidden * by_cell[step]
        drives.append(_side_by_side(ops, cell, cell, cell, hidden) * slopes[step])
        hidden, cell = grad[0, step] + drives[-1] @ weight, grad[1, step] + cell * forget[step]
    drive = _in_order(ops, drives)
    return [drive, hidden, cell, _weight_gradient(ops, drive, before)]


@primitive("general", joint=_lstm_rule)
def lstm(xp: Backend, drive: Array, hidden: Array, cell: Array, weight: Array) -> Array:
    """The hidden states, and beside them the cell states."""
    out, matrix = _history(xp, xp.stack((hidden, cell)), drive.shape[0]), weight.T.copy()
    for step in range(drive.shape[0]):
        write, forget, new, show = _lstm_gates(xp.kernels, drive[step] + hidden @ matrix)
        out[1, step + 1] = cell = forget * cell + write * new
        out[0, step + 1] = hidden = show * xp.tanh(cell)
    return out
