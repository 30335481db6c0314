"""The part of `torch.linalg` that minigrad has."""

from .ops.linalg import LinAlgError, cholesky, det, inv, matmul, solve
from .ops.reduce import vector_norm

__all__ = ["LinAlgError", "cholesky", "det", "inv", "matmul", "solve", "vector_norm"]
