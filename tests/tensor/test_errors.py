"""A mistake raises PyTorch's class of exception, says what was wrong, and says what to do."""

import re

import pytest

import minigrad
from minigrad import ones, tensor

MISTAKES = [
    (lambda: tensor([[1], [1, 2]]), ValueError, "unequal lengths", "Pad"),
    (lambda: tensor("abc"), TypeError, "str", "nested lists"),
    (lambda: tensor([1, None]), TypeError, "None", "nested lists"),
    (lambda: tensor(1j), TypeError, "real numbers", "complex"),
    (lambda: ones(2, -1), RuntimeError, "negative", "(2, -1)"),
    (lambda: ones(2**40, 2**40), RuntimeError, "too large", "smaller"),
    (lambda: ones(2, 3) + ones(2), RuntimeError, "(2, 3) and (2,)", "unsqueeze"),
    (lambda: ones(2) + [1, 2], TypeError, "list", "minigrad.tensor"),
    (lambda: ones(2, 3) @ ones(2, 3), RuntimeError, "(2, 3) and (2, 3)", "transposing"),
    (lambda: ones(2) @ ones(2).double(), RuntimeError, "float32 and minigrad.float64", ".float()"),
    (lambda: ones(2, 3).view(4), RuntimeError, "[4]", "(2, 3)"),
    (lambda: ones(2, 3).sum(2), IndexError, "[-2, 1]", "got 2"),
    (lambda: ones(2, 3)[0, 3], IndexError, "index 3", "size 3"),
    (lambda: ones(2)[tensor([0, -3])], IndexError, "index -3", "size 2"),
    (lambda: ones(2)[0.5], IndexError, "float", "int(...)"),
    (lambda: ones(2)[::-1], ValueError, "step", "flip"),
    (lambda: ones(())[0], IndexError, "0-dim", "item()"),
    (lambda: ones(2).item(), RuntimeError, "2 elements", "tolist()"),
    (lambda: bool(ones(2)), RuntimeError, "ambiguous", "any()"),
    (lambda: ones(0).max(), RuntimeError, "(0,)", "numel()"),
    (lambda: tensor([1, 2]).mean(), RuntimeError, "int64", ".float()"),
    (lambda: tensor([1, 2]).div_(2), RuntimeError, "can't be cast", ".float()"),
    (lambda: tensor([1, 2]) // 0, RuntimeError, "ZeroDivisionError", ".float()"),
    (lambda: ones(2, 2).inverse(), minigrad.linalg.LinAlgError, "singular", "diagonal"),
    (lambda: minigrad.exp(2.0), TypeError, "minigrad.tensor", "not float"),
    (lambda: minigrad.add(ones(1), 1, out=ones(1)), TypeError, "out=", "copy_"),
    (lambda: ones(1).clone(memory_format=None), TypeError, "memory_format=", "Leave it out"),
    (lambda: minigrad.complex64, AttributeError, "complex", "two tensors"),
    (lambda: ones(1).half(), AttributeError, "half precision", "float32"),
    (lambda: ones(1).to_sparse(), AttributeError, "sparse", "dense"),
    (lambda: minigrad.qint8, AttributeError, "quantization", "float32"),
    (lambda: minigrad.func.vmap, AttributeError, "vmap", "batch dim"),
    (lambda: minigrad.linalg.eig, AttributeError, "'eig'", "docs/pytorch.md"),
    (lambda: ones(1).digamma_(), AttributeError, "'digamma_'", "docs/pytorch.md"),
]


@pytest.mark.parametrize("call, error, cause, more", MISTAKES, ids=[row[2] for row in MISTAKES])
def test_a_mistake_is_explained(call, error, cause, more):
    with pytest.raises(error, match=f"{re.escape(cause)}.*{re.escape(more)}"):
        call()


def test_a_lacking_name_is_not_offered():
    x = ones(1)
    assert not hasattr(x, "half") and "half" not in dir(x) and "sum" in dir(x)
