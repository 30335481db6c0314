"""What to say when asked for a part of PyTorch that minigrad lacks."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from typing import Any

_LEFT_OUT = {
    "complex numbers. Keep the real and imaginary parts as two tensors.": (
        "complex complex32 complex64 complex128 cfloat cdouble chalf real imag angle polar fft view_as_complex"
    ),
    "half precision. Use float32.": "half float16 bfloat16 HalfTensor BFloat16Tensor autocast amp",
    "narrow integers. Use int32, or uint8.": "int8 int16 uint16 uint32 uint64 short char ShortTensor CharTensor",
    "sparse tensors. Use dense ones.": "sparse sparse_coo_tensor sparse_csr_tensor to_sparse to_dense coalesce",
    "quantization. Use float32.": "quantization ao quantize_per_tensor dequantize qint8 quint8 qint32",
    "memory formats. Leave the argument out.": "channels_last contiguous_format preserve_format memory_format",
    "vmap. Give the tensors a batch dim, or loop and stack the results.": "vmap",
}


def missing(owner: str, name: str) -> AttributeError:
    reason = next((f" It leaves out {why}" for why, names in _LEFT_OUT.items() if name in names.split()), "")
    return AttributeError(
        f"{owner} has no attribute {name!r}. minigrad has only a part of PyTorch.{reason} "
        f"dir({owner}) and docs/pytorch.md list what it has"
    )


def lazy_names(namespace: dict[str, Any], places: Mapping[str, str]) -> tuple[Callable[[str], Any], Callable[[], Any]]:
    """A module's `__getattr__` and `__dir__`. `places` has the module of each name that loads on first use."""

    def find(name: str) -> Any:
        if name not in places:
            raise missing(namespace["__name__"], name)
        module = importlib.import_module(f"minigrad.{places[name]}")
        is_submodule = module.__name__ == f"{namespace['__name__']}.{name}"
        return namespace.setdefault(name, module if is_submodule else getattr(module, name))

    return find, lambda: sorted({*namespace, *places})
