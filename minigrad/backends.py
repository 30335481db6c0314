"""What PyTorch scripts ask of `torch.backends` before they choose a device."""

from types import SimpleNamespace


def _absent() -> bool:
    """Always False: minigrad runs on NumPy and CuPy only."""
    return False


mps = SimpleNamespace(is_available=_absent, is_built=_absent)

# Scripts set these switches to steer cuDNN. minigrad never calls cuDNN, so they have nothing to steer.
cudnn = SimpleNamespace(is_available=_absent, enabled=False, benchmark=False, deterministic=False)
