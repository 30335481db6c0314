"""Module: a function with parameters, and a tree of others like it.

Note [Members]
Parameters, buffers and submodules are ordinary attributes, so reading one costs nothing extra.
`_roles` only remembers which attributes they are, in the order in which they came.
"""

from __future__ import annotations

import dataclasses
import textwrap
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self, dataclass_transform

from .._tensor import Tensor
from ..autograd.hooks import RemovableHandle
from ..core import dtypes
from ..core.devices import Device
from ..core.modes import no_grad
from ..ops.create import zeros
from .parameter import Parameter
from .state import IncompatibleKeys, load_into

_BUFFERS = ("buffer", "unsaved buffer")


class Module:
    """The base of every layer and model. Assign layers and Parameters in `__init__`, and write `forward`.

    >>> class Scale(minigrad.nn.Module):
    ...     def __init__(self):
    ...         super().__init__()
    ...         self.factor = minigrad.nn.Parameter(minigrad.tensor(2.0))
    ...     def forward(self, x):
    ...         return self.factor * x
    >>> Scale()(minigrad.tensor(3.0)).item()
    6.0
    """

    training: bool
    _roles: dict[str, str]
    _forward_pre_hooks: dict[int, Callable[..., Any]]
    _forward_hooks: dict[int, Callable[..., Any]]
    _shown: tuple[str, ...] = ()  # the attributes that the repr lists

    def __init__(self) -> None:
        vars(self).update(training=True, _roles={}, _forward_pre_hooks={}, _forward_hooks={})

    # Calling

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """The computation. Call the module itself, as in `model(x)`, so that its hooks run too."""
        raise NotImplementedError(f'Module [{type(self).__name__}] is missing the required "forward" function')

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            hooked = self._forward_pre_hooks or self._forward_hooks
        except AttributeError:
            raise self._uninitialized() from None
        if not hooked:
            return self.forward(*args, **kwargs)
        for hook in list(self._forward_pre_hooks.values()):
            if (changed := hook(self, args)) is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        output = self.forward(*args, **kwargs)
        for hook in list(self._forward_hooks.values()):
            if (changed := hook(self, args, output)) is not None:
                output = changed
        return output

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook(module, args)` before each forward. What it returns, unless None, replaces the args."""
        return RemovableHandle(self._forward_pre_hooks, hook)

    def register_forward_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook(module, args, output)` after each forward. What it returns, unless None, replaces the output."""
        return RemovableHandle(self._forward_hooks, hook)

    # Adding members

    def __setattr__(self, name: str, value: Any) -> None:
        role = vars(self).get("_roles", {}).get(name)
        if isinstance(value, Parameter):
            role = "parameter"
        elif isinstance(value, Module) and role != "parameter":
            role = "module"
        if role is None:
            object.__setattr__(self, name, value)
        else:
            self._enrol(name, value, role)

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        self._roles.pop(name, None)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter under a name that is held in a variable, or reserve the name with None."""
        self._register(name, param, "parameter")

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that moves with the module but is not learned. It is in `state_dict` if `persistent`."""
        self._register(name, tensor, "buffer" if persistent else "unsaved buffer")

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a submodule under a name that is held in a variable."""
        self._register(name, module, "module")

    register_module = add_module

    def _register(self, name: str, value: Any, role: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a {role}'s name must be a string, not {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"a {role}'s name cannot be empty or contain a dot, but is {name!r}")
        if hasattr(self, name) and vars(self).get("_roles", {}).get(name) not in (
            _BUFFERS if role in _BUFFERS else (role,)
        ):
            raise KeyError(f"attribute {name!r} already exists. Choose another name, or del it first.")
        self._enrol(name, value, role)

    def _enrol(self, name: str, value: Any, role: str) -> None:
        if "_roles" not in vars(self):
            raise self._uninitialized()
        expected = {"parameter": Parameter, "module": Module}.get(role, Tensor)
        if not isinstance(value, expected | None):
            hint = " Wrap it in nn.Parameter, or write into the old one under no_grad." * (role == "parameter")
            raise TypeError(
                f"cannot assign {type(value).__name__} as {role} {name!r}: it must be a {expected.__name__} "
                f"or None.{hint}"
            )
        if hasattr(type(self), name) and name not in self._roles and hasattr(getattr(type(self), name), "__get__"):
            raise KeyError(f"attribute {name!r} already exists as a method or property. Choose another name.")
        if self._roles.get(name, role) != role:
            del self._roles[name]
        self._roles[name], vars(self)[name] = role, value

    def _uninitialized(self) -> AttributeError:
        return AttributeError(f"{type(self).__name__}.__init__ must call super().__init__() before anything else")

    # Listing members

    def _members(self, *roles: str) -> Mapping[str, Any]:
        state = vars(self)
        return MappingProxyType({name: state[name] for name, role in self._roles.items() if role in roles})

    _parameters = property(lambda self: self._members("parameter"))
    _buffers = property(lambda self: self._members(*_BUFFERS))
    _modules = property(lambda self: self._members("module"))

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it, each with its dotted path."""
        memo = set() if memo is None else memo
        if self not in memo:
            if remove_duplicate:
                memo.add(self)
            yield prefix, self
            for name, child in self._modules.items():
                if child is not None:
                    yield from child.named_modules(memo, _joined(prefix, name), remove_duplicate)

    def _named(self, roles: tuple[str, ...], prefix: str, recurse: bool, once: bool) -> Iterator[tuple[str, Any]]:
        seen = set()
        for path, module in self.named_modules(None, prefix, once) if recurse else [(prefix, self)]:
            for name, member in module._members(*roles).items():
                if member is not None and not (once and id(member) in seen):
                    seen.add(id(member))
                    yield _joined(path, name), member

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Each parameter with its dotted name, such as "0.weight". A tied one comes once."""
        return self._named(("parameter",), prefix, recurse, remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Each buffer with its dotted name."""
        return self._named(_BUFFERS, prefix, recurse, remove_duplicate)

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The modules directly inside this one, with their names."""
        return self._named(("module",), "", False, True)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Everything that this module and those inside it learn: what an optimizer is given."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """The tensors that are kept but not learned, such as running statistics."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def children(self) -> Iterator[Module]:
        """The modules directly inside this one."""
        return (child for _, child in self.named_children())

    def modules(self) -> Iterator[Module]:
        """This module and all below it."""
        return (module for _, module in self.named_modules())

    def get_submodule(self, target: str) -> Module:
        """The module at a dotted path, such as "encoder.0"."""
        return self._find("module", target, self.named_modules(remove_duplicate=False))

    def get_parameter(self, target: str) -> Parameter:
        """The parameter at a dotted path, such as "encoder.0.weight"."""
        return self._find("parameter", target, self.named_parameters(remove_duplicate=False))

    def get_buffer(self, target: str) -> Tensor:
        """The buffer at a dotted path."""
        return self._find("buffer", target, self.named_buffers(remove_duplicate=False))

    def _find(self, role: str, target: str, named: Iterator[tuple[str, Any]]) -> Any:
        for name, member in named:
            if name == target:
                return member
        raise AttributeError(f"{type(self).__name__} has no {role} {target!r}. named_{role}s() lists those it has.")

    # Changing the whole tree

    def apply(self, fn: Callable[[Module], Any]) -> Self:
        """Call `fn` on every module, children first. The usual way to initialize a model's weights."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        """Switch dropout and batch norm to training. Whether gradients are recorded is a separate matter."""
        if not isinstance(mode, bool):
            raise ValueError(f"the training mode must be True or False, not {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """Switch dropout off, and batch norm to its running statistics. To record no graph, use `no_grad` too."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze every parameter, or thaw it."""
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the gradient of every parameter: set it to None, or else to zeros."""
        for parameter in self.parameters():
            if set_to_none:
                parameter._grad = None
            elif parameter._grad is not None:
                parameter._grad = (
                    parameter._grad.detach().zero_() if parameter._grad.requires_grad else parameter._grad.zero_()
                )

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Move the parameters and buffers to a device or a floating-point dtype, in place. Integers keep theirs."""
        probes = [zeros((), dtype=dtype).to(*args, **kwargs) for dtype in (dtypes.float32, dtypes.float64)]
        if not probes[0].is_floating_point():
            raise TypeError(f"Module.to only accepts floating point dtypes, not {probes[0].dtype}")

        def convert(tensor: Tensor) -> Tensor:
            if tensor.is_floating_point():
                return tensor.to(*args, **kwargs)
            return tensor.to(tensor.float().to(*args, **kwargs).device)

        with no_grad():
            for parameter in self.parameters():  # each stays the same object, which an optimizer may hold
                if (moved := convert(parameter)) is not parameter:
                    parameter.data = moved
                    parameter._grad = None if parameter._grad is None else convert(parameter._grad)
            buffers = {buffer: convert(buffer) for buffer in self.buffers()}
        for module in self.modules():
            vars(module).update({name: buffers[old] for name, old in module._buffers.items() if old is not None})
        return self

    def cpu(self) -> Self:
        """Move to the CPU."""
        return self.to("cpu")

    def cuda(self, device: Device = None) -> Self:
        """Move to the GPU."""
        return self.to("cuda" if device is None else device)

    def float(self) -> Self:
        """Convert to float32."""
        return self.to(dtypes.float32)

    def double(self) -> Self:
        """Convert to float64."""
        return self.to(dtypes.float64)

    # Saving and showing

    def state_dict(self, *, prefix: str = "", keep_vars: bool = False) -> OrderedDict[str, Tensor]:
        """Every parameter and persistent buffer by its dotted name. The tensors share the model's memory."""
        return OrderedDict(
            (prefix + _joined(path, name), tensor if keep_vars else tensor.detach())
            for path, module in self.named_modules(remove_duplicate=False)
            for name, tensor in {**module._parameters, **module._members("buffer")}.items()
            if tensor is not None
        )

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> IncompatibleKeys:
        """Copy values into the parameters and buffers. If that fails, nothing has changed.

        Unless `strict`, names that only one side has are skipped. Returns those names.
        """
        return load_into(Module.state_dict(self, keep_vars=True), state_dict, strict, type(self).__name__)

    def extra_repr(self) -> str:
        """What the repr shows between the parentheses. Override it to show a layer's settings."""
        settings = {name: getattr(self, name) for name in self._shown}
        if "bias" in settings:
            settings["bias"] = settings["bias"] is not None and settings["bias"] is not False
        return ", ".join(f"{name}={value!r}" for name, value in settings.items())

    def __repr__(self) -> str:
        extra, children = self.extra_repr(), [f"({name}): {child!r}" for name, child in self._modules.items()]
        inside = "\n".join([*extra.splitlines(), *children])
        if children or "\n" in inside:
            inside = f"\n{textwrap.indent(inside, '  ')}\n"
        return f"{type(self).__name__}({inside})"


def _joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


@dataclass_transform(eq_default=False)
def settings[M: Module](cls: type[M]) -> type[M]:
    """For a layer that learns nothing: write its `__init__` and repr from its annotated fields."""
    if not hasattr(cls, "__post_init__"):
        cls.__post_init__ = Module.__init__  # type: ignore[attr-defined]
    fields = dataclasses.fields(dataclasses.dataclass(cls, eq=False, repr=False))  # type: ignore[arg-type]
    cls._shown = tuple(field.name for field in fields if field.repr)
    return cls
