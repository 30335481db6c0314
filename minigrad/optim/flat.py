"""Updating many small parameters as one long vector.

An update takes about a dozen array operations. Made once for all parameters, not once for each,
they cost a fraction of the time. Only gradients and state are joined: parameters stay where they are.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .._tensor import Tensor
from ..core.backend import Array, Backend
from ..core.memory import share, user_line
from ..core.modes import enable_grad, switched, thread
from ..ops.create import from_numpy, zeros
from .optimizer import Group, Optimizer, Params

_LARGE = 2**14  # for a parameter of more elements, joining costs more than it saves
_NO_STATE: Any = itertools.repeat({})
_data, _grad_data, _dtype, _backend = map(
    operator.attrgetter, ("_data", "_grad._data", "_data.dtype", "_memory.backend.real")
)


class Bundle:
    """Parameters that are updated together. Their entries in `state` are views of its flat tensors."""

    def __init__(self, params: list[Tensor], names: tuple[str, ...], state: Any, counts_steps: bool) -> None:
        self.params, first = params, state.get(params[0], {})
        ends = list(itertools.accumulate((param.numel() for param in params), initial=0))
        self.parts = [
            (param, slice(*span), tuple(param.shape)) for param, span in zip(params, itertools.pairwise(ends))
        ]
        self.flat = {name: zeros(ends[-1], dtype=params[0].dtype, device=params[0].device) for name in names}
        self.steps = np.full(len(params), _steps_taken(first), np.float32)
        for position, (param, part, shape) in enumerate(self.parts):
            if counts_steps:
                state[param]["step"] = from_numpy(self.steps)[position]
            for name, flat in self.flat.items():
                view, before = flat[part].view(shape), state[param].get(name)
                state[param][name] = view if before is None else view.copy_(before)

    def joined(self, xp: Backend, array_of: Callable[[Tensor], Array]) -> Array:
        arrays = [*map(array_of, self.params)]
        return arrays[0].reshape(-1) if len(arrays) == 1 else xp.concatenate(arrays, axis=None)


def _steps_taken(state: dict[str, Any]) -> float:
    """Where steps are not counted, this still tells the first from the rest."""
    return float(state.get("step", any(value is not None for value in state.values())))


class FlatOptimizer(Optimizer):
    """An optimizer that is given as a formula on flat arrays."""

    counts_steps = True

    def __init__(self, params: Params, defaults: Group) -> None:
        super().__init__(params, defaults)
        self._bundles: dict[int, tuple[tuple[str, ...], list[Any], list[Bundle]]] = {}

    def _state_names(self, group: Group) -> tuple[str, ...]:
        """The running averages that are kept for each parameter."""
        raise NotImplementedError

    def _rates(self, group: Group, step: float) -> dict[str, float]:
        """The numbers of the formula that may differ in each step. Compiled code asks for them anew."""
        return {"lr": float(group["lr"])}

    def _change(self, xp: Backend, group: Group, grad: Array, rates: dict[str, Any], *state: Array) -> Array:
        """Update the state in place, and return what to subtract. The state comes in the order of its names."""
        raise NotImplementedError

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. A `closure` that computes the loss is called first."""
        loss = None if closure is None else enable_grad()(closure)()
        mode, line = thread.mode, user_line()
        if mode.tracer is not None:
            mode.tracer.begin_update(self)
        for position, group in enumerate(self.param_groups):
            for bundle in self._bundled(position, group):
                mode.quietly(self._update, bundle, group, mode.tracer)
                for param in bundle.params:
                    param._memory.note_write(line)
                for observer in mode.observers:
                    for param in bundle.params:
                        observer.wrote(param)
        return loss

    def _update(self, bundle: Bundle, group: Group, tracer: Any) -> None:
        xp = bundle.params[0]._memory.backend
        if tracer is None:
            rates = self._next_rates(bundle, group)
        else:
            example = self._rates(group, bundle.steps.item(0) + 1)
            rates = tracer.live_numbers(functools.partial(self._next_rates, bundle, group), example)
            for name, flat in bundle.flat.items():
                tracer.adopt(flat, name)
        grad = bundle.joined(xp, _grad_data)
        if group["maximize"]:
            grad = -grad
        if group["weight_decay"] and "shrink" not in rates:
            grad = grad + float(group["weight_decay"]) * bundle.joined(xp, _data)
        change, shrink = self._change(xp, group, grad, rates, *map(_data, bundle.flat.values())), rates.get("shrink")
        for param, part, shape in bundle.parts:
            data = param._data if param._memory.shared else share(param)
            if shrink is not None:
                data *= shrink
            data -= change[part] if data.ndim == 1 else change[part].reshape(shape)

    def _next_rates(self, bundle: Bundle, group: Group) -> dict[str, float]:
        step = bundle.steps.item(0) + 1
        bundle.steps.fill(step)
        return self._rates(group, step)

    def _bundled(self, position: int, group: Group) -> list[Bundle]:
        """The group's parameters that have a gradient, in bundles, which are kept until something changes."""
        params, names = [param for param in group["params"] if param._grad is not None], self._state_names(group)
        kept, marks = self._bundles.get(position), self._marks(params)
        if kept and kept[0] == names and len(kept[1]) == len(marks) and all(map(operator.is_, kept[1], marks)):
            return kept[2]
        alike: dict[Any, list[Tensor]] = {}
        for param in params:
            alone = id(param) if param.numel() > _LARGE else None
            steps = _steps_taken(self.state.get(param, {}))
            alike.setdefault((param.dtype, param.device, steps, alone), []).append(param)
        with switched(grad=False, observers=(), tracer=None):
            bundles = [Bundle(each, names, self.state, self.counts_steps) for each in alike.values()]
        self._bundles[position] = names, self._marks(params), bundles
        return bundles

    def _marks(self, params: list[Tensor]) -> list[Any]:
        states: Any = map(self.state.get, params, _NO_STATE)
        entries = map(dict.values, states)
        return [*params, *map(_dtype, params), *map(_backend, params), *itertools.chain(*entries)]

    def _check(self, group: Group) -> None:
        if missing := self.defaults.keys() - group.keys():
            raise ValueError(
                f"{type(self).__name__} needs the options {sorted(missing)}. Is this another optimizer's state?"
            )
        for name in ("lr", "eps", "weight_decay", "momentum", "alpha"):
            if name in self.defaults and not group[name] >= 0:
                raise ValueError(f"Invalid {name}: {group[name]}. It must be 0 or more.")

    def _loaded(self, param: Tensor, name: str, value: Any) -> Any:
        if name != "step" and isinstance(value, Tensor) and value.shape != param.shape:
            raise ValueError(
                f"the saved {name} has shape {tuple(value.shape)}, but its parameter has shape {tuple(param.shape)}. "
                "Build the model as it was when the state was saved."
            )
        return super()._loaded(param, name, value)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_bundles": {}}  # a copy's state would not be views of the copied bundles
