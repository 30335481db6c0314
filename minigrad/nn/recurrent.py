"""Recurrent networks. A cell takes one step, written out op by op. A layer runs a whole sequence as one node."""

from __future__ import annotations

from typing import Any

from .._tensor import Tensor
from ..core.arguments import as_input, as_int, public
from ..core.devices import Device
from ..core.dispatch import apply
from ..ops import recurrent
from ..ops.create import DType
from ..ops.join import cat, stack
from ..ops.linalg import same_dtype
from . import functional as F
from . import init
from .functional.layers import check_probability
from .module import Module
from .parameter import blank

_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


class _Recurrent(Module):
    _gates = 1  # how many vectors of hidden_size a step computes
    _states = 1  # and how many it carries on

    def __init__(self, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__()
        if min(as_int(input_size, "input_size"), as_int(hidden_size, "hidden_size")) < 1:
            raise ValueError(f"input_size and hidden_size must be positive, not {input_size} and {hidden_size}")
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias

    def _add_weights(self, suffix: str, inputs: int, device: Device, dtype: DType) -> None:
        for name, columns in zip(_WEIGHTS, [(inputs,), (self.hidden_size,), (), ()]):
            shape = (self._gates * self.hidden_size, *columns)
            self.register_parameter(name + suffix, blank(shape, device, dtype) if columns or self.bias else None)

    def _set_nonlinearity(self, nonlinearity: str) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f"Unknown nonlinearity {nonlinearity!r}. Use 'tanh' or 'relu'.")
        self.nonlinearity = nonlinearity

    def reset_parameters(self) -> None:
        """Draw new weights."""
        init._default(self.hidden_size, *self.parameters())

    def _check_input(self, input: Tensor, ndim: int) -> None:
        shape, name = tuple(as_input(input).shape), type(self).__name__
        if len(shape) not in (ndim - 1, ndim):
            raise ValueError(
                f"{name}: Expected input to be {ndim}D, or {ndim - 1}D with no batch, not of shape {shape}"
            )
        if shape[-1] != self.input_size:
            raise RuntimeError(f"{name}: the last dim of the input {shape} must be input_size={self.input_size}")

    def _first_states(self, input: Tensor, hx: Any, lead: tuple[int, ...]) -> list[Tensor]:
        shape, name = (*lead, self.hidden_size), type(self).__name__
        if hx is None:
            return [input.new_zeros(shape)] * self._states
        if self._states == 2 and not (isinstance(hx, tuple | list) and len(hx) == 2):
            raise RuntimeError(f"{name}: the state must be a pair of tensors, (hidden, cell)")
        states = [as_input(each) for each in (hx if self._states == 2 else [hx])]
        for state in states:
            same_dtype(name, input, state)
            if state.shape != shape:
                raise RuntimeError(f"{name}: Expected hidden size {shape}, but got {tuple(state.shape)}")
        return states


class _Cell(_Recurrent):
    _shown = ("input_size", "hidden_size", "bias")

    @public
    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Device = None, dtype: DType = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        self._add_weights("", input_size, device, dtype)
        self.reset_parameters()

    def _parts(self, input: Tensor, hx: Any) -> list[Tensor]:
        """The input's part of the gates, the hidden state's part, and the states."""
        self._check_input(input, 2)
        states = self._first_states(input, hx, tuple(input.shape[:-1]))
        return [
            F.linear(input, self.weight_ih, self.bias_ih),
            F.linear(states[0], self.weight_hh, self.bias_hh),
            *states,
        ]


