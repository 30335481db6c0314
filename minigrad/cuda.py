"""The GPU, which minigrad drives through CuPy.

>>> device = "cuda" if minigrad.cuda.is_available() else "cpu"
>>> minigrad.ones(2, device=device).sum().item()
2.0
"""

from __future__ import annotations

from .core.arguments import as_int
from .core.cuda import CudaBackend, cuda_backend, device_count
from .core.devices import Device, device
from .core.missing import lazy_names
from .ops.random import default_generator

__all__ = [
    "current_device", "device_count", "empty_cache", "get_device_name", "is_available", "manual_seed",
    "manual_seed_all", "synchronize",
]  # fmt: skip


def _backend(requested: Device) -> CudaBackend:
    wanted = device("cuda" if requested is None else requested)
    if wanted.type != "cuda":
        raise ValueError(f"Expected a cuda device, but got: {wanted}")
    return cuda_backend(wanted.index)


def is_available() -> bool:
    """Whether `device="cuda"` will work. If not, `minigrad.zeros(1, device="cuda")` says what is missing."""
    return device_count() > 0


def current_device() -> int:
    """The index of the GPU in use, which is always 0. CUDA_VISIBLE_DEVICES chooses which GPU that is."""
    _backend(None)
    return 0


def get_device_name(device: Device = None) -> str:
    """The name of the GPU's model."""
    return _backend(device).cuda.runtime.getDeviceProperties(0)["name"].decode()


def synchronize(device: Device = None) -> None:
    """Wait until the GPU has finished all that it was given. Call it before reading a clock."""
    _backend(device).cuda.runtime.deviceSynchronize()


def empty_cache() -> None:
    """Give the GPU memory that no tensor uses back to the driver. With no GPU, do nothing."""
    if is_available():
        _backend(None).get_default_memory_pool().free_all_blocks()


def manual_seed(seed: int) -> None:
    """Seed the random numbers of the GPU. They come from the one generator that `minigrad.manual_seed` seeds.

    With no GPU this does nothing, as in PyTorch.
    """
    seed = as_int(seed, "a seed")
    if is_available():
        default_generator.manual_seed(seed)


manual_seed_all = manual_seed
__getattr__, _ = lazy_names(globals(), {})
