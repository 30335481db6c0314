"""The tensors that a model learns."""

from __future__ import annotations

from .._tensor import Tensor
from ..core.arguments import as_input
from ..core.devices import Device
from ..core.views import alias
from ..ops.create import DType, zeros


class Parameter(Tensor):
    """A tensor that a Module lists in `parameters()` once it is assigned to an attribute.

    It shares the memory of `data`, and is a leaf that requires grad unless told otherwise.
    """

    _is_parameter = True

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        twin = alias(zeros(0) if data is None else as_input(data))
        self._data, self._memory, self._node, self._root = twin._data, twin._memory, None, twin._root
        self.requires_grad = requires_grad

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


def blank(shape: tuple[int, ...], device: Device, dtype: DType) -> Parameter:
    """A Parameter of zeros, for `reset_parameters` to fill."""
    return Parameter(zeros(shape, device=device, dtype=dtype))
