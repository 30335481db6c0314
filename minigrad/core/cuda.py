"""The CuPy backend."""

from .backend import Backend


def cuda_backend(index: int | None) -> Backend:
    raise RuntimeError("minigrad has no CUDA device yet. Use device='cpu'.")


def device_count() -> int:
    return 0
