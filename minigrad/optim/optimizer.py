"""What every optimizer has: groups of parameters with their options, and state for each parameter."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from .._tensor import Tensor

Group = dict[str, Any]
Params = Iterable[Tensor] | Iterable[Group] | Iterable[tuple[str, Tensor]]


class Optimizer:
    """The base of all optimizers. A subclass passes its default options here, and defines `step`.

    `params` holds tensors, or dicts such as {"params": tensors, "lr": 0.1} to give some their own options.
    """

    def __init__(self, params: Params, defaults: Group) -> None:
        if isinstance(params, Tensor) or not isinstance(params, Iterable):
            raise TypeError(
                f"an optimizer takes several tensors, as in [w] or model.parameters(), not a {type(params).__name__}"
            )
        groups: list[Any] = list(params)
        if not groups:
            raise ValueError("optimizer got an empty parameter list. Are the layers attributes of the module?")
        self.defaults = defaults
        self.state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        self.param_groups: list[Group] = []
        for group in groups if isinstance(groups[0], dict) else [{"params": groups}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: Group) -> None:
        """Also optimize `param_group["params"]`, with any options that it gives in place of the defaults."""
        if not isinstance(param_group, dict) or "params" not in param_group:
            raise TypeError("a parameter group is a dict such as {'params': tensors, 'lr': 0.1}")
        given = param_group["params"]
        if isinstance(given, set):
            raise TypeError("give the parameters in a list: the order of a set changes from run to run")
        params: list[Any] = [given] if isinstance(given, Tensor) else list(given)
        names = {}
        if params and all(isinstance(each, tuple) for each in params):
            names["param_names"], params = map(list, zip(*params))
        seen = {id(param) for group in self.param_groups for param in group["params"]}
        for param in params:
            if not isinstance(param, Tensor):
                raise TypeError(
                    f"an optimizer can only optimize Tensors, but one of the params is {type(param).__name__}"
                )
            if not (param.is_leaf or param.retains_grad):
                raise ValueError("can't optimize a non-leaf Tensor. Use x.detach().requires_grad_() as the parameter.")
            if id(param) in seen:
                raise ValueError("a parameter appears more than once, and would be updated twice. List each once.")
            seen.add(id(param))
        group = self.defaults | param_group | names | {"params": params}
        self._check(group)
        self.param_groups.append(group)

    def _check(self, group: Group) -> None:
        """Refuse options that make no sense."""

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the gradients, which backward() would otherwise add to."""
        for group in self.param_groups:
            for param in group["params"]:
                if set_to_none:
                    param._grad = None
                elif param._grad is not None:
                    param._grad.detach_().zero_()

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters from their gradients. A `closure` that computes the loss is called first."""
        raise NotImplementedError(f"{type(self).__name__} needs a step method")

    def state_dict(self) -> dict[str, Any]:
        """The options and the state, with each parameter replaced by its number, as in PyTorch."""
        params = [param for group in self.param_groups for param in group["params"]]
        number = {param: position for position, param in enumerate(params)}
        return {
            "state": {number[param]: dict(self.state[param]) for param in params if self.state.get(param)},
            "param_groups": [
                group | {"params": [number[param] for param in group["params"]]} for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take the options and a copy of the state from `state_dict()`. If that fails, nothing changes."""
        if not isinstance(state_dict, dict) or not {"state", "param_groups"} <= state_dict.keys():
            raise ValueError("this is not an optimizer's state_dict(), which has the keys 'state' and 'param_groups'")
        saved_groups = copy.deepcopy(state_dict["param_groups"])
        ours, theirs = ([len(group["params"]) for group in groups] for groups in (self.param_groups, saved_groups))
        if ours != theirs:
            raise ValueError(f"the saved parameter groups have sizes {theirs}, but this optimizer's have {ours}")
        state, groups = {}, []
        for group, saved in zip(self.param_groups, saved_groups):
            for param, number in zip(group["params"], saved["params"]):
                if number in state_dict["state"]:
                    entries = state_dict["state"][number].items()
                    state[param] = {name: self._loaded(param, name, value) for name, value in entries}
            groups.append(saved | {"params": group["params"]})
            self._check(groups[-1])
        self.state, self.param_groups = defaultdict(dict, state), groups

    def _loaded(self, param: Tensor, name: str, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return copy.deepcopy(value)
        return value.detach().to("cpu" if name == "step" else param, copy=True)

    def __repr__(self) -> str:
        groups = [
            f"Parameter Group {position}\n"
            + "".join(f"    {key}: {group[key]}\n" for key in sorted(group) if key != "params")
            for position, group in enumerate(self.param_groups)
        ]
        return f"{type(self).__name__} (\n" + "\n".join(groups) + ")"