class RNNCell(_Cell):
    """One step of the plainest recurrent network: h = tanh(W x + U h + b)."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, device, dtype)
        self._set_nonlinearity(nonlinearity)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        drive, echo, _ = self._parts(input, hx)
        return (drive + echo).relu() if self.nonlinearity == "relu" else (drive + echo).tanh()


class GRUCell(_Cell):
    """One step of a gated recurrent unit, whose update gate blends the old hidden state with a new one."""

    _gates = 3

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        drive, echo, hidden = self._parts(input, hx)
        drives, echoes = drive.chunk(3, -1), echo.chunk(3, -1)
        reset = (drives[0] + echoes[0]).sigmoid()
        update = (drives[1] + echoes[1]).sigmoid()
        new = (drives[2] + reset * echoes[2]).tanh()
        return (1 - update) * new + update * hidden


class LSTMCell(_Cell):
    """One step of a long short-term memory. Its state is a pair, (hidden, cell)."""

    _gates, _states = 4, 2

    def forward(self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
        drive, echo, _, cell = self._parts(input, hx)
        write, forget, new, show = (drive + echo).chunk(4, -1)
        cell = forget.sigmoid() * cell + write.sigmoid() * new.tanh()
        return show.sigmoid() * cell.tanh(), cell


class _Layers(_Recurrent):
    _shown = ("input_size", "hidden_size", "num_layers", "bias", "batch_first", "dropout", "bidirectional")

    @public
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        check_probability(dropout)
        if not 1 <= as_int(num_layers, "num_layers") <= 10_000:
            raise ValueError(f"num_layers must be from 1 to 10,000, not {num_layers}")
        self.num_layers, self.batch_first = num_layers, batch_first
        self.dropout, self.bidirectional = dropout, bidirectional
        self._directions = ("", "_reverse") if bidirectional else ("",)
        for layer in range(num_layers):
            for direction in self._directions:
                inputs = hidden_size * len(self._directions) if layer else input_size
                self._add_weights(f"_l{layer}{direction}", inputs, device, dtype)
        self.reset_parameters()

    def flatten_parameters(self) -> None:
        """Do nothing. In PyTorch, this arranges the weights for cuDNN."""

    def _run(self, input: Tensor, states: list[Tensor], *weights: Any) -> list[Tensor]:
        """For each state, its first value and then its value after each step."""
        raise NotImplementedError

    def forward(self, input: Tensor, hx: Any = None) -> tuple[Tensor, Any]:
        self._check_input(input, 3)
        batched = input.ndim == 3
        sequence = input.unsqueeze(1) if not batched else input.transpose(0, 1) if self.batch_first else input
        if not len(sequence):
            raise RuntimeError(f"{type(self).__name__}: Expected a sequence of at least one step")
        lead = (self.num_layers * len(self._directions), sequence.shape[1])
        firsts = self._first_states(input, hx, lead[: 1 + batched])
        firsts = firsts if batched else [first.unsqueeze(1) for first in firsts]

        lasts: list[list[Tensor]] = []
        for layer in range(self.num_layers):
            sequence, outputs = F.dropout(sequence, self.dropout, self.training and layer > 0), []
            for direction in self._directions:
                weights = [getattr(self, f"{name}_l{layer}{direction}") for name in _WEIGHTS]
                states = [first[len(lasts)] for first in firsts]
                histories = self._run(sequence.flip(0) if direction else sequence, states, *weights)
                outputs.append(histories[0][1:].flip(0) if direction else histories[0][1:])
                lasts.append([history[-1] for history in histories])
            sequence = cat(outputs, 2)  # a copy, which the caller may overwrite

        finals = tuple(stack(each) if batched else cat(each) for each in zip(*lasts))
        output = sequence.squeeze(1) if not batched else sequence.transpose(0, 1) if self.batch_first else sequence
        return output, finals if self._states == 2 else finals[0]


def _drive(input: Tensor, weight_ih: Tensor, bias_ih: Tensor | None, bias_hh: Tensor | None) -> Tensor:
    return F.linear(input, weight_ih, None if bias_ih is None else bias_ih + bias_hh)


class RNN(_Layers):
    """RNNCell, run along an input of shape (steps, batch, input_size), or (batch, steps, ...) if `batch_first`.

    Returns the last layer's hidden state at every step, and each layer's at the last step.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(input_size, hidden_size, num_layers, *args, **kwargs)
        self._set_nonlinearity(nonlinearity)

    def _run(self, input: Tensor, states: list[Tensor], *weights: Any) -> list[Tensor]:
        weight_ih, weight_hh, *biases = weights
        return [
            apply(recurrent.rnn, _drive(input, weight_ih, *biases), *states, weight_hh, self.nonlinearity == "relu")
        ]


class GRU(_Layers):
    """GRUCell, run along an input of shape (steps, batch, input_size), or (batch, steps, ...) if `batch_first`.

    Returns the last layer's hidden state at every step, and each layer's at the last step.
    """

    _gates = 3

    def _run(self, input: Tensor, states: list[Tensor], *weights: Any) -> list[Tensor]:
        weight_ih, weight_hh, bias_ih, bias_hh = weights
        return [apply(recurrent.gru, F.linear(input, weight_ih, bias_ih), *states, weight_hh, bias_hh)]


class LSTM(_Layers):
    """LSTMCell, run along an input of shape (steps, batch, input_size), or (batch, steps, ...) if `batch_first`.

    Returns the last layer's hidden state at every step, and each layer's (hidden, cell) at the last step.
    """

    _gates, _states = 4, 2

    def _run(self, input: Tensor, states: list[Tensor], *weights: Any) -> list[Tensor]:
        weight_ih, weight_hh, *biases = weights
        return list(apply(recurrent.lstm, _drive(input, weight_ih, *biases), *states, weight_hh))
