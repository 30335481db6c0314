"""The part of `torch.linalg` that minigrad has."""

from .core.missing import lazy_names
from .ops.linalg import LinAlgError, cholesky, det, inv, matmul, solve
from .ops.reduce import linalg_norm as norm
from .ops.reduce import vector_norm

__all__ = ["LinAlgError", "cholesky", "det", "inv", "matmul", "norm", "solve", "vector_norm"]
__getattr__, __dir__ = lazy_names(globals(), {})
