"""Running one piece of code in PyTorch and in minigrad, and comparing what comes out."""

import warnings

import numpy as np
import torch

import minigrad

LIBRARIES = (torch, minigrad)


def plain(value):
    """A result of either library, as something that can be compared."""
    if isinstance(value, (torch.Tensor, minigrad.Tensor)):
        return {"values": value.detach().numpy().copy(), "requires_grad": value.requires_grad}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, (tuple, list)):
        return [plain(item) for item in value]
    if isinstance(value, (str, torch.dtype, minigrad.dtype, torch.device, minigrad.device)):
        return str(value).replace("torch", "minigrad")
    return value


def attempt(action, *args):
    """The plain result, or the exception."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return plain(action(*args))
    except Exception as error:
        return error


def assert_same(got, want):
    """Values agree in shape and dtype too, and exceptions in class."""
    if isinstance(want, Exception):
        built_in = next(kind for kind in type(want).__mro__ if kind.__module__ == "builtins")
        assert isinstance(got, built_in), f"PyTorch raises {want!r}, but minigrad gives {got!r}"
    elif isinstance(got, Exception):
        raise AssertionError(f"PyTorch gives {want!r}, but minigrad raises {got!r}") from got
    elif isinstance(want, (list, dict)):
        assert type(got) is type(want) and len(got) == len(want), f"{got!r} is not {want!r}"
        for key in want if isinstance(want, dict) else range(len(want)):
            assert_same(got[key], want[key])
    elif isinstance(want, np.ndarray):
        tolerance = 1e-9 if want.dtype == np.float64 else 1e-5
        np.testing.assert_allclose(got, want, tolerance, tolerance, strict=True)
    else:
        assert type(got) is type(want) and (got == want or (got != got and want != want)), f"{got!r} is not {want!r}"


def assert_agree(action):
    """`action(T)` does the same for both libraries."""
    want, got = (attempt(action, T) for T in LIBRARIES)
    assert_same(got, want)
