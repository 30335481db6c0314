"""Lists and dicts whose items are members of the module. A plain list would hide them from `parameters()`."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from .._tensor import Tensor
from .module import Module
from .parameter import Parameter


class _Container(Module):
    _role = "module"

    def _items(self) -> dict[str, Any]:
        return dict(self._members(self._role))

    def _put(self, name: str, item: Any) -> None:
        wrapped = self._role == "parameter" and isinstance(item, Tensor) and not isinstance(item, Parameter)
        self._register(name, Parameter(item) if wrapped else item, self._role)

    def __len__(self) -> int:
        return len(self._items())

    def extra_repr(self) -> str:
        return "\n".join(
            f"({name}): Parameter of shape {tuple(each.shape)}"
            for name, each in self._parameters.items()
            if each is not None
        )


class _List(_Container):
    def __init__(self, items: Iterable[Any] | None = None) -> None:
        super().__init__()
        self.extend(() if items is None else items)

    def __iter__(self) -> Iterator[Any]:
        state, wanted = vars(self), self._role
        return iter([state[name] for name, role in self._roles.items() if role == wanted])

    def _name(self, index: int) -> str:
        names = list(self._items())
        if not -len(names) <= operator.index(index) < len(names):
            raise IndexError(f"index {index} is out of range for a {type(self).__name__} of length {len(names)}")
        return names[index]

    def _renumber(self, items: list[Any]) -> None:
        for name in self._items():
            delattr(self, name)
        self.extend(items)

    def __getitem__(self, index: int | slice) -> Any:
        return self._slice(index) if isinstance(index, slice) else getattr(self, self._name(index))

    def _slice(self, part: slice) -> Any:
        return type(self)(list(self)[part])

    def __setitem__(self, index: int, item: Any) -> None:
        self._put(self._name(index), item)

    def __delitem__(self, index: int | slice) -> None:
        items = list(self)
        del items[index]
        self._renumber(items)

    def __add__(self, other: Iterable[Any]) -> Any:
        return self[:0].extend([*self, *other])

    def append(self, item: Any) -> Self:
        """Add an item at the end."""
        return self.extend([item])

    def extend(self, items: Iterable[Any]) -> Self:
        """Add each of the items at the end."""
        number = len(self)
        for item in list(items):
            while str(number) in self._roles:  # a slice of a Sequential keeps its old numbers
                number += 1
            self._put(str(number), item)
        return self

    __iadd__ = extend

    def insert(self, index: int, item: Any) -> Self:
        """Add an item before position `index`. Those after it get new numbers."""
        index = operator.index(index)
        *items, item = self.append(item)
        items.insert(index, item)
        self._renumber(items)
        return self

    def pop(self, key: int | slice) -> Any:
        """Remove the item at a position, and return it."""
        item = self[key]
        del self[key]
        return item


class _Dict(_Container):
    def __init__(self, items: Mapping[str, Any] | Iterable[tuple[str, Any]] | None = None) -> None:
        super().__init__()
        self.update(() if items is None else items)

    def __iter__(self) -> Iterator[str]:
        return iter(self._items())

    def __contains__(self, key: str) -> bool:
        return self._roles.get(key) == self._role

    def __getitem__(self, key: str) -> Any:
        return (vars(self) if key in self else {})[key]

    def __setitem__(self, key: str, item: Any) -> None:
        self._put(key, item)

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def keys(self) -> Iterable[str]:
        """The names, in the order in which they were added."""
        return self._items().keys()

    def values(self) -> Iterable[Any]:
        """The items, in the order in which they were added."""
        return self._items().values()

    def items(self) -> Iterable[tuple[str, Any]]:
        """Each name with its item."""
        return self._items().items()

    def update(self, items: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> None:
        """Add the items of a dict, or of a list of (name, item) pairs."""
        try:
            named = dict(items)
        except TypeError, ValueError:
            raise TypeError(f"a {type(self).__name__} takes a dict, or a list of (name, item) pairs") from None
        for key, item in named.items():
            self[key] = item

    def pop(self, key: str) -> Any:
        """Remove an item, and return it."""
        item = self[key]
        delattr(self, key)
        return item


class Sequential(_List):
    """Layers that run one after another. Give them one by one, or in a dict that names them.

    >>> nn = minigrad.nn
    >>> nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1))(minigrad.zeros(5, 2)).shape
    minigrad.Size([5, 1])
    """

    def __init__(self, *layers: Any) -> None:
        named = layers[0] if len(layers) == 1 and isinstance(layers[0], dict) else {}
        super().__init__(() if layers and layers[0] is named else layers)
        for name, layer in named.items():
            self._put(name, layer)

    def _slice(self, part: slice) -> Sequential:
        return Sequential(dict(list(self._items().items())[part]))

    def forward(self, input: Any) -> Any:
        for layer in self:
            input = layer(input)
        return input


class ModuleList(_List):
    """A list of modules. It has no forward: loop over it in your own."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__(modules)


class ParameterList(_List):
    """A list of parameters. A plain tensor that is put in becomes one."""

    _role = "parameter"

    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        super().__init__(values)


class ModuleDict(_Dict):
    """A dict of modules, which are also its attributes."""

    def __init__(self, modules: Mapping[str, Module] | None = None) -> None:
        super().__init__(modules)


class ParameterDict(_Dict):
    """A dict of parameters, which are also its attributes."""

    _role = "parameter"

    def __init__(self, parameters: Mapping[str, Tensor] | None = None) -> None:
        super().__init__(parameters)
